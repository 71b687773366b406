//! The search of `pytest --devmatrix-fuzz`, on one test function. `devmatrix/plugin/fuzzing.py` runs its trials.

use super::draw::{ATTEMPTS, MOST_GROUPS, USUAL_TILES, autotuned, length, seed_for, variations};
use super::finding::Finding;
use super::log::TrialLog;
use super::tester::{Failure, Skip, TrialOutcome};
use super::trial::{Size, Trial, TrialSubject};
use crate::expr::{self, Literal, Origin, mix};
use crate::job::{Case, Change, Configuration, Family, Fuzzing, Variation, arrangement, parse_duration};
use crate::outcome::{Cause, Fault};
use crate::tensor::contiguous_strides;
use fastrand::Rng;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The product of a random trial's sizes stays within this, or within that of the test's own.
const MOST_WORK: u64 = 1 << 18;
const MOST_WORK_AT_A_LIMIT: u64 = 1 << 24;
/// A size is drawn below this, or below so many times the test's own.
const USUAL_LENGTH: u64 = 512;
const GROWTH: u64 = 8;
/// One trial in this many is at a limit, while any of those is left.
const LIMIT_SHARE: u64 = 5;
/// A kernel that refuses sizes of 1 most likely takes this, the least that a matrix unit does.
const SMALLEST_TILE: u64 = 16;
/// A hang must outlast this many times the usual limit.
const PATIENCE_WITH_A_HANG: u32 = 4;

/// Calls a function in Python with these arguments.
type Python<'p> = &'p dyn Fn(&str, Value) -> Result<Value, String>;

#[derive(Deserialize)]
#[serde(tag = "kind")]
pub enum FuzzQuestion {
    /// How many seconds is this time?
    #[serde(rename = "fuzz-time")]
    Time { text: String },
    /// Is each of these a variation or a family?
    #[serde(rename = "fuzz-skips")]
    Skips { skip: Vec<String> },
    #[serde(rename = "fuzz-strides")]
    Strides { changes: Vec<String>, shape: Vec<usize> },
    #[serde(rename = "fuzz-test")]
    Test(TestFunction),
}

#[derive(Deserialize)]
pub struct TestFunction {
    name: String,
    sizes: Vec<String>,
    /// Each of the test's own cases has a value for each size, or lacks it. The first passes.
    bases: Vec<Vec<Option<u64>>>,
    seed: u64,
    seconds: Option<f64>,
    cases: Option<u64>,
    skip: Vec<String>,
}

/// What one of the test's own cases has to vary.
#[derive(Deserialize)]
struct Variable {
    /// Each random tensor has its name, and whether its numbers have both signs.
    draws: Vec<(String, bool)>,
    configurations: Vec<Map<String, Value>>,
    can_spread: bool,
}

#[derive(Deserialize)]
struct Attempted {
    skip: Option<Skip>,
    cause: Option<Cause>,
    #[serde(default)]
    message: String,
    /// The variations at these positions changed nothing, as the draws did not suit them.
    #[serde(default)]
    idle: Vec<usize>,
}

impl FuzzQuestion {
    pub fn answer(self, python: Python) -> Result<Value, String> {
        match self {
            Self::Time { text } => Ok(parse_duration(&text)?.as_secs_f64().into()),
            Self::Skips { skip } => skipping(&skip).map(|_| Value::Null),
            Self::Strides { changes, shape } => {
                let arrangements = changes.iter().filter_map(|change| arrangement(change.parse().ok()?));
                let suiting = arrangements.filter(|arrangement| arrangement.suits(&shape));
                Ok(suiting.fold(contiguous_strides(&shape), |strides, next| next.strides(&shape, strides)).into())
            }
            Self::Test(test) => FunctionSubject::new(test, python)?.search(),
        }
    }
}

fn skipping(texts: &[String]) -> Result<Fuzzing, String> {
    let mut fuzzing = Fuzzing::default();
    for text in texts {
        if let Ok(family) = text.parse() {
            fuzzing.skipped_families.push(family);
            continue;
        }
        let variation = expr::parse(text, Origin::Verbatim(0)).and_then(|parsed| Variation::parse(&parsed));
        fuzzing.skipped.push(variation.map_err(|error| format!("in `{text}`, {}", error.message))?);
    }
    Ok(fuzzing)
}

/// One size is long enough for a grid to pass its limit, if a group covers `share` of it.
#[derive(Clone, Copy)]
struct LongSize {
    size: Size,
    share: u64,
    /// No other size is larger.
    others: u64,
}

impl LongSize {
    /// Returns what is left to try, after this has ended so.
    fn next(self, outcome: &TrialOutcome) -> Option<Self> {
        match outcome {
            TrialOutcome::Passed => Some(Self { share: self.share * SMALLEST_TILE, ..self }),
            TrialOutcome::Failed(_) | TrialOutcome::Skipped(Skip::TooSlow | Skip::Unsuited) => None,
            TrialOutcome::Skipped(_) => (self.others < SMALLEST_TILE).then_some(Self { others: SMALLEST_TILE, ..self }),
        }
    }
}

