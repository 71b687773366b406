//! Reads a results file a line at a time, and tells whether it is complete.

use super::{End, FORMAT, Record};
use serde::Deserialize;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// It bounds the memory that a file of another kind can take.
const LONGEST_LINE: u64 = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// An iterator over a file's records. It passes over blank lines and unknown types of record, and a last line that was
/// cut off ends it with no error: ask [`RecordReader::shortfall`] afterwards.
pub struct RecordReader {
    input: BufReader<File>,
    path: PathBuf,
    line: Vec<u8>,
    line_number: usize,
    runs: usize,
    ends: usize,
    is_at_an_end: bool,
    is_cut: bool,
    /// The counts of its `test` lines.
    seen: End,
    /// The sums of its `end` lines' counts, in the order of [`End::by_status`].
    stated: [u64; 4],
    /// An `end` line may name an error, and the first is kept.
    error: Option<String>,
}

/// What every line has, whatever its format.
#[derive(Deserialize)]
#[serde(expecting = "an object with a `type`")]
struct Heading {
    r#type: String,
}

#[derive(Deserialize)]
struct Versioned {
    format: u64,
}

impl RecordReader {
    pub fn open(path: &Path) -> Result<Self, String> {
        File::open(path).map(|file| Self::new(file, path)).map_err(|error| cannot_read(path, &error))
    }

    /// `path` names the file in errors.
    pub fn new(file: File, path: &Path) -> Self {
        let (input, path) = (BufReader::with_capacity(1 << 16, file), path.into());
        Self {
            input,
            path,
            line: Vec::new(),
            line_number: 0,
            runs: 0,
            ends: 0,
            is_at_an_end: false,
            is_cut: false,
            seen: End::default(),
            stated: [0; 4],
            error: None,
        }
    }

    /// Returns the last record as it was written, with any fields that this version does not know.
    pub fn line(&self) -> &[u8] {
        self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line).trim_ascii()
    }

    /// Once every record is read: why the file is incomplete, unless it is. Under cargo-nextest each process adds a
    /// `run` line and an `end` line, so their counts must agree.
    pub fn shortfall(&self) -> Option<String> {
        let Self { runs, ends, .. } = *self;
        let why = match () {
            () if self.is_cut => format!("line {} stops short, and no `end` line follows", self.line_number),
            () if runs == 0 => "it is empty, with no `end` line".into(),
            () if runs != ends && ends > 0 => format!("it has {runs} `run` lines and {ends} `end` lines"),
            () if !self.is_at_an_end => "it has no `end` line".into(),
            () => return self.disagreement().map(|why| format!("{} is incomplete: {why}", self.path.display())),
        };
        Some(format!("{} is cut off: {why}", self.path.display()))
    }

    /// Returns what the `end` lines say against the file. One that gives no counts says nothing.
    fn disagreement(&self) -> Option<String> {
        if let Some(error) = &self.error {
            return Some(format!("its run stopped with an error: {}", error.lines().next().unwrap_or_default()));
        }
        if self.stated == [0; 4] {
            return None;
        }
        let mut counts = self.seen.by_status().into_iter().zip(self.stated);
        let ((status, seen), stated) = counts.find(|((_, seen), stated)| seen != stated)?;
        Some(format!("its `end` line counts {stated} {status}, but it holds {seen}"))
    }

    fn fault(&self, cause: impl std::fmt::Display) -> String {
        format!("{}:{}: {cause}", self.path.display(), self.line_number)
    }

    fn next_line(&mut self) -> Result<bool, String> {
        self.line.clear();
        let read = (&mut self.input).take(LONGEST_LINE + 1).read_until(b'\n', &mut self.line);
        let length = read.map_err(|error| cannot_read(&self.path, &error))?;
        self.line_number += usize::from(length > 0);
        if length as u64 > LONGEST_LINE {
            return Err(self.fault(format_args!("the line is longer than {} MiB", LONGEST_LINE >> 20)));
        }
        Ok(length > 0)
    }

    fn next_record(&mut self) -> Result<Option<Record>, String> {
        while self.next_line()? {
            match parse(self.line()) {
                Ok(None) => {}
                Ok(Some(record)) => return self.admit(record).map(Some),
                Err(error) if self.is_cut_off_by(&error) => self.is_cut = true,
                Err(error) => {
                    // The parser saw one line alone, so its own line number would mislead.
                    let cause = error.to_string().replace(" at line 1 column ", " at column ");
                    let hint = if self.runs == 0 && !error.is_data() { "this is not a results file: " } else { "" };
                    return Err(self.fault(format_args!("{hint}{cause}")));
                }
            }
        }
        Ok(None)
    }

    fn is_cut_off_by(&mut self, error: &serde_json::Error) -> bool {
        let stops_short = error.is_eof() || (error.is_syntax() && self.runs > 0 && !self.line.ends_with(b"\n"));
        stops_short && self.input.fill_buf().is_ok_and(<[u8]>::is_empty)
    }

    fn admit(&mut self, record: Record) -> Result<Record, String> {
        match &record {
            Record::Run(run) => {
                if let Some(shard) = run.shard.filter(|shard| !(1..=shard.count).contains(&shard.index)) {
                    return Err(self.fault(format_args!("there can be no shard {shard}")));
                }
                self.runs += 1;
            }
            _ if self.runs == 0 => return Err(self.fault("a results file starts with a `run` line")),
            Record::Test(test) => self.seen.count(test.status),
            Record::End(end) => {
                self.ends += 1;
                self.error = self.error.take().or_else(|| end.error.clone());
                for (sum, (_, count)) in self.stated.iter_mut().zip(end.by_status()) {
                    *sum = sum.saturating_add(count);
                }
            }
            Record::Mutant(_) | Record::Tuned(_) => {}
        }
        self.is_at_an_end = matches!(record, Record::End(_));
        Ok(record)
    }
}

impl Iterator for RecordReader {
    type Item = Result<Record, String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_record().transpose()
    }
}

pub fn cannot_read(path: &Path, error: &io::Error) -> String {
    format!("cannot read {}: {error}", path.display())
}

/// Goes straight to each type's struct, since serde would first copy the whole line to find a tagged enum's tag.
fn parse(line: &[u8]) -> serde_json::Result<Option<Record>> {
    use serde_json::from_slice;
    if line.is_empty() {
        return Ok(None);
    }
    if line.starts_with(br#"{"type":"test","#) {
        return from_slice(line).map(|test| Some(Record::Test(test)));
    }
    Ok(Some(match from_slice::<Heading>(line)?.r#type.as_str() {
        "run" => match from_slice::<Versioned>(line)?.format {
            format if format == u64::from(FORMAT) => Record::Run(from_slice(line)?),
            format => {
                let advice = "use the version of devmatrix that wrote it";
                let cause = format!("the file is of format {format}, and this version reads {FORMAT}; {advice}");
                return Err(serde::de::Error::custom(cause));
            }
        },
        "test" => Record::Test(from_slice(line)?),
        "mutant" => Record::Mutant(from_slice(line)?),
        "tuned" => Record::Tuned(from_slice(line)?),
        "end" => Record::End(from_slice(line)?),
        _ => return Ok(None),
    }))
}
