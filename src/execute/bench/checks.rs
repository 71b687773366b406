//! Changes the data between launches and verifies samples, so that a time is never that of work which was left out.

use super::sampler::{Reset, Sampler, Snapshot};
use crate::execute::arrays::Array;
use crate::execute::case::PreparedCase;
use crate::execute::{Result, judge};
use crate::expr::{Layout, mix};
use crate::job::{Job, Mode, Recipe, Sampling};
use crate::outcome::{Cause, Fault, Problem};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

/// The sample on new data follows at most so many others, which also warm up.
const MOST_BEFORE: u64 = 5;
/// Another is verified once sampling has taken so many times as long as the last one's check.
const SAMPLING_PER_CHECK: u32 = 10;
/// A sample is verified if it is so many times as fast as all that have been.
const FASTER: f64 = 1.25;
/// A case that is prepared in this mode has its data, and no answers.
const WITHOUT_ANSWERS: Mode = Mode::Time(Sampling::Turn);

/// What a worker knows of one benchmark from its earlier turns.
#[derive(Default)]
pub struct BenchmarkHistory {
    /// Results with this digest are right for the job's own data.
    right_results: Option<blake3::Hash>,
    fastest_verified_ns: Option<f64>,
    draws: u64,
    /// The least time that a launch on new data has taken, and the least that went into providing the data.
    on_new_data: Option<(Duration, Duration)>,
    /// So much more sampling may go by before the next check on new data.
    until_check: Duration,
}

impl BenchmarkHistory {
    pub fn after_verified_launch(right_results: Option<blake3::Hash>) -> Self {
        Self { right_results, ..Self::default() }
    }

    /// No sample is verified under this.
    pub fn for_screening() -> Self {
        Self { fastest_verified_ns: Some(0.0), ..Self::default() }
    }

    fn add_launch_on_new_data(&mut self, launch_ns: f64, with_its_data: Duration) {
        let launch = Duration::from_nanos(launch_ns as u64);
        let data = with_its_data.saturating_sub(launch);
        let (least_launch, least_data) = self.on_new_data.unwrap_or((launch, data));
        self.on_new_data = Some((least_launch.min(launch), least_data.min(data)));
    }

    /// Tells whether new data for every launch would no more than double the time that sampling takes.
    fn can_afford_new_data(&self) -> bool {
        self.on_new_data.is_some_and(|(launch, data)| data <= launch)
    }

    pub fn add_sampling(&mut self, time: Duration) {
        self.until_check = self.until_check.saturating_sub(time);
    }
}

pub struct CheckedSampler<'a> {
    pub sampler: Sampler<'a>,
    pub history: &'a mut BenchmarkHistory,
    pub job: &'a Job,
    pub checking: Duration,
}

/// Where samples get their data. No launch has that of the one before it, so no kernel gains by keeping results.
pub enum SampleData<'d, 'c> {
    /// A sample is the mean of two launches: on the data of another seed, and then on the case's own.
    Alternating { other: &'d mut PreparedCase<'c>, other_job: &'d Job, snapshots: [Snapshot; 2] },
    /// A sample is one launch, on data that is made for it.
    New,
}

impl CheckedSampler<'_> {
    /// Verifies a sample at a random place, on data that no launch has seen, if that is due.
    pub fn check_on_new_data(&mut self, case: &PreparedCase) -> Result<()> {
        if !self.history.until_check.is_zero() {
            return Ok(());
        }
        let started = Instant::now();
        for _ in 0..=RandomState::new().hash_one(()) % MOST_BEFORE {
            self.sampler.sample(case, Reset::Restore)?;
        }
        self.digest(case)?;
        self.launch_on_new_data(case.recipe, &case.setup.layouts, Mode::VERIFY_ONCE, Self::verify)?;
        self.history.until_check = started.elapsed() * SAMPLING_PER_CHECK;
        Ok(())
    }

    /// Runs `work`, which takes samples. It leaves the results of a launch on the case's own data in the buffers.
    pub fn with_changing_data<T>(
        &mut self,
        case: &mut PreparedCase,
        mut work: impl FnMut(&mut Self, &mut PreparedCase, &mut SampleData) -> Result<T>,
    ) -> Result<T> {
        let (recipe, layouts) = (case.recipe, case.setup.layouts.clone());
        let alternated =
            self.launch_on_new_data(recipe, &layouts, WITHOUT_ANSWERS, |this, other, other_job, time| {
                this.verify_if_fast(other, other_job, time)?;
                if this.history.can_afford_new_data() {
                    return Ok(None);
                }
                let Some(snapshots) = this.sampler.keep_both(case, other)? else { return Ok(None) };
                // The last launch was on the other data.
                this.sampler.sample(case, Reset::Load(&snapshots[0]))?;
                Ok(Some(work(this, case, &mut SampleData::Alternating { other, other_job, snapshots })))
            })?;
        alternated.unwrap_or_else(|| {
            let done = work(self, case, &mut SampleData::New)?;
            self.sampler.sample(case, Reset::Rewrite).map(|_| done)
        })
    }

    /// Takes a sample that counts.
    pub fn sample(&mut self, case: &mut PreparedCase, data: &mut SampleData) -> Result<f64> {
        let SampleData::Alternating { other, other_job, snapshots: [of_own, of_other] } = data else {
            return self.launch_on_new_data(case.recipe, &case.setup.layouts, WITHOUT_ANSWERS, Self::verify_if_fast);
        };
        let on_other = self.sampler.sample(other, Reset::Load(of_other));
        let on_other = on_other.and_then(|time| self.verify_if_fast(other, other_job, time));
        let on_other = on_other.map_err(|fault| on_new_data(fault, other_job.seed))?;
        let on_own = self.sampler.sample(case, Reset::Load(of_own))?;
        Ok((on_other + self.verify_if_fast(case, self.job, on_own)?) / 2.0)
    }

