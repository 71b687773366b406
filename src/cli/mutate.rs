//! `devmatrix mutate`.

use super::console::ProgressLines;
use super::selection::SelectionFlags;
use super::{Exit, Outcome};
use crate::job::parse_percentage;
use crate::mutate::{self, MutationRun};
use crate::outcome::{End, Record, Score, TestRecord};
use crate::plan::Filter;
use crate::report::files::OpenMode;
use crate::report::json_lines::RecordWriter;
use crate::report::mutants;
use crate::schedule::{self, Recorder, Settings};
use crate::worker::WorkerPool;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;

#[derive(clap::Args)]
pub struct MutateCommand {
    /// Use only the tests whose names contain one of these
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Leave out the tests whose names contain this
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Fail unless at least this share of all mutants is caught, such as 90%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    min_score: Option<f64>,
    /// Try each mutant on every selected target in turn, and not only on the first that can run its spec
    #[arg(long)]
    every_target: bool,
    /// Plant no bugs in included headers
    #[arg(long)]
    no_headers: bool,
    /// The most mutants to try at once [default: one for each core]
    #[arg(long, value_name = "N")]
    test_threads: Option<NonZeroUsize>,
    /// Write the mutants as JSON Lines
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    #[command(flatten)]
    selection: SelectionFlags,
}

/// `90%`, `90` or `0.9`. A bare 1 is all of them, which is the stricter reading.
fn parse_share(text: &str) -> Result<f64, String> {
    let bare = || text.parse().ok().map(|number: f64| if number > 1.0 { number / 100.0 } else { number });
    let share = parse_percentage(text).ok().or_else(bare).filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| "a score is from 0% to 100%".into())
}

impl MutateCommand {
    pub(super) fn execute(self) -> Outcome {
        // The file is emptied first, so that an earlier run's cannot outlast an error.
        let results = self.results.as_deref().map(|path| RecordWriter::open(path, OpenMode::Truncate)).transpose()?;
        let (started, (cache, _temporary)) = (Instant::now(), self.selection.folders.cache()?);
        let names = Filter { names: self.filters.clone(), skip: self.skip.clone(), ..Filter::default() };
        let mut selected = self.selection.select(&WorkerPool::new(cache.clone(), false), names, false)?;
        selected.suite.assess();
        let suite = &selected.suite;
        let workers = self.test_threads.map(usize::from);
        let settings = &Settings { workers, ..self.selection.settings(self.selection.command("run")) };
        let write = |record: Record| results.as_ref().map_or(Ok(()), |results| results.write(&record));
        write(Record::Run(schedule::run_record(suite, &self.selection.folders.specs, settings.seed, None)))?;

        let (mut score, mut end) = (Score::default(), End::default());
        let mut fail = |test: TestRecord| {
            end.count(test.status);
            write(Record::Test(test.into()))
        };
        for (name, fault) in &suite.failures {
            let test = Recorder::new(suite, settings).failure(name, fault);
            out!("{}", mutants::failure(&test))?;
            fail(test)?;
        }
        let write_error = OnceLock::new();
        let progress = ProgressLines::new();
        let run = MutationRun {
            suite,
            settings,
            cache: &cache,
            uses_every_target: self.every_target,
            mutates_headers: !self.no_headers,
            on_progress: &|spec, tried, all| {
                progress.show(tried == 0, format_args!("{spec}: tried {tried} of {all} mutants"))
            },
            on_mutant: &|mutant| {
                if let Err(error) = write(Record::Mutant(mutant.clone())) {
                    write_error.get_or_init(|| error);
                }
            },
        };
        for mutation in run.mutations() {
            let mutation = mutation?;
            out!("{}", mutants::text(&mutation))?;
            score.add(&mutation.mutants);
            mutation.failures.into_iter().try_for_each(&mut fail)?;
            write_error.get().cloned().map_or(Ok(()), Err)?;
        }
        end.seconds = started.elapsed().as_millis() as f64 / 1e3;
        write(Record::End(end.clone()))?;
        outln!("score: {}, in {:.1}s", mutants::score(score), end.seconds)?;

        Exit::of(mutate::conclude(&selected, &end, score, self.min_score, self.selection.allow_empty))
    }
}
