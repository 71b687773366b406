//! Buffers and launches in this process.

use super::program::Program;
use crate::backend::pages::{Pages, aligned};
use crate::backend::{Backend, Call, Extent, Product, Result, float_env};
use crate::job::Argument;
use crate::tensor::Pool;
use rustc_hash::FxHashMap;
use std::time::Instant;

#[derive(Default)]
pub struct Session {
    programs: FxHashMap<usize, Program>,
    buffers: Vec<(Pages, Extent)>,
    spares: Pool<Pages>,
    samples: Vec<f64>,
}

impl Session {
    fn values(&mut self, call: Call) -> Vec<Vec<u128>> {
        let value = |argument: &Argument| match argument {
            Argument::Array(buffer) => {
                let (pages, extent) = &mut self.buffers[*buffer];
                aligned(&pages.bytes()[extent.guard..].as_mut_ptr().expose_provenance().to_ne_bytes())
            }
            Argument::Value { bytes, .. } => aligned(bytes),
            Argument::Null | Argument::Local(_) => aligned(&[]),
        };
        call.launch.arguments.iter().map(value).collect()
    }

    /// Returns the nanoseconds that the kernel took.
    fn run(&mut self, call: Call) -> Result<f64> {
        let values = self.values(call);
        let arguments: Vec<_> = values.iter().map(|value| value.as_ptr().cast()).collect();
        float_env::preserving(|| {
            let started = Instant::now();
            // SAFETY: the call was held against the kernel's signature. What the kernel does then is the worker's risk.
            unsafe { self.programs[&call.program].run(call.kernel, call.launch.grid, &arguments, call.seed) }?;
            Ok(started.elapsed().as_nanos() as f64)
        })
    }
}

impl Backend for Session {
    fn load(&mut self, program: usize, product: &Product) -> Result<()> {
        // Merely loading a library that was linked with `-Ofast` turns flush-to-zero on.
        float_env::preserving(|| {
            // The old one goes last, so that the libraries which both use stay.
            self.programs.insert(program, Program::load(product)?);
            Ok(())
        })
    }

    fn allocate(&mut self, extent: Extent, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let mut pages = Pages::take(&mut self.spares, extent)?;
        fill(pages.bytes());
        self.buffers.push((pages, extent));
        Ok(())
    }

    fn write(&mut self, buffer: usize, _: Extent, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        fill(self.buffers[buffer].0.bytes());
        Ok(())
    }

    fn launch(&mut self, call: Call) -> Result<()> {
        self.run(call).map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        look(self.buffers[buffer].0.bytes());
        Ok(())
    }

    fn release(&mut self) {
        self.buffers.drain(..).for_each(|(pages, _)| self.spares.give(pages));
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        if let Ok([from, to]) = self.buffers.get_disjoint_mut([from, to]) {
            to.0.bytes().copy_from_slice(from.0.bytes());
        }
        Ok(())
    }

    fn sample(&mut self, calls: &[Call]) -> Result<()> {
        let time = calls.iter().map(|&call| self.run(call)).sum::<Result<f64>>()?;
        self.samples.push(time);
        Ok(())
    }

    fn take_samples(&mut self) -> Result<(Vec<f64>, &'static str)> {
        Ok((std::mem::take(&mut self.samples), "wall"))
    }
}
