//! How the tests of a run are to be run.

use super::executor::Task;
use super::suite::{Suite, SuiteEntry};
use crate::job::{Evaluator, Job, Mode, Sampling};
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// A benchmark is sampled for this long, unless its median is known sooner.
const BENCH_BUDGET: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub struct Settings {
    pub seed: u64,
    /// It takes the place of every spec's own.
    pub timeout: Option<Duration>,
    pub repeat: u32,
    pub evaluator: Evaluator,
    /// A processor runs at most this many workers. The default is one for each core.
    pub workers: Option<usize>,
    /// A processor's benchmarks take turns for this long where nothing disturbs them.
    pub patience: Duration,
    pub dump: Option<PathBuf>,
    /// These words, with `--exact NAME`, repeat a test.
    pub rerun: Vec<String>,
    /// Records get the digest that `--resume` needs only if this is true.
    pub is_resumable: bool,
    pub tests_every_configuration: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 0,
            timeout: None,
            evaluator: Evaluator::Auto,
            repeat: 1,
            workers: None,
            patience: Duration::ZERO,
            dump: None,
            rerun: Vec::new(),
            is_resumable: false,
            tests_every_configuration: false,
        }
    }
}

impl Settings {
    pub fn mode(&self, suite: &Suite) -> Mode {
        if suite.is_timed {
            Mode::VerifyAndTime { repeat: self.repeat, sampling: Sampling::Within(BENCH_BUDGET) }
        } else {
            Mode::Verify { repeat: self.repeat }
        }
    }

    pub fn task<'a>(&self, suite: &'a Suite, entry: &SuiteEntry) -> Task<'a> {
        let computation = &suite.computations[entry.test.computation];
        let job = Job {
            case: entry.test.values(computation),
            configuration: entry.test.configuration.clone(),
            seed: computation.recipe.fuzz.seed.unwrap_or(self.seed),
            deadline: None,
            evaluator: self.evaluator,
            mode: self.mode(suite),
            timeout: self.timeout.or(computation.timeout).unwrap_or(DEFAULT_TIMEOUT),
            dump: self.dump.as_ref().map(|folder| folder.join(folder_name(&entry.test.name))),
        };
        Task {
            target: &suite.targets[entry.test.target],
            recipe: &computation.recipe,
            job,
            host_bytes: entry.host_bytes(),
        }
    }
}

fn folder_name(test: &str) -> String {
    test.replace("::", "+").replace(|letter: char| !letter.is_alphanumeric() && !"=,-_+.".contains(letter), "_")
}