struct FunctionSubject<'p> {
    test: TestFunction,
    python: Python<'p>,
    sizes: Vec<Size>,
    bases: Vec<Case>,
    fuzzing: Fuzzing,
}

impl TrialSubject for FunctionSubject<'_> {
    fn axes(&self) -> &[String] {
        &self.test.sizes
    }

    fn all_axes(&self) -> Vec<&str> {
        self.axes().iter().map(String::as_str).collect()
    }

    fn sizes(&self) -> &[Size] {
        &self.sizes
    }

    fn base_of(&self, trial: &Trial) -> &Case {
        &self.bases[trial.base]
    }

    fn is_compiled(&self, _: Size) -> bool {
        false
    }

    /// A test states its preconditions by skipping, which only running it shows.
    fn keeps(&self, _: &[Literal]) -> bool {
        true
    }
}

impl<'p> FunctionSubject<'p> {
    fn new(test: TestFunction, python: Python<'p>) -> Result<Self, String> {
        let fuzzing = skipping(&test.skip)?;
        let count = if fuzzing.varies(Family::Sizes) { test.sizes.len() } else { 0 };
        let sizes = (0..count).map(|axis| Size { axis, item: None }).collect();
        let literal = |size: &Option<u64>| size.map_or(Literal::Text("None".into()), |size| Literal::Int(size.into()));
        let bases = test.bases.iter().map(|sizes| sizes.iter().map(literal).collect()).collect();
        Ok(Self { test, python, sizes, bases, fuzzing })
    }

    fn search(&self) -> Result<Value, String> {
        let (started, seed) = (Instant::now(), seed_for(&self.test.name, self.test.seed));
        let time = self.test.seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let is_late = || time.is_some_and(|time| started.elapsed() > time);
        let mut log = TrialLog::default();
        // Each step of shrinking may cost a build, or a new process.
        log.shrinking = log.shrinking.max(time.unwrap_or_default() / 4);
        let long = self.sizes.iter().map(|&size| LongSize { size, share: 1, others: 1 });
        let mut limits = VecDeque::from_iter(long.filter(|_| self.fuzzing.varies(Family::Limits)));
        let (mut unstarted, mut menus) = (0..self.bases.len(), Vec::new());
        for number in 0..self.test.cases.unwrap_or(u64::MAX) {
            // Each of the test's own cases may cost builds, so those in use grow slowly.
            while menus.is_empty() || (menus.len() as u64 <= (number / 2).isqrt() && !is_late()) {
                let Some(base) = unstarted.next() else { break };
                menus.extend(self.menu(base)?.map(|menu| (base, menu)));
            }
            let mut random = Rng::with_seed(mix(seed, number));
            let Some((base, menu)) = random.choice(&menus) else { break };
            if log.has_failed_enough() || (number > 0 && is_late()) || (self.sizes.is_empty() && menu.is_empty()) {
                break;
            }
            let limit = ((number + 1) % LIMIT_SHARE == 0).then(|| limits.pop_front()).flatten();
            let at_limit = limit.and_then(|limit| self.at_limit(menus[0].0, limit));
            let limit = limit.filter(|_| at_limit.is_some());
            let mut trial = at_limit.unwrap_or_else(|| self.random(*base, menu, &mut random));
            let outcome = self.judge(&mut trial)?;
            limits.extend(limit.and_then(|limit| limit.next(&outcome)));
            // If Python has gone, the call after this one says so.
            log.add(self, trial, outcome, |trial| self.attempt(&mut trial.clone(), 1).unwrap_or(TrialOutcome::Passed));
            (self.python)("progress", json!({ "tally": log.tally.to_string() }))?;
        }
        let findings = Vec::from_iter(log.findings.iter().map(|finding| self.described(finding, &log)));
        let tally = &log.tally;
        Ok(json!({ "tally": tally.to_string(), "cases": tally.cases(), "passed": tally.passed, "findings": findings }))
    }

    fn call<T: DeserializeOwned>(&self, function: &str, arguments: Value) -> Result<T, String> {
        serde_json::from_value((self.python)(function, arguments)?).map_err(|error| error.to_string())
    }

    /// Runs one of the test's own cases. It has no menu unless it passes.
    fn menu(&self, base: usize) -> Result<Option<Vec<Variation>>, String> {
        let Some(variable) = self.call::<Option<Variable>>("start", json!({ "base": base }))? else { return Ok(None) };
        let of_draws = |changes: &[Change]| {
            let pairs = changes.iter().flat_map(|&change| variable.draws.iter().map(move |draw| (change, draw)));
            let suiting = pairs.filter(|(change, (_, is_signed))| match change {
                Change::Positive | Change::Negative => *is_signed,
                Change::Spread => variable.can_spread,
                _ => true,
            });
            Vec::from_iter(suiting.map(|(change, (name, _))| Variation::new(change, Some(name))))
        };
        let offered = Vec::from_iter(variable.configurations.iter().filter_map(Configuration::from_json));
        let mut menu = [
            of_draws(&[Change::Scaled, Change::Positive, Change::Negative, Change::Tied, Change::Constant]),
            Vec::from_iter(variable.draws.first().map(|_| Variation::new(Change::Unread, None))),
            of_draws(&[Change::Transposed, Change::Padded, Change::Sliced, Change::Misaligned, Change::Spread]),
            autotuned(&offered).collect(),
        ]
        .concat();
        menu.retain(|variation| self.fuzzing.allows(variation));
        Ok(Some(menu))
    }

