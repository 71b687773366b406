// Reads the embedded results, and draws the page for the view that its address names.

/** @typedef {{name: string, spec: string, target: string, status: string, cause: ?string}} Verdict */
/** @typedef {Verdict & {message: ?string, reports: Report[], repeat: ?string, map: ?ErrorMap}} Test */
/** @typedef {Test & {case: Object<string, any>, median_ns: number, low_ns: number, high_ns: number, past: [number, number][]}} Benchmark */
/** @typedef {{started: string, commit: ?string, gaps: string[], statuses: string}} Run */

/** These sections get a button at the top of the page. */
const SHORTCUTS = {
  failures: "Failures", ignored: "Ignored", grid: "Grid", benchmarks: "Benchmarks", winners: "Tuning",
  scaling: "Scaling", history: "History", devices: "Devices",
};
const data = JSON.parse(document.getElementById("data").textContent);
const { about, strings } = data;
/** @type {Test[]} */
const allTests = data.tests.map(([name, spec, target, status, cause, message, reports], number) => ({
  name, spec: strings[spec], target: strings[target], status, cause, message: strings[message], reports,
  ...data.extras[number],
}));
/** @type {Benchmark[]} */
const allBenchmarks = data.benchmarks.map((benchmark) => Object.assign(benchmark, allTests[benchmark.test]));
const testsByName = new Map(allTests.map((test) => [test.name, test]));
const allNames = [...allTests.map((test) => test.name), ...data.past_names];
/** @type {Run[]} */
const runs = [...data.past_runs, { ...about.run, gaps: about.gaps, statuses: allTests.map((test) => test.status[0]).join("") }];
const filterBox = document.getElementById("filter");

/** @param {string} id @param {string} title @param {string[]} lines */
function listSection(id, title, lines) {
  const list = element("ul", {});
  return lines.length > 0 && section(id, title, list, inSteps(list, lines, 50, (line) => element("li", {}, line)));
}

/** @param {Test[]} tests @param {boolean} isFiltered */
function deviceSection(tests, isFiltered) {
  const used = new Set(tests.map((test) => test.target));
  const targets = about.run.targets.filter(({ id }) => !isFiltered || used.has(id));
  const columns = ["id", "device", "platform", "driver", "architecture"].map((field) => fieldColumn(field));
  return targets.length > 0 && section("devices", "Devices", table(columns, targets));
}

/** Under a filter, the headline counts what matches, and the whole run's verdict stands below it. */
function drawHeadline(tests, isFiltered) {
  const count = (status) => tests.filter((test) => test.status === status).length;
  const counts = `${count("passed")} passed, ${count("failed")} failed, ${count("known")} known to fail, ${count("ignored")} ignored`;
  const [heading, whole] = [document.querySelector("h1"), document.getElementById("whole")];
  const verdict = about.has_passed ? "passed" : "failed";
  heading.textContent = isFiltered ? `${tests.length} of ${counted(allTests.length, "test")}: ${counts}` : about.headline;
  heading.className = isFiltered ? (count("failed") > 0 ? "failed" : "") : verdict;
  whole.textContent = isFiltered ? `The whole run. ${about.headline}` : "";
  whole.className = verdict;
}

/** Draws the tests that match every word of the filter, in any letter case: by name, or by how a status or a cause starts. */
function draw() {
  const words = view.filter.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (name, word) => {
    const { status, cause } = testsByName.get(name) ?? {};
    return name.toLowerCase().includes(word) || status?.startsWith(word) || cause?.startsWith(word);
  };
  const isKept = (name) => words.every((word) => matches(name, word));
  const [tests, benchmarks, winners] = [allTests, allBenchmarks, about.winners].map((all) => all.filter(({ name }) => isKept(name)));
  // Each of these lines starts with a test's name.
  const keptLines = (lines) => lines.filter((line) => isKept(line.split(": ")[0]));
  const sections = [
    listSection("gaps", "These results are incomplete", about.gaps),
    failureSection(tests),
    listSection("regressions", "Slower than the other version", keptLines(about.regressions)),
    listSection("corruptions", "Crashes that point to memory that another kernel corrupted", keptLines(about.corruptions)),
    listSection("recovered", "Failed in an earlier record, but not in the latest", keptLines(about.recovered)),
    ignoredSection(tests),
    gridSection(tests),
    chosenSection(tests),
    benchmarkSection(benchmarks),
    winnerSection(winners),
    scalingSection(benchmarks),
    historySection(benchmarks, allNames.map(isKept)),
    deviceSection(tests, words.length > 0),
  ].filter(Boolean);
  const shortcut = (own) => element("button", { click: () => goTo(own.firstChild) }, SHORTCUTS[own.id]);
  drawHeadline(tests, words.length > 0);
  document.getElementById("slower").replaceChildren(...slowdownNotice(benchmarks));
  document.querySelector("nav").replaceChildren(...sections.filter(({ id }) => id in SHORTCUTS).map(shortcut));
  document.querySelector("main").replaceChildren(...sections);
}

/** @param {HTMLElement} node */
function goTo(node) {
  focusOn(node);
  node.scrollIntoView();
}

/** Draws the view that the address names, and goes to its test or its cell. */
function follow() {
  readAddress();
  filterBox.value = view.filter;
  currentFailure = view.tests.at(-1) ?? null;
  draw();
  const linked = [...document.querySelectorAll("details.test")].findLast((entry) => entry.dataset.name === view.tests.at(-1));
  const place = linked ?? document.querySelector("#chosen h2");
  if (place) goTo(place);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const inFilter = { Enter: () => goTo(document.querySelector("main h2")) };
  const elsewhere = { "/": () => filterBox.focus(), j: () => stepThroughFailures(1), k: () => stepThroughFailures(-1) };
  const action = (event.target === filterBox ? inFilter : elsewhere)[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

const { started, machine, commit, seed, version } = about.run;
const facts = [started, machine, commit && `commit ${commit.slice(0, 12)}`, `seed ${seed}`, `devmatrix ${version}`];
document.getElementById("facts").textContent = facts.filter(Boolean).join(" · ");
filterBox.addEventListener("input", () => {
  writeAddress({ filter: filterBox.value, spec: "", target: "", tests: [] }, "filter");
  draw();
});
addEventListener("keydown", onKey);
addEventListener("popstate", follow);
follow();
