//! The tables that an answer needs on a device, and the slabs that it is cut into so that they fit.

use super::constants::Constants;
use super::reduction::Reduction;
use crate::expr::bound::Precision;
use crate::expr::graph::Graph;
use crate::expr::graph::integer::{ADD, IntOp, MULTIPLY, Wide};
use crate::expr::graph::node::{NodeId, Op, Var};
use crate::expr::graph::source::{Rule, Source, Table};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;
use std::collections::BTreeMap;

/// A slab is cut along one of this many leading axes.
pub const SLAB_AXES: usize = 3;
/// One launch has at most this many elements.
pub const MOST_ITEMS: usize = 1 << 30;
const MOST_SLABS: usize = 1 << 14;
/// One work item takes the terms of a loop in turn, so a longer one is split into parts, or is quicker on the host.
const LONGEST_LOOP: usize = 1 << 18;
/// A loop of up to the first figure is still quick enough, if all the work is the second figure times as long.
const LONGEST_OF_MANY_LOOPS: usize = 1 << 22;
const MANY_LOOPS: usize = 1 << 10;
/// The host's audit would work out all of a fold with fewer elements than this.
const FEW_ELEMENTS: usize = 16;

/// A table in the working memory.
pub struct Stage<'g> {
    pub table: &'g Table,
    pub precision: Option<Precision>,
    /// The stage has this many elements for each row of a slab. This is `None` if all of it is kept.
    pub row_size: Option<usize>,
    /// The offset counts numbers from the start of the working memory. Each value is followed by its bound, if it has
    /// one.
    pub offset: usize,
    /// The table starts with this many more axes of length 1 than the answer does. Slabs pass over those.
    pub extra_axes: usize,
    /// These come before its own kernel.
    pub reductions: Vec<Reduction>,
    /// A table of integers has one, once its kernel is written.
    pub range: OnceCell<[Wide; 2]>,
}

/// Some rows of the answer, which are a box along its leading axes.
#[derive(Clone, Copy)]
pub struct Slab {
    pub first_row: usize,
    pub rows: usize,
    /// The axes that it does not span whole, each as a start and a length.
    pub spans: [Option<(usize, usize)>; SLAB_AXES],
}

pub struct Stages<'g> {
    /// The stages are ordered by source, which puts each after those that it reads.
    pub stages: BTreeMap<usize, Stage<'g>>,
    /// These come after the stages.
    pub reductions: Vec<Reduction>,
    pub slabs: Vec<Slab>,
    /// Each row has this many of the answer's elements.
    pub row_size: usize,
    pub bytes: usize,
    /// Whether some work item takes so many terms that the host is quicker.
    pub has_long_loop: bool,
}

impl<'g> Stage<'g> {
    /// Returns the table's shape from the axis that stands for the answer's first.
    fn shape(&self) -> &'g [usize] {
        &self.table.shape[self.extra_axes..]
    }

    pub fn numbers_each(&self) -> usize {
        1 + usize::from(self.precision.is_some())
    }

    /// Returns where in the working memory it has its element at `flat`, in the slab at hand.
    pub fn place(&self, constants: &Constants, flat: &str) -> String {
        let whole = if self.row_size.is_some() { 0 } else { self.table.count() };
        let [offset, row_size, whole] =
            [self.offset, self.row_size.unwrap_or(0), whole].map(|size| constants.own_size(size));
        let within = format!("checked(summary, {flat} - first_row * {row_size}, rows * {row_size} + {whole})");
        format!("{offset} + {} * {within}", self.numbers_each())
    }
}

fn leading_ones(shape: &[usize]) -> usize {
    shape.iter().take_while(|&&length| length == 1).count()
}

/// Returns every load of a table beneath the `roots`, as its source and its flat index.
fn loads(graph: &Graph, roots: &[NodeId]) -> Vec<(usize, NodeId)> {
    let (mut pending, mut seen, mut found) = (roots.to_vec(), FxHashSet::default(), Vec::new());
    while let Some(id) = pending.pop() {
        if let Op::Load(source) = graph[id].op
            && matches!(graph.sources[source], Source::Table(_))
        {
            found.push((source, graph[id].args[0]));
        }
        pending.extend(graph[id].args.iter().filter(|&&arg| graph[arg].reads_data && seen.insert(arg)));
    }
    found
}

