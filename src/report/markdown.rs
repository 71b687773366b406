//! Markdown for a job summary. GitHub drops one that is over 1 MiB, so every part has a limit.

use super::markup::{block, code, left_out, list, table};
use super::overview::Overview;
use super::timings::{change, duration, figure};
use crate::outcome::{End, Status, TestRecord};

const MOST_ROWS: usize = 150;
const MOST_COLUMNS: usize = 30;
const MOST_FAILURES: usize = 30;
const MOST_BENCHMARKS: usize = 200;

#[derive(Default)]
pub struct Markdown {
    failures: Vec<String>,
    benchmarks: Vec<Vec<String>>,
    timed: usize,
}

impl Markdown {
    pub fn add(&mut self, test: &TestRecord) {
        if test.status == Status::Failed && self.failures.len() < MOST_FAILURES {
            let cause = test.cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            let details = test.message.as_deref().map(block).unwrap_or_default();
            self.failures.push(format!("#### {}{cause}\n\n{details}", code(&test.name)));
        }
        self.timed += usize::from(test.time.is_some());
        if let Some(time) = test.time.as_ref().filter(|_| self.timed <= MOST_BENCHMARKS) {
            let [gflops, gbytes] = [time.gflops, time.gbytes_per_s].map(|rate| rate.map(figure).unwrap_or_default());
            let against = time.against.as_ref().map(change).unwrap_or_default();
            self.benchmarks.push(vec![code(&test.name), duration(time.median_ns), gflops, gbytes, against]);
        }
    }

    pub fn text(self, overview: &Overview) -> String {
        let run = &overview.run;
        let facts = [("Started", &run.started), ("on", &run.machine), ("at", &run.commit.clone().unwrap_or_default())]
            .map(|(word, fact)| if fact.is_empty() { String::new() } else { format!("{word} {} ", code(fact)) });
        let mut text = format!("## {}\n\n{}with seed {}.\n\n", overview.headline(), facts.concat(), run.seed);
        text += &list("These results are not whole", &overview.gaps);
        text += &list("Slower than the other version", &overview.regressions);
        text += &list("Crashes that point to memory that another kernel corrupted", &overview.corruptions);
        text += &grid(overview);
        if !self.failures.is_empty() {
            text += &format!("### Failures\n\n{}", self.failures.concat());
            text += &left_out(overview.counts.failed as usize, MOST_FAILURES, "failures");
        }
        text += &list("Failed in an earlier record, but not in the latest", &overview.recovered);
        if self.timed > 0 {
            let head = ["benchmark", "median", "GFLOP/s", "GB/s", "against"].map(String::from);
            text += &format!("### Benchmarks\n\n{}", table(&head, self.benchmarks.into_iter()));
            text += &left_out(self.timed, MOST_BENCHMARKS, "benchmarks");
        }
        text
    }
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
