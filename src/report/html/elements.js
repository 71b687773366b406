// Builds elements. A string among the children becomes a text node, so it is never read as markup.

/** @typedef {Node | string | null | false} Child */

/** @param {Element} node @param {Object<string, any>} attributes @param {Child[]} children @returns {Element} */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children) if (child) node.append(child);
  return node;
}

/** @param {string} tag @param {Object<string, any>} attributes @param {...(Child | Child[])} children */
function element(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children.flat());
}

/** @param {string} tag @param {Object<string, any>} attributes @param {...(Child | Child[])} children */
function shape(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children.flat());
}

/** @param {string} id @param {string} title @param {...(Child | Child[])} children */
function section(id, title, ...children) {
  return element("section", { id }, element("h2", { tabindex: -1 }, title), ...children);
}

/**
 * Draws `step` items into the container, and returns the button that draws more.
 * @template T @param {Element} container @param {T[]} items @param {number} step @param {(item: T) => Element} draw
 */
function inSteps(container, items, step, draw) {
  let shown = 0;
  const more = () => {
    const added = items.slice(shown, shown + step).map(draw);
    container.append(...added);
    shown += step;
    button.textContent = `Show more (${items.length - shown} left)`;
    button.hidden = shown >= items.length;
    return added;
  };
  const button = element("button", { class: "more", click: () => focusOn(more()[0]) });
  more();
  return button;
}

/** Moves the keyboard's focus to an element, or to its summary. @param {HTMLElement} node */
function focusOn(node) {
  const target = node.querySelector(":scope > summary") ?? node;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus();
}

const COPIED_MILLISECONDS = 2000;

/** @param {string} label @param {string} text */
function copyButton(label, text) {
  let timer;
  const copy = async () => {
    const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    // A page that is served over plain HTTP may not write to the clipboard.
    if (!isCopied) return prompt("Copy this:", text);
    button.textContent = "Copied";
    clearTimeout(timer);
    timer = setTimeout(() => (button.textContent = label), COPIED_MILLISECONDS);
  };
  const button = element("button", { click: copy, "aria-live": "polite" }, label);
  return button;
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** @template T, K @param {T[]} items @param {(item: T) => K} key @returns {Map<K, T[]>} */
function groups(items, key) {
  const found = new Map();
  for (const item of items) {
    const name = key(item);
    if (found.has(name)) found.get(name).push(item);
    else found.set(name, [item]);
  }
  return found;
}

/** @param {number} value */
function figure(value) {
  return String(Number(value.toPrecision(3)));
}

/** @param {number} nanoseconds */
function duration(nanoseconds) {
  const [unit, scale] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, least]) => nanoseconds >= least) ?? ["ns", 1];
  return `${figure(nanoseconds / scale)} ${unit}`;
}
