//! The measured bound and the rules over a whole array, on numbers that need no formula.

use super::measured::{self, Block, Moved};
use super::{AnswerSource, Measurement, Model, Result, Rounding, Subject, poison};
use crate::expr::Layout;
use crate::job::{Adjustment, Measure};
use crate::outcome::{BiasCause, Cause, ComparedOn, Note, Problem, Report};
use crate::tensor::{Element, Scalar};
use fastrand::Rng;

const TERMS: usize = 32;

/// An array of sums of terms of both signs, and how they move.
struct Sums {
    scalar: Scalar,
    expected: Vec<f64>,
    measurement: Measurement,
    /// A correct kernel has this, which rounds each term and then the total.
    actual: Vec<f64>,
}

impl Sums {
    fn new(scalar: Scalar, count: usize, seed: u64) -> Self {
        let (mut rng, movement) = (Rng::with_seed(seed), Rounding::default().conditions.movement(scalar));
        let mut signed = move || 2.0 * rng.f64() - 1.0;
        let rows = Vec::from_iter((0..count).map(|_| Vec::from_iter((0..TERMS).map(|_| signed()))));
        let sums = |term: &mut dyn FnMut(f64) -> f64| {
            Vec::from_iter(rows.iter().map(|row| row.iter().map(|&x| term(x)).sum::<f64>()))
        };
        let (expected, mut measurement) = (sums(&mut |x| x), Measurement::default());
        (0..4).for_each(|_| measurement.add(&expected, sums(&mut |x| x * (1.0 + movement * signed()))));
        let actual = sums(&mut |x| scalar.round(x)).into_iter().map(|total| scalar.round(total)).collect();
        Self { scalar, expected, measurement, actual }
    }

    fn judge_as(&self, shape: &[usize], adjustment: Adjustment, actual: &[f64]) -> Result<Report> {
        let layout = Layout { element: Element::Real(self.scalar), shape: shape.to_vec() };
        let source = AnswerSource::Outside(self.measurement.clone().into());
        let model = Model::new(self.scalar, None, &source, Measure::Measured(adjustment), Rounding::default());
        let subject = Subject::new("y", &layout, layout.element.leaves().remove(0), model);
        let block = Block { first: 0, expected: &self.expected, actual, before: None };
        let parts = [Moved { block, spread: Some(&self.measurement.spread) }];
        measured::judge(&subject, &parts, &self.measurement.changes, &|_, _| false, ComparedOn::Host)
    }

    /// Judges the correct result as `change` leaves each element.
    fn judge(&self, change: impl Fn(usize, f64) -> f64) -> Result<Report> {
        let actual = self.actual.iter().enumerate().map(|(flat, &value)| self.scalar.round(change(flat, value)));
        self.judge_as(&[self.expected.len()], Adjustment::NONE, &Vec::from_iter(actual))
    }
}

fn cause(verdict: &Result<Report>) -> Option<Cause> {
    verdict.as_ref().err().and_then(|fault| fault.cause())
}

#[test]
fn a_correct_result_passes_at_any_size_and_says_what_that_was_worth() {
    for (seed, count) in (0..200).zip([1, 2, 7, 64, 300, 5000].into_iter().cycle()) {
        for scalar in [Scalar::F32, Scalar::F16, Scalar::Bf16] {
            let verdict = Sums::new(scalar, count, seed).judge(|_, value| value);
            // A few sums can be too small to tell from zero.
            if count > 2 || cause(&verdict) != Some(Cause::Vacuous) {
                let report = verdict.unwrap_or_else(|fault| panic!("{count} of {scalar}, seed {seed}: {fault}"));
                assert!(report.checked == count as u64 && report.used <= 1.0 && report.allowed > 0.0, "{report:?}");
            }
        }
    }
}

#[test]
fn a_scale_that_is_off_by_the_goal_or_by_what_the_report_says_fails() {
    for seed in 0..20 {
        for (scalar, goal) in [(Scalar::F32, 1e-4), (Scalar::F16, 2e-3), (Scalar::Bf16, 1e-2)] {
            let sums = Sums::new(scalar, 256, seed);
            let report = sums.judge(|_, value| value).unwrap();
            assert!(!report.is_blunt, "{report:?}");
            for gain in [goal, -goal, 1.3 * report.resolution] {
                // The error comes before the store.
                let scaled =
                    sums.judge(|flat, value| value + gain * sums.expected[flat] + (sums.expected[flat] - value) / 2.0);
                assert_eq!(cause(&scaled), Some(Cause::Mismatch), "{scalar} {gain} {report:?}");
            }
        }
    }
}

