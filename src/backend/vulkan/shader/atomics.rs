//! Finds a shader's atomic operations that only some devices have.

use super::spirv::{SpirvModule, SpirvOperands};
use super::types::scalar_of;
use crate::tensor::Scalar;
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Op, StorageClass};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AtomicMemory {
    Buffer,
    Shared,
    Image,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// It covers a load, a store or an exchange of a float, and any operation on an integer.
    Basic,
    Add,
    MinMax,
}

/// A device has a feature for each of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Atomic(pub AtomicMemory, pub Scalar, pub Operation);

pub fn optional_atomics(module: &SpirvModule) -> impl Iterator<Item = Atomic> {
    let atomics = module.instructions.iter().filter(|instruction| instruction.is_atomic());
    atomics.filter_map(|instruction| optional(module, instruction))
}

fn optional(module: &SpirvModule, instruction: &Instruction) -> Option<Atomic> {
    let pointer = module.pointer_type_of(instruction.id(0)?)?;
    let memory = match pointer.operands.first()? {
        Operand::StorageClass(StorageClass::Workgroup) => AtomicMemory::Shared,
        Operand::StorageClass(StorageClass::Image) => AtomicMemory::Image,
        _ => AtomicMemory::Buffer,
    };
    let scalar = match scalar_of(module.definition(pointer.id(1)?)?)? {
        Scalar::I64 | Scalar::U64 => Scalar::U64,
        scalar if scalar.is_float() => scalar,
        _ => return None,
    };
    let operation = match instruction.class.opcode {
        Op::AtomicFAddEXT => Operation::Add,
        Op::AtomicFMinEXT | Op::AtomicFMaxEXT => Operation::MinMax,
        _ => Operation::Basic,
    };
    Some(Atomic(memory, scalar, operation))
}

impl fmt::Display for Atomic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self(memory, scalar, operation) = self;
        match operation {
            Operation::Basic if !scalar.is_float() => write!(f, "64-bit integer atomics"),
            Operation::Basic => write!(f, "atomic loads, stores or exchanges of {scalar}"),
            Operation::Add => write!(f, "atomic sums of {scalar}"),
            Operation::MinMax => write!(f, "atomic minima or maxima of {scalar}"),
        }?;
        f.write_str(match memory {
            AtomicMemory::Buffer => " in a buffer",
            AtomicMemory::Shared => " in shared memory",
            AtomicMemory::Image => " in an image",
        })
    }
}
