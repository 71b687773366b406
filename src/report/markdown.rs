//! Markdown for a job summary. GitHub drops one that is over 1 MiB, so every part has a limit.

use super::markup::{block, code, left_out, list, table};
use super::overview::Overview;
use super::timings::{Standing, change, configuration, drop_empty_columns, duration, figure, side_by_side, speedup};
use super::tuning::{counts, over_default};
use crate::outcome::{End, Status, TestRecord, Tuned, config_label};

const MOST_ROWS: usize = 150;
const MOST_COLUMNS: usize = 30;
const MOST_FAILURES: usize = 30;
const MOST_BENCHMARKS: usize = 200;

#[derive(Default)]
pub struct Markdown {
    failures: Vec<String>,
    benchmarks: Vec<(Standing, Vec<String>)>,
}

impl Markdown {
    pub fn add(&mut self, test: &TestRecord) {
        if test.status == Status::Failed && self.failures.len() < MOST_FAILURES {
            let cause = test.cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            let details = test.message.as_deref().map(block).unwrap_or_default();
            self.failures.push(format!("#### {}{cause}\n\n{details}", code(&test.name)));
        }
        if let Some(time) = &test.time {
            let [gflops, gbytes] = [time.gflops, time.gbytes_per_s].map(|rate| rate.map(figure).unwrap_or_default());
            let against = time.against.as_ref().map(change).unwrap_or_default();
            let [config, speedup] = [configuration(test), time.baseline.as_ref().map(speedup).unwrap_or_default()]
                .map(|text| if text.is_empty() { text } else { code(&text) });
            let row = vec![code(&test.name), duration(time.median_ns), gflops, gbytes, against, config, speedup];
            self.benchmarks.push((Standing::of(test, time), row));
        }
    }

    pub fn text(self, overview: &Overview) -> String {
        let run = &overview.run;
        let facts = [("Started", &run.started), ("on", &run.machine), ("at", &run.commit.clone().unwrap_or_default())]
            .map(|(word, fact)| if fact.is_empty() { String::new() } else { format!("{word} {} ", code(fact)) });
        let mut text = format!("## {}\n\n{}with seed {}.\n\n", overview.headline(), facts.concat(), run.seed);
        text += &list("These results are incomplete", &overview.gaps);
        text += &list("Slower than the other version", &overview.regressions);
        text += &list("Crashes that point to memory that another kernel corrupted", &overview.corruptions);
        text += &grid(overview);
        if !self.failures.is_empty() {
            text += &format!("### Failures\n\n{}", self.failures.concat());
            text += &left_out(overview.counts.failed as usize, MOST_FAILURES, "failures");
        }
        text += &list("Failed in an earlier record, but not in the latest", &overview.recovered);
        text + &winners(&overview.winners) + &benchmarks(side_by_side(self.benchmarks))
    }
}

fn winners(winners: &[Tuned]) -> String {
    if winners.is_empty() {
        return String::new();
    }
    let head = ["benchmark", "winner", "median", "over the default", "configurations"].map(String::from);
    let row = |winner: &Tuned| {
        let (name, config) = (code(&winner.name), code(&config_label(&winner.config)));
        vec![name, config, duration(winner.time.median_ns), over_default(winner), counts(&winner.counts)]
    };
    let table = table(&head, winners.iter().take(MOST_BENCHMARKS).map(row));
    format!("### Winners of tuning\n\n{table}{}", left_out(winners.len(), MOST_BENCHMARKS, "winners"))
}

/// Each row comes with whether it is the fastest of its targets.
fn benchmarks(all: Vec<(Vec<String>, bool)>) -> String {
    if all.is_empty() {
        return String::new();
    }
    let (count, usual) = (all.len(), ["benchmark", "median", "GFLOP/s", "GB/s", "against"]);
    let mut rows = vec![Vec::from_iter(usual.into_iter().chain(["configuration", "speed-up", ""]).map(String::from))];
    for (mut row, is_fastest) in all.into_iter().take(MOST_BENCHMARKS) {
        row.push(if is_fastest { "**fastest**".into() } else { String::new() });
        rows.push(row);
    }
    drop_empty_columns(&mut rows, usual.len());
    let head = rows.remove(0);
    format!("### Benchmarks\n\n{}{}", table(&head, rows.into_iter()), left_out(count, MOST_BENCHMARKS, "benchmarks"))
}

fn grid(overview: &Overview) -> String {
    let (targets, rows) = (overview.targets(), overview.rows());
    if rows.is_empty() {
        return String::new();
    }
    let shown = || targets.iter().take(MOST_COLUMNS);
    let head: Vec<_> = std::iter::once("computation".into()).chain(shown().map(|target| code(target))).collect();
    let lines = rows.iter().take(MOST_ROWS).map(|(spec, cells)| {
        let cells = shown().map(|&target| cells.get(target).map(cell).unwrap_or_default());
        std::iter::once(code(spec)).chain(cells).collect()
    });
    table(&head, lines)
        + &left_out(rows.len(), MOST_ROWS, "computations")
        + &left_out(targets.len(), MOST_COLUMNS, "targets")
}

fn cell(counts: &End) -> String {
    let parts = [
        (counts.failed, format!("**{} failed**", counts.failed)),
        (counts.passed, format!("{} passed", counts.passed)),
        (counts.known, format!("{} known", counts.known)),
        (counts.ignored, format!("{} ignored", counts.ignored)),
    ];
    Vec::from_iter(parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text)).join(", ")
}