    /// Checks the inputs and guard bands after the last launch, and its results too where the answers are at hand.
    pub fn check_last(&mut self, case: &mut PreparedCase) -> Result<()> {
        if self.job.mode.verifies() {
            return self.verify(case, self.job, f64::INFINITY).map(drop);
        }
        self.sampler.set_on_device(false);
        let session = &mut self.sampler.executor.session;
        if case.is_judged_elsewhere() {
            return judge::all(session, case, &[], self.job).map(drop).map_err(while_timed);
        }
        judge::check_bounds_and_inputs(session, &case.arrays).map_err(while_timed)
    }

    fn verify_if_fast(&mut self, case: &mut PreparedCase, job: &Job, time: f64) -> Result<f64> {
        if self.history.fastest_verified_ns.is_none_or(|fastest| time * FASTER < fastest) {
            self.verify(case, job, time)?;
        }
        Ok(time)
    }

    /// Times the case under the next seed. `then` gets that case, the job that has its seed, and the time.
    fn launch_on_new_data<T>(
        &mut self,
        recipe: &Recipe,
        layouts: &[Layout],
        mode: Mode,
        mut then: impl FnMut(&mut Self, &mut PreparedCase, &Job, f64) -> Result<T>,
    ) -> Result<T> {
        self.history.draws += 1;
        // Shapes that depend on the data would not fit the buffers, and then the job's own data must do.
        for seed in [mix(self.job.seed, self.history.draws) >> 32, self.job.seed] {
            let (job, started) = (Job { seed, mode, ..self.job.clone() }, Instant::now());
            self.sampler.set_on_device(false);
            let done = self.with_case(recipe, &job, |this, new| {
                this.sampler.set_on_device(true);
                if new.setup.layouts != layouts {
                    return Ok(None);
                }
                let time = this.sampler.sample(new, Reset::Rewrite)?;
                this.history.add_launch_on_new_data(time, started.elapsed());
                then(this, new, &job, time).map(Some)
            });
            if let Some(done) = done.map_err(|fault| on_new_data(fault, seed))? {
                return Ok(done);
            }
        }
        Err(Fault::new(Cause::Spec, "the arrays' shapes are not the same twice, so the case cannot be timed"))
    }

    fn with_case<T>(
        &mut self,
        recipe: &Recipe,
        job: &Job,
        work: impl FnOnce(&mut Self, &mut PreparedCase) -> Result<T>,
    ) -> Result<T> {
        let externals = self.sampler.executor.externals(recipe);
        let mut case = self.sampler.executor.prepare_subject(&externals, job)?;
        work(self, &mut case)
    }

    fn digest(&mut self, case: &PreparedCase) -> Result<Option<blake3::Hash>> {
        judge::digest_results(&mut self.sampler.executor.session, case).map_err(while_timed)
    }

    /// Verifies the sample that has just been taken, in `time`, on the data of `job`. Returns that time.
    fn verify(&mut self, case: &mut PreparedCase, job: &Job, time: f64) -> Result<f64> {
        let (started, is_own_data) = (Instant::now(), job.seed == self.job.seed);
        let digest = self.digest(case)?;
        self.sampler.set_on_device(false);
        if !is_own_data || digest.is_none() || self.history.right_results != digest {
            if job.mode.verifies() {
                self.judge(case, job, digest)?;
            } else {
                let job = Job { mode: Mode::VERIFY_ONCE, ..job.clone() };
                self.with_case(case.recipe, &job, |this, answered| this.judge(answered, &job, digest))?;
            }
        }
        if is_own_data {
            self.history.right_results = digest;
        }
        self.history.fastest_verified_ns = Some(self.history.fastest_verified_ns.map_or(time, |known| known.min(time)));
        self.checking += started.elapsed();
        self.sampler.set_on_device(true);
        Ok(time)
    }

    /// `digest` is of the results as they were when the sample ended.
    fn judge(&mut self, case: &mut PreparedCase, job: &Job, digest: Option<blake3::Hash>) -> Result<()> {
        let mut first_digest = Some(digest);
        let verdict = judge::with_each_poison(case, |case| {
            let at_end = match first_digest.take() {
                Some(digest) => digest,
                None => self.sampler.sample(case, Reset::Rewrite).and_then(|_| self.digest(case))?,
            };
            let verdict = judge::all(&mut self.sampler.executor.session, case, &[], job);
            if at_end.zip(self.digest(case)?).is_some_and(|(at_end, now)| at_end != now) {
                return Err(Problem::LateWrite.into());
            }
            verdict
        });
        case.arrays.iter_mut().for_each(Array::reset_poison);
        match verdict {
            // The first launch has shown that the check can fail, whatever the luck of this data.
            Err(fault) if fault.cause() != Some(Cause::Vacuous) => Err(while_timed(fault)),
            _ => Ok(()),
        }
    }
}

fn while_timed(fault: Fault) -> Fault {
    fault.noting("Its first launch passed, and this was one that was timed.")
}

fn on_new_data(fault: Fault, seed: u64) -> Fault {
    fault.noting(&format!("New data was being tried: that of `--seed {seed}`."))
}
