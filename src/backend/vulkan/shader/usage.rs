//! Finds the parts of a module's global variables that one entry point touches.

use super::spirv::{SpirvModule, SpirvOperands};
use rspirv::dr::Instruction;
use rspirv::spirv::{Op, Word};
use rustc_hash::{FxHashMap, FxHashSet};

/// A variable, and the indices that lead to a part of it. An index that only the run decides is `None`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct VariablePart {
    variable: Word,
    path: Vec<Option<u32>>,
}

#[derive(Default)]
pub struct VariableUsage {
    touched: FxHashSet<VariablePart>,
    mentioned: FxHashSet<Word>,
    pub functions: FxHashSet<Word>,
    pub read: FxHashSet<Word>,
    pub written: FxHashSet<Word>,
    pub with_length_asked: FxHashSet<Word>,
    pub with_compare_exchange: FxHashSet<Word>,
}

impl VariableUsage {
    pub fn of(module: &SpirvModule, entry_point: Word) -> Self {
        let whole = |variable| (variable, VariablePart { variable, path: Vec::new() });
        let variables = module.all(Op::Variable).filter_map(|variable| variable.result_id);
        let mut parts: FxHashMap<_, _> = variables.map(whole).collect();
        let (mut usage, mut pending) = (Self::default(), vec![entry_point]);
        while let Some(function) = pending.pop() {
            if !usage.functions.insert(function) {
                continue;
            }
            for instruction in module.body(function) {
                if instruction.class.opcode == Op::FunctionCall {
                    pending.extend(instruction.id(0));
                }
                match instruction.result_id.zip(part_given_by(instruction, &parts, module)) {
                    Some((id, part)) => {
                        usage.mentioned.insert(part.variable);
                        parts.insert(id, part);
                    }
                    None => usage.note(instruction, &parts),
                }
            }
        }
        usage
    }

    fn note(&mut self, instruction: &Instruction, parts: &FxHashMap<Word, VariablePart>) {
        for id in instruction.operands.iter().filter_map(|operand| operand.id_ref_any()) {
            let Some(mut part) = parts.get(&id).cloned() else { continue };
            match instruction.class.opcode {
                Op::CompositeExtract => part.path.extend(literal_indices(instruction)),
                Op::ArrayLength => _ = self.with_length_asked.insert(part.variable),
                Op::AtomicCompareExchange => _ = self.with_compare_exchange.insert(part.variable),
                _ => {}
            }
            let [reads, writes] = access(instruction, id);
            if reads {
                self.read.insert(part.variable);
            }
            if writes {
                self.written.insert(part.variable);
            }
            self.mentioned.insert(part.variable);
            self.touched.insert(part);
        }
    }

    /// Tells whether the variable is statically used, in which case Vulkan needs it bound.
    pub fn mentions(&self, variable: Word) -> bool {
        self.mentioned.contains(&variable)
    }

    /// Tells whether the entry point may touch any of the part that the indices lead to.
    pub fn touches(&self, variable: Word, indices: &[u32]) -> bool {
        let overlaps =
            |part: &VariablePart| part.path.iter().zip(indices).all(|(own, at)| own.is_none_or(|own| own == *at));
        self.touched.iter().any(|part| part.variable == variable && overlaps(part))
    }
}

/// Tells whether an instruction may read, and may write, the variable that one of its operands leads to.
fn access(instruction: &Instruction, operand: Word) -> [bool; 2] {
    match instruction.class.opcode {
        Op::Store | Op::CopyMemory if instruction.id(0) == Some(operand) => [false, true],
        Op::Store | Op::CopyMemory => [true, false],
        Op::ArrayLength | Op::ImageQuerySize | Op::ImageQuerySizeLod | Op::ImageQueryLevels => [false, false],
        Op::Load | Op::CompositeExtract | Op::AtomicLoad | Op::CooperativeMatrixLoadKHR => [true, false],
        Op::ImageRead | Op::ImageFetch | Op::SampledImage => [true, false],
        Op::AtomicStore | Op::ImageWrite | Op::CooperativeMatrixStoreKHR => [false, true],
        _ => [true, true],
    }
}

/// Follows an instruction that only selects from a variable, or from a struct or an image that was loaded from one.
fn part_given_by(
    instruction: &Instruction,
    parts: &FxHashMap<Word, VariablePart>,
    module: &SpirvModule,
) -> Option<VariablePart> {
    let mut part = parts.get(&instruction.id(0)?)?.clone();
    let indices = 1..instruction.operands.len();
    let constant =
        |at| module.definition(instruction.id(at)?).filter(|one| one.class.opcode == Op::Constant)?.number(0);
    let is_struct = |id| module.definition(id).is_some_and(|kind| kind.class.opcode == Op::TypeStruct);
    match instruction.class.opcode {
        Op::AccessChain | Op::InBoundsAccessChain => part.path.extend(indices.map(constant)),
        Op::Load | Op::CopyLogical if is_struct(instruction.result_type?) => {}
        Op::Load if module.definition(instruction.result_type?)?.class.opcode == Op::TypeImage => {}
        Op::CompositeExtract if is_struct(instruction.result_type?) => part.path.extend(literal_indices(instruction)),
        _ => return None,
    }
    Some(part)
}

fn literal_indices(extraction: &Instruction) -> impl Iterator<Item = Option<u32>> {
    (1..extraction.operands.len()).map(|at| extraction.number(at))
}
