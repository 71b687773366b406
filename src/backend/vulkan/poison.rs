//! Poisons shared memory, so that a shader which reads it before writing cannot pass on what an earlier one left.

use super::bindings::{BoundLaunch, Groups};
use super::commands::Commands;
use super::gpu::Gpu;
use super::pipeline::{Pipeline, Variant};
use super::shader::{Call, Interface, Wgsl, WorkgroupMemory};
use crate::backend::Result;
use crate::device::Device;
use crate::job::{Argument, Grid, Launch, LaunchLimits};
use std::rc::Rc;

const SOURCE: &str = include_str!("poison.wgsl");
const IS_OWN: &str = "the poison's shader is valid";
/// This is the number of groups for each multiprocessor, and the least for a GPU that does not count them.
const GROUPS_PER_UNIT: u64 = 8;
const LEAST_GROUPS: u64 = 512;
/// A group looks this many times for the others, on a GPU and on a processor.
const GPU_LAPS: u64 = 64;
const PROCESSOR_LAPS: u64 = 50_000;

pub struct Poisoner {
    pipeline: Rc<Pipeline>,
    interface: Interface,
    call: Call,
    groups: u32,
}

impl Poisoner {
    pub fn new(gpu: &Rc<Gpu>, device: &Device) -> Result<Self> {
        let units = device.limits.compute_units;
        let (groups, laps) = match device.shares_processor() {
            true => (units, PROCESSOR_LAPS),
            false => ((units * GROUPS_PER_UNIT).max(LEAST_GROUPS), GPU_LAPS),
        };
        let wgsl = Wgsl::parse(SOURCE).expect(IS_OWN);
        let interface = Interface { constants: Vec::new(), ..wgsl.interfaces().expect(IS_OWN).remove(0) };
        let overrides = [(0, device.limits.local_memory / 4), (1, laps)];
        let module = wgsl.specialise(&interface.entry_point, &overrides, WorkgroupMemory::None).expect(IS_OWN);
        let launch = Launch::new(&interface.entry_point, Grid::linear(64, 64), vec![Argument::Null]);
        let call = Call::new(&interface, &launch, &|_| unreachable!("the launch has no array"))?;
        let pipeline = Pipeline::of_spirv(gpu, LaunchLimits::NONE, &module, &interface, &Variant::new(0, &call, None))?;
        Ok(Self { pipeline: pipeline.into(), interface, call, groups: groups as u32 })
    }

    pub fn record(&self, commands: &mut Commands) -> Result<()> {
        let Self { pipeline, interface, call, groups } = self;
        BoundLaunch { pipeline, interface, call, groups: Groups::Counted([*groups, 1, 1]), buffers: &[] }
            .record(commands, false)
    }
}
