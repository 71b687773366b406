//! Turns what happened to a test into its record.

use super::inputs::{InputFiles, short};
use super::settings::Settings;
use super::suite::{Suite, SuiteEntry};
use crate::backend;
use crate::cache::Key;
use crate::device::Target;
use crate::expr::Literal;
use crate::outcome::{
    Cause, FORMAT, Fault, Measured, Report, Run, Shard, Status, TestRecord, Timing, Verdict, rounded,
};
use crate::plan::{TestResult, apply_known_failures, is_always_empty};
use crate::report::timings::duration;
use crate::spec::Computation;
use crate::stats::{Drift, median};
use crate::system::locked;
use crate::worker::Finished;
use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, SystemTime};

/// More samples than this are thinned before they are stored.
const MOST_SAMPLES: usize = 128;

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

/// Makes the first line of a results file.
pub fn run_record(suite: &Suite, specs: &Path, seed: u64, shard: Option<Shard>) -> Run {
    let targets = suite.targets.iter().map(Into::into).collect();
    Run { seed, shard, timed: suite.is_timed, targets, ..run_started(specs, Duration::ZERO) }
}

/// Says when, where and at which commit of `folder` a run was, which started so long `ago`.
pub fn run_started(folder: &Path, ago: Duration) -> Run {
    let git = Command::new("git").arg("-C").arg(folder).args(["rev-parse", "HEAD"]).stdin(Stdio::null()).output();
    Run {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        started: humantime::format_rfc3339_seconds(SystemTime::now() - ago).to_string(),
        machine: std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into(),
        commit: git
            .ok()
            .filter(|git| git.status.success())
            .map(|git| String::from_utf8_lossy(&git.stdout).trim().into()),
        folder: working_folder(),
        ..Run::default()
    }
}

fn working_folder() -> Option<String> {
    let folder = std::env::current_dir().ok()?;
    let checkout = folder.ancestors().find(|above| above.join(".git").exists());
    let shown = checkout.and_then(|top| folder.strip_prefix(top).ok()).unwrap_or(&folder).to_str()?;
    Some(if shown.is_empty() { "." } else { shown }.into())
}

/// What a computation's records say of the files that it reads.
pub struct InputDigests {
    kernel: String,
    spec: String,
    /// There is none where the files cannot all be known, or the run cannot be resumed.
    whole: Option<Key>,
}

pub struct Recorder<'a> {
    suite: &'a Suite,
    settings: &'a Settings,
    today: String,
    /// There is one for each computation.
    digests: Vec<OnceLock<InputDigests>>,
    /// The key has the computation's number and the target's.
    always_empty: Mutex<HashMap<(usize, usize), bool>>,
}

impl<'a> Recorder<'a> {
    pub fn new(suite: &'a Suite, settings: &'a Settings) -> Self {
        Self {
            suite,
            settings,
            today: now()[.."YYYY-MM-DD".len()].into(),
            digests: suite.computations.iter().map(|_| OnceLock::new()).collect(),
            always_empty: Mutex::default(),
        }
    }

    /// Returns the day that known failures are held to.
    pub fn today(&self) -> &str {
        &self.today
    }

    /// Call it before the test runs, so that a file that is edited meanwhile is not taken for the one that was tested.
    pub fn read_inputs(&self, entry: &SuiteEntry) -> &InputDigests {
        let number = entry.test.computation;
        self.digests[number].get_or_init(|| {
            let inputs = InputFiles::of(&self.suite.computations[number]);
            let whole = self.settings.is_resumable.then(|| inputs.whole_digest()).flatten();
            InputDigests { kernel: inputs.kernel_digest(), spec: inputs.spec_digest(), whole }
        })
    }

    /// Returns a digest of all that the test's verdict depends on, besides what the `run` line holds.
    fn inputs_hash(&self, entry: &SuiteEntry) -> Option<String> {
        let (timeout, mode) = (self.settings.timeout, self.settings.mode(self.suite));
        let (files, target) = (self.read_inputs(entry).whole?, &self.suite.targets[entry.test.target]);
        let version = env!("CARGO_PKG_VERSION");
        let breadth = self.settings.tests_every_configuration;
        Some(short(Key::of(&(files.name(), &target.parameters, timeout, mode, breadth, version))))
    }

