// Tables that sort by any column, and leave out the columns that are empty.

/**
 * @template T @typedef {Object} Column
 * @property {string} title
 * @property {string} [note] It stands under the title.
 * @property {(item: T) => any} value It is null or "" where the item has none.
 * @property {(value: any, item: T) => Child | Child[]} [show] Draws a value that is not plain text.
 * @property {(item: T) => string} [explain] Says why the item has no value.
 * @property {(value: any) => number} [rank] Gives the number that a text is sorted by.
 */

const COLLATOR = new Intl.Collator("en", { numeric: true });

/** @param {any} value */
function isEmpty(value) {
  return value === null || value === undefined || value === "";
}

/** Items with no value go last in either direction. @template T @param {T[]} items @param {Column<T>} column */
function sortedBy(items, column, direction) {
  const order = (a, b) => {
    if (isEmpty(a) || isEmpty(b)) return isEmpty(a) - isEmpty(b);
    if (column.rank) return direction * (column.rank(a) - column.rank(b));
    return direction * (typeof a === "number" ? a - b : COLLATOR.compare(a, b));
  };
  const pairs = items.map((item) => ({ item, value: column.value(item) }));
  return pairs.sort((a, b) => order(a.value, b.value)).map(({ item }) => item);
}

/** @template T @param {Column<T>[]} allColumns @param {T[]} items @returns {Element} */
function table(allColumns, items) {
  const columns = allColumns.filter((column) => items.some((item) => !isEmpty(column.value(item))));
  const step = Math.max(10, Math.min(100, Math.floor(2000 / columns.length)));
  const cell = (column, item) => {
    const value = column.value(item);
    const attributes = { "data-title": column.title, class: typeof value === "number" ? "number" : "" };
    if (isEmpty(value)) return element("td", attributes, column.explain && element("small", {}, column.explain(item)));
    return element("td", attributes, (column.show ?? String)(value, item));
  };
  const row = (item) => element("tr", {}, columns.map((column) => cell(column, item)));
  const [body, footer] = [element("tbody", {}), element("div", {})];
  const fillWith = (ordered) => {
    body.replaceChildren();
    footer.replaceChildren(inSteps(body, ordered, step, row));
  };
  const heading = (column) => {
    const sort = () => {
      const direction = own.ariaSort === "ascending" ? -1 : 1;
      for (const other of headings) other.removeAttribute("aria-sort");
      own.ariaSort = direction > 0 ? "ascending" : "descending";
      fillWith(sortedBy(items, column, direction));
    };
    const note = column.note && element("small", {}, column.note);
    const own = element("th", { scope: "col" }, element("button", { click: sort }, column.title), note);
    return own;
  };
  const headings = columns.map(heading);
  fillWith(items);
  return element("div", {}, element("table", {}, element("thead", {}, element("tr", {}, headings)), body), footer);
}

/** Makes a column of one field of the items. @returns {Column<any>} */
function fieldColumn(field, title = field, show = undefined) {
  return { title, value: (item) => item[field], show };
}

/** Makes a column of texts that are sorted by the first number in them. @returns {Column<any>} */
function ratioColumn(field, title = field) {
  return { ...fieldColumn(field, title), rank: (text) => Number(text.match(/-?\d+(\.\d+)?/)?.[0] ?? 0) };
}
