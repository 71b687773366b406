//! Judges an output that stays on its device. Python finds the runs with the worst errors, and only those and the
//! sampled ones come here.

use super::{AnswerSummary, request};
use crate::execute::Result;
use crate::expr::Layout;
use crate::job::Measure;
use crate::judge::measured::{self, Block, ELEMENT_LIMIT, Moved, Variance};
use crate::judge::{Model, Rounding, Subject, poison, sample_ranges};
use crate::outcome::{Bound, Cause, ComparedOn, Fault, Problem, Region, Report, Value, WrongCount, WrongElement};
use crate::python::Reply;
use crate::tensor::{Leaf, Positions};
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeSet;
use std::ops::Range;

/// `tally.py` has runs of this length too.
const RUN: usize = 64;
/// The host can say more of a wrong result, and is asked if it has no more elements than this.
const MOST_FOR_HOST: usize = 1 << 20;
/// Up to this many elements, sending them all is quicker than finding the worst.
const FEW_ENOUGH_TO_SEND: usize = 1 << 14;

/// Calls a function of whoever holds the answer and the result, with these arguments.
pub type Ask<'r> = &'r dyn Fn(&str, serde_json::Value) -> Result<Reply<serde_json::Value>>;

pub struct Resident<'r> {
    pub ask: Ask<'r>,
    pub label: &'r str,
    pub layout: &'r Layout,
    pub stated: Option<Measure>,
    pub summary: &'r AnswerSummary,
}

#[derive(Deserialize)]
struct SuspectRuns {
    runs: Vec<usize>,
    /// So many elements are past their own limit.
    suspects: usize,
}

/// Some runs of an output, end to end.
struct Excerpt {
    runs: Vec<Range<usize>>,
    /// They are the bits of `f64` or `i64`.
    expected: Vec<u64>,
    /// These two have the array's own type. Only one that is updated in place has the second.
    actual: Vec<u64>,
    before: Vec<u64>,
    spread: Vec<f64>,
    changes: Vec<Vec<f64>>,
}

