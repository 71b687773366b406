// The sections that list tests: failures, reasons for ignoring, and the grid of computations and devices.

/** In the order in which they matter to a reader. */
const STATUSES = ["failed", "known", "ignored", "passed"];
const TESTS_AT_ONCE = 50;

/** The name of the failure that the reader was last at. */
let currentFailure = null;

/** Says where the run's commands work. @returns {?Element} */
function folderNote() {
  const { folder, commit, machine } = about.run;
  if (!folder) return null;
  if (folder.startsWith("/")) return element("small", {}, `Run it in ${folder}${machine && ` on ${machine}`}.`);
  const place = folder === "." ? "at the top" : `in ${folder}/`;
  return element("small", {}, `Run it ${place} of the checkout${commit ? `, at commit ${commit.slice(0, 12)}` : ""}.`);
}

/** @param {Test} test @returns {Node[]} */
function testDetails({ name, status, message, reports, repeat, map }) {
  const command = repeat ? [element("code", {}, repeat), copyButton("Copy", repeat)] : [];
  const link = status === "failed" && copyButton("Copy link", addressOf({ tests: [name] }));
  const parts = [
    message && element("pre", {}, message),
    (repeat || link) && element("div", { class: "command" }, command, link, repeat && folderNote()),
    map && errorPictures(map),
  ];
  return [...parts.filter(Boolean), ...reports.map(describeReport)];
}

/** Puts the open tests in the address, as they will be once `clicked` has opened or closed. @param {Element} clicked */
function noteOpenTests(clicked) {
  const { name } = clicked.dataset;
  const open = [...document.querySelectorAll("details.test[open]")].map((entry) => entry.dataset.name);
  const others = [...new Set(open)].filter((other) => other !== name);
  writeAddress({ tests: clicked.open ? others : [...others, name] });
}

/** @param {Test} test @param {boolean} isOpen */
function testEntry(test, isOpen) {
  const verdict = test.status === "failed" ? test.cause ?? test.status : test.status;
  const line = [element("b", { class: test.status }, verdict), test.name];
  if (test.status === "ignored") line.push(element("small", {}, test.message));
  if (test.reports.some(isBlunt)) line.push(element("small", {}, "less sharp than usual"));
  const hasDetails = test.status === "failed" || test.message || test.reports.length > 0;
  const visit = () => {
    if (test.status === "failed") currentFailure = test.name;
  };
  const attributes = { class: "test", "data-name": test.name, click: visit, focusin: visit };
  if (!hasDetails || test.status === "ignored") return element("div", attributes, line);
  const summary = element("summary", { click: () => noteOpenTests(entry) }, line);
  // The details are drawn when they are first opened.
  const toggle = () => entry.open && !summary.nextSibling && entry.append(...testDetails(test));
  const entry = element("details", { ...attributes, toggle }, summary);
  entry.open = isOpen;
  toggle();
  return entry;
}

/** The tests that the address names are open, or else the first. @param {Test[]} tests @returns {Node[]} */
function testList(tests) {
  const linked = tests.filter((test) => view.tests.includes(test.name));
  const opened = new Set(linked.length > 0 ? linked : [tests[0]]);
  const isDrawnAtOnce = linked.every((test) => tests.indexOf(test) < TESTS_AT_ONCE);
  const ordered = isDrawnAtOnce ? tests : [...linked, ...tests.filter((test) => !opened.has(test))];
  const list = element("div", {});
  return [list, inSteps(list, ordered, TESTS_AT_ONCE, (test) => testEntry(test, opened.has(test)))];
}

/** @param {Test[]} tests */
function failureSection(tests) {
  const failures = tests.filter((test) => test.status === "failed");
  return failures.length > 0 && section("failures", "Failures", testList(failures));
}

/** Opens the next failure, or the one before, and closes the others. @param {1 | -1} direction */
function stepThroughFailures(direction) {
  const entries = () => [...document.querySelectorAll("#failures .test")];
  const from = entries().findIndex((entry) => entry.dataset.name === currentFailure);
  if (from + direction === entries().length) document.querySelector("#failures .more:not([hidden])")?.click();
  const next = entries()[from < 0 ? 0 : from + direction];
  if (!next) return;
  for (const entry of entries()) entry.open = entry === next;
  currentFailure = next.dataset.name;
  writeAddress({ tests: [currentFailure] }, "step");
  focusOn(next);
  next.scrollIntoView();
}

