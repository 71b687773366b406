//! What loads read from: a spec's arrays, and tables that are computed whole before they are read.

use super::integer::Wide;
use super::node::{NodeId, Provenance, Var};
use crate::expr::bound::Precision;
use crate::expr::bound::sums::Terms;
use crate::expr::error::Result;
use crate::expr::eval::Lanes;
use crate::expr::syntax::ast::Span;
use crate::tensor::{Element, Leaf, Tensor};
use std::sync::Arc;

/// For each leaf of an array, which numbers the kernel did not write. A leaf that is all written may have no list.
pub type Unwritten = Vec<Vec<bool>>;

/// A table's contents, at each precision that has been asked for.
pub type Evaluations = Vec<(Option<Precision>, Result<Lanes>)>;

pub enum Source {
    /// `part` is the leaf's position in the element.
    Stored {
        slot: usize,
        part: usize,
        leaf: Leaf,
    },
    Table(Table),
}

/// An array in its own element type, made when it is first read.
pub struct Slot {
    pub element: Element,
    pub shape: Vec<usize>,
    /// There is one node for each leaf.
    pub parts: Vec<NodeId>,
    pub data: Option<Arc<Tensor>>,
    /// For an array as the kernel left it, this holds its name and what was not written.
    pub result: Option<(String, Unwritten)>,
    /// Whether a device makes it, so that the host works out only the elements that it reads.
    pub is_on_device: bool,
    pub span: Span,
}

/// Intermediate values at full precision, with their bounds.
pub struct Table {
    pub rule: Rule,
    pub shape: Vec<usize>,
    pub inputs: Vec<NodeId>,
    pub is_float: bool,
    pub provenance: Provenance,
    pub contraction: Option<Box<Contraction>>,
    /// Its floats stand for integers, and so have no bounds.
    pub is_exact: bool,
    /// The most recently needed comes last. An error is kept for whoever reads the table, since a branch that is never
    /// taken raises none.
    pub computed: Evaluations,
}

/// A sum of products as a batch of matrix products. Axes are those of its table, counted from the first.
#[derive(Clone)]
pub struct Contraction {
    /// The index of the sum, which has `depth` terms.
    pub var: Var,
    pub depth: usize,
    pub batch: Vec<usize>,
    pub factors: [Factor; 2],
    pub terms: Terms,
}

#[derive(Clone)]
pub struct Factor {
    /// The factor over the table's axes and the sum's index.
    pub node: NodeId,
    /// The same factor over axes of its own: the batch's, then `axes`, then the sum's index.
    pub packed: NodeId,
    /// The other factor does not vary along these axes. The next field is the product of their lengths.
    pub axes: Vec<usize>,
    pub length: usize,
    pub is_contiguous_in_depth: bool,
}

impl Contraction {
    /// The least bound needs its factors' bounds only where steps are narrow. A rerun moves them.
    pub fn precision_of_factors(&self, precision: Option<Precision>) -> Option<Precision> {
        precision.filter(|precision| precision.has_narrow_steps() || precision.rerun.is_some())
    }
}

/// How a table follows from its inputs. Those that transform do so along the last axis.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Rule {
    Copy,
    /// Each input is one entry.
    List,
    Sort,
    Argsort {
        is_stable: bool,
    },
    Cumsum,
    Cumprod,
    /// The transform takes real and imaginary parts, and gives pairs of them.
    Fft {
        inverse: bool,
    },
    Ntt {
        root: Wide,
        modulus: Wide,
    },
    /// The entries are supplied from outside.
    Given,
}

impl Source {
    pub fn is_float(&self) -> bool {
        match self {
            Self::Stored { leaf, .. } => leaf.scalar.is_float(),
            Self::Table(table) => table.is_float,
        }
    }
}

impl Table {
    /// A transform has two parts for each element.
    pub fn count(&self) -> usize {
        self.shape.iter().product::<usize>() * if matches!(self.rule, Rule::Fft { .. }) { 2 } else { 1 }
    }

    /// Returns the length of a row, if the table has running sums or products of floats. Each row stands by itself.
    pub fn running_length(&self) -> Option<usize> {
        self.shape.last().copied().filter(|_| self.is_float && matches!(self.rule, Rule::Cumsum | Rule::Cumprod))
    }

    /// Returns the precision that its entries are worked out at, for a reader at `precision`.
    pub fn own_precision(&self, precision: Option<Precision>) -> Option<Precision> {
        precision.filter(|_| !self.is_exact)
    }

    pub fn find(&self, precision: &Option<Precision>) -> Option<usize> {
        let has_true_values = |had: Precision| had.rerun.is_none();
        self.computed
            .iter()
            .position(|(had, _)| had == precision || (precision.is_none() && had.is_some_and(has_true_values)))
    }

    /// Returns the entries at a precision, or `None` for a table that is to be worked out as it is read: it was not
    /// prepared, or some element is an error.
    /// One that is supplied from outside serves every precision.
    pub fn at(&self, precision: &Option<Precision>) -> Option<&Result<Lanes>> {
        let found = match self.rule {
            Rule::Given => self.find(&precision.map(|own| Precision { is_least: false, ..own })).or(Some(0)),
            _ => self.find(&self.own_precision(*precision)),
        };
        found.map(|at| &self.computed[at].1).filter(|lanes| lanes.is_ok() || self.rule != Rule::Copy)
    }
}
