//! Keeps allocations for reuse: faulting in fresh pages costs more than most kernels do.

pub trait Capacity {
    fn capacity(&self) -> usize;

    fn is_worth_keeping(&self) -> bool {
        true
    }
}

/// Allocations up to this size are kept even while they do not fit.
const SMALL: usize = 1 << 20;
/// A spare up to this size serves any smaller array that is not small itself.
const ROOMY: usize = 160 << 20;
const MAX_KEPT: usize = 64;

pub struct Pool<T>(Vec<T>);

impl<T: Capacity> Pool<T> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// The closest fit. Where there is none, large spares are freed, so that they never add to the peak.
    pub fn take(&mut self, size: usize) -> Option<T> {
        let most = if size > SMALL { (size + size / 4).max(ROOMY) } else { 2 * size };
        let fits = |spare: &T| (size..=most).contains(&spare.capacity());
        let closest = (0..self.0.len()).filter(|&at| fits(&self.0[at])).min_by_key(|&at| self.0[at].capacity());
        if closest.is_none() && size > SMALL {
            self.0.retain(|spare| spare.capacity() <= SMALL);
        }
        closest.map(|at| self.0.remove(at))
    }

    pub fn give(&mut self, spare: T) {
        if !spare.is_worth_keeping() {
            return;
        }
        if self.0.len() == MAX_KEPT {
            self.0.remove(0);
        }
        self.0.push(spare);
    }
}

impl<T: Capacity> Default for Pool<T> {
    fn default() -> Self {
        Self::new()
    }
}
