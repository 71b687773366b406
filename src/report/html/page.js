// The sections of the report, drawn from the embedded results.

/** @typedef {{name: string, spec: string, target: string, status: string, cause: ?string, message: ?string}} Test */
/** @typedef {Test & {case: Object<string, any>, median_ns: number, past: [number, number][]}} Benchmark */
/** @typedef {{started: string, commit: ?string, counts: Object<string, number>, is_whole: boolean}} Run */

const STATUSES = ["failed", "passed", "known", "ignored"];
const data = JSON.parse(document.getElementById("data").textContent);
const { about, strings } = data;
/** @type {Test[]} */
const allTests = data.tests.map(([name, spec, target, status, cause, message]) => (
  { name, spec: strings[spec], target: strings[target], status, cause, message: strings[message] }
));
/** @type {Benchmark[]} */
const allBenchmarks = data.benchmarks.map((benchmark) => Object.assign(benchmark, allTests[benchmark.test]));
/** @type {Run[]} */
const runs = [...data.past_runs, { ...about.run, counts: about.counts, is_whole: about.gaps.length === 0 }];

/** @param {string} id @param {string} title @param {...(Child | Child[])} children */
function section(id, title, ...children) {
  return element("section", { id }, element("h2", {}, title), ...children);
}

/** @param {(Child | Child[])[]} texts */
function cells(texts) {
  return texts.map((text) => element("td", {}, text));
}

/** @param {string} id @param {string} title @param {string[]} lines */
function listSection(id, title, lines) {
  const list = element("ul", {});
  return lines.length > 0 && section(id, title, list, inSteps(list, lines, 50, (line) => element("li", {}, line)));
}

/** @param {Test[]} tests @returns {Node[]} */
function testList(tests) {
  const draw = (test) => {
    const verdict = test.status === "failed" ? test.cause ?? test.status : test.status;
    const line = [element("b", { class: test.status }, verdict), test.name];
    if (!test.message) return element("div", { class: "test" }, line);
    const parts = [element("summary", {}, line), element("pre", {}, test.message)];
    const details = element("details", { class: "test" }, parts);
    details.open = test === tests[0];
    return details;
  };
  const list = element("div", {});
  return [list, inSteps(list, tests, 50, draw)];
}

/** A cell of the grid, which lists its tests in `chosen` when it is pressed. @param {Test[]} tests */
function gridCell(tests, chosen) {
  const byStatus = groups(tests, (test) => test.status);
  const present = STATUSES.filter((status) => byStatus.has(status));
  const choose = () => {
    const title = element("h2", {}, `${tests[0].spec} on ${tests[0].target}`);
    chosen.replaceChildren(title, ...testList(present.flatMap((status) => byStatus.get(status))));
    chosen.scrollIntoView({ block: "nearest" });
  };
  const worst = ["failed", "known"].find((status) => byStatus.has(status)) ?? present[0];
  const text = present.map((status) => `${byStatus.get(status).length} ${status}`).join(", ");
  return element("button", { class: worst, click: choose }, text);
}

/** @param {Test[]} tests @returns {Node[]} */
function gridSections(tests) {
  const bySpec = groups(tests, (test) => test.spec);
  const chosen = element("section", { id: "chosen", "aria-live": "polite" });
  const row = (spec) => {
    const byTarget = groups(bySpec.get(spec), (test) => test.target);
    const cell = (target) => element("td", {}, byTarget.has(target) && gridCell(byTarget.get(target), chosen));
    return [element("th", { scope: "row" }, spec), ...about.targets.map(cell)];
  };
  const device = (id) => about.run.targets.find((target) => target.id === id)?.device ?? "";
  const head = [["computation"], ...about.targets.map((id) => [id, element("small", {}, device(id))])];
  const specs = about.specs.filter((spec) => bySpec.has(spec));
  const grid = specs.length > 0 ? table(head, specs, row) : "No test to show.";
  return [section("grid", "Computations and devices", grid), chosen];
}

/** A plot for each computation. @param {Benchmark[][]} bySpec @param {(benchmarks: Benchmark[]) => Node} draw */
function plots(bySpec, draw) {
  const list = element("div", { class: "plots" });
  return [list, inSteps(list, bySpec, 6, draw)];
}

/** @param {Benchmark[]} benchmarks @returns {Benchmark[][]} */
function byComputation(benchmarks) {
  return [...groups(benchmarks, (benchmark) => benchmark.spec).values()];
}

