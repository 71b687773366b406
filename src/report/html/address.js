// Keeps what is being looked at in the page's address, so that a link opens on it and Back returns to it.

/** The filter, the grid's cell that is listed, and the tests that are open, the latest last. */
const view = { filter: "", spec: "", target: "", tests: [] };

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of ["filter", "spec", "target"]) view[key] = given.get(key) ?? "";
  view.tests = given.getAll("test");
}

/** @param {Partial<typeof view>} shown @returns {string} */
function addressOf({ tests = [], ...others }) {
  const pairs = [...Object.entries(others).filter(([, value]) => value), ...tests.map((name) => ["test", name])];
  return new URL(`#${new URLSearchParams(pairs)}`, location.href).href;
}

/**
 * Changes the view and the address. Changes of one `kind` in a row, such as the letters of a filter, are one step for
 * Back to undo.
 * @param {Partial<typeof view>} changes @param {?string} kind
 */
function writeAddress(changes, kind = null) {
  Object.assign(view, changes);
  const method = kind !== null && history.state === kind ? "replaceState" : "pushState";
  history[method](kind, "", addressOf(view));
}
