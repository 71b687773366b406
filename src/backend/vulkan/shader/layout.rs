//! What an entry point needs of a device, once its constants are set.

use super::interface::GroupSize;
use super::spirv::{ConstantValues, SpirvModule, SpirvOperands};
use super::types::Types;
use super::usage::VariableUsage;
use crate::tensor::Scalar;
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, Op, StorageClass, Word};

pub struct Requirements {
    pub group: [u64; 3],
    /// Padding is left out, since each driver chooses its own.
    pub shared_bytes: u64,
    pub matrices: Vec<MatrixType>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct MatrixType {
    pub scalar: Scalar,
    pub rows: u32,
    pub columns: u32,
    /// It is 0 for the left factor of a product, 1 for the right one, and 2 for the total.
    pub role: u32,
}

impl Requirements {
    /// `constants` has the id and the bits of each constant that is set. Returns `None` where the size of a group
    /// cannot be worked out.
    pub fn of(module: &SpirvModule, entry_point: &str, constants: &[(u32, u64)]) -> Option<Self> {
        let function = module.entry_point(entry_point)?;
        let values = module.values(constants);
        let (types, usage) = (Types::of(module, &values), VariableUsage::of(module, function));
        let size = |operand: &Operand| match operand {
            Operand::LiteralBit32(size) => Some(u64::from(*size)),
            _ => values.get(&operand.id_ref_any()?)?.first().map(|&size| size as u64),
        };
        let [x, y, z] = group_operands(module, function)?;
        let mut shared_bytes = 0u64;
        for variable in types.variables(module) {
            if variable.class == StorageClass::Workgroup && usage.mentions(variable.id) {
                // Blocks in shared memory all start at one address.
                let is_block = module.decoration(variable.contents.id, None, Decoration::Block).is_some();
                let combine = if is_block { u64::max } else { u64::saturating_add };
                shared_bytes = combine(shared_bytes, variable.contents.packed_size);
            }
        }
        let matrices = module.all(Op::TypeCooperativeMatrixKHR).filter_map(|one| matrix_type(one, &types, &values));
        Some(Self { group: [size(x)?, size(y)?, size(z)?], shared_bytes, matrices: matrices.collect() })
    }
}

fn matrix_type(instruction: &Instruction, types: &Types, values: &ConstantValues) -> Option<MatrixType> {
    let number = |at| values.get(&instruction.id(at)?)?.first().map(|&number| number as u32);
    let scalar = types.get(instruction.id(0)?)?.scalar?;
    Some(MatrixType { scalar, rows: number(2)?, columns: number(3)?, role: number(4)? })
}

/// Says where each dimension of a group comes from.
pub fn group_sizes(module: &SpirvModule, function: Word) -> Option<[GroupSize; 3]> {
    let size = |operand: &Operand| {
        let definition = operand.id_ref_any().and_then(|id| module.definition(id));
        let fixed = definition.filter(|one| one.class.opcode == Op::Constant).and_then(|one| one.number(0));
        let constant = operand.id_ref_any().and_then(|id| module.decoration(id, None, Decoration::SpecId));
        match (operand, fixed, constant) {
            (&Operand::LiteralBit32(size), ..) | (_, Some(size), _) => GroupSize::Fixed(size),
            (.., Some(id)) => GroupSize::Constant(id),
            _ => GroupSize::Derived,
        }
    };
    Some(group_operands(module, function)?.each_ref().map(size))
}

/// Finds three numbers or ids. A constant that is marked as the group's size overrides the execution mode.
fn group_operands(module: &SpirvModule, function: Word) -> Option<&[Operand; 3]> {
    let is_marked = |id| module.decoration(id, None, Decoration::BuiltIn) == Some(BuiltIn::WorkgroupSize as u32);
    let composites = module.all(Op::ConstantComposite).chain(module.all(Op::SpecConstantComposite));
    let marked = composites.filter(|composite| composite.result_id.is_some_and(is_marked));
    let gives_size = |mode: &&Instruction| {
        use ExecutionMode::{LocalSize, LocalSizeId};
        mode.id(0) == Some(function)
            && matches!(mode.operands.get(1), Some(Operand::ExecutionMode(LocalSize | LocalSizeId)))
    };
    let modes = module.all(Op::ExecutionMode).chain(module.all(Op::ExecutionModeId)).filter(gives_size);
    marked.chain(modes).next()?.operands.last_chunk()
}
