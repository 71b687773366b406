// The sections about time: benchmarks, winners of tuning, scaling, and past runs.

const PLOTS_AT_ONCE = 6;
/** A benchmark is named at the top of the page once its whole interval is this many times an earlier median. */
const NOTABLE_SLOWDOWN = 1.1;

/** @template T @param {T[]} items @param {(item: T) => Element} draw */
function plots(items, draw) {
  const list = element("div", { class: "plots" });
  return [list, inSteps(list, items, PLOTS_AT_ONCE, draw)];
}

/** @param {Benchmark[]} benchmarks */
function scalingSection(benchmarks) {
  const scalable = (measure) =>
    [...groups(benchmarks.filter((one) => one[measure] > 0), (one) => one.spec).values()].filter(widestAxis);
  if (scalable("median_ns").length === 0) return null;
  const shown = element("div", {});
  const show = (measure) => shown.replaceChildren(...plots(scalable(measure), (some) => scalingPlot(some, measure)));
  const options = Object.entries(MEASURES).map(([value, { title }]) => element("option", { value }, title));
  const menu = element("select", { "aria-label": "What to plot", change: () => show(menu.value) }, options);
  show(menu.value);
  return section("scaling", "Scaling", menu, shown);
}

/**
 * Compares a benchmark with the first and the latest run that timed it, which show a slow drift and a sudden step.
 * @param {Benchmark} benchmark @returns {?{ratio: number, since: Run}}
 */
function slowdown({ past, median_ns, low_ns }) {
  const [run, before] = [past[0], past.at(-1)].sort((a, b) => a[1] - b[1])[0] ?? [];
  const isSlower = before > 0 && (low_ns || median_ns) > NOTABLE_SLOWDOWN * before;
  return isSlower ? { ratio: median_ns / before, since: runs[run] } : null;
}

/** @param {Benchmark[]} benchmarks @returns {Child[]} */
function slowdownNotice(benchmarks) {
  const slower = benchmarks.filter(slowdown).sort((a, b) => slowdown(b).ratio - slowdown(a).ratio);
  if (slower.length === 0) return [];
  const { ratio, since } = slowdown(slower[0]);
  const worst = `${slower[0].name} is ${Math.round(100 * (ratio - 1))}% slower than on ${since.started.slice(0, 10)}`;
  const others = slower.length > 1 ? `, and ${counted(slower.length - 1, "more benchmark")} slowed by over 10%` : "";
  return [`${worst}${others}. `, element("button", { click: () => goTo(document.querySelector("#history h2")) }, "See the history")];
}

/**
 * The benchmarks that have slowed come first, and then those that have moved most. `kept` says which of the page's names the filter keeps.
 * @param {Benchmark[]} benchmarks @param {boolean[]} kept
 */
function historySection(benchmarks, kept) {
  if (runs.length < 2) return null;
  const followed = benchmarks.filter(({ past, median_ns }) => past.length > 0 && past[0][1] > 0 && median_ns > 0);
  const [slowed, moved] = [(one) => slowdown(one)?.ratio ?? 1, (one) => Math.abs(Math.log(drift(one)))];
  followed.sort((a, b) => slowed(b) - slowed(a) || moved(b) - moved(a));
  const row = ({ started, commit, gaps, statuses }) => {
    const letters = groups([...statuses].filter((_, name) => kept[name]), (letter) => letter);
    const counts = STATUSES.map((status) => [status, letters.get(status[0])?.length ?? 0]);
    const complete = gaps.length === 0 ? "yes" : `no: ${gaps.join("; ")}`;
    return { started, commit: commit?.slice(0, 12), ...Object.fromEntries(counts), complete };
  };
  const columns = ["started", "commit", ...STATUSES, "complete"].map((field) => fieldColumn(field));
  const listing = table(columns, runs.map(row).reverse());
  return section("history", "History", plots(followed, (benchmark) => historyPlot(benchmark, runs)), listing);
}

/** @param {Benchmark[]} benchmarks */
function benchmarkSection(benchmarks) {
  const time = (median, { is_fastest }) => [duration(median), is_fastest && element("b", { class: "passed" }, " fastest")];
  const columns = [
    fieldColumn("name", "benchmark"),
    fieldColumn("median_ns", "median", time),
    { title: "interval", value: ({ low_ns }) => low_ns || null, show: (low, { high_ns }) => `${duration(low)} to ${duration(high_ns)}` },
    fieldColumn("clock"),
    fieldColumn("gflops", "GFLOP/s", figure),
    fieldColumn("gbytes_per_s", "GB/s", figure),
    fieldColumn("peak_share", "of peak", (share) => `${Math.round(100 * share)}%`),
    ratioColumn("against"),
    fieldColumn("config", "configuration"),
    ratioColumn("speedup", "speed-up"),
  ];
  return benchmarks.length > 0 && section("benchmarks", "Benchmarks", table(columns, benchmarks));
}

/** Each winner opens to show its ranking. @param {{name: string, config: string, ranking: [string, number][]}[]} winners */
function winnerSection(winners) {
  const ranked = (config, { ranking }) => {
    const ranks = ranking.map(([label, time]) => element("li", {}, `${label}: ${duration(time)}`));
    return element("details", {}, element("summary", {}, config), element("ol", {}, ranks));
  };
  const columns = [
    fieldColumn("name", "benchmark"),
    fieldColumn("config", "winner", ranked),
    fieldColumn("median_ns", "median", duration),
    ratioColumn("over_default", "over the default"),
    fieldColumn("counts", "configurations"),
  ];
  return winners.length > 0 && section("winners", "Winners of tuning", table(columns, winners));
}
