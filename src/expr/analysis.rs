//! What the shape of a graph tells of the way that a kernel computes it.

use super::bound::sums::Terms;
use super::graph::{Fold, Op};
use super::integer::IntOp;
use super::maths::Unary;
use super::source::{Rule, Source};
use super::{Graph, NodeId};
use crate::tensor::Scalar;
use rustc_hash::FxHashSet;

/// Lets can double a formula again and again, so a pattern is followed only this deep.
const DEEPEST_PATTERN: u32 = 6;

/// What lies beneath a node, through tables too.
#[derive(Clone, Copy, Default)]
pub struct Provenance {
    /// The narrowest float type that is read or cast to.
    pub narrowest: Option<Scalar>,
    pub has_sum_of_products: bool,
    /// Whether it reads an array as the kernel left it.
    pub reads_result: bool,
}

impl Provenance {
    fn merge(self, other: Self) -> Self {
        Self {
            narrowest: Scalar::narrowest_float(self.narrowest.into_iter().chain(other.narrowest)),
            has_sum_of_products: self.has_sum_of_products || other.has_sum_of_products,
            reads_result: self.reads_result || other.reads_result,
        }
    }
}

/// What bears on the errors of an array as a whole.
#[derive(Clone, Copy)]
pub struct Outline {
    /// How many values the most widely shared intermediate has: one for each row, if that is a row's norm.
    pub fewest_values: usize,
    pub longest_sum: usize,
}

#[derive(Clone, Copy)]
pub enum Quantiser {
    NearestEven,
    Other,
}

impl Graph {
    /// For a node that is about to be made.
    pub(super) fn provenance_of(&self, op: Op, args: &[NodeId]) -> Provenance {
        let own = match op {
            Op::Load(source) => match &self.sources[source] {
                Source::Stored { slot, leaf, .. } => Provenance {
                    narrowest: Scalar::narrowest_float([leaf.scalar]),
                    reads_result: self.slots[*slot].result.is_some(),
                    ..Provenance::default()
                },
                Source::Table(table) => table.provenance,
            },
            Op::Round(scalar) => Provenance { narrowest: Some(scalar), ..Provenance::default() },
            Op::Fold(Fold::Sum, _) => {
                Provenance { has_sum_of_products: self.factors(args[1]).is_some(), ..Provenance::default() }
            }
            _ => Provenance::default(),
        };
        own.merge(self.provenance_of_all(args))
    }

    pub(super) fn provenance_of_all(&self, nodes: &[NodeId]) -> Provenance {
        nodes.iter().map(|&node| self[node].provenance).fold(Provenance::default(), Provenance::merge)
    }

    pub(super) fn is_constant(&self, id: NodeId) -> bool {
        self[id].free.is_empty() && !self[id].reads_data
    }

    /// The two factors of a term that is a product, whatever its sign, its scale and the condition that it is under.
    fn factors(&self, mut term: NodeId) -> Option<[NodeId; 2]> {
        loop {
            term = match (self[term].op, &self[term].args[..]) {
                (Op::Multiply, &[left, right]) | (Op::If, &[_, left, right]) if self.is_constant(left) => right,
                (Op::Multiply, &[left, right]) | (Op::If, &[_, left, right]) if self.is_constant(right) => left,
                (Op::Multiply, &[left, right]) => return Some([left, right]),
                (Op::Divide | Op::Unary(Unary::Negate), &[first, ..]) => first,
                _ => return None,
            };
        }
    }

    pub(super) fn terms(&self, term: NodeId) -> Terms {
        let Some(factors) = self.factors(term) else { return Terms::default() };
        let Provenance { narrowest, has_sum_of_products, .. } = self.provenance_of_all(&factors);
        let computed = factors.into_iter().filter(|&factor| self.is_computed(factor, DEEPEST_PATTERN));
        Terms { narrowest, computed_factors: computed.count() as u8, are_nested: has_sum_of_products }
    }

    /// Whether arithmetic has gone into a float since it was read or cast.
    fn is_computed(&self, id: NodeId, depth: u32) -> bool {
        let any = |nodes: &[NodeId]| nodes.iter().any(|&node| depth == 0 || self.is_computed(node, depth - 1));
        match self[id].op {
            Op::Float(_) | Op::ToFloat | Op::Round(_) => false,
            Op::Unary(Unary::Negate | Unary::Fabs) | Op::Min | Op::Max => any(&self[id].args),
            Op::If | Op::Fold(Fold::Extreme { .. }, _) => any(&self[id].args[1..]),
            Op::Load(source) => match &self.sources[source] {
                Source::Stored { .. } => false,
                Source::Table(table) if matches!(table.rule, Rule::Copy | Rule::Sort) => any(&table.inputs),
                Source::Table(table) => table.rule != Rule::List,
            },
            _ => true,
        }
    }

    /// The number of multiplications in a product such as `a * (b * c)`.
    pub(super) fn multiplications(&self, id: NodeId) -> u32 {
        fn count(graph: &Graph, id: NodeId, depth: u32) -> u32 {
            if graph[id].op != Op::Multiply || depth == 0 {
                return 0;
            }
            1 + graph[id].args.iter().map(|&arg| count(graph, arg, depth - 1)).sum::<u32>()
        }
        count(self, id, DEEPEST_PATTERN)
    }

    /// How an integer was rounded from a float, unless it is something else, such as an index or a count.
    pub fn quantiser(&self, mut id: NodeId) -> Option<Quantiser> {
        let mut found = None;
        loop {
            match self[id].op {
                Op::Unary(Unary::Rint) => return found.and(Some(Quantiser::NearestEven)),
                Op::ToInt(_) => found = Some(Quantiser::Other),
                Op::Wrap(_) | Op::Integer(IntOp::Min | IntOp::Max) | Op::Min | Op::Max => {}
                _ => return found,
            }
            id = self[id].args[0];
        }
    }

    /// For `root` over `shape`, which is stored as `storage`.
    pub fn outline(&self, root: NodeId, shape: &[usize], storage: Scalar) -> Outline {
        let mut outline = Outline { fewest_values: usize::MAX, longest_sum: 0 };
        let (mut pending, mut seen) = (vec![(root, shape)], FxHashSet::default());
        while let Some((id, shape)) = pending.pop() {
            let node = &self[id];
            if self.is_constant(id) || !seen.insert((id, shape)) {
                continue;
            }
            pending.extend(node.args.iter().map(|&arg| (arg, shape)));
            let is_wider = node.provenance.narrowest.is_some_and(|own| own.digits() > storage.digits());
            if node.is_float && (is_wider || self.is_computed(id, DEEPEST_PATTERN)) {
                let lengths = node.free.iter().filter_map(|var| shape.iter().rev().nth(var.0 as usize));
                outline.fewest_values = outline.fewest_values.min(lengths.product());
            }
            let longest_axis = |shape: &[usize]| shape.iter().copied().max().unwrap_or(0);
            let terms = match node.op {
                // A length that varies, as under a causal mask, is taken to follow an axis.
                Op::Fold(Fold::Sum, _) => self.known_int(node.args[0]).map_or(longest_axis(shape), |n| n.as_usize()),
                Op::Load(source) => {
                    let Source::Table(table) = &self.sources[source] else { continue };
                    pending.extend(table.inputs.iter().map(|&input| (input, &table.shape[..])));
                    if table.rule == Rule::Given {
                        outline.fewest_values = 1;
                    }
                    if table.rule == Rule::Cumsum { longest_axis(&table.shape) } else { 0 }
                }
                _ => 0,
            };
            outline.longest_sum = outline.longest_sum.max(terms);
        }
        outline
    }
}
