//! The values that a launch passes: addresses, tensor maps and the stream.

use super::entry_points::newer;
use super::memory::{CudaAllocation, CudaMemory, upload};
use super::module::check;
use crate::backend::pages::aligned;
use crate::backend::values::{AddressSpace, value_of};
use crate::backend::{Parameter, Passing, Result};
use crate::job::{Argument, TensorMap};
use crate::outcome::{Cause, Fault};
use crate::tensor::Scalar;
use cust::sys;
use rustc_hash::FxHashMap;

/// A `CUtensorMap`, which the driver fills in.
#[repr(C, align(128))]
struct Descriptor([u8; 128]);

/// A miss in the L2 cache fetches 128 bytes, as under CUTLASS and Triton.
const L2_PROMOTION: u32 = 2;

pub struct DeviceMemory<'a> {
    pub buffers: &'a [CudaAllocation],
    pub kept: &'a mut FxHashMap<Vec<u8>, CudaMemory>,
}

impl AddressSpace for DeviceMemory<'_> {
    fn address(&mut self, buffer: usize, elements: usize) -> u64 {
        self.buffers[buffer].address + self.buffers[buffer].layout.place_of(elements) as u64
    }

    fn keep(&mut self, bytes: &[u8]) -> Result<u64> {
        if !self.kept.contains_key(bytes) {
            let memory = CudaMemory::uninitialized(bytes.len())
                .map_err(|error| Fault::new(Cause::Launch, format!("allocating an argument failed: {error}")))?;
            upload(memory.address(), bytes)?;
            self.kept.insert(bytes.into(), memory);
        }
        Ok(self.kept[bytes].address())
    }
}

pub fn value(
    argument: &Argument,
    parameter: &Parameter,
    stream: sys::CUstream,
    memory: &mut DeviceMemory,
) -> Result<Vec<u128>> {
    match argument {
        Argument::Stream => Ok(aligned(&stream.expose_provenance().to_ne_bytes())),
        Argument::TensorMap(map) => {
            let Descriptor(bytes) = encode(map, memory.address(map.tensor.array, map.tensor.first))?;
            match parameter.passing {
                Passing::TensorMapPointer => Ok(aligned(&memory.keep(&bytes)?.to_ne_bytes())),
                _ => Ok(aligned(&bytes)),
            }
        }
        _ => value_of(argument, memory),
    }
}

/// The driver takes the contiguous axis first, and the strides of the others in bytes.
fn encode(TensorMap { tensor, scalar, box_shape, swizzle }: &TensorMap, address: u64) -> Result<Descriptor> {
    let shape: Vec<_> = tensor.shape.iter().rev().map(|&length| length as u64).collect();
    let strides = tensor.strides.iter().rev().skip(1).map(|stride| (stride * scalar.size()) as u64);
    // The driver wants a list even where there is only one axis.
    let strides: Vec<_> = strides.chain([0]).collect();
    let box_shape: Vec<_> = box_shape.iter().rev().map(|&length| length as u32).collect();
    let (steps, mut descriptor) = (vec![1u32; shape.len()], Descriptor([0; 128]));
    let (swizzle, rank) = (swizzle.checked_ilog2().map_or(0, |power| power - 4), shape.len() as u32);
    let (interleave, fill) = (0, 0);
    // SAFETY: each list has an item for each axis, and the descriptor has the driver's size and alignment.
    let status = unsafe {
        newer::cuTensorMapEncodeTiled(
            (&raw mut descriptor).cast(),
            data_type(*scalar),
            rank,
            address,
            shape.as_ptr(),
            strides.as_ptr(),
            box_shape.as_ptr(),
            steps.as_ptr(),
            interleave,
            swizzle,
            L2_PROMOTION,
            fill,
        )
    };
    check(status, "making a tensor map").map(|()| descriptor)
}

/// Returns a `CUtensorMapDataType`. A type that has none goes as unsigned integers of its size.
fn data_type(scalar: Scalar) -> u32 {
    match scalar {
        Scalar::I32 => 3,
        Scalar::I64 => 5,
        Scalar::F16 => 6,
        Scalar::F32 => 7,
        Scalar::F64 => 8,
        Scalar::Bf16 => 9,
        Scalar::U64 => 4,
        Scalar::U32 => 2,
        Scalar::I16 | Scalar::U16 => 1,
        _ => 0,
    }
}
