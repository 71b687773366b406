//! Reads arrays and tables.

use super::lanes::{Floats, IntData, Ints, Lanes};
use super::{Evaluator, floats};
use crate::expr::source::Source;
use crate::expr::{Blame, Error, NodeId, Result};
use crate::tensor::{Leaf, Positions, Scalar, simd};

/// The most right values that an index may have, where all of them have to be read.
const MOST_INDICES: usize = 1024;

impl Lanes {
    /// Numbers exactly as they are stored.
    pub fn read(leaf: &Leaf, bytes: &[u8], at: Positions) -> Self {
        match leaf.scalar {
            scalar if scalar.is_float() => Self::Floats(Floats::exact(leaf.read_floats(bytes, at))),
            Scalar::U64 => Self::Ints(Ints::unsigned(leaf.read_ints(bytes, at))),
            _ => Self::Ints(Ints::narrow(leaf.read_ints(bytes, at))),
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn load(&mut self, id: NodeId, source: usize, flat: &Ints) -> Result<Lanes> {
        let listed;
        let at = match flat.data {
            IntData::Ramp { start, step: 1, len } => Positions::Run { first: start as usize, len },
            _ => {
                listed = flat.low_bits();
                Positions::Listed(&listed)
            }
        };
        if let Some(trace) = &mut self.trace {
            trace.extend(at.gather(|flat| (source, flat)).into_iter().take(if trace.len() < 64 { 2 } else { 0 }));
        }
        self.refuse_unwritten(id, source, at)?;
        let mut loaded = self.read(source, at)?;
        for doubt in &flat.doubts {
            let indices = match doubt.choices {
                None => vec![doubt.low, doubt.high],
                Some(_) => doubt.values(MOST_INDICES).ok_or_else(|| {
                    let advice = "settle the ties, as `argsort(x, stable = true)` does";
                    Error::new(self.graph[id].span, format!("an index has over {MOST_INDICES} right values; {advice}"))
                })?,
            };
            let indices: Vec<_> = indices.into_iter().map(|index| index.as_i64()).collect();
            let others = self.read(source, Positions::Listed(&indices))?;
            (0..indices.len()).for_each(|other| loaded.admit(doubt.lane, &others, other));
        }
        Ok(loaded)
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

    fn read(&mut self, source: usize, at: Positions) -> Result<Lanes> {
        let source = &self.graph.sources[source];
        // Hidden lanes may have any index. They read the last element, or zero where there is none.
        let clamped = |count: usize, read: &dyn Fn(Positions) -> Lanes| match at {
            Positions::Run { first, len } if first < count && len <= count - first => read(at),
            Positions::Listed(places) if !simd::any(places.iter().map(|&place| place as usize >= count)) => read(at),
            _ if count > 0 => read(Positions::Listed(&at.gather(|place| place.min(count - 1) as i64))),
            _ if source.is_float() => Lanes::Floats(Floats::exact(at.gather(|_| 0.0))),
            _ => Lanes::Ints(Ints::narrow(at.gather(|_| 0))),
        };
        match source {
            Source::Stored { slot, leaf, .. } => {
                let tensor = self.graph.slots[*slot].data.as_ref().expect("arrays are prepared before a sweep");
                let count = tensor.shape.iter().product::<usize>() * leaf.count();
                Ok(self.as_kernel_reads(clamped(count, &|at| Lanes::read(leaf, &tensor.bytes, at)), leaf.scalar))
            }
            Source::Table(table) => match table.at(&self.precision) {
                Ok(lanes) => Ok(clamped(lanes.count(), &|at| lanes.gather(at))),
                Err(error) if (0..self.width).any(|lane| self.is_active(lane)) => Err(error.clone()),
                Err(_) => {
                    self.shortcuts += 1;
                    Ok(clamped(0, &|_| unreachable!("nothing is read from no elements")))
                }
            },
        }
    }

    /// Bounds for inputs that a kernel narrows, or that its device flushes to zero.
    fn as_kernel_reads(&self, lanes: Lanes, scalar: Scalar) -> Lanes {
        let Some(precision) = &self.precision else { return lanes };
        let flushed = [scalar, precision.scalar].into_iter().filter(|&own| precision.conditions.flushes(own));
        let min_normal = flushed.map(Scalar::min_normal).fold(0.0, f64::max);
        let is_subnormal = |value: f64| (value != 0.0) & (value.abs() < min_normal);
        match &lanes {
            Lanes::Floats(Floats { values, .. }) if scalar.digits() > precision.scalar.digits() => {
                Lanes::Floats(floats::constants(values.clone(), Some(precision)))
            }
            Lanes::Floats(Floats { values, .. })
                if min_normal > 0.0 && simd::any(values.iter().map(|&v| is_subnormal(v))) =>
            {
                let bounds = simd::map(values, |value| if is_subnormal(value) { value.abs() } else { 0.0 });
                Lanes::Floats(Floats { values: values.clone(), bounds: Some(bounds) })
            }
            _ => lanes,
        }
    }
}
