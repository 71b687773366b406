//! One shard of one device spec's tests, followed through its files and through what Slurm says of it.

use super::Plan;
use super::slurm::{Phase, Task};
use crate::device::DeviceSpec;
use crate::outcome::{Reader, Record};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const ATTEMPTS: u32 = 2;
/// For a shared file system to show what an ended job wrote.
const SETTLING: Duration = Duration::from_secs(3);
const LOG_LINES: usize = 12;

#[derive(PartialEq)]
pub enum State {
    /// To be submitted.
    Due,
    Waiting(Option<String>),
    Running,
    /// Slurm says that it has ended, and its files do not yet.
    Over(Instant, String),
    /// Its results are whole. True where it failed all the same, for a reason that they do not show.
    Done(bool),
    Lost(String),
}

pub struct Shard<'a> {
    pub spec: &'a DeviceSpec,
    pub index: u32,
    pub attempt: u32,
    pub state: State,
    /// How many this attempt has finished.
    pub tests: u64,
    plan: &'a Plan<'a>,
    job: u64,
    /// How much of its results has been counted.
    counted: u64,
}

/// One word for a POSIX shell, whatever bytes it holds.
fn quoted(word: impl AsRef<OsStr>) -> Vec<u8> {
    // Only a NUL is refused, and no path or argument has one.
    shlex::bytes::try_quote(word.as_ref().as_bytes()).unwrap_or_default().into()
}

impl<'a> Shard<'a> {
    pub fn new(spec: &'a DeviceSpec, index: u32, plan: &'a Plan) -> Self {
        Self { spec, index, attempt: 1, state: State::Due, tests: 0, plan, job: 0, counted: 0 }
    }

    /// Each attempt has files of its own, since a node that was given up for dead may still be writing.
    fn file(&self, attempt: u32, ending: &str) -> PathBuf {
        let mut path = self.stem(attempt);
        path.as_mut_os_string().push(format!("{}.{ending}", self.index));
        path
    }

    /// What comes before the shard's number, here and in the script.
    fn stem(&self, attempt: u32) -> PathBuf {
        self.plan.folder.join(format!("{}.try{attempt}.shard", self.spec.id))
    }

