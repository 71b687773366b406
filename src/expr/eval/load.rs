//! Reads arrays and tables.

use super::BlockEvaluator;
use super::lanes::{BLOCK, Floats, IntData, Ints, Lanes};
use super::totals::running;
use crate::expr::graph::source::{Source, Table};
use crate::expr::{Blame, Error, NodeId, Precision, Result};
use crate::tensor::{Leaf, Positions, Scalar, simd};
use std::rc::Rc;

/// An index may have at most this many right values, where all of them have to be read.
const MOST_INDICES: usize = 1024;
/// Folds are worked out one by one, and kept, where this many lanes read each or all read the same.
const MANY_READERS: usize = 16;

impl Lanes {
    /// Reads numbers exactly as they are stored.
    pub fn read(leaf: &Leaf, bytes: &[u8], at: Positions) -> Self {
        match leaf.scalar {
            scalar if scalar.is_float() => Self::Floats(Floats::exact(leaf.read_floats(bytes, at))),
            Scalar::U64 => Self::Ints(Ints::unsigned(leaf.read_ints(bytes, at))),
            _ => Self::Ints(Ints::narrow(leaf.read_ints(bytes, at))),
        }
    }
}

impl BlockEvaluator<'_> {
    pub(super) fn load(&mut self, id: NodeId, source: usize, flat: &Ints) -> Result<Lanes> {
        let listed;
        let at = match flat.data {
            // A lane that is hidden may have a negative index.
            IntData::Ramp { start: start @ 0.., step: 1, len } => Positions::Run { first: start as usize, len },
            _ => {
                listed = flat.low_bits();
                Positions::Listed(&listed)
            }
        };
        if let Some(trace) = &mut self.trace {
            trace.extend(at.gather(|flat| (source, flat)).into_iter().take(if trace.len() < 64 { 2 } else { 0 }));
        }
        self.refuse_unwritten(id, source, at)?;
        self.note_reads(source, at, at.count() == self.width);
        let mut loaded = self.read(source, at)?;
        for bound in &flat.bounds {
            let indices = match bound.choices {
                None => vec![bound.low, bound.high],
                Some(_) => bound.values(MOST_INDICES).ok_or_else(|| {
                    let advice = "settle the ties, as `argsort(x, stable = true)` does";
                    Error::new(self.graph[id].span, format!("an index has over {MOST_INDICES} right values; {advice}"))
                })?,
            };
            let indices: Vec<_> = indices.into_iter().map(|index| index.as_i64()).collect();
            self.note_reads(source, Positions::Listed(&indices), false);
            let others = self.read(source, Positions::Listed(&indices))?;
            (0..indices.len()).for_each(|other| loaded.admit(bound.lane, &others, other));
        }
        Ok(loaded)
    }

    /// Where there is a place for each lane, those of hidden lanes are left out.
    fn note_reads(&mut self, source: usize, at: Positions, is_by_lane: bool) {
        let graph = self.graph;
        let (Some(reads), Source::Stored { slot, .. }) = (&graph.reads, &graph.sources[source]) else { return };
        let Ok(mut reads) = reads.lock() else { return };
        let is_read = reads.entry(*slot).or_insert_with(|| vec![false; graph.slots[*slot].shape.iter().product()]);
        for (lane, flat) in at.gather(|flat| flat).into_iter().enumerate() {
            if let Some(is_read) = is_read.get_mut(flat).filter(|_| !is_by_lane || self.is_active(lane)) {
                *is_read = true;
            }
        }
        // So the load is repeated under another mask.
        self.shortcuts += 1;
    }

    /// A check may not read what the kernel never wrote.
    fn refuse_unwritten(&mut self, id: NodeId, source: usize, at: Positions) -> Result<()> {
        let graph = self.graph;
        let Source::Stored { slot, part, leaf } = &graph.sources[source] else { return Ok(()) };
        let slot = &graph.slots[*slot];
        let Some((name, leaves)) = &slot.result else { return Ok(()) };
        let Some(unwritten) = leaves.get(*part).filter(|unwritten| !unwritten.is_empty()) else { return Ok(()) };
        for (lane, flat) in at.gather(|flat| flat).into_iter().enumerate() {
            if unwritten.get(flat) == Some(&true) {
                let message = || format!("a check reads {}, which was not written", leaf.path(name, &slot.shape, flat));
                self.fault(id, lane, message).map_err(|error| Error { blame: Blame::UnwrittenResult, ..error })?;
            }
        }
        Ok(())
    }

    fn read(&mut self, number: usize, at: Positions) -> Result<Lanes> {
        let graph = self.graph;
        let source = &graph.sources[number];
        let nothing = || match source.is_float() {
            true => Lanes::Floats(Floats::exact(at.gather(|_| 0.0))),
            false => Lanes::Ints(Ints::narrow(at.gather(|_| 0))),
        };
        let count = match source {
            Source::Stored { slot, leaf, .. } => graph.slots[*slot].shape.iter().product::<usize>() * leaf.count(),
            Source::Table(table) => table.count(),
        };
        // Hidden lanes may have any index. They read the last element, or zero where there is none.
        let clamped;
        let at = match at {
            Positions::Run { first, len } if first < count && len <= count - first => at,
            Positions::Listed(places) if !simd::any(places.iter().map(|&place| place as usize >= count)) => at,
            _ if count == 0 => return Ok(nothing()),
            _ => {
                clamped = at.gather(|place| place.min(count - 1) as i64);
                Positions::Listed(&clamped)
            }
        };
        match source {
            Source::Stored { slot, part, leaf } => {
                let slot = &graph.slots[*slot];
                let lanes = match &slot.data {
                    Some(tensor) => Lanes::read(leaf, &tensor.bytes, at),
                    None => as_stored(self.work_out(slot.parts[*part], &slot.shape, None, at)?, leaf.scalar),
                };
                Ok(self.as_kernel_reads(lanes, leaf.scalar, at))
            }
            Source::Table(table) => match table.at(&self.precision) {
                Some(Ok(lanes)) => Ok(lanes.gather(at)),
                Some(Err(error)) if (0..self.width).any(|lane| self.is_active(lane)) => Err(error.clone()),
                Some(Err(_)) => {
                    self.shortcuts += 1;
                    Ok(nothing())
                }
                None => self.work_out_table(number, table, at),
            },
        }
    }

    fn work_out_table(&mut self, number: usize, table: &Table, at: Positions) -> Result<Lanes> {
        if let Some(length) = table.running_length() {
            return self.work_out_rows(number, table, length, at);
        }
        let key = match at {
            Positions::Run { first, len } => Some((number, first, len)),
            Positions::Listed(&[only]) => Some((number, only as usize, 1)),
            Positions::Listed(places) => match self.work_out_shared(number, table, places) {
                Some(lanes) => return Ok(lanes),
                None => None,
            },
        };
        if let Some(lanes) = key.and_then(|key| self.worked_out.get(&key)) {
            return Ok(lanes.clone());
        }
        let shortcuts = self.shortcuts;
        let lanes = self.work_out(table.inputs[0], &table.shape, table.own_precision(self.precision), at)?;
        if let Some(key) = key.filter(|_| self.shortcuts == shortcuts) {
            self.worked_out.insert(key, lanes.clone());
        }
        Ok(lanes)
    }

    /// Works out each fold once where many lanes read it, as they do the mean of a norm. It gives up on an error, which
    /// may be in a hidden lane.
    fn work_out_shared(&mut self, number: usize, table: &Table, places: &[i64]) -> Option<Lanes> {
        if !self.graph[table.inputs[0]].has_fold {
            return None;
        }
        let mut distinct = places.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        if distinct.len() > places.len().div_ceil(MANY_READERS) {
            return None;
        }
        let each = distinct.iter().map(|&place| self.work_out_table(number, table, Positions::Listed(&[place])).ok());
        let joined = Lanes::join(table.is_float, &each.collect::<Option<Vec<_>>>()?);
        let order = simd::map(places, |place| distinct.partition_point(|&own| own < place) as i64);
        Some(joined.gather(Positions::Listed(&order)))
    }

    /// Reads running sums or products, from the whole of each row that is read.
    fn work_out_rows(&mut self, number: usize, table: &Table, length: usize, at: Positions) -> Result<Lanes> {
        let mut elements = Vec::new();
        for flat in at.gather(|flat| flat) {
            let first = flat - flat % length;
            let key = (number, first, length);
            if !self.worked_out.contains_key(&key) {
                let mut blocks = Vec::new();
                for done in (0..length).step_by(BLOCK) {
                    let block = Positions::Run { first: first + done, len: BLOCK.min(length - done) };
                    blocks.push(self.work_out(table.inputs[0], &table.shape, self.precision, block)?);
                }
                let terms = self.graph.terms(table.inputs[0]);
                let row = running(table.rule, Lanes::join(true, &blocks).floats(), terms, length, self.precision);
                self.worked_out.insert(key, Lanes::Floats(row));
            }
            elements.push(self.worked_out[&key].slice(flat % length, 1));
        }
        Ok(Lanes::join(true, &elements))
    }

    /// Returns the elements of the array that `root` gives over `shape`. An error counts only in a lane that is not
    /// hidden.
    fn work_out(
        &mut self,
        root: NodeId,
        shape: &[usize],
        precision: Option<Precision>,
        at: Positions,
    ) -> Result<Lanes> {
        let mut inner = BlockEvaluator::new(self.graph, precision);
        (inner.width, inner.worked_out) = (at.count(), std::mem::take(&mut self.worked_out));
        inner.bind_axes(shape, at);
        let mut lanes = inner.evaluate(root);
        if let (Err(_), Some(mask), true) = (&lanes, &self.mask, at.count() == self.width) {
            self.shortcuts += 1;
            lanes = inner.narrowed(self.width, Some(mask.active.to_vec()), |inner| inner.evaluate(root));
        }
        self.worked_out = std::mem::take(&mut inner.worked_out);
        drop(inner);
        lanes.map(Rc::unwrap_or_clone)
    }

    /// Adds bounds for inputs that a kernel narrows, or that its device flushes to zero.
    fn as_kernel_reads(&self, mut lanes: Lanes, scalar: Scalar, at: Positions) -> Lanes {
        if let (Some(precision), Lanes::Floats(floats)) = (&self.precision, &mut lanes) {
            self.move_inputs(floats, scalar, at);
            let flushed = precision.flushed_below(scalar);
            let is_flushed = |&value: &f64| (value != 0.0) & (value.abs() < flushed);
            if scalar.digits() > precision.scalar.digits()
                || (flushed > 0.0 && simd::any(floats.values.iter().map(is_flushed)))
            {
                let bounds = simd::map(&floats.values, |value| precision.input(scalar, value));
                *floats = Floats::new(std::mem::take(&mut floats.values), Some(bounds));
            }
        }
        lanes
    }
}

fn as_stored(lanes: Lanes, scalar: Scalar) -> Lanes {
    let Lanes::Floats(floats) = &lanes else { return lanes };
    let format = scalar.format();
    Lanes::Floats(Floats::exact(simd::map(&floats.values, move |value| format.round(value))))
}
