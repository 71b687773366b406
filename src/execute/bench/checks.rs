//! Verifies samples, so that a time is never that of work which was left out.

use super::sampler::{Reset, Sampler};
use crate::execute::arrays::Array;
use crate::execute::case::PreparedCase;
use crate::execute::{Result, judge, with_case};
use crate::expr::mix;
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
/// A kernel is taken to remember its results if new data makes it so many times as slow, in all but one of so many trials.
const SLOWER: f64 = 3.0;
const TRIALS: usize = 6;
/// A case that is prepared in this mode has its data, and no answers.
const WITHOUT_ANSWERS: Mode = Mode::Time(Sampling::Turn);

/// What a worker knows of one benchmark from its earlier turns.
#[derive(Default)]
pub struct History {
    /// This is a digest of results that are right for the job's own data.
    right_results: Option<blake3::Hash>,
    fastest_verified_ns: Option<f64>,
    /// This counts how many sets of new data it has had.
    draws: u64,
    /// Whether it is much faster on data that it has seen, so that each sample must have new data.
    remembers: bool,
    /// This is how much more sampling may go by before the next check on new data.
    until_check: Duration,
}

impl History {
    pub fn after_verified_launch(right_results: Option<blake3::Hash>) -> Self {
        Self { right_results, ..Self::default() }
    }

    pub fn add_sampling(&mut self, time: Duration) {
        self.until_check = self.until_check.saturating_sub(time);
    }
}

pub struct CheckedSampler<'a> {
    pub sampler: Sampler<'a>,
    pub history: &'a mut History,
    pub job: &'a Job,
    /// This is the time that has gone into verifying.
    pub checking: Duration,
}

impl CheckedSampler<'_> {
    /// Verifies a sample at a random place, on data that no launch has seen. Returns whether one was due.
    pub fn check_on_new_data(&mut self, case: &PreparedCase) -> Result<bool> {
        if !self.history.until_check.is_zero() {
            return Ok(false);
        }
        let started = Instant::now();
        let (usual, time) = self.with_new_data(case, Mode::VERIFY_ONCE, |this, new, job| {
            let mut usual = f64::INFINITY;
            for _ in 0..=RandomState::new().hash_one(()) % MOST_BEFORE {
                usual = usual.min(this.sampler.sample(case, Reset::Restore)?);
            }
            this.digest(case)?;
            let time = this.sampler.sample(new, Reset::Rewrite)?;
            this.verify(new, job, time)?;
            Ok((usual, time))
        })?;
        // The only sample before it may have been the first on the job's data, and so as slow.
        self.sampler.sample(case, Reset::Rewrite)?;
        let usual = usual.min(self.sampler.sample(case, Reset::Restore)?);
        if time > SLOWER * usual && !self.history.remembers {
            self.history.remembers = self.is_slower_on_new_data(case)?;
        }
        self.history.until_check = started.elapsed() * SAMPLING_PER_CHECK;
        Ok(true)
    }

    /// Both kinds of data get the same treatment, so cold caches do not count.
    fn is_slower_on_new_data(&mut self, case: &PreparedCase) -> Result<bool> {
        let mut misses = 0;
        for _ in 0..TRIALS {
            let is_slower = self.with_new_data(case, WITHOUT_ANSWERS, |this, new, _| {
                this.sampler.sample(case, Reset::Rewrite)?;
                let on_old = this.sampler.sample(case, Reset::Rewrite)?;
                let on_new = this.sampler.sample(new, Reset::Rewrite)?;
                this.sampler.reset(case, Reset::Rewrite)?;
                Ok(on_new > SLOWER * on_old)
            })?;
            misses += usize::from(!is_slower);
            if misses > 1 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Takes a sample that counts.
    pub fn sample(&mut self, case: &mut PreparedCase) -> Result<f64> {
        if !self.history.remembers {
            let time = self.sampler.sample(case, Reset::Restore)?;
            return self.verify_if_fast(case, self.job, time);
        }
        self.with_new_data(case, WITHOUT_ANSWERS, |this, new, job| {
            let time = this.sampler.sample(new, Reset::Rewrite)?;
            this.verify_if_fast(new, job, time)?;
            this.digest(new)?;
            this.sampler.reset(case, Reset::Rewrite)?;
            Ok(time)
        })
    }

    /// Checks the inputs and guard bands after the last sample, and its results too where the answers are at hand.
    pub fn check_last(&mut self, case: &mut PreparedCase, time: f64) -> Result<()> {
        if self.job.mode.verifies() && !self.history.remembers {
            return self.verify(case, self.job, time);
        }
        self.sampler.set_on_device(false);
        let session = &mut self.sampler.executor.session;
        if case.device_plan.is_some() {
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

    /// Runs `work` on the case under the next seed, with the job that has that seed.
    fn with_new_data<T>(
        &mut self,
        case: &PreparedCase,
        mode: Mode,
        mut work: impl FnMut(&mut Self, &mut PreparedCase, &Job) -> Result<T>,
    ) -> Result<T> {
        self.history.draws += 1;
        // Shapes that depend on the data would not fit the buffers, and then the job's own data must do.
        for seed in [mix(self.job.seed, self.history.draws) >> 32, self.job.seed] {
            let job = Job { seed, mode, ..self.job.clone() };
            self.sampler.set_on_device(false);
            let done = self.with_case(case.recipe, &job, |this, new| {
                this.sampler.set_on_device(true);
                (new.setup.layouts == case.setup.layouts).then(|| work(this, new, &job)).transpose()
            });
            if let Some(done) =
                done.map_err(|fault| fault.noting(&format!("New data was being tried: that of `--seed {seed}`.")))?
            {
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
        with_case(self, |this| &mut *this.sampler.executor, recipe, job, work)
    }

    fn digest(&mut self, case: &PreparedCase) -> Result<Option<blake3::Hash>> {
        judge::digest_results(&mut self.sampler.executor.session, case).map_err(while_timed)
    }

    /// Verifies the sample that has just been taken, in `time`, on the data of `job`.
    fn verify(&mut self, case: &mut PreparedCase, job: &Job, time: f64) -> Result<()> {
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
        Ok(())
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
