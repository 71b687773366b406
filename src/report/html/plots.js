// Line plots in SVG: how benchmarks scale, and how they have moved from run to run.

/** @typedef {[number, number, string]} Point It ends with the words for its place across. */
/** @typedef {{label: string, points: Point[]}} Line */
/** @typedef {{isLog: boolean, format: (value: number) => string, leastRatio?: number}} Axis */

const COLOURS = ["#2a7fd4", "#e07b00", "#1b9e77", "#c9479b", "#8462d8", "#a6761d", "#d94040", "#7d8791"];
const MOST_LINES = 24;
/** An axis of measurements spans at least this ratio, so that noise looks flat. */
const LEAST_RATIO = 1.25;
const FRAME = { left: 56, right: 325, top: 8, bottom: 132, width: 350, height: 152 };
const MEASURES = {
  median_ns: { title: "time", format: duration },
  gflops: { title: "GFLOP/s", format: figure },
  gbytes_per_s: { title: "GB/s", format: figure },
};

/** Maps values to pixels, and marks the two ends and a value between. @param {number[]} values @param {Axis} axis */
function scale(values, axis, from, to) {
  let sorted = [...new Set(values)].sort((a, b) => a - b);
  if (sorted[0] > 0 && sorted.at(-1) / sorted[0] < axis.leastRatio) {
    const [centre, half] = [Math.sqrt(sorted[0] * sorted.at(-1)), Math.sqrt(axis.leastRatio)];
    sorted = [centre / half, centre, centre * half];
  }
  const warp = axis.isLog && sorted[0] > 0 ? Math.log : (value) => value;
  const [low, high] = [warp(sorted[0]), warp(sorted.at(-1))];
  const share = (value) => (high > low ? (warp(value) - low) / (high - low) : 0.5);
  const offCentre = (value) => Math.abs(share(value) - 0.5);
  const middle = sorted.reduce((best, value) => (offCentre(value) < offCentre(best) ? value : best));
  const ticks = new Set([sorted[0], sorted.at(-1), offCentre(middle) < 0.25 ? middle : sorted[0]]);
  return { at: (value) => from + share(value) * (to - from), ticks: [...ticks] };
}

/**
 * Makes a line of text that tells of one dot: that nearest the pointer, or the one that the arrow keys reach.
 * @param {SVGElement} drawing @param {{circle: SVGElement, words: string}[]} dots
 */
function readout(drawing, dots) {
  const text = element("div", { class: "readout", "aria-live": "polite" });
  let chosen = dots.length - 1;
  const choose = (number) => {
    dots[chosen].circle.classList.remove("chosen");
    chosen = Math.min(Math.max(number, 0), dots.length - 1);
    dots[chosen].circle.classList.add("chosen");
    text.textContent = dots[chosen].words;
  };
  const point = ({ clientX, clientY }) => {
    const boxes = dots.map(({ circle }) => circle.getBoundingClientRect());
    const distances = boxes.map(({ x, y, width }) => Math.hypot(x + width / 2 - clientX, y + width / 2 - clientY));
    choose(distances.indexOf(Math.min(...distances)));
  };
  const keydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    choose(chosen + step);
  };
  fill(drawing, { tabindex: 0, pointerdown: point, pointermove: point, keydown }, []);
  choose(chosen);
  return text;
}

