// Keeps what is being looked at in the page's address, so that a link opens on it and Back returns to it.

/** The filter, the grid's cell that is listed, and the test that is open. */
const view = { filter: "", spec: "", target: "", test: "" };

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of Object.keys(view)) view[key] = given.get(key) ?? "";
}

/**
 * Changes the view and the address. Changes of one `kind` in a row, such as the letters of a filter, are one step for
 * Back to undo.
 * @param {Partial<typeof view>} changes @param {?string} kind
 */
function writeAddress(changes, kind = null) {
  Object.assign(view, changes);
  const given = new URLSearchParams(Object.entries(view).filter(([, value]) => value));
  const method = kind !== null && history.state === kind ? "replaceState" : "pushState";
  history[method](kind, "", `#${given}`);
}
