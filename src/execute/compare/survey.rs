//! A first pass over a leaf, which finds its magnitudes.

use super::magnitudes::Magnitudes;
use super::sample;
use super::scan::Scan;
use crate::execute::Result;
use crate::expr::{Scope, Sweep};

/// A shorter row tells too little of the magnitude of its own terms.
const SHORTEST_ROW: usize = 16;

impl Scan<'_> {
    /// Returns the length of a row, where the array has rows of a useful length.
    pub fn row_length(&self) -> Option<usize> {
        self.shape.last().copied().filter(|&length| self.shape.len() > 1 && length >= SHORTEST_ROW)
    }

    pub fn survey(&self, scope: &mut Scope) -> Result<Magnitudes> {
        scope.graph.prepare(&self.roots(), None)?;
        let sweep = Sweep::new(&scope.graph, &self.shape, None);
        let chunks = sweep.chunks(&self.roots(), |range| {
            let mut survey = Magnitudes::default();
            sweep.blocks(range, |first, block| {
                let [expected, actual] = self.sides(first, block)?.map(|side| side.to_floats());
                survey = std::mem::take(&mut survey).merge(self.survey_block(first, &expected, &actual));
                Ok(())
            })?;
            Ok(survey)
        })?;
        Ok(chunks.into_iter().fold(Magnitudes::default(), Magnitudes::merge))
    }

    fn survey_block(&self, first: usize, expected: &[f64], actual: &[f64]) -> Magnitudes {
        let lanes = || (0..expected.len()).filter(|&lane| expected[lane].is_finite());
        let largest = lanes().map(|lane| expected[lane].abs()).fold(0.0, f64::max);
        // They are scaled, so that squares neither overflow nor vanish.
        let scale = if largest > 0.0 { largest } else { 1.0 };
        let norm = |value: &dyn Fn(usize) -> f64| {
            scale * lanes().map(|lane| (value(lane) / scale).powi(2)).sum::<f64>().sqrt()
        };
        let mut rows = Vec::<(usize, f64)>::new();
        if let Some(length) = self.row_length() {
            for lane in lanes() {
                let (row, share) = ((first + lane) / length, expected[lane].abs() / length as f64);
                match rows.last_mut() {
                    Some((last, so_far)) if *last == row => *so_far += share,
                    _ => rows.push((row, share)),
                }
            }
        }
        let sampled = sample::positions(self.count(), first..first + expected.len());
        Magnitudes {
            count: lanes().count(),
            norm: norm(&|lane| expected[lane]),
            error_norm: norm(&|lane| actual[lane] - expected[lane]),
            largest,
            samples: sampled.map(|flat| expected[flat - first]).filter(|value| value.is_finite()).collect(),
            rows,
        }
    }
}
