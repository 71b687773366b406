//! The magnitudes of a whole answer, for the tolerances that depend on them.

/// Of the finite numbers that the kernel is to write.
#[derive(Clone, Default)]
pub struct Magnitudes {
    pub count: usize,
    /// These are the Euclidean norms of the answer and of the error.
    pub norm: f64,
    pub error_norm: f64,
    pub largest: f64,
    pub samples: Vec<f64>,
    /// Parts of the mean magnitudes of rows, each with its row's number.
    pub rows: Vec<(usize, f64)>,
}

impl Magnitudes {
    pub fn merge(mut self, other: Self) -> Self {
        self.count += other.count;
        self.norm = self.norm.hypot(other.norm);
        self.error_norm = self.error_norm.hypot(other.error_norm);
        self.largest = self.largest.max(other.largest);
        self.samples.extend(other.samples);
        self.rows.extend(other.rows);
        self
    }

    pub fn rms(&self) -> f64 {
        self.norm / (self.count.max(1) as f64).sqrt()
    }
}
