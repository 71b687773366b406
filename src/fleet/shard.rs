//! One shard of one device spec's tests, followed through its files and through what Slurm says of it.

use super::FleetPlan;
use super::slurm::{JobId, OWN_ENDINGS, Phase, SlurmTask};
use crate::device::DeviceSpec;
use crate::outcome::{Record, RecordReader};
use crate::report::files::write_whole;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const ATTEMPTS: u32 = 2;
/// A shared file system gets this long to show what a job wrote. An NFS client may trust its caches for 60 s.
const LONG_SETTLING: Duration = Duration::from_secs(65);
/// It gets this long for a job that Slurm cut short, and whose results are hardly going to be complete.
const SHORT_SETTLING: Duration = Duration::from_secs(3);
const LOG_LINES: usize = 12;

#[derive(PartialEq)]
pub enum ShardState {
    /// It is yet to be submitted.
    Due,
    Waiting(Option<String>),
    Running,
    /// It has ended, at about this time, and its results are not yet seen to be complete.
    Over(Instant),
    /// Its results are complete. True where it failed all the same, for a reason that they do not show.
    Done(bool),
    Lost(String),
}

pub struct ShardJob<'a> {
    pub spec: &'a DeviceSpec,
    pub index: u32,
    pub attempt: u32,
    pub state: ShardState,
    pub tests: u64,
    plan: &'a FleetPlan<'a>,
    job: JobId,
    ending: Option<String>,
    /// So much of its results has been counted.
    counted: u64,
}

/// One word for a POSIX shell, whatever bytes it holds.
fn quoted(word: impl AsRef<OsStr>) -> Vec<u8> {
    // Only a NUL is refused, and no path or argument has one.
    shlex::bytes::try_quote(word.as_ref().as_bytes()).unwrap_or_default().into()
}

impl<'a> ShardJob<'a> {
    pub fn new(spec: &'a DeviceSpec, index: u32, plan: &'a FleetPlan) -> Self {
        Self {
            spec,
            index,
            attempt: 1,
            state: ShardState::Due,
            tests: 0,
            plan,
            job: JobId::default(),
            ending: None,
            counted: 0,
        }
    }

    /// Each attempt has files of its own, since a node that was given up for dead may still be writing.
    fn file(&self, attempt: u32, ending: &str) -> PathBuf {
        let mut path = self.stem(attempt);
        path.as_mut_os_string().push(format!("{}.{ending}", self.index));
        path
    }

    /// Returns what comes before the shard's number, here and in the script.
    fn stem(&self, attempt: u32) -> PathBuf {
        self.plan.folder.join(format!("{}.try{attempt}.shard", self.spec.id))
    }

    /// It serves every shard of this spec and attempt. Slurm starts it in the folder that it was submitted from.
    pub fn script(&self) -> Vec<u8> {
        let FleetPlan { command, shards, .. } = self.plan;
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

    /// NFS remembers for up to a minute that a file was not there, but looks again at one that is whenever it is opened.
    /// So the files are made before they are first looked for.
    pub fn create_files(&self) -> Result<(), String> {
        for path in ["status", "jsonl", "log"].map(|ending| self.file(self.attempt, ending)) {
            write_whole(&path, "")?;
        }
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.state, ShardState::Done(_) | ShardState::Lost(_))
    }

    pub fn submitted(&mut self, job: JobId) {
        self.job = job;
        self.state = ShardState::Waiting(None);
    }

    pub fn give_up(&mut self, why: &str) {
        self.state = ShardState::Lost(format!("{}: {why}", self.spec.id));
    }

    /// Returns a note if it is to be tried again.
    pub fn follow(&mut self, tasks: Option<&[SlurmTask]>) -> Option<String> {
        if !self.is_open() || self.state == ShardState::Due {
            return None;
        }
        let status = std::fs::read_to_string(self.file(self.attempt, "status")).ok();
        let status = status.and_then(|text| text.strip_suffix('\n')?.parse::<u8>().ok());
        self.count_tests();
        if let Some((status, has_failures)) = status.and_then(|status| Some((status, self.complete_results()?))) {
            self.state = ShardState::Done(status != 0 && !has_failures);
            return None;
        }
        let own = tasks.map(|tasks| tasks.iter().find(|task| task.job == self.job && task.index == self.index));
        match own.map(|task| task.map(|task| &task.phase)) {
            Some(Some(Phase::Ended(ending))) => self.ending = Some(ending.clone()),
            _ if status.is_some() || matches!(self.state, ShardState::Over(_)) => {}
            Some(None) => {}
            Some(Some(phase)) => {
                self.state = if let Phase::Pending(why) = phase {
                    ShardState::Waiting(why.clone())
                } else {
                    ShardState::Running
                };
                return None;
            }
            None => return None,
        }
        let since = if let ShardState::Over(since) = self.state { since } else { Instant::now() };
        self.state = ShardState::Over(since);
        let (how, wait) = self.loss(status);
        if since.elapsed() >= wait { self.lose(&how) } else { None }
    }

    /// Says how a job ended whose results are incomplete, and how long to wait in case they only seem not to be.
    fn loss(&self, status: Option<u8>) -> (String, Duration) {
        match (status, self.ending.as_deref()) {
            // A run that ends with one of these has written all of its results.
            (Some(status @ (0 | 101)), _) => (format!("exit status {status}"), LONG_SETTLING),
            (Some(status), _) => (format!("exit status {status}"), Duration::ZERO),
            (None, Some(ending)) if OWN_ENDINGS.contains(&ending) => (format!("Slurm says {ending}"), LONG_SETTLING),
            (None, Some(ending)) => (format!("Slurm says {ending}"), SHORT_SETTLING),
            (None, None) => ("Slurm no longer lists it".into(), LONG_SETTLING),
        }
    }

    fn lose(&mut self, how: &str) -> Option<String> {
        let what = format!("{} was lost ({how})", self.name());
        if self.attempt == ATTEMPTS {
            self.state = ShardState::Lost(format!("{what} on its second try{}", self.log()));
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

    /// Tells whether a test failed, if the results are complete.
    fn complete_results(&self) -> Option<bool> {
        let mut reader = RecordReader::open(&self.file(self.attempt, "jsonl")).ok()?;
        let last = reader.by_ref().try_fold(None, |_, record| record.map(Some)).ok()?;
        let Some(Record::End(counts)) = last.filter(|_| reader.shortfall().is_none()) else { return None };
        Some(counts.failed > 0)
    }

    /// Returns its last lines, indented.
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
            ShardState::Lost(why) => Some(why.clone()),
            ShardState::Done(true) => Some(format!("{} failed{}", self.name(), self.log())),
            _ => None,
        }
    }

    /// Returns a file that no longer changes. For a lost shard, that is a copy of whichever attempt got furthest.
    pub fn settled_results(&self) -> Result<PathBuf, String> {
        if let ShardState::Done(_) = self.state {
            return Ok(self.file(self.attempt, "jsonl"));
        }
        let attempts = (1..=self.attempt).filter_map(|attempt| std::fs::read(self.file(attempt, "jsonl")).ok());
        let copy = self.file(self.attempt, "lost.jsonl");
        std::fs::write(&copy, attempts.max_by_key(Vec::len).unwrap_or_default())
            .map_err(|error| format!("cannot write {}: {error}", copy.display()))?;
        Ok(copy)
    }
}