/** @param {string} title @param {Line[]} all @param {Axis} across @param {Axis} up */
function plot(title, all, across, up) {
  const { left, right, top, bottom, width, height } = FRAME;
  const lines = all.slice(0, MOST_LINES);
  const points = lines.flatMap((line) => line.points);
  const x = scale(points.map((point) => point[0]), across, left, right - 10);
  const y = scale(points.map((point) => point[1]), up, bottom, top);
  const colour = (number) => COLOURS[number % COLOURS.length];
  const rule = (tick) => [
    shape("line", { x1: left, x2: right, y1: y.at(tick), y2: y.at(tick) }),
    shape("text", { x: left - 6, y: y.at(tick) + 3, "text-anchor": "end" }, up.format(tick)),
  ];
  const mark = (tick) => shape("text", { x: x.at(tick), y: bottom + 15, "text-anchor": "middle" }, across.format(tick));
  const dot = (label, [a, b, place]) => ({
    circle: shape("circle", { cx: x.at(a), cy: y.at(b), r: 2.5 }),
    words: `${lines.length > 1 ? `${label}, ` : ""}${place}: ${up.format(b)}`,
  });
  const dots = lines.map(({ label, points }) => points.map((point) => dot(label, point)));
  const stroke = ({ points }, number) => {
    const path = points.map(([a, b]) => `${x.at(a)},${y.at(b)}`).join(" ");
    const line = shape("polyline", { points: path, stroke: colour(number) });
    return shape("g", { fill: colour(number) }, line, dots[number].map(({ circle }) => circle));
  };
  const key = (line, number) =>
    element("span", {}, element("b", { style: `color:${colour(number)}` }, "● "), line.label);
  const rest = all.length > lines.length && `and ${all.length - lines.length} more: filter to see them`;
  const frame = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title };
  const drawing = shape("svg", frame, y.ticks.flatMap(rule), x.ticks.map(mark), lines.map(stroke));
  const legend = element("div", { class: "legend" }, lines.map(key), rest);
  return element("figure", {}, element("figcaption", {}, title), drawing, readout(drawing, dots.flat()), legend);
}

/** The numeric axis with the most values, if any varies. @param {Benchmark[]} benchmarks @returns {?string} */
function widestAxis(benchmarks) {
  const isNumeric = (axis) => benchmarks.every((benchmark) => typeof benchmark.case[axis] === "number");
  const widths = Object.keys(benchmarks[0].case)
    .filter(isNumeric)
    .map((axis) => [axis, groups(benchmarks, (benchmark) => benchmark.case[axis]).size]);
  return widths.filter(([, width]) => width > 1).sort((a, b) => b[1] - a[1])[0]?.[0] ?? null;
}

/** One computation's benchmarks along an axis. @param {Benchmark[]} benchmarks @param {string} measure */
function scalingPlot(benchmarks, measure) {
  const axis = widestAxis(benchmarks);
  const atEachValue = [...groups(benchmarks, (benchmark) => benchmark.case[axis]).values()];
  // An axis that moves together with the plotted one does not make a line of its own.
  const isFree = (other) => atEachValue.some((same) => same.some((one) => one.case[other] !== same[0].case[other]));
  const others = Object.keys(benchmarks[0].case).filter(isFree);
  const label = (one) => [one.target, ...others.map((other) => `${other}=${one.case[other]}`)].join(" ");
  const lines = [...groups(benchmarks, label)].map(([label, members]) => ({
    label,
    points: members.map((one) => [one.case[axis], one[measure], `${axis}=${one.case[axis]}`]).sort((a, b) => a[0] - b[0]),
  }));
  const { title, format } = MEASURES[measure];
  const across = { isLog: true, format: String };
  return plot(`${benchmarks[0].spec}: ${title} by ${axis}`, lines, across, { isLog: true, format, leastRatio: LEAST_RATIO });
}

/** A benchmark's time over its time in the first run that has it. @param {Benchmark} benchmark */
function drift({ past, median_ns }) {
  return median_ns / past[0][1];
}

/** One benchmark's time in each run. @param {Benchmark} benchmark @param {Run[]} runs */
function historyPlot(benchmark, runs) {
  const percent = 100 * (drift(benchmark) - 1);
  const label = `${percent < 0 ? "" : "+"}${percent.toFixed(1)}% since the first run`;
  // Runs that do not all say when they started are spaced evenly.
  const starts = runs.map(({ started }) => Date.parse(started));
  const places = starts.some(Number.isNaN) ? runs.map((_, run) => run) : starts;
  const date = (run) => runs[run].started.slice(0, 16).replace("T", " ");
  const words = (run) => [date(run), runs[run].commit && `commit ${runs[run].commit.slice(0, 12)}`].filter(Boolean).join(", ");
  const points = [...benchmark.past, [runs.length - 1, benchmark.median_ns]].map(([run, time]) => [places[run], time, words(run)]);
  const line = { label, points: points.sort((a, b) => a[0] - b[0]) };
  const across = { isLog: false, format: (place) => date(places.indexOf(place)).slice(5) };
  return plot(benchmark.name, [line], across, { isLog: true, format: duration, leastRatio: LEAST_RATIO });
}
