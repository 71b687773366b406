//! Where an answer comes from, and how far it moved in the reruns of its reference.

use super::sample::sample_ranges;
use crate::tensor::Scalar;
use std::sync::Arc;

/// Where the expected values come from.
#[derive(Clone)]
pub enum AnswerSource {
    /// The nodes are a formula, which gives a derived bound and can be rerun.
    Formula,
    /// The nodes read another kernel's result, with the derived bound of its own formula.
    Kernel,
    /// The nodes read what a reference gave.
    Outside(Arc<Measurement>),
}

/// How far a leaf of an answer moved in the reruns of its reference.
#[derive(Clone, Default)]
pub struct Measurement {
    /// Each number's mean squared change. It is empty if there were no reruns, and then magnitudes stand in.
    pub spread: Vec<f64>,
    /// Each rerun's signed changes, over the [`sample_ranges`] in turn.
    pub changes: Vec<Vec<f64>>,
    /// The kernel may round its steps to this type, though it stores a wider one.
    pub coarsest: Option<Scalar>,
    /// The kernel may add this many terms to one total, with an error that the reruns do not show.
    pub terms: usize,
}

impl Measurement {
    /// Adds a rerun of the whole leaf, or of some of its sampled runs in turn.
    pub fn add(&mut self, answer: &[f64], mut rerun: Vec<f64>) {
        rerun.iter_mut().zip(answer).for_each(|(moved, answer)| *moved -= answer);
        let count = self.changes.len() as f64 + 1.0;
        self.spread.resize(rerun.len(), 0.0);
        self.spread.iter_mut().zip(&rerun).for_each(|(mean, change)| *mean += (change * change - *mean) / count);
        self.changes.push(sample_ranges(rerun.len()).flatten().map(|flat| rerun[flat]).collect());
    }
}
