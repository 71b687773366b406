//! Several results files as one run, in which each test has one record.
//!
//! Only names are held while choosing, and the records are read again when wanted, so a million of them fit in little
//! memory. A caller that only merges needs [`Merge::of`], [`Merge::write`], [`Merge::gaps`] and `counts`.

use super::files::{cannot_write, create};
use super::gaps::gaps;
use super::source::{RecordSummary, ResultsFile, add_targets, files_among, files_under};
use crate::outcome::{End, FORMAT, Record, Run, Status, TargetRecord, TestRecord, Tuned};
use rayon::prelude::*;
use smallvec::SmallVec;
use std::collections::{BTreeMap, HashMap};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

pub struct Merge {
    /// Oldest first, and otherwise in the order given.
    pub sources: Vec<ResultsFile>,
    /// Only the records that stand are counted.
    pub counts: End,
    /// Each source has a flag for each of its tests.
    standing: Vec<Vec<bool>>,
    /// A source is repeated where a later one ran some of its tests again.
    repeated: Vec<bool>,
}

/// A test's record, and where it came from.
pub struct MergedTest<'a> {
    pub test: TestRecord,
    pub source: usize,
    pub target: Option<&'a TargetRecord>,
    /// False where another record of the same test has taken its place.
    pub stands: bool,
    /// Its file belongs to the latest of several runs: no later file ran any of its tests again.
    pub is_latest: bool,
}

#[derive(Clone, Copy)]
struct RecordEntry {
    source: u32,
    position: u32,
    origin: u64,
    has_failed: bool,
    status: Status,
    is_timed: bool,
}

impl RecordEntry {
    /// Of two records of which neither is a retry of the other, a failure stands, then a time, and then any verdict.
    fn weight(&self) -> (bool, bool, bool, bool) {
        (self.status == Status::Failed, self.has_failed, self.is_timed, self.status != Status::Ignored)
    }
}

/// What has been seen of one test.
#[derive(Default)]
struct Candidates {
    /// No retry has replaced these records. The oldest comes first.
    candidates: SmallVec<[RecordEntry; 1]>,
    /// The latest source of each kind (`run`, `bench`) that has the test.
    latest: [Option<u32>; 2],
}

impl Merge {
    /// Each path is a results file, or a folder of them.
    pub fn of(paths: &[PathBuf]) -> Result<Self, String> {
        Self::of_files(files_among(paths)?, false)
    }

    /// The past runs in a file or folder. A folder may hold none, and any files of `new` in it are left out.
    pub fn before(new: &Self, path: &Path) -> Result<Self, String> {
        if !path.is_dir() {
            return Self::of_files(vec![path.into()], true);
        }
        Self::of_files(files_under(path)?.into_iter().filter(|file| !new.reads(file)).collect(), true)
    }

    /// Where the files are a history, each run takes the place of those before it, wherever it ran.
    fn of_files(files: Vec<PathBuf>, is_history: bool) -> Result<Self, String> {
        let scanned: Vec<_> = files.into_par_iter().map(ResultsFile::scan).collect();
        let mut scanned = scanned.into_iter().collect::<Result<Vec<_>, _>>()?;
        scanned.sort_by(|(a, _), (b, _)| a.run.started.cmp(&b.run.started));
        let (sources, tests): (Vec<_>, Vec<_>) = scanned.into_iter().unzip();
        let counts = End { seconds: sources.iter().map(|source| source.seconds).sum(), ..End::default() };
        let standing = tests.iter().map(|tests| vec![false; tests.len()]).collect();
        let mut merge = Self { repeated: vec![false; sources.len()], sources, counts, standing };
        for of_test in merge.by_test(tests, is_history).into_values() {
            let Some(candidate) = of_test.candidates.into_iter().max_by_key(RecordEntry::weight) else { continue };
            merge.standing[candidate.source as usize][candidate.position as usize] = true;
            merge.counts.count(candidate.status);
        }
        Ok(merge)
    }

    /// Gathers each test's records, and notes which sources were repeated.
    fn by_test(&mut self, tests: Vec<Vec<RecordSummary>>, is_history: bool) -> HashMap<Box<str>, Candidates> {
        let mut by_test = HashMap::<_, Candidates>::new();
        for (source, tests) in (0..).zip(tests) {
            let run = &self.sources[source as usize].run;
            for (position, RecordSummary { name, origin, has_failed, status, is_timed }) in (0..).zip(tests) {
                let Candidates { candidates, latest } = by_test.entry(name).or_default();
                let earlier = latest[usize::from(run.timed)].replace(source);
                if let Some(earlier) = earlier.filter(|&earlier| earlier != source) {
                    self.repeated[earlier as usize] = true;
                }
                let is_replaced = |held: &RecordEntry| {
                    let held_run = &self.sources[held.source as usize].run;
                    let is_retry = held_run.timed == run.timed && (is_history || status != Status::Ignored);
                    (is_history || held.origin == origin) && (is_retry || held_run.commit != run.commit)
                };
                candidates.retain(|held| !is_replaced(held));
                candidates.push(RecordEntry { source, position, origin, has_failed, status, is_timed });
            }
        }
        by_test
    }

