//! Buffers and launches in this process.

use super::library::KernelLibrary;
use crate::backend::pages::{Pages, aligned};
use crate::backend::shared::SharedBuffer;
use crate::backend::values::{AddressSpace, value_of};
use crate::backend::{Artifact, Backend, BufferLayout, Dispatch, Fill, Result, TimeSample, float_env};
use crate::job::LaunchLimits;
use crate::tensor::Pool;
use rustc_hash::FxHashMap;
use std::time::Instant;

#[derive(Default)]
pub struct HostBackend {
    programs: FxHashMap<usize, KernelLibrary>,
    buffers: Vec<(Pages, BufferLayout)>,
    spares: Pool<Pages>,
    shared_spares: Pool<Pages>,
    /// Kernels have been given these lists of pointers, which are found by their bytes.
    kept: FxHashMap<Vec<u8>, Vec<u128>>,
}

impl AddressSpace for HostBackend {
    fn address(&mut self, buffer: usize, elements: usize) -> u64 {
        let (pages, layout) = &mut self.buffers[buffer];
        pages.bytes().as_mut_ptr().wrapping_add(layout.place_of(elements)).expose_provenance() as u64
    }

    fn keep(&mut self, bytes: &[u8]) -> Result<u64> {
        let kept = self.kept.entry(bytes.into()).or_insert_with(|| aligned(bytes));
        Ok(kept.as_mut_ptr().expose_provenance() as u64)
    }
}

impl HostBackend {
    /// Returns the nanoseconds that the kernel took.
    fn run(&mut self, dispatch: &Dispatch) -> Result<f64> {
        let values = dispatch.launch().arguments.iter().map(|argument| value_of(argument, self));
        let values: Vec<_> = values.collect::<Result<_>>()?;
        let arguments: Vec<_> = values.iter().map(|value| value.as_ptr().cast()).collect();
        float_env::preserving(|| {
            let started = Instant::now();
            // SAFETY: the call was checked against the kernel's signature. What the kernel does then is the worker's risk.
            unsafe {
                self.programs[&dispatch.program()].run(
                    dispatch.kernel(),
                    dispatch.launch().grid,
                    &arguments,
                    dispatch.seed(),
                )
            }?;
            Ok(started.elapsed().as_nanos() as f64)
        })
    }
}

impl Backend for HostBackend {
    fn load(&mut self, program: usize, artifact: &Artifact) -> Result<Vec<LaunchLimits>> {
        // Merely loading a library that was linked with `-Ofast` turns flush-to-zero on.
        float_env::preserving(|| {
            // The old one goes last, so that the libraries which both use stay.
            let library = KernelLibrary::load(artifact)?;
            let limits = vec![library.limits(); artifact.kernels.len()];
            self.programs.insert(program, library);
            Ok(limits)
        })
    }

    fn unload(&mut self, program: usize) {
        float_env::preserving(|| drop(self.programs.remove(&program)));
    }

    fn allocate_uninit(&mut self, layout: &BufferLayout) -> Result<usize> {
        let pages = Pages::for_buffer(&mut self.spares, layout)?;
        self.buffers.push((pages, layout.clone()));
        Ok(self.buffers.len() - 1)
    }

    fn layout(&self, buffer: usize) -> &BufferLayout {
        &self.buffers[buffer].1
    }

    fn refill(&mut self, buffer: usize, fill: Fill) -> Result<()> {
        fill(self.buffers[buffer].0.bytes());
        Ok(())
    }

    fn write(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        let (pages, layout) = &mut self.buffers[buffer];
        pages.bytes()[layout.range(offset, bytes.len())?].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, buffer: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (pages, layout) = &mut self.buffers[buffer];
        bytes.copy_from_slice(&pages.bytes()[layout.range(offset, bytes.len())?]);
        Ok(())
    }

    fn launch(&mut self, dispatch: &Dispatch) -> Result<()> {
        self.run(dispatch).map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn inspect(&mut self, buffer: usize, look: &mut dyn FnMut(&[u8])) -> Result<()> {
        look(self.buffers[buffer].0.bytes());
        Ok(())
    }

    fn release_from(&mut self, first: usize) {
        if first == 0 {
            self.kept.clear();
        }
        for (pages, _) in self.buffers.drain(first.min(self.buffers.len())..) {
            let pool = if pages.as_shared().is_some() { &mut self.shared_spares } else { &mut self.spares };
            pool.give(pages);
        }
    }

    fn gpu_for_python(&self) -> Result<Option<usize>> {
        Ok(None)
    }

    fn share(&mut self, buffer: usize) -> Result<SharedBuffer> {
        let (pages, layout) = &mut self.buffers[buffer];
        if pages.as_shared().is_none() {
            let mut shared = Pages::take_shared(&mut self.shared_spares, layout.total_bytes())?.holding(layout);
            for part in layout.used() {
                shared.bytes()[part.clone()].copy_from_slice(&pages.bytes()[part]);
            }
            self.spares.give(std::mem::replace(pages, shared));
        }
        Ok(pages.as_shared().expect("it is shared by now"))
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        if let Ok([from, to]) = self.buffers.get_disjoint_mut([from, to]) {
            for part in from.1.used() {
                to.0.bytes()[part.clone()].copy_from_slice(&from.0.bytes()[part]);
            }
        }
        Ok(())
    }

    fn sample(&mut self, dispatches: &[Dispatch]) -> Result<TimeSample> {
        let time = dispatches.iter().map(|dispatch| self.run(dispatch)).sum::<Result<f64>>()?;
        Ok(TimeSample::new(time, "wall"))
    }
}
