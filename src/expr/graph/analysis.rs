//! What the shape of a graph tells of the way that a kernel computes it.

use super::Graph;
use super::integer::{Comparison, IntOp};
use super::maths::{Binary, Unary};
use super::node::{Fold, NodeId, Op, Provenance};
use super::source::{Rule, Source, Table};
use crate::expr::bound::steps::is_exact_power_of_two;
use crate::expr::bound::sums::Terms;
use crate::tensor::Tensor;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// Lets can double a formula again and again, so a pattern is followed only this deep.
const DEEPEST_PATTERN: u32 = 6;
/// Likewise a chain's brackets are opened only this deep, and up to this many terms.
const DEEPEST_BRACKET: usize = 8;
const MOST_TERMS: usize = 64;
/// Blocked products take this many terms in the time of one element-wise step.
const TERMS_FOR_A_STEP: usize = 64;

type Chain = SmallVec<[(NodeId, NodeId); 8]>;

#[derive(Clone, Copy)]
pub enum Quantiser {
    NearestEven,
    Other,
}

impl Graph {
    /// Works out the provenance of a node that is about to be made.
    pub(in crate::expr) fn provenance_of(&self, op: Op, args: &[NodeId]) -> Provenance {
        let own = match op {
            Op::Load(source) => match &self.sources[source] {
                Source::Stored { slot, leaf, .. } => {
                    Provenance { reads_result: self.slots[*slot].result.is_some(), ..Provenance::of_type(leaf.scalar) }
                }
                Source::Table(table) => table.provenance,
            },
            Op::Round(scalar) => Provenance::of_type(scalar),
            Op::Fold(Fold::Sum, _) => {
                Provenance { has_sum_of_products: self.factors(args[1]).is_some(), ..Provenance::default() }
            }
            _ => Provenance::default(),
        };
        let has_jump = match op {
            Op::Compare(_) | Op::ToInt(_) | Op::ToBits(_) | Op::Round(_) => true,
            Op::Unary(function) => function.is_step(),
            Op::Binary(function) => matches!(function, Binary::Fmod | Binary::Remainder | Binary::Atan2),
            Op::Fold(Fold::Position { .. }, _) => self[args[1]].is_float,
            _ => false,
        };
        Provenance { has_jump: has_jump || own.has_jump, ..own }.merge(self.provenance_of_all(args))
    }

    pub(in crate::expr) fn provenance_of_all(&self, nodes: &[NodeId]) -> Provenance {
        nodes.iter().map(|&node| self[node].provenance).fold(Provenance::default(), Provenance::merge)
    }

    pub(in crate::expr) fn is_constant(&self, id: NodeId) -> bool {
        self[id].free.is_empty() && !self[id].reads_data
    }