    fn work(&self, case: &Case) -> u64 {
        self.sizes_of(case).into_iter().fold(1, |all, size| all.saturating_mul(size.max(1)))
    }

    fn random(&self, base: usize, menu: &[Variation], random: &mut Rng) -> Trial {
        let own = &self.bases[base];
        let mut variations = variations(menu, |_| true, random);
        variations.retain(|variation| self.fuzzing.allows(variation));
        // Only three rows or more can be spread.
        let least = if variations.iter().any(|variation| variation.change == Change::Spread) { 3 } else { 0 };
        // A test's sizes often depend on each other, so a trial changes about two.
        let resized = |_| {
            let mut case = own.clone();
            for size in &self.sizes {
                let mut value = size.of(own).unwrap_or(1);
                if random.usize(..=self.sizes.len().max(2)) < 2 {
                    let tiles = [&USUAL_TILES[..], &[value.max(1)]].concat();
                    value = length(&tiles, value.saturating_mul(GROWTH).max(USUAL_LENGTH), random);
                }
                size.set(&mut case, value.max(least));
            }
            case
        };
        let case = (0..ATTEMPTS).map(resized).find(|case| self.work(case) <= self.work(own).max(MOST_WORK));
        Trial { base, case: case.unwrap_or_else(|| own.clone()), variations, seed: random.u32(..).into() }
    }

    fn at_limit(&self, base: usize, LongSize { size: long, share, others }: LongSize) -> Option<Trial> {
        let mut case = self.bases[base].clone();
        long.of(&case)?;
        for size in &self.sizes {
            size.set(&mut case, size.of(&self.bases[base]).unwrap_or(1).min(others));
        }
        long.set(&mut case, (MOST_GROUPS + 1) * share);
        let variations = vec![Variation::new(Change::Strict, None)];
        (self.work(&case) <= MOST_WORK_AT_A_LIMIT).then_some(Trial { base, case, variations, seed: 0 })
    }

    /// A timeout counts as a failure only where the case is small, and more time does not help.
    fn judge(&self, trial: &mut Trial) -> Result<TrialOutcome, String> {
        let outcome = self.attempt(trial, 1)?;
        if !matches!(&outcome, TrialOutcome::Failed(failure) if failure.fault.cause() == Some(Cause::Timeout)) {
            return Ok(outcome);
        }
        if self.work(&trial.case) / GROWTH > self.work(self.base_of(trial)) {
            return Ok(TrialOutcome::Skipped(Skip::TooSlow));
        }
        self.attempt(trial, PATIENCE_WITH_A_HANG)
    }

    /// Takes from the trial the variations that changed nothing.
    fn attempt(&self, trial: &mut Trial, patience: u32) -> Result<TrialOutcome, String> {
        let sizes = self.sizes.iter().filter_map(|size| Some((size.name(self.axes()), size.of(&trial.case)?.into())));
        let written = |own: &Variation| json!({ "change": own.change.to_string(), "draw": own.array, "settings": own.settings.to_json() });
        let arguments = json!({
            "base": trial.base,
            "sizes": Map::from_iter(sizes),
            "variations": Vec::from_iter(trial.variations.iter().map(written)),
            "seed": trial.seed,
            "patience": patience,
        });
        let attempted: Attempted = self.call("attempt", arguments)?;
        for &at in attempted.idle.iter().rev() {
            trial.variations.remove(at);
        }
        Ok(match attempted {
            Attempted { skip: Some(skip), .. } => TrialOutcome::Skipped(skip),
            Attempted { cause: Some(cause), message, .. } => {
                TrialOutcome::Failed(Failure { fault: Fault::new(cause, message), output: String::new() })
            }
            _ => TrialOutcome::Passed,
        })
    }

    fn described(&self, finding: &Finding, log: &TrialLog) -> Value {
        let mut lines = vec![finding.failure.fault.to_string(), finding.explanation(self)];
        let remedy = match (log.precondition(self, finding), finding.skippable()) {
            (Some(rule), _) => Some(format!("have it raise, or the test skip, unless {rule}")),
            (None, variation) => variation.map(|variation| format!("add `{variation}` to devmatrix_fuzz_skip")),
        };
        lines.extend(remedy.map(|remedy| format!("If the kernel is not meant for this, {remedy}.")));
        json!({
            "base": finding.trial.base,
            "label": self.label(&finding.trial),
            "cause": finding.failure.fault.cause(),
            "message": lines.join("\n"),
        })
    }
}
