//! One scalar operation of a graph.

use super::integer::{Comparison, IntOp, Wide};
use super::maths::{Binary, Unary};
use crate::expr::syntax::ast::Span;
use crate::tensor::Scalar;
use smallvec::SmallVec;

/// An array has at most this many dimensions.
pub const MAX_RANK: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub(in crate::expr) u32);

/// An index. The first [`MAX_RANK`] are an array's own axes; folds and closures take the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(pub u32);

impl Var {
    /// Axes count from the last, so arrays of different rank line up as they broadcast.
    pub fn axis(from_last: usize) -> Self {
        Self(from_last as u32)
    }

    pub fn is_axis(self) -> bool {
        (self.0 as usize) < MAX_RANK
    }
}

pub type Vars = SmallVec<[Var; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Product,
    Extreme {
        greatest: bool,
        keeps_nan: bool,
    },
    /// The index of the extreme.
    Position {
        greatest: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Int(Wide),
    /// The bits of an `f64`.
    Float(u64),
    Var(Var),
    Integer(IntOp),
    PowerModulo,
    Wrap(Scalar),
    ToInt(Scalar),
    Compare(Comparison),
    ToFloat,
    Round(Scalar),
    ToBits(Scalar),
    FromBits(Scalar),
    /// Two or more floats, which a kernel may add in any order.
    Sum,
    /// The arguments are a value, a length and a sum. The value is added to a sum of that length, so a kernel may start
    /// its total from it.
    Carried,
    Multiply,
    Divide,
    Min,
    Max,
    Unary(Unary),
    Binary(Binary),
    /// The arguments are the condition, the value where it holds, and the value where it does not.
    If,
    /// Reads a source at a flat index.
    Load(usize),
    /// The arguments are a length and a body. The variable counts from 0.
    Fold(Fold, Var),
    /// The random operations take a stream, and an index into it.
    RandomBits(u64),
    /// The arguments are the index, the low end and the high end.
    Uniform(u64, Scalar),
    Normal(u64),
}

pub struct Node {
    pub op: Op,
    pub args: SmallVec<[NodeId; 3]>,
    pub span: Span,
    pub is_float: bool,
    /// Its value depends on these indices, which are sorted.
    pub free: Vars,
    /// Along these indices, some load beneath it walks through memory in order.
    pub contiguous: Vars,
    pub reads_data: bool,
    pub has_fold: bool,
    pub provenance: Provenance,
    pub uses: u32,
    /// It would take this many loads to evaluate if nothing beneath it were shared.
    pub loads: u32,
    pub depth: u32,
}

/// What lies beneath a node, through tables too.
#[derive(Clone, Copy, Default)]
pub struct Provenance {
    /// The narrowest float type that is read or cast to.
    pub narrowest: Option<Scalar>,
    /// That leaves out minifloats. This is the widest of those that tensor cores multiply.
    pub minifloat: Option<Scalar>,
    pub has_sum_of_products: bool,
    /// Whether a float decides something, as in a comparison, a cast or `floor`.
    pub has_jump: bool,
    /// Whether it reads an array as the kernel left it.
    pub reads_result: bool,
}

impl Provenance {
    /// Describes a value that is read as `scalar`, or cast to it.
    pub fn of_type(scalar: Scalar) -> Self {
        let minifloat = Some(scalar).filter(|scalar| scalar.is_minifloat() && *scalar != Scalar::F8e8m0);
        Self { narrowest: Scalar::narrowest_float([scalar]), minifloat, ..Self::default() }
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            narrowest: Scalar::narrowest_float(self.narrowest.into_iter().chain(other.narrowest)),
            minifloat: self.minifloat.into_iter().chain(other.minifloat).max_by_key(|scalar| scalar.digits()),
            has_sum_of_products: self.has_sum_of_products || other.has_sum_of_products,
            has_jump: self.has_jump || other.has_jump,
            reads_result: self.reads_result || other.reads_result,
        }
    }
}
