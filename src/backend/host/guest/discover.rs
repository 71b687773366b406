//! Describes the processor that a cross compiler and its runner lead to.

use super::super::discover::describe;
use super::super::toolchain::Toolchain;
use crate::backend::processor::Processor;
use crate::backend::{Result, tool};
use crate::cache::Cache;
use crate::device::{Device, Parameters, Runner};
use crate::outcome::{Cause, Fault};
use crate::system;
use crate::transport;

/// Arrays may take so much of a 32-bit address space, beside the work items' stacks.
const NARROW_MEMORY: u64 = 1 << 30;
/// Several questions go in one command, and this line separates their answers.
const DIVIDER: &str = "devmatrix-next";

pub fn discover(parameters: &Parameters, cache: &Cache) -> Result<Device> {
    if system::find_program(&parameters.runner[0]).is_none() {
        return Err(Fault::new(Cause::Launch, format!("`{}` is not on the PATH", parameters.runner[0])));
    }
    let toolchain = super::toolchain(parameters, cache)?;
    let (family, mut device) = (family(&toolchain)?, describe(&toolchain));
    device.tags = ["host", "cpu"].into_iter().chain(toolchain.abilities()).map(Into::into).collect();
    if parameters.runner_kind() == Some(Runner::Adb) {
        describe_phone(&mut device, &family, parameters)?;
    } else {
        device.name = format!("{family} under {}", parameters.runner_name().unwrap_or_default());
        device.architecture = format!("cpu/{family}");
        device.tags.insert("emulator".into());
    }
    if toolchain.has_narrow_addresses() {
        device.limits.memory = device.limits.memory.min(NARROW_MEMORY);
    }
    device.limits.max_allocation = device.limits.memory;
    device.limits.local_memory = device.limits.memory;
    Ok(device)
}

/// Names the family of processors, such as `riscv64`.
fn family(toolchain: &Toolchain) -> Result<String> {
    if toolchain.defines("__BYTE_ORDER__") != Some("__ORDER_LITTLE_ENDIAN__") {
        return Err(Fault::new(
            Cause::Build,
            "the compiler is for a big-endian processor, and arrays are little-endian",
        ));
    }
    // One RISC-V compiler serves both widths under a single name.
    if let Some(width) = toolchain.defines("__riscv_xlen") {
        return Ok(format!("riscv{width}"));
    }
    let triple = tool::run(toolchain.base_command(false).arg("-dumpmachine"), &std::env::temp_dir())?;
    Ok(triple.split('-').next().unwrap_or_default().into())
}

fn describe_phone(device: &mut Device, family: &str, parameters: &Parameters) -> Result<()> {
    let questions = ["getprop ro.product.model", "cat /proc/cpuinfo", "cat /proc/meminfo"];
    let line = questions.join(&format!(" && echo {DIVIDER} && "));
    let answer = transport::ask(&mut transport::shell(parameters, &line), parameters)?;
    let [model, processors, memory] = answer.split(DIVIDER).map(str::trim).collect::<Vec<_>>()[..] else {
        return Err(Fault::new(Cause::Launch, format!("the phone's shell answers nonsense: {answer}")));
    };
    let processor = Processor::parse(processors.lines().map(Into::into));
    let cores = processors.lines().filter(|line| line.starts_with("processor")).count();
    device.name = model.into();
    device.architecture = processor.architecture_in(family);
    device.host_environment = format!("android/{family}");
    device.tags.extend(processor.vendor().map(Into::into));
    device.limits.memory = system::total_memory(memory).unwrap_or(NARROW_MEMORY);
    device.limits.compute_units =
        Some(parameters.pinned_cores.len()).filter(|&pinned| pinned > 0).unwrap_or(cores) as u64;
    Ok(())
}