impl<'g> Stages<'g> {
    /// Plans the stages. Returns `None` if some table is not a plain copy or a running total, or if no slab fits in
    /// `budget` bytes.
    pub fn plan(
        graph: &'g Graph,
        roots: &[NodeId],
        shape: &[usize],
        precision: Option<Precision>,
        budget: usize,
    ) -> Option<Self> {
        let mut stages = BTreeMap::<usize, Stage>::new();
        let mut pending = Vec::from_iter(roots.iter().map(|&root| (root, precision)));
        while let Some((reader, precision)) = pending.pop() {
            for (source, _) in loads(graph, &[reader]) {
                let Source::Table(table) = &graph.sources[source] else { continue };
                if (table.rule != Rule::Copy && table.running_length().is_none()) || table.count() == 0 {
                    return None;
                }
                let precision = table.own_precision(precision);
                if stages.get(&source).is_none_or(|known| known.precision.is_none() && precision.is_some()) {
                    let extra_axes = leading_ones(&table.shape).saturating_sub(leading_ones(shape));
                    let (reductions, range) = Default::default();
                    stages.insert(
                        source,
                        Stage { table, precision, row_size: None, offset: 0, extra_axes, reductions, range },
                    );
                    let inner = table.contraction.as_ref().map_or(precision, |own| own.precision_of_factors(precision));
                    pending.push((table.inputs[0], inner));
                }
            }
        }
        let (axes, rows) = (0..=shape.len().min(SLAB_AXES)).find_map(|axes| {
            align(graph, &mut stages, roots, shape, axes);
            Some(axes).zip(rows_that_fit(&stages, shape, axes, budget))
        })?;
        let mut numbers = 0;
        for stage in stages.values_mut() {
            stage.offset = numbers;
            numbers += stage.numbers_each() * stage.row_size.map_or(stage.table.count(), |size| size * rows);
        }
        let slabs = slabs(&shape[..axes], rows)?;
        let work = roots.iter().map(|&root| graph.work(root, shape)).max().unwrap_or(0);
        let longest = (work / MANY_LOOPS).clamp(LONGEST_LOOP, LONGEST_OF_MANY_LOOPS);
        let mut loops = Loops { graph, longest, can_split: slabs.len() == 1, numbers, has_long_loop: false };
        for stage in stages.values_mut().filter(|stage| stage.table.contraction.is_none()) {
            let Table { inputs, shape, .. } = stage.table;
            match stage.table.running_length() {
                Some(length) => loops.note(graph.terms_in_turn(inputs[0], shape).saturating_mul(length)),
                None => stage.reductions = loops.split(inputs, shape, stage.precision),
            }
        }
        let reductions = loops.split(roots, shape, precision);
        let (row_size, bytes) = (shape[axes..].iter().product(), size_of::<f64>() * loops.numbers);
        Some(Self { stages, reductions, slabs, row_size, bytes, has_long_loop: loops.has_long_loop })
    }
}

/// Finds the folds that are too long for one work item.
struct Loops<'g> {
    graph: &'g Graph,
    longest: usize,
    /// A reduction reads whole stages, and those do not fit where there are several slabs.
    can_split: bool,
    /// How much of the working memory is taken.
    numbers: usize,
    has_long_loop: bool,
}

impl Loops<'_> {
    fn note(&mut self, terms: usize) {
        self.has_long_loop |= terms > self.longest;
    }

    /// Plans a reduction for each long one of the outermost folds beneath `roots`.
    fn split(&mut self, roots: &[NodeId], shape: &[usize], precision: Option<Precision>) -> Vec<Reduction> {
        let (graph, elements) = (self.graph, shape.iter().product::<usize>());
        let (mut pending, mut seen, mut reductions) = (roots.to_vec(), FxHashSet::default(), Vec::new());
        while let Some(id) = pending.pop() {
            if !graph[id].has_fold || !seen.insert(id) {
                continue;
            }
            if !matches!(graph[id].op, Op::Fold(..)) {
                pending.extend(&graph[id].args);
                continue;
            }
            let terms = graph.terms_in_turn(id, shape);
            let is_long =
                terms > self.longest || (elements < FEW_ELEMENTS && graph.work(id, shape) > LONGEST_LOOP * elements);
            match Reduction::new(graph, id, shape, precision).filter(|_| is_long && self.can_split) {
                Some(mut reduction) => {
                    self.note(terms / reduction.parts);
                    reduction.offset = self.numbers;
                    self.numbers = reduction.parts().end;
                    reductions.push(reduction);
                }
                None => self.note(terms),
            }
        }
        reductions
    }
}