/** @param {Benchmark[]} benchmarks */
function scalingSection(benchmarks) {
  const scalable = (measure) => byComputation(benchmarks.filter((one) => one[measure] > 0)).filter(widestAxis);
  if (scalable("median_ns").length === 0) return null;
  const shown = element("div", {});
  const show = (measure) => shown.replaceChildren(...plots(scalable(measure), (some) => scalingPlot(some, measure)));
  const options = Object.entries(MEASURES).map(([value, { title }]) => element("option", { value }, title));
  const menu = element("select", { "aria-label": "What to plot", change: () => show(menu.value) }, options);
  show(menu.value);
  return section("scaling", "Scaling", menu, shown);
}

/** @param {Benchmark[]} benchmarks */
function historySection(benchmarks) {
  if (runs.length < 2) return null;
  const followed = byComputation(benchmarks.filter(({ past }) => past.length > 0 && past[0][1] > 0));
  const row = ({ started, commit, counts, is_whole }) =>
    cells([started, commit?.slice(0, 12), ...STATUSES.map((key) => String(counts[key])), is_whole ? "yes" : "no"]);
  const listing = table(["started", "commit", ...STATUSES, "whole"], [...runs].reverse(), row);
  return section("history", "History", plots(followed, (some) => historyPlot(some, runs)), listing);
}

/** @param {Benchmark[]} benchmarks */
function benchmarkSection(benchmarks) {
  const extras = [["config", "configuration"], ["speedup", "speed-up"]].filter(([key]) => benchmarks.some((one) => one[key]));
  const row = (benchmark) => {
    const { name, median_ns, gflops, gbytes_per_s, peak_share, against, is_fastest } = benchmark;
    const share = peak_share === null ? "" : `${Math.round(100 * peak_share)}%`;
    const time = [duration(median_ns), is_fastest && element("b", { class: "passed" }, " fastest")];
    const more = extras.map(([key]) => benchmark[key]);
    return cells([name, time, figure(gflops), figure(gbytes_per_s), share, against, ...more]);
  };
  const head = ["benchmark", "median", "GFLOP/s", "GB/s", "of peak", "against", ...extras.map(([, title]) => title)];
  return benchmarks.length > 0 && section("benchmarks", "Benchmarks", table(head, benchmarks, row));
}

/** Each winner opens to show its ranking. @param {{name: string, config: string, ranking: [string, number][]}[]} winners */
function winnerSection(winners) {
  const row = ({ name, config, median_ns, over_default, counts, ranking }) => {
    const ranks = ranking.map(([label, time]) => element("li", {}, `${label}: ${duration(time)}`));
    const winner = element("details", {}, element("summary", {}, config), element("ol", {}, ranks));
    return cells([name, winner, duration(median_ns), over_default, counts]);
  };
  const head = ["benchmark", "winner", "median", "over the default", "configurations"];
  return winners.length > 0 && section("winners", "Winners of tuning", table(head, winners, row));
}

function deviceSection() {
  const fields = ["id", "device", "platform", "driver", "architecture"];
  const row = (target) => cells(fields.map((field) => target[field]));
  return section("devices", "Devices", table(fields, about.run.targets, row));
}

/** Draws the page for the tests whose names hold every word of the filter. @param {string} filter */
function draw(filter) {
  const words = filter.split(" ").filter(Boolean);
  const matches = (test) => words.every((word) => test.name.includes(word));
  const [tests, benchmarks] = [allTests.filter(matches), allBenchmarks.filter(matches)];
  const failures = tests.filter((test) => test.status === "failed");
  const sections = [
    listSection("gaps", "These results are not whole", about.gaps),
    listSection("regressions", "Slower than the other version", about.regressions),
    listSection("corruptions", "Crashes that point to memory that another kernel corrupted", about.corruptions),
    ...gridSections(tests),
    failures.length > 0 && section("failures", "Failures", testList(failures)),
    listSection("recovered", "Failed in an earlier record, but not in the latest", about.recovered),
    winnerSection(about.winners.filter(matches)),
    scalingSection(benchmarks),
    historySection(benchmarks),
    benchmarkSection(benchmarks),
    deviceSection(),
  ];
  document.querySelector("main").replaceChildren(...sections.filter(Boolean));
}

const { started, machine, commit, seed, version } = about.run;
const facts = [started, machine, commit && `commit ${commit.slice(0, 12)}`, `seed ${seed}`, `devmatrix ${version}`];
document.getElementById("facts").textContent = facts.filter(Boolean).join(" · ");
document.querySelector("h1").className = about.has_passed ? "passed" : "failed";
document.getElementById("filter").addEventListener("input", (event) => draw(event.target.value));
draw("");
