//! Overwrites local memory, so that a kernel that reads what it never wrote cannot find an earlier kernel's values.

use super::compile::OpenClCompiler;
use super::{failed, pocl};
use crate::backend::poison::LOCAL_POISON;
use crate::backend::{Compiler, Result};
use crate::cache::Cache;
use crate::job::{Build, Language};
use opencl3::command_queue::CommandQueue;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, ClMem};
use opencl3::program::Program;
use std::ptr;

const SOURCE: &str = include_str!("poison.cl");
/// A driver pads each local array, and reports only the sum of their sizes.
const PADDING: u64 = 4096;
/// NVIDIA's driver takes a few bytes of local memory for itself.
const RESERVED: u64 = 16;
/// So many groups fill a GPU's compute unit, which can have several times the memory that one group may.
const GROUPS_PER_UNIT: usize = 32;
const GPU_GROUP_SIZE: u64 = 32;

pub struct Poisoner {
    kernel: Kernel,
    _program: Program,
    arrivals: Buffer<u32>,
    groups: usize,
    group_size: usize,
    is_gpu: bool,
    most_bytes: u64,
}

impl Poisoner {
    pub fn new(compiler: &OpenClCompiler, cache: &Cache) -> Result<Self> {
        let (device, is_pocl) = (&compiler.device, pocl::runs_on_threads(&compiler.device));
        let is_gpu = !device.shares_processor();
        let mut build = Build::from_text(Language::OpenCl, "poison.cl", SOURCE, &[]);
        if is_pocl {
            build.options.push("-DDM_MEET".into());
        } else if is_gpu {
            build.options.push("-DDM_STAY".into());
        }
        let artifact = compiler.artifact(&build, cache)?;
        let program = Program::create_and_build_from_binary(&compiler.context, &[&artifact.binary], "")
            .map_err(failed("loading the program that poisons local memory"))?;
        let mut zero = 0u32;
        // SAFETY: the driver copies one word.
        let arrivals = unsafe { Buffer::create(&compiler.context, CL_MEM_COPY_HOST_PTR, 1, (&raw mut zero).cast()) };
        let (units, most_bytes) = (device.limits.compute_units as usize, device.limits.local_memory);
        Ok(Self {
            kernel: Kernel::create(&program, "dm_poison").map_err(failed("loading a kernel"))?,
            _program: program,
            arrivals: arrivals.map_err(failed("allocating a counter"))?,
            groups: if is_pocl { units } else { units * GROUPS_PER_UNIT },
            group_size: if is_gpu { GPU_GROUP_SIZE.min(device.limits.max_group_size) as usize } else { 1 },
            is_gpu,
            most_bytes: if is_pocl { most_bytes } else { most_bytes.saturating_sub(RESERVED) },
        })
    }

    /// Covers all that a kernel with `bytes` of local memory can get.
    pub fn enqueue(&self, queue: &CommandQueue, bytes: u64) -> Result<()> {
        if !self.is_gpu {
            return self.fill(queue, bytes + PADDING);
        }
        // A driver keeps some memory between groups for itself, and the largest groups leave a remainder. Groups of
        // several sizes leave those gaps in different places.
        let sizes = [self.most_bytes, bytes + bytes / 7, bytes - bytes / 11, bytes.saturating_sub(RESERVED), bytes];
        sizes.into_iter().try_for_each(|size| self.fill(queue, size.max(RESERVED)))
    }

    fn fill(&self, queue: &CommandQueue, bytes: u64) -> Result<()> {
        let words = bytes.next_multiple_of(4).min(self.most_bytes) / 4;
        let global = self.groups * self.group_size;
        let [first, second, third] = LOCAL_POISON;
        // SAFETY: these are the kernel's parameters, and it writes only the local memory that it is given.
        let enqueue = || unsafe {
            self.kernel.set_arg_local_buffer(0, 4 * words as usize)?;
            self.kernel.set_arg(1, &(words as u32))?;
            self.kernel.set_arg(2, &self.arrivals.get())?;
            self.kernel.set_arg(3, &[first, second, third, 0])?;
            queue.enqueue_nd_range_kernel(self.kernel.get(), 1, ptr::null(), &global, &self.group_size, &[])
        };
        enqueue().map(drop).map_err(failed("poisoning local memory"))
    }
}