/** Reasons that differ only in their numbers, such as sizes, count as one. @param {Test[]} tests */
function ignoredSection(tests) {
  const ignored = tests.filter((test) => test.status === "ignored");
  const kind = ({ target, message }) => `${target}\n${message?.replace(/\b\d[\d.,]*/g, "0")}`;
  const summary = (own) => {
    const specs = [...new Set(own.map((test) => test.spec))];
    const more = specs.length > 5 ? ` and ${specs.length - 5} more` : "";
    const varies = own.some((test) => test.message !== own[0].message) ? " (the numbers vary)" : "";
    const reason = `${own[0].message ?? "no reason is given"}${varies}`;
    return { device: own[0].target, tests: own.length, reason, computations: specs.slice(0, 5).join(", ") + more };
  };
  const rows = [...groups(ignored, kind).values()].map(summary);
  rows.sort((a, b) => COLLATOR.compare(a.device, b.device) || b.tests - a.tests);
  const columns = ["device", "tests", "reason", "computations"].map((field) => fieldColumn(field));
  return rows.length > 0 && section("ignored", "Ignored tests", table(columns, rows));
}

/** Lists the tests of the grid's cell that the view names. @param {Test[]} tests */
function chosenSection(tests) {
  const own = tests.filter((test) => test.spec === view.spec && test.target === view.target);
  const ordered = STATUSES.flatMap((status) => own.filter((test) => test.status === status));
  if (own.length === 0) return element("section", { id: "chosen" });
  return section("chosen", `${view.spec} on ${view.target}`, testList(ordered));
}

/** A cell of the grid, which lists its tests when it is pressed. @param {Test[]} tests */
function gridCell(tests) {
  const byStatus = groups(tests, (test) => test.status);
  const present = STATUSES.filter((status) => byStatus.has(status));
  const choose = () => {
    writeAddress({ spec: tests[0].spec, target: tests[0].target, tests: [] });
    document.getElementById("chosen").replaceWith(chosenSection(tests));
    focusOn(document.querySelector("#chosen h2"));
  };
  const colour = ["failed", "known", "passed"].find((status) => byStatus.has(status)) ?? "ignored";
  const text = present.map((status) => `${byStatus.get(status).length} ${status}`).join(", ");
  return element("button", { class: colour, click: choose }, text);
}

/** Says why a cell of the grid has no test, from what the rest of its row has. @param {Test[]} row @param {string} target */
function whyEmpty(row, target) {
  const api = target.split(":")[0];
  if (row.some((test) => test.target === target)) return "hidden by the filter";
  if (target === about.no_target) return "no error";
  if (row.every((test) => test.target === about.no_target)) return "failed in setup";
  const reason = row.some((test) => test.target.startsWith(`${api}:`)) ? "not selected" : `not for ${api}, or not selected`;
  return about.gaps.length > 0 ? `${reason}, or its result is missing` : reason;
}

/** A device's column sorts by its count of failures. @param {Test[]} tests */
function gridSection(tests) {
  const bySpec = groups(tests, (test) => test.spec);
  const rows = about.specs.filter((spec) => bySpec.has(spec));
  const byTarget = new Map(rows.map((spec) => [spec, groups(bySpec.get(spec), (test) => test.target)]));
  const unfiltered = groups(allTests, (test) => test.spec);
  const column = (id) => ({
    title: id,
    note: about.run.targets.find((target) => target.id === id)?.device,
    value: (spec) => byTarget.get(spec).get(id)?.filter((test) => test.status === "failed").length,
    show: (_, spec) => gridCell(byTarget.get(spec).get(id)),
    explain: (spec) => whyEmpty(unfiltered.get(spec), id),
  });
  const columns = [{ title: "computation", value: (spec) => spec }, ...about.targets.map(column)];
  return section("grid", "Computations and devices", rows.length > 0 ? table(columns, rows) : "No test to show.");
}
