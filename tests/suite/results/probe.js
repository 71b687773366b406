// Uses the report as a reader would, and leaves what it saw in the page for `--dump-dom`.
{
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((node) => node.textContent);
  const grid = () => all("#grid tbody tr").map((row) => [...row.cells].map((cell) => cell.textContent));
  const points = (id) => all(`#${id} polyline`).map((line) => line.points.length);
  const seen = {
    elements: all("*").length,
    gaps: texts("#gaps li"),
    grid: grid(),
    failures: texts("#failures .test"),
    winners: texts("#winners td"),
    benchmarks: texts("#benchmarks tbody tr"),
    scaling: points("scaling"),
    history: points("history"),
    runs: all("#history tbody tr").length,
    fetched: all("[src], [href]").length,
  };
  all("#grid td button")[0].click();
  seen.chosen = texts("#chosen .test");
  all("#failures .more")[0].click();
  seen.failures_after_more = all("#failures .test").length;
  seen.markup = all("#markup").length > 0;
  const filter = document.getElementById("filter");
  filter.value = "host n=1000";
  filter.dispatchEvent(new Event("input"));
  seen.filtered = grid();
  seen.fault = window.fault;

  const output = document.createElement("script");
  output.type = "seen";
  output.textContent = JSON.stringify(seen).replaceAll("<", "\\u003c");
  document.body.replaceChildren(output);
}