#[test]
fn one_element_or_one_run_is_found_among_many() {
    let sums = Sums::new(Scalar::Bf16, 50_000, 0);
    let largest = (0..50_000).max_by(|&a, &b| sums.expected[a].total_cmp(&sums.expected[b])).unwrap();
    for wrong in [0.0, f64::NAN, f64::INFINITY, 2.0 * sums.expected[largest]] {
        let fault = sums.judge(|flat, value| if flat == largest { wrong } else { value }).unwrap_err();
        assert!(
            matches!(&*fault.problem, Problem::WrongElements { region, .. } if region.first == largest && region.count == 1)
        );
    }
    let noise = |flat: usize| if (6400..6464).contains(&flat) { [0.12, -0.12][flat % 2] } else { 0.0 };
    let fault = sums.judge(|flat, value| value + noise(flat)).unwrap_err();
    assert!(fault.to_string().contains("from y[6400] to y[6463] are too large together"), "{fault}");
}

#[test]
fn a_truncating_store_is_named() {
    let sums = Sums::new(Scalar::Bf16, 1000, 0);
    let cut = |flat: usize, _| f64::from(f32::from_bits((sums.expected[flat] as f32).to_bits() & 0xffff_0000));
    let fault = sums.judge(cut).unwrap_err();
    assert!(
        matches!(&*fault.problem, Problem::Bias(bias) if matches!(bias.cause, BiasCause::Truncation(_))),
        "{fault}"
    );
}

#[test]
fn the_shape_has_no_say() {
    let mut rng = Rng::with_seed(0);
    for seed in 0..40 {
        let (sums, size) = (Sums::new(Scalar::F32, 1536, seed), 10f64.powf(-7.0 + 3.0 * rng.f64()));
        let actual = Vec::from_iter(sums.actual.iter().map(|value| Scalar::F32.round(value + size * rng.f64())));
        let shapes: [&[usize]; 4] = [&[1536], &[1, 1536], &[1536, 1], &[8, 2, 96]];
        let verdicts =
            shapes.map(|shape| sums.judge_as(shape, Adjustment::NONE, &actual).map_err(|fault| fault.cause()));
        assert!(verdicts.iter().all(|verdict| *verdict == verdicts[0]), "{verdicts:?}");
    }
}

#[test]
fn a_flipped_decision_widens_only_its_own_element() {
    let mut sums = Sums::new(Scalar::F32, 1000, 0);
    sums.measurement.spread[70] = 100.0;
    assert!(sums.judge(|flat, value| if flat == 70 { value + 5.0 } else { value }).is_ok());
    assert_eq!(cause(&sums.judge(|flat, value| if flat == 71 { value + 0.01 } else { value })), Some(Cause::Mismatch));
}

#[test]
fn over_a_few_wide_elements_in_a_hundred_are_vacuous() {
    for (wide, verdict) in [(20, None), (200, Some(Cause::Vacuous))] {
        let mut sums = Sums::new(Scalar::F32, 1000, 0);
        sums.measurement.spread[..wide].fill(1e4);
        let judged = sums.judge(|_, value| value);
        assert_eq!(cause(&judged), verdict);
        assert!(judged.is_err() || judged.is_ok_and(|report| report.too_wide == wide as u64));
    }
}

#[test]
fn advice_passes_the_kernel_and_still_fails_one_percent() {
    let (sums, mut rng, mut advised) = (Sums::new(Scalar::F32, 2000, 0), Rng::with_seed(1), 0);
    for size in [1e-5, 3e-5, 1e-4, 1e-3, 1e-1] {
        let actual =
            Vec::from_iter(sums.actual.iter().map(|value| Scalar::F32.round(value + size * (rng.f64() - 0.5))));
        let notes =
            sums.judge_as(&[2000], Adjustment::NONE, &actual).err().map(|fault| fault.notes).unwrap_or_default();
        for note in notes {
            let Note::Advice(advice) = note else { continue };
            let high = Vec::from_iter(actual.iter().map(|value| Scalar::F32.round(1.01 * value)));
            assert!(sums.judge_as(&[2000], advice.tolerance, &actual).is_ok());
            assert_eq!(cause(&sums.judge_as(&[2000], advice.tolerance, &high)), Some(Cause::Mismatch));
            advised += 1;
        }
    }
    assert!((1..4).contains(&advised), "{advised}");
}

#[test]
fn poison_outlasts_fmax_and_fmin() {
    for scalar in [Scalar::F16, Scalar::Bf16, Scalar::F32, Scalar::F64] {
        let [nan, high, low, _] = poison::pattern(scalar).map(|bits| scalar.value_of(bits));
        assert!(nan.is_nan() && high.is_finite() && high > scalar.max_finite() / 2.0 && low == -high, "{scalar}");
    }
}