    /// Returns the two factors of a term that is a product, whatever its sign, its scale and the condition that it is
    /// under.
    pub(in crate::expr) fn factors(&self, mut term: NodeId) -> Option<[NodeId; 2]> {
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

    pub(in crate::expr) fn terms(&self, term: NodeId) -> Terms {
        let Some(factors) = self.factors(term) else { return Terms::default() };
        let Provenance { narrowest, minifloat, has_sum_of_products, .. } = self.provenance_of_all(&factors);
        let computed = || factors.into_iter().filter(|&factor| self.is_computed(factor, DEEPEST_PATTERN));
        let quantised_type = minifloat.filter(|scalar| scalar.bits() == 8);
        let is_quantised = |factor| quantised_type.is_some() && !self.is_scaled(factor, DEEPEST_PATTERN);
        let quantised = computed().filter(|&factor| is_quantised(factor)).count();
        let is_8_bit = |factor: NodeId| self[factor].provenance.minifloat.is_some() || is_quantised(factor);
        Terms {
            narrowest,
            computed_factors: (computed().count() - quantised) as u8,
            minifloat,
            quantised_factors: quantised as u8,
            are_8_bit: quantised_type.is_some() && (factors.into_iter().all(is_8_bit) || self.has_two_minifloats(term)),
            are_nested: has_sum_of_products,
        }
    }

    /// Tells whether a factor is no more than stored values and their scales, multiplied or divided.
    fn is_scaled(&self, id: NodeId, depth: u32) -> bool {
        let all = |nodes: &[NodeId]| depth > 0 && nodes.iter().all(|&node| self.is_scaled(node, depth - 1));
        match self[id].op {
            Op::Multiply | Op::Divide => all(&self[id].args),
            _ if self.is_constant(id) || !self.is_computed(id, depth) => true,
            Op::Load(source) => {
                matches!(&self.sources[source], Source::Table(Table { rule: Rule::Copy, inputs, .. }) if all(inputs))
            }
            _ => false,
        }
    }

    /// Tells whether a product such as `a * b * scale` has minifloats on both sides of one of its multiplications.
    fn has_two_minifloats(&self, mut id: NodeId) -> bool {
        while matches!(self[id].op, Op::Multiply | Op::Divide) {
            match self[id].args.iter().filter(|&&arg| self[arg].provenance.minifloat.is_some()).collect::<Vec<_>>()[..]
            {
                [only] => id = *only,
                ref sides => return sides.len() == 2,
            }
        }
        false
    }

    /// Describes the terms of the sum that a carried value is the start of.
    pub(in crate::expr) fn carried_terms(&self, carried: NodeId) -> Terms {
        let sum = self[self[carried].args[2]].provenance;
        let [narrowest, minifloat] = [sum.narrowest, sum.minifloat].map(|own| own.filter(|_| sum.has_sum_of_products));
        Terms { narrowest, minifloat, ..Terms::default() }
    }

    /// Returns the innermost terms of a chain such as `a + b - (c + d)`, whatever their signs, each after the sum that
    /// has it.
    pub(in crate::expr) fn terms_of_chain(&self, id: NodeId) -> Chain {
        fn open(graph: &Graph, id: NodeId, depth: usize, terms: &mut Chain) {
            for &arg in &graph[id].args {
                let inner = if graph[arg].op == Op::Unary(Unary::Negate) { graph[arg].args[0] } else { arg };
                if graph[inner].op == Op::Sum && depth < DEEPEST_BRACKET && terms.len() < MOST_TERMS {
                    open(graph, inner, depth + 1, terms);
                } else {
                    terms.push((id, arg));
                }
            }
        }
        let mut terms = Chain::new();
        open(self, id, 0, &mut terms);
        terms
    }

    /// Returns the positions of the arguments that come from the kernel, if the node orders them or casts them. A check
    /// may not do that to a NaN, since any test of how far off it is would pass it.
    pub(in crate::expr) fn results_ordered_by(&self, id: NodeId) -> impl Iterator<Item = usize> {
        let node = &self[id];
        let orders = match node.op {
            Op::Compare(comparison) => !matches!(comparison, Comparison::Equal | Comparison::Unequal),
            op => matches!(op, Op::Min | Op::Max | Op::ToInt(_)),
        };
        (0..node.args.len()).filter(move |&position| orders && self[node.args[position]].provenance.reads_result)
    }

    /// Returns the most terms that one element of a node over `shape` takes in turn. A length that varies is taken to
    /// follow an axis.
    pub(in crate::expr) fn terms_in_turn(&self, root: NodeId, shape: &[usize]) -> usize {
        fn terms(graph: &Graph, id: NodeId, usual: usize, known: &mut FxHashMap<NodeId, usize>) -> usize {
            let node = &graph[id];
            if !node.has_fold || graph.reduced.contains_key(&id) || known.contains_key(&id) {
                return known.get(&id).copied().unwrap_or(1);
            }
            let inner = node.args.iter().map(|&arg| terms(graph, arg, usual, known)).max().unwrap_or(1);
            let own = if let Op::Fold(..) = node.op { graph.known_size(node.args[0]).unwrap_or(usual) } else { 1 };
            *known.entry(id).or_insert(inner.saturating_mul(own))
        }
        terms(self, root, shape.iter().copied().max().unwrap_or(1), &mut FxHashMap::default())
    }

    /// Returns the most terms that one element of `root`, or of a table beneath it, takes in turn. Those of a large sum
    /// of products do not count.
    pub fn longest_loop(&self, root: NodeId, shape: &[usize]) -> usize {
        let mut longest = self.terms_in_turn(root, shape);
        for table in self.tables_beneath(&[root]).into_iter().filter(|table| table.contraction.is_none()) {
            let each = table.inputs.iter().map(|&input| self.terms_in_turn(input, shape)).max().unwrap_or(1);
            longest = longest.max(each.saturating_mul(table.running_length().unwrap_or(1)));
        }
        longest
    }

    /// Estimates how many steps it takes the host to evaluate `root` over `shape`, counting a blocked term as a small
    /// one.
    pub fn work(&self, root: NodeId, shape: &[usize]) -> usize {
        let of_table = |table: &Table| match &table.contraction {
            Some(contraction) => table.count().saturating_mul(contraction.depth.div_ceil(TERMS_FOR_A_STEP)),
            None => table.count().saturating_mul(self.terms_of_fold(table.inputs[0]).unwrap_or(1)),
        };
        let own = shape.iter().product::<usize>().saturating_mul(self.terms_of_fold(root).unwrap_or(1));
        let tables = self.tables_beneath(&[root]).into_iter().filter(|table| !table.inputs.is_empty());
        tables.map(of_table).fold(own, usize::saturating_add)
    }

    fn is_power_of_two(&self, id: NodeId) -> bool {
        matches!(self[id].op, Op::Float(bits) if is_exact_power_of_two((f64::from_bits(bits), 0.0)))
    }

    /// Tells whether arithmetic that may round has gone into a float since it was read or cast.
    fn is_computed(&self, id: NodeId, depth: u32) -> bool {
        let any = |nodes: &[NodeId]| nodes.iter().any(|&node| depth == 0 || self.is_computed(node, depth - 1));
        match self[id].op {
            Op::Float(_) | Op::ToFloat | Op::Round(_) => false,
            Op::Unary(Unary::Negate | Unary::Fabs) | Op::Min | Op::Max => any(&self[id].args),
            Op::Multiply | Op::Divide if self.is_power_of_two(self[id].args[1]) => any(&self[id].args),
            Op::Multiply if self.is_power_of_two(self[id].args[0]) => any(&self[id].args),
            Op::If | Op::Fold(Fold::Extreme { .. }, _) => any(&self[id].args[1..]),
            Op::Load(source) => match &self.sources[source] {
                Source::Stored { .. } => false,
                Source::Table(table) if matches!(table.rule, Rule::Copy | Rule::Sort) => any(&table.inputs),
                Source::Table(table) => table.rule != Rule::List,
            },
            _ => true,
        }
    }

    /// Returns the number of terms, where the node is a fold that sums floats, or reads a table of those.
    pub(in crate::expr) fn terms_of_sum(&self, id: NodeId) -> Option<NodeId> {
        match self[id].op {
            Op::Fold(Fold::Sum, _) if self[id].is_float => Some(self[id].args[0]),
            Op::Load(source) => match &self.sources[source] {
                Source::Table(Table { rule: Rule::Copy, inputs, .. }) => {
                    self.terms_of_sum(inputs[0]).filter(|&length| self[length].free.is_empty())
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// Returns the length of a fold that the node evaluates, or 1 where that is not known. Returns `None` if it has no
    /// fold.
    pub(in crate::expr) fn terms_of_fold(&self, mut id: NodeId) -> Option<usize> {
        while !matches!(self[id].op, Op::Fold(..)) {
            id = *self[id].args.iter().find(|&&arg| self[arg].has_fold)?;
        }
        Some(self.known_size(self[id].args[0]).unwrap_or(1))
    }

    /// Tells whether the nodes read a large sum of products.
    pub fn has_contraction(&self, roots: &[NodeId]) -> bool {
        self.tables_beneath(roots).iter().any(|table| table.contraction.is_some())
    }

    pub(in crate::expr) fn tables_beneath(&self, roots: &[NodeId]) -> Vec<&Table> {
        let (mut pending, mut seen, mut tables) = (self.sources_of(roots), FxHashSet::default(), Vec::new());
        while let Some(source) = pending.pop() {
            if let Source::Table(table) = &self.sources[source]
                && seen.insert(source)
            {
                pending.extend(self.sources_of(&table.inputs));
                tables.push(table);
            }
        }
        tables
    }

    /// Returns the number of multiplications in a product such as `a * (b * c)`.
    pub(in crate::expr) fn multiplications(&self, id: NodeId) -> u32 {
        fn count(graph: &Graph, id: NodeId, depth: u32) -> u32 {
            if graph[id].op != Op::Multiply || depth == 0 {
                return 0;
            }
            1 + graph[id].args.iter().map(|&arg| count(graph, arg, depth - 1)).sum::<u32>()
        }
        count(self, id, DEEPEST_PATTERN)
    }

    /// Tells how an integer was rounded from a float, unless it is something else, such as an index or a count.
    pub fn quantiser(&self, mut id: NodeId) -> Option<Quantiser> {
        let mut found = None;
        loop {
            match self[id].op {
                Op::Unary(Unary::Rint) => return found.and(Some(Quantiser::NearestEven)),
                Op::ToInt(_) => found = Some(Quantiser::Other),
                Op::Load(source) if matches!(&self.sources[source], Source::Table(table) if table.is_exact) => {
                    return None;
                }
                Op::Wrap(_) | Op::Integer(IntOp::Min | IntOp::Max) | Op::Min | Op::Max => {}
                _ => return found,
            }
            id = self[id].args[0];
        }
    }

    /// Tells whether a float is only ever copied or chosen from what is read, with no arithmetic.
    pub fn is_copied(&self, root: NodeId) -> bool {
        !self.is_computed(root, DEEPEST_PATTERN)
    }

    /// Tells whether a float is the least of some values or the greatest, if it is either.
    pub fn is_minimum(&self, root: NodeId) -> Option<bool> {
        match self[root].op {
            Op::Min | Op::Fold(Fold::Extreme { greatest: false, .. }, _) => Some(true),
            Op::Max | Op::Fold(Fold::Extreme { .. }, _) => Some(false),
            Op::Round(_) | Op::Multiply | Op::Divide => self[root].args.iter().find_map(|&arg| match self[arg].op {
                Op::Multiply | Op::Divide => None,
                _ => self.is_minimum(arg),
            }),
            Op::Load(source) => match &self.sources[source] {
                Source::Table(Table { rule: Rule::Copy, inputs, .. }) => self.is_minimum(inputs[0]),
                _ => None,
            },
            _ => None,
        }
    }

    /// Counts the layers of large sums of products beneath the nodes. Past two, one element costs about what all do.
    pub fn layers_of_products(&self, roots: &[NodeId]) -> usize {
        fn layers(graph: &Graph, roots: &[NodeId], known: &mut FxHashMap<usize, usize>) -> usize {
            let mut of_source = |source: usize| match (&graph.sources[source], known.get(&source)) {
                (_, Some(&count)) => count,
                (Source::Stored { .. }, _) => 0,
                (Source::Table(table), _) => {
                    let is_product =
                        table.contraction.is_some() || table.inputs.iter().any(|&input| graph.is_dot_product(input));
                    let count = layers(graph, &table.inputs, known) + usize::from(is_product);
                    *known.entry(source).or_insert(count)
                }
            };
            graph.sources_of(roots).into_iter().map(&mut of_source).max().unwrap_or(0)
        }
        layers(self, roots, &mut FxHashMap::default())
    }

    fn is_dot_product(&self, id: NodeId) -> bool {
        matches!(self[id].op, Op::Fold(Fold::Sum, _)) && self.factors(self[id].args[1]).is_some()
    }

    /// Returns the arrays that the nodes read and that the host has, through tables too.
    pub fn arrays_read(&self, roots: &[NodeId]) -> Vec<&Tensor> {
        let inputs = self.tables_beneath(roots).into_iter().flat_map(|table| table.inputs.iter().copied());
        let data = |source: usize| match &self.sources[source] {
            Source::Stored { slot, .. } => self.slots[*slot].data.as_deref(),
            Source::Table(_) => None,
        };
        self.sources_of(&Vec::from_iter(inputs.chain(roots.iter().copied()))).into_iter().filter_map(data).collect()
    }
}
