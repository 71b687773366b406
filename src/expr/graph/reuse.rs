//! Hands one case's arrays and tables on to the next, where they have the same formulas.

use super::Graph;
use super::node::{NodeId, Op};
use super::source::{Evaluations, Rule, Source};
use crate::tensor::Tensor;
use rustc_hash::FxHashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

/// Anything smaller is made again about as quickly as it is found.
const LEAST_ELEMENTS: usize = 1 << 14;

/// What a graph has computed, by the digest of each formula. A formula holds its sizes and its seed.
#[derive(Default)]
pub struct Computed {
    arrays: FxHashMap<u64, Arc<Tensor>>,
    tables: FxHashMap<u64, Evaluations>,
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Each node has a digest, unless it reads something from outside the spec.
struct Digests(Vec<Option<u64>>);

impl Digests {
    /// A node comes after all that it reads, so one pass is enough.
    fn of(graph: &Graph) -> Self {
        let mut digests = Self(Vec::new());
        for node in graph.nodes() {
            let own = match node.op {
                Op::Load(source) => digests.source(graph, source),
                op => Some(digest(op)),
            };
            digests.0.push(own.zip(digests.all(&node.args)).map(digest));
        }
        digests
    }

    fn all(&self, nodes: &[NodeId]) -> Option<Vec<u64>> {
        nodes.iter().map(|node| *self.0.get(node.0 as usize)?).collect()
    }

    fn slot(&self, graph: &Graph, slot: usize) -> Option<u64> {
        let slot = &graph.slots[slot];
        let parts = self.all(&slot.parts).filter(|parts| !parts.is_empty() && slot.result.is_none())?;
        Some(digest((&slot.element, &slot.shape, parts)))
    }

    fn source(&self, graph: &Graph, source: usize) -> Option<u64> {
        match &graph.sources[source] {
            Source::Stored { slot, part, .. } => Some(digest((self.slot(graph, *slot)?, part))),
            Source::Table(table) if table.rule == Rule::Given => None,
            Source::Table(table) => Some(digest((table.rule, &table.shape, self.all(&table.inputs)?))),
        }
    }
}

impl Graph {
    pub fn take_computed(&mut self) -> Computed {
        let mut computed = Computed::default();
        if self.slots.iter().all(|slot| slot.shape.iter().product::<usize>() < LEAST_ELEMENTS) {
            return computed;
        }
        let digests = Digests::of(self);
        for slot in 0..self.slots.len() {
            computed.arrays.extend(digests.slot(self, slot).zip(self.slots[slot].data.take()));
        }
        for source in 0..self.sources.len() {
            if let (Some(digest), Source::Table(table)) = (digests.source(self, source), &mut self.sources[source]) {
                // An error names a place in its own spec.
                table.computed.retain(|(_, lanes)| lanes.is_ok());
                computed.tables.insert(digest, std::mem::take(&mut table.computed));
            }
        }
        computed
    }

    /// Takes over what this graph would compute in the same way, and frees the rest.
    pub fn reuse(&mut self, mut computed: Computed) {
        if computed.arrays.is_empty() && computed.tables.is_empty() {
            return;
        }
        let digests = Digests::of(self);
        for slot in 0..self.slots.len() {
            if let Some(data) = digests.slot(self, slot).and_then(|digest| computed.arrays.remove(&digest)) {
                tracing::debug!("an array is the last test's");
                self.slots[slot].data = Some(data);
            }
        }
        for source in 0..self.sources.len() {
            let known = digests.source(self, source).and_then(|digest| computed.tables.remove(&digest));
            if let (Some(known), Source::Table(table)) = (known, &mut self.sources[source]) {
                tracing::debug!("a table is the last test's");
                table.computed = known;
            }
        }
    }
}
