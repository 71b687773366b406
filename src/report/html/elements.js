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

/**
 * Draws `step` items into the container, and returns the button that draws more.
 * @template T @param {Element} container @param {T[]} items @param {number} step @param {(item: T) => Node} draw
 */
function inSteps(container, items, step, draw) {
  let shown = 0;
  const more = () => {
    container.append(...items.slice(shown, shown + step).map(draw));
    shown += step;
    button.textContent = `Show more (${items.length - shown} left)`;
    button.hidden = shown >= items.length;
  };
  const button = element("button", { class: "more", click: more });
  more();
  return button;
}

/** @template T @param {Child[][]} head @param {T[]} items @param {(item: T) => Node[]} cells @returns {Node[]} */
function table(head, items, cells) {
  const body = element("tbody", {});
  const top = element("thead", {}, element("tr", {}, head.map((title) => element("th", {}, title))));
  const step = Math.max(10, Math.min(100, Math.floor(2000 / head.length)));
  return [element("table", {}, top, body), inSteps(body, items, step, (item) => element("tr", {}, cells(item)))];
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

/** @param {?number} value */
function figure(value) {
  return value === null ? "" : String(Number(value.toPrecision(3)));
}

/** @param {number} nanoseconds */
function duration(nanoseconds) {
  const [unit, scale] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, least]) => nanoseconds >= least) ?? ["ns", 1];
  return `${figure(nanoseconds / scale)} ${unit}`;
}
