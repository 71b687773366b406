//! Reads arrays and tables.

use super::lanes::{Floats, IntData, Ints, Lanes};
use super::{Evaluator, floats};
use crate::expr::Result;
use crate::expr::source::Source;
use crate::tensor::{Leaf, Positions, Scalar, simd};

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
    pub(super) fn load(&mut self, source: usize, flat: &Ints) -> Result<Lanes> {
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
        let mut loaded = self.read(source, at)?;
        for doubt in &flat.doubts {
            let ends = self.read(source, Positions::Listed(&[doubt.low.as_i64(), doubt.high.as_i64()]))?;
            (0..2).for_each(|end| loaded.admit(doubt.lane, &ends, end));
        }
        Ok(loaded)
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
            Source::Stored { slot, leaf } => {
                let tensor = self.graph.slots[*slot].data.as_ref().expect("arrays are prepared before a sweep");
                let count = tensor.shape.iter().product::<usize>() * leaf.count();
                Ok(self.as_kernel_reads(clamped(count, &|at| Lanes::read(leaf, &tensor.bytes, at)), leaf.scalar))
            }
            Source::Table(table) => match &table.computed.as_ref().expect("tables are prepared before a sweep").1 {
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
        let is_subnormal = |value: f64| (value != 0.0) & (value.abs() < precision.min_normal);
        match &lanes {
            Lanes::Floats(Floats { values, .. }) if scalar.digits() > precision.scalar.digits() => {
                Lanes::Floats(floats::constants(values.clone(), Some(precision)))
            }
            Lanes::Floats(Floats { values, .. })
                if precision.flushes && simd::any(values.iter().map(|&v| is_subnormal(v))) =>
            {
                let bounds = simd::map(values, |value| if is_subnormal(value) { value.abs() } else { 0.0 });
                Lanes::Floats(Floats { values: values.clone(), bounds: Some(bounds) })
            }
            _ => lanes,
        }
    }
}