    /// Tells whether an earlier record's inputs are still those of the test.
    pub fn is_current(&self, record: &TestRecord, entry: &SuiteEntry) -> bool {
        record.inputs_hash.is_some() && record.inputs_hash == self.inputs_hash(entry)
    }

    /// Makes the record for a spec that does not load, or a driver that crashed.
    pub fn failure(&self, name: &str, fault: &Fault) -> TestRecord {
        let is_spec = fault.cause() == Some(Cause::Spec);
        let spec = if is_spec { name.into() } else { String::new() };
        // Once the spec loads, the same filter runs its tests.
        let filter = if is_spec { format!("{name}::") } else { name.into() };
        TestRecord {
            spec,
            cause: fault.cause(),
            message: Some(format!("{}\n{}", fault.to_string().trim_end(), self.repeat_line(&[], &filter))),
            ..TestRecord::new(name.into(), Status::Failed)
        }
    }

    fn blank(&self, entry: &SuiteEntry, status: Status) -> TestRecord {
        let Computation { recipe, matrix, .. } = &self.suite.computations[entry.test.computation];
        let values = entry.test.case.map(|case| matrix.case(case)).unwrap_or_default();
        TestRecord {
            spec: recipe.name.clone(),
            target: self.suite.targets[entry.test.target].id.to_string(),
            case: recipe.axes.iter().cloned().zip(values.iter().map(Literal::to_json)).collect(),
            config: entry.test.configuration.to_json(),
            ..TestRecord::new(entry.test.name.clone(), status)
        }
    }

    pub fn ignored(&self, entry: &SuiteEntry, reason: &str) -> TestRecord {
        TestRecord { message: Some(reason.into()), ..self.blank(entry, Status::Ignored) }
    }

    pub fn finished(&self, entry: &SuiteEntry, case: &[Literal], finished: Finished, time: Duration) -> TestRecord {
        let (computation, target) =
            (&self.suite.computations[entry.test.computation], &self.suite.targets[entry.test.target]);
        let mut verdict = self.unless_vacuous(finished.verdict, entry);
        // A space is expected to reach past what some devices can hold.
        if entry.test.is_one_of_many {
            verdict = verdict.map_err(|fault| backend::lack_of_resources(&fault).map_or(fault, Fault::unsuited));
        }
        let mut record = match apply_known_failures(verdict, computation, case, target, &self.today) {
            TestResult::Ignored(reason) => return self.ignored(entry, &reason),
            TestResult::Passed(pass) => TestRecord {
                error_share: Some(rounded(pass.reports.iter().map(|report| report.used).fold(0.0, f64::max))),
                empty: pass.is_empty(),
                reports: pass.reports.into_iter().map(Report::rounded).collect(),
                varied: pass.varied,
                autotune_configs: Some(finished.offered.len()).filter(|&count| count > 1),
                corruption: finished.corruption,
                message: pass.measured.as_ref().and_then(|measured| measured.drift).map(describe_drift),
                time: pass.measured.map(|measured| timing(measured, computation, target).into()),
                ..self.blank(entry, Status::Passed)
            },
            TestResult::Known(fault, reason) => {
                TestRecord { cause: fault.cause(), message: Some(reason), ..self.blank(entry, Status::Known) }
            }
            TestResult::Failed(fault) => {
                let message = Some(self.report(&fault, entry, &finished.output));
                let error_map = fault.problem.error_map().map(Box::new);
                TestRecord { cause: fault.cause(), message, error_map, ..self.blank(entry, Status::Failed) }
            }
        };
        let InputDigests { kernel, spec, .. } = self.read_inputs(entry);
        record.kernel_hash = Some(kernel.clone());
        record.spec_hash = Some(spec.clone());
        record.inputs_hash = self.inputs_hash(entry);
        record.seconds = rounded(time.as_secs_f64());
        record.output = Some(finished.output).filter(|output| !output.is_empty() && record.status != Status::Failed);
        record
    }