/// Marks the stages that are read only at their readers' own leading `axes`, and so can be made a slab at a time.
fn align(graph: &Graph, stages: &mut BTreeMap<usize, Stage>, roots: &[NodeId], shape: &[usize], axes: usize) {
    let mut whole = FxHashSet::default();
    let tables: Vec<_> =
        stages.iter().rev().map(|(&source, stage)| (Some(source), &stage.table.inputs[..], stage.shape())).collect();
    for (reader, nodes, reader_shape) in std::iter::once((None, roots, shape)).chain(tables) {
        let is_cut = reader.is_none_or(|reader| !whole.contains(&reader));
        for (source, flat) in loads(graph, nodes) {
            let own = stages[&source].shape();
            let follows = |axis: usize| {
                let stride = own[axis + 1..].iter().product::<usize>() as i128;
                let var = Var::axis(reader_shape.len() - 1 - axis);
                own[axis] == 1 || coefficient(graph, flat, var, &mut FxHashMap::default()) == Some(stride)
            };
            let cuts_rows = stages[&source].table.running_length().is_some() && axes >= own.len();
            let is_too_deep = stages[&source].extra_axes + axes > SLAB_AXES;
            if cuts_rows
                || is_too_deep
                || !(is_cut && own.get(..axes) == Some(&shape[..axes]) && (0..axes).all(follows))
            {
                whole.insert(source);
            }
        }
    }
    for (source, stage) in stages {
        stage.row_size = (!whole.contains(source)).then(|| stage.shape()[axes..].iter().product());
    }
}

/// Returns how much `flat` rises with `var`, where that is constant.
fn coefficient(graph: &Graph, flat: NodeId, var: Var, known: &mut FxHashMap<NodeId, i128>) -> Option<i128> {
    let node = &graph[flat];
    if let Some(&found) = known.get(&flat) {
        return Some(found);
    }
    let mut of = |at: usize| coefficient(graph, node.args[at], var, known);
    let found = match node.op {
        _ if !node.free.contains(&var) => 0,
        Op::Var(_) => 1,
        Op::Integer(IntOp::Within) => of(0)?,
        Op::Integer(ADD) => of(0)?.checked_add(of(1)?)?,
        Op::Integer(MULTIPLY) => of(0)?.checked_mul(graph.known_size(node.args[1])? as i128)?,
        _ => return None,
    };
    known.insert(flat, found);
    Some(found)
}

fn rows_that_fit(stages: &BTreeMap<usize, Stage>, shape: &[usize], axes: usize, budget: usize) -> Option<usize> {
    let (mut left, mut each_row, mut widest) = (budget / size_of::<f64>(), 0, shape[axes..].iter().product::<usize>());
    for stage in stages.values() {
        match stage.row_size {
            Some(size) => (each_row, widest) = (each_row + size * stage.numbers_each(), widest.max(size)),
            None => left = left.checked_sub(stage.table.count() * stage.numbers_each())?,
        }
    }
    let along = axes.checked_sub(1).map_or(1, |last| shape[last]);
    let most = left.checked_div(each_row).unwrap_or(along).min(MOST_ITEMS / widest).min(along);
    // Slabs of equal size leave none with too little work to fill the device.
    (most > 0).then(|| along.div_ceil(along.div_ceil(most)))
}

/// Each has up to `rows` along the last of the `leading` axes, and one index along the others.
fn slabs(leading: &[usize], rows: usize) -> Option<Vec<Slab>> {
    let Some((&along, outer)) = leading.split_last() else {
        return Some(vec![Slab { first_row: 0, rows: 1, spans: [None; SLAB_AXES] }]);
    };
    let lines: usize = outer.iter().product();
    if lines * along.div_ceil(rows) > MOST_SLABS {
        return None;
    }
    let slab = |line: usize, start: usize| {
        let (mut spans, rows) = ([None; SLAB_AXES], rows.min(along - start));
        let fixed = crate::tensor::unravel(line, outer).into_iter().map(|index| (index, 1));
        spans.iter_mut().zip(fixed.chain([(start, rows)])).for_each(|(place, span)| *place = Some(span));
        Slab { first_row: line * along + start, rows, spans }
    };
    Some((0..lines).flat_map(|line| (0..along).step_by(rows).map(move |start| slab(line, start))).collect())
}