impl Resident<'_> {
    /// There is no verdict where the host is to judge.
    pub fn judge(&self, rounding: Rounding) -> Result<Option<Result<Report>>> {
        let subject = self.subject(rounding);
        let verdict = match subject.count() {
            0 => None,
            _ if self.summary.is_measured => self.within_bound(&subject)?,
            _ => Some(self.equal(&subject)?),
        };
        // A declared precision may round even an exact answer.
        let is_final = subject.count() > MOST_FOR_HOST && (self.summary.is_measured || self.stated.is_none());
        Ok(verdict.filter(|verdict| verdict.is_ok() || is_final))
    }

    /// Always gives a verdict, by looking at every run where a few do not settle it.
    pub fn settle(&self, rounding: Rounding) -> Result<Result<Report>> {
        let subject = self.subject(rounding);
        if subject.count() == 0 || !self.summary.is_measured {
            return self.equal(&subject);
        }
        if subject.count() > FEW_ENOUGH_TO_SEND
            && let Some(verdict) = self.judge(rounding)?
        {
            return Ok(verdict);
        }
        self.of_runs(&subject, &(0..subject.count().div_ceil(RUN)).collect(), ComparedOn::Host)
    }

    fn subject(&self, rounding: Rounding) -> Subject<'_> {
        let (leaf, source) = (self.layout.element.leaves().remove(0), self.summary.measurement(Vec::new(), Vec::new()));
        let measure = self.summary.measure(self.stated, leaf.scalar);
        let model = Model::new(leaf.scalar, self.summary.coarsest(), &source, measure, rounding);
        Subject::new(self.label, self.layout, leaf, model)
    }

    fn within_bound(&self, subject: &Subject) -> Result<Option<Result<Report>>> {
        let mut runs = BTreeSet::from_iter(sample_ranges(subject.count()).map(|run| run.start / RUN));
        let variance = self.excerpt(&runs)?.with_parts(&subject.leaf, |parts| Variance::fit(subject, parts));
        let tally = self.tally(Some(variance))?;
        runs.extend(&tally.runs);
        let verdict = self.of_runs(subject, &runs, ComparedOn::Device)?;
        // Suspects that the judge passes, as at an overflow, may have kept worse ones off the list.
        Ok((verdict.is_err() || tally.suspects == 0).then_some(verdict))
    }

    fn of_runs(&self, subject: &Subject, runs: &BTreeSet<usize>, evaluator: ComparedOn) -> Result<Result<Report>> {
        let (excerpt, leaf) = (self.excerpt(runs)?, &subject.leaf);
        let is_poison = |flat, answer| poison::is_poison(leaf.scalar, answer, excerpt.bits(leaf, flat));
        Ok(excerpt.with_parts(leaf, |parts| measured::judge(subject, parts, &excerpt.changes, &is_poison, evaluator)))
    }

    fn equal(&self, subject: &Subject) -> Result<Result<Report>> {
        let (tally, array) = (self.tally(None)?, subject.name());
        if tally.suspects == 0 {
            return Ok(Ok(Report {
                array,
                checked: subject.count() as u64,
                too_wide: 0,
                allowed: 0.0,
                used: 0.0,
                resolution: 0.0,
                is_blunt: false,
                suits_f32: false,
                bound: Bound::Derived,
                evaluator: ComparedOn::Device,
            }));
        }
        let (excerpt, scalar) = (self.excerpt(&tally.runs.into_iter().collect())?, subject.leaf.scalar);
        let (mut region, mut first, mut unwritten) = (Region::default(), None, 0);
        let floats =
            if scalar.is_float() { floats(&subject.leaf, &excerpt.actual, excerpt.expected.len()) } else { Vec::new() };
        for (at, flat) in excerpt.runs.iter().cloned().flatten().enumerate() {
            let (bits, answer) = (excerpt.bits(&subject.leaf, flat), excerpt.expected[at]);
            let (is_same, expected, actual) = if scalar.is_float() {
                let (expected, actual) = (f64::from_bits(answer), floats[at]);
                let is_same = expected == actual || (expected.is_nan() && actual.is_nan());
                (is_same, Value::Float(scalar, expected), Value::Float(scalar, actual))
            } else {
                let [expected, actual] = [answer, bits].map(|own| scalar.wrap(own as i64));
                (expected == actual, Value::Integer(expected.to_string()), Value::Integer(actual.to_string()))
            };
            if !is_same {
                let actual = Some(actual).filter(|_| !poison::is_poison(scalar, 0, bits));
                region.add(flat, &subject.shape);
                unwritten += usize::from(actual.is_none());
                first.get_or_insert(WrongElement {
                    place: subject.place(flat),
                    expected,
                    actual,
                    allowed: 0.0,
                    inputs: Vec::new(),
                });
            }
        }
        let share = tally.suspects as f64 / subject.count() as f64;
        let count = if region.count == tally.suspects { WrongCount::Exact } else { WrongCount::Sampled { share } };
        let first =
            first.ok_or_else(|| Fault::new(Cause::Race, format!("`{array}` changed while it was being checked")))?;
        Ok(Err(Problem::WrongElements { array, region, count, unwritten, first, worst: None }.into()))
    }

    fn tally(&self, variance: Option<Variance>) -> Result<SuspectRuns> {
        let reply = (self.ask)("tally_errors", json!({ "variance": variance, "limit": ELEMENT_LIMIT }))?;
        serde_json::from_value(reply.value).map_err(|error| Fault::new(Cause::Launch, error))
    }

    fn excerpt(&self, runs: &BTreeSet<usize>) -> Result<Excerpt> {
        let (data, count) = ((self.ask)("excerpt", json!({ "runs": runs }))?.data, self.layout.count());
        Ok(Excerpt {
            runs: runs.iter().map(|run| run * RUN..count.min((run + 1) * RUN)).collect(),
            expected: bytemuck::pod_collect_to_vec(&data[0]),
            actual: bytemuck::pod_collect_to_vec(&data[1]),
            before: bytemuck::pod_collect_to_vec(&data[2]),
            spread: request::floats(&data[3]),
            changes: data[4..].iter().map(|bytes| request::floats(bytes)).collect(),
        })
    }
}

impl Excerpt {
    /// Returns the result's bits at a flat index, which is in one of the runs.
    fn bits(&self, leaf: &Leaf, flat: usize) -> u64 {
        let run = self.runs.partition_point(|run| run.end <= flat);
        leaf.read_bits(bytemuck::cast_slice(&self.actual), run * RUN + flat % RUN)
    }

    fn with_parts<T>(&self, leaf: &Leaf, work: impl FnOnce(&[Moved]) -> T) -> T {
        let (expected, len) = (bytemuck::cast_slice::<_, f64>(&self.expected), self.expected.len());
        let actual = floats(leaf, &self.actual, len);
        let before = (!self.before.is_empty()).then(|| floats(leaf, &self.before, len));
        let part = |(number, run): (usize, &Range<usize>)| {
            let own = number * RUN..number * RUN + run.len();
            let before = before.as_ref().map(|before| &before[own.clone()]);
            let block =
                Block { first: run.start, expected: &expected[own.clone()], actual: &actual[own.clone()], before };
            Moved { block, spread: Some(&self.spread[own]) }
        };
        work(&Vec::from_iter(self.runs.iter().enumerate().map(part)))
    }
}

fn floats(leaf: &Leaf, words: &[u64], len: usize) -> Vec<f64> {
    leaf.read_floats(bytemuck::cast_slice(words), Positions::Run { first: 0, len })
}