    /// It serves every shard of this spec and attempt. Slurm starts it in the folder that it was submitted from.
    pub fn script(&self) -> Vec<u8> {
        let Plan { command, shards, .. } = self.plan;
        let (program, arguments) = command.split_at(2);
        let stem = quoted(self.stem(self.attempt));
        let words = |words: &[std::ffi::OsString]| words.iter().map(quoted).collect::<Vec<_>>().join(&b' ');
        let id = &self.spec.id;
        let own = format!(
            r#" --device={id} --require={id} --shard="$SLURM_ARRAY_TASK_ID/{shards}" --results="$stem.jsonl" "#
        );
        let parts: [&[u8]; 7] = [
            b"#!/bin/sh\nstem=",
            &stem,
            // These would have every shard write to one file.
            b"\"$SLURM_ARRAY_TASK_ID\"\nunset DEVMATRIX_JUNIT DEVMATRIX_RESUME\n",
            &words(program),
            own.as_bytes(),
            &words(arguments),
            b" >\"$stem.log\" 2>&1\nstatus=$?\necho $status >\"$stem.status\"\nexit $status\n",
        ];
        parts.concat()
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.state, State::Done(_) | State::Lost(_))
    }

    pub fn submitted(&mut self, job: u64) {
        (self.job, self.state) = (job, State::Waiting(None));
    }

    pub fn give_up(&mut self, why: &str) {
        self.state = State::Lost(format!("{}: {why}", self.spec.id));
    }

    /// Returns a note if it is to be tried again.
    pub fn follow(&mut self, tasks: Option<&[Task]>) -> Option<String> {
        if !self.is_open() || self.state == State::Due {
            return None;
        }
        let status = std::fs::read_to_string(self.file(self.attempt, "status")).ok();
        let status = status.and_then(|text| text.strip_suffix('\n')?.parse::<u8>().ok());
        self.count_tests();
        if let Some(status) = status {
            let Some(has_failures) = self.whole_results() else { return self.lose(&format!("exit status {status}")) };
            self.state = State::Done(status != 0 && !has_failures);
            return None;
        }
        let own = tasks.map(|tasks| tasks.iter().find(|task| (task.job, task.index) == (self.job, self.index)));
        self.state = match (&self.state, own.map(|task| task.map(|task| &task.phase))) {
            (State::Over(since, how), _) if since.elapsed() > SETTLING => return self.lose(&how.clone()),
            (State::Over(..), _) | (_, None) => return None,
            (_, Some(Some(Phase::Pending(reason)))) => State::Waiting(reason.clone()),
            (_, Some(Some(Phase::Running))) => State::Running,
            (_, Some(Some(Phase::Ended(how)))) => State::Over(Instant::now(), format!("Slurm says {how}")),
            (_, Some(None)) => State::Over(Instant::now(), "Slurm no longer lists it".into()),
        };
        None
    }

    fn lose(&mut self, how: &str) -> Option<String> {
        let what = format!("{} was lost ({how})", self.name());
        if self.attempt == ATTEMPTS {
            self.state = State::Lost(format!("{what} on its second try{}", self.log()));
            return None;
        }
        *self = Self { attempt: self.attempt + 1, ..Self::new(self.spec, self.index, self.plan) };
        Some(format!("{what}; trying it once more"))
    }

    fn name(&self) -> String {
        format!("{}: shard {}/{}", self.spec.id, self.index, self.plan.shards)
    }

    fn count_tests(&mut self) {
        let Ok(file) = File::open(self.file(self.attempt, "jsonl")) else { return };
        let (mut file, mut line) = (BufReader::new(file), Vec::new());
        let _ = file.seek(SeekFrom::Start(self.counted));
        while file.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            self.tests += u64::from(line.starts_with(br#"{"type":"test""#));
            self.counted += std::mem::take(&mut line).len() as u64;
        }
    }

    /// Whether a test failed, if the results are whole.
    fn whole_results(&self) -> Option<bool> {
        let mut reader = Reader::open(&self.file(self.attempt, "jsonl")).ok()?;
        let last = reader.by_ref().try_fold(None, |_, record| record.map(Some)).ok()?;
        let Some(Record::End(counts)) = last.filter(|_| reader.shortfall().is_none()) else { return None };
        Some(counts.failed > 0)
    }

    /// Its last lines, indented.
    fn log(&self) -> String {
        let log = std::fs::read(self.file(self.attempt, "log")).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().filter(|line| !line.is_empty()).collect();
        let first = lines.iter().rposition(|line| line.starts_with("error: "));
        let first = first.unwrap_or(lines.len().saturating_sub(LOG_LINES));
        lines[first..].iter().take(LOG_LINES).map(|line| format!("\n    {line}")).collect()
    }

    pub fn fault(&self) -> Option<String> {
        match &self.state {
            State::Lost(why) => Some(why.clone()),
            State::Done(true) => Some(format!("{} failed{}", self.name(), self.log())),
            _ => None,
        }
    }

    /// A file that no longer changes. For a lost shard, that is a copy of whichever attempt got furthest.
    pub fn settled_results(&self) -> Result<PathBuf, String> {
        if let State::Done(_) = self.state {
            return Ok(self.file(self.attempt, "jsonl"));
        }
        let attempts = (1..=self.attempt).filter_map(|attempt| std::fs::read(self.file(attempt, "jsonl")).ok());
        let copy = self.file(self.attempt, "lost.jsonl");
        std::fs::write(&copy, attempts.max_by_key(Vec::len).unwrap_or_default())
            .map_err(|error| format!("cannot write {}: {error}", copy.display()))?;
        Ok(copy)
    }
}
