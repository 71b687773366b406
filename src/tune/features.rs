//! Describes a configuration in the terms that a kernel's speed tends to follow.
//!
//! An axis of positive whole numbers is taken for a size. Sizes matter by their ratios, by how they are aligned, and by
//! their products, such as the work items in a group or the elements of a tile.

/// What one row of a dimension adds.
#[derive(Clone, Default)]
struct RowFeatures {
    log_sizes: Vec<f32>,
    others: Vec<f32>,
}

pub struct ModelFeatures(Vec<Vec<RowFeatures>>);

impl ModelFeatures {
    pub fn new(dimensions: &[Vec<Vec<f64>>]) -> Self {
        Self(dimensions.iter().map(|rows| describe(rows)).collect())
    }

    /// `rows` has the configuration's row in each dimension.
    pub fn of(&self, rows: &[usize]) -> Vec<f32> {
        let rows = || self.0.iter().zip(rows).map(|(all, &row)| &all[row]);
        let mut features: Vec<_> = rows().flat_map(|row| &row.log_sizes).copied().collect();
        for first in 0..features.len() {
            for second in 0..first {
                features.push(features[first] + features[second]);
            }
        }
        features.extend(rows().flat_map(|row| &row.others));
        features
    }
}

fn describe(rows: &[Vec<f64>]) -> Vec<RowFeatures> {
    let mut described = vec![RowFeatures::default(); rows.len()];
    for column in 0..rows[0].len() {
        let values = || rows.iter().map(|row| row[column]);
        if values().all(|value| value == rows[0][column]) {
            continue;
        }
        let is_size = values().all(|value| value >= 1.0 && value.fract() == 0.0);
        let has_odd_factors = values().any(|value| !(value as u64).is_power_of_two());
        for (row, value) in described.iter_mut().zip(values()) {
            if !is_size {
                row.others.push(value as f32);
                continue;
            }
            row.log_sizes.push(value.log2() as f32);
            if has_odd_factors {
                let size = value as u64;
                row.others.extend([size.trailing_zeros() as f32, f32::from(size.is_power_of_two())]);
            }
        }
    }
    described
}