    /// Returns a sentence for each file that is cut off and each shard that is missing. None means that the results are
    /// whole.
    pub fn gaps(&self) -> Vec<String> {
        gaps(&Vec::from_iter(&self.sources))
    }

    /// The gaps in the latest of several runs.
    pub fn latest_gaps(&self) -> Vec<String> {
        let latest = self.sources.iter().zip(&self.repeated).filter(|(_, is_repeated)| !**is_repeated);
        gaps(&Vec::from_iter(latest.map(|(source, _)| source)))
    }

    /// Lists the latest winner of each test that was tuned, in the order of their names.
    pub fn winners(&self) -> Vec<Tuned> {
        let all = self.sources.iter().flat_map(|source| &source.winners);
        let latest: BTreeMap<_, _> = all.map(|winner| (&winner.name, winner)).collect();
        latest.into_values().cloned().collect()
    }

    /// Reads every test's record again, oldest first.
    pub fn each(&self, mut visit: impl FnMut(MergedTest) -> Result<(), String>) -> Result<(), String> {
        (0..self.sources.len()).try_for_each(|source| {
            let (mut targets, is_latest) = (HashMap::new(), !self.repeated[source]);
            self.reread(source, |record, _, stands| match record {
                Record::Run(run) => {
                    targets.extend(run.targets.into_iter().map(|target| (target.id.clone(), target)));
                    Ok(())
                }
                Record::Test(test) => {
                    visit(MergedTest { target: targets.get(&test.target), test: *test, source, stands, is_latest })
                }
                Record::Mutant(_) | Record::Tuned(_) | Record::End(_) => Ok(()),
            })
        })
    }

    /// Visits a source's records, each with its line and whether it is a test that stands.
    fn reread(
        &self,
        source: usize,
        mut visit: impl FnMut(Record, &[u8], bool) -> Result<(), String>,
    ) -> Result<(), String> {
        let (mut reader, mut standing) = (self.sources[source].reader()?, self.standing[source].iter());
        while let Some(record) = reader.next().transpose()? {
            let stands = matches!(record, Record::Test(_)) && standing.next() == Some(&true);
            visit(record, reader.line(), stands)?;
        }
        let shrank = || format!("{} changed while it was being read", self.sources[source].path.display());
        standing.next().map_or(Ok(()), |_| Err(shrank()))
    }

    fn reads(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.sources.iter().any(|source| source.real_path.as_ref() == Some(&path)))
    }

    /// Refuses to write over a file that is read.
    pub fn check_output(&self, path: &Path) -> Result<(), String> {
        if self.reads(path) { Err(cannot_write(path, &"it is one of the files that are read")) } else { Ok(()) }
    }

    /// One `run` line for all the sources.
    pub fn run(&self) -> Run {
        let distinct = |field: fn(&Run) -> &str| {
            let values = self.sources.iter().map(|source| field(&source.run)).filter(|value| !value.is_empty());
            Vec::from_iter(values.collect::<indexmap::IndexSet<_>>()).join(", ")
        };
        let mut run = Run {
            format: FORMAT,
            machine: distinct(|run| &run.machine),
            shard: None,
            tuning: false,
            timed: self.sources.iter().any(|source| source.run.timed),
            targets: Vec::new(),
            ..self.sources.last().map(|source| source.run.clone()).unwrap_or_default()
        };
        if self.sources.iter().any(|source| source.run.folder != run.folder) {
            run.folder = None;
        }
        self.sources.iter().for_each(|source| add_targets(&mut run.targets, &source.run.targets));
        run
    }

    /// Writes one results file. It has no `end` line where there is a gap, so that it cannot pass for whole.
    pub fn write(&self, path: &Path) -> Result<(), String> {
        self.check_output(path)?;
        let mut file = BufWriter::new(create(path)?);
        let mut put = |line: &[u8]| {
            file.write_all(line).and_then(|()| file.write_all(b"\n")).map_err(|error| cannot_write(path, &error))
        };
        let encode = |record: Record| serde_json::to_vec(&record).map_err(|error| cannot_write(path, &error));
        let (run, mut counts) = (self.run(), End { seconds: self.counts.seconds, ..End::default() });
        let mut in_force: HashMap<_, _> =
            run.targets.iter().map(|target| (target.id.clone(), target.clone())).collect();
        put(&encode(Record::Run(run))?)?;
        for source in 0..self.sources.len() {
            self.reread(source, |record, line, stands| match record {
                // Where one id stood for different devices, a new `run` line says which the next tests had.
                Record::Run(run) if run.targets.iter().any(|target| in_force.get(&target.id) != Some(target)) => {
                    in_force.extend(run.targets.iter().map(|target| (target.id.clone(), target.clone())));
                    put(&encode(Record::End(std::mem::take(&mut counts)))?)?;
                    put(&encode(Record::Run(Run { shard: None, ..run }))?)
                }
                Record::Test(test) if stands => {
                    counts.count(test.status);
                    put(line)
                }
                Record::Mutant(_) | Record::Tuned(_) => put(line),
                _ => Ok(()),
            })?;
        }
        if self.gaps().is_empty() {
            put(&encode(Record::End(counts))?)?;
        }
        file.flush().map_err(|error| cannot_write(path, &error))
    }
}
