//! The integers that a correct kernel may arrive at, where rounding upstream or a tie leaves it a choice.

use crate::expr::Wide;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct IntegerBound {
    pub lane: usize,
    pub low: Wide,
    pub high: Wide,
    /// Set where not every value from `low` to `high` is right.
    pub choices: Option<Choices>,
}

#[derive(Clone, Debug)]
pub enum Choices {
    /// The values are listed in rising order.
    Listed(Arc<[Wide]>),
    /// The indices with these `ranks` may come at `position` in a sorted row.
    Ranked { ranking: Arc<RowOrder>, ranks: Range<usize>, position: usize },
}

/// The order that sorts one row, and its inverse.
#[derive(Debug)]
pub struct RowOrder {
    pub indices: Vec<usize>,
    pub ranks: Vec<usize>,
}

impl IntegerBound {
    pub fn at(&self, lane: usize) -> Self {
        Self { lane, ..self.clone() }
    }

    pub fn allows(&self, value: Wide) -> bool {
        (self.low..=self.high).contains(&value)
            && match &self.choices {
                None => true,
                Some(Choices::Listed(values)) => values.binary_search(&value).is_ok(),
                Some(Choices::Ranked { ranking, ranks, .. }) => ranks.contains(&ranking.ranks[value.as_usize()]),
            }
    }

    /// Returns every right value, unless there are more than `most`.
    pub fn values(&self, most: usize) -> Option<Vec<Wide>> {
        match &self.choices {
            None => {
                let span = usize::try_from(self.high.checked_sub(self.low)?).ok().filter(|&span| span < most)?;
                Some((0..=span as u64).map(|step| self.low + Wide::from(step)).collect())
            }
            Some(Choices::Listed(values)) => (values.len() <= most).then(|| values.to_vec()),
            Some(Choices::Ranked { ranking, ranks, .. }) => (ranks.len() <= most)
                .then(|| ranking.indices[ranks.clone()].iter().map(|&index| Wide::from(index as u64)).collect()),
        }
    }
}