    /// Fails a pass that compared nothing, if no other case of its spec would compare anything either.
    fn unless_vacuous(&self, verdict: Verdict, entry: &SuiteEntry) -> Verdict {
        let (computation, target) = (entry.test.computation, entry.test.target);
        let is_always_empty = || {
            let find = || is_always_empty(&self.suite.computations[computation], &self.suite.targets[target]);
            let mut known = locked(&self.always_empty);
            *known.entry((computation, target)).or_insert_with(find)
        };
        match verdict {
            Ok(pass) if pass.is_empty() && is_always_empty() => Err(Fault::new(
                Cause::Vacuous,
                "no element was compared: in every case, each array that this spec judges is empty; look at the shapes",
            )),
            verdict => verdict,
        }
    }

    /// Writes all that a person needs to fix the kernel.
    fn report(&self, fault: &Fault, entry: &SuiteEntry, output: &str) -> String {
        let (computation, target) =
            (&self.suite.computations[entry.test.computation], &self.suite.targets[entry.test.target]);
        let mut lines = vec![fault.to_string()];
        if let Some(span) = fault.span {
            lines.push(computation.sources.excerpt(span));
        }
        if !output.is_empty() {
            lines.push(format!("output:\n{output}"));
        }
        lines.push(format!("device: {} ({})", target.id, target.describe()));
        // The configurations that a kernel brings along are not known when tests are named.
        let own = format!("::{}", entry.test.configuration);
        let name =
            entry.test.name.strip_suffix(&own).filter(|_| computation.space.is_empty()).unwrap_or(&entry.test.name);
        lines.push(self.repeat_line(&["--exact"], name));
        lines.join("\n")
    }

    fn repeat_line(&self, flags: &[&str], filter: &str) -> String {
        let mut words: Vec<_> = self.settings.rerun.iter().map(String::as_str).chain(flags.iter().copied()).collect();
        if filter.starts_with('-') {
            words.push("--");
        }
        words.push(filter);
        format!("repeat: {}", shlex::try_join(words).unwrap_or_default())
    }
}

fn describe_drift(drift: Drift) -> String {
    match drift {
        Drift::Ended { first_ns } => format!("settled after a start at {}", duration(first_ns)),
        Drift::Ongoing { earlier_ns, later_ns } => {
            format!("still drifting, from {} to {}", duration(earlier_ns), duration(later_ns))
        }
    }
}

fn timing(measured: Measured, computation: &Computation, target: &Target) -> Timing {
    let (middle, peaks) = (median(&measured.samples_ns), target.device.peaks);
    let per_ns = |amount: f64| Some(amount / middle.value).filter(|rate| rate.is_finite());
    let (gflops, gbytes_per_s) = (measured.flops.and_then(per_ns), per_ns(measured.bytes));
    let share = |rate: Option<f64>, peak: Option<f64>| Some(rate? * 1e9 / peak?);
    let (of_flops, of_bytes) = (share(gflops, measured.peak_flops), share(gbytes_per_s, peaks.bytes));
    let [low_ns, high_ns] = match measured.drift {
        Some(Drift::Ongoing { earlier_ns, later_ns }) => {
            [middle.low.min(earlier_ns).min(later_ns), middle.high.max(earlier_ns).max(later_ns)]
        }
        _ => measured.floor_interval_ns.unwrap_or([middle.low, middle.high]),
    };
    Timing {
        median_ns: middle.value,
        low_ns,
        high_ns,
        samples_ns: measured
            .samples_ns
            .iter()
            .copied()
            .step_by(measured.samples_ns.len().div_ceil(MOST_SAMPLES).max(1))
            .collect(),
        floor: measured.floor_interval_ns.is_some(),
        clock: measured.clock,
        seconds: rounded(measured.seconds),
        gflops: gflops.map(rounded),
        gbytes_per_s: gbytes_per_s.map(rounded),
        peak_share: of_flops.into_iter().chain(of_bytes).reduce(f64::max).map(rounded),
        peak_is_tensor_cores: measured.is_on_tensor_cores && of_flops > of_bytes,
        threshold: computation.recipe.bench.as_ref().and_then(|bench| bench.threshold),
        against: None,
        baseline: None,
    }
}
