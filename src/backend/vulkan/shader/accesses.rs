//! Rewrites a shader's accesses to buffers into the form that every version of the validation layer checks.
//!
//! Older versions check only a load or a store whose pointer comes from a variable in one step. naga takes two steps.

use super::editor::Editor;
use super::spirv::{SpirvModule, SpirvOperands, encode};
use rspirv::dr::Operand;
use rspirv::spirv::{Op, StorageClass, Word};
use rustc_hash::FxHashMap;

pub fn with_plain_accesses(module: &SpirvModule) -> Option<SpirvModule> {
    let mut editor = Editor::new(module);
    // This maps each pointer into a buffer to its variable and its indices.
    let mut chains = FxHashMap::<Word, Vec<Word>>::default();
    for (position, (instruction, own)) in module.encoded().enumerate() {
        let chain = instruction.id(0).and_then(|pointer| chains.get(&pointer));
        match (instruction.class.opcode, chain) {
            (Op::Variable, _) => {
                use StorageClass::{StorageBuffer, Uniform};
                if let Operand::StorageClass(StorageBuffer | Uniform) = instruction.operands.first()? {
                    chains.insert(instruction.result_id?, vec![instruction.result_id?]);
                }
            }
            (Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject, Some(base)) => {
                let (chain, mut words) = ([base, &own[4..]].concat(), Vec::new());
                encode(&mut words, Op::AccessChain, &[&own[1..3], &chain].concat());
                editor.replace(position, &words);
                chains.insert(instruction.result_id?, chain);
            }
            // A load of the same place stands in for an atomic operation.
            (_, Some(_)) if instruction.is_atomic() => {
                let pointer = instruction.id(0)?;
                editor.value(Op::Load, module.pointer_type_of(pointer)?.id(1)?, &[pointer]);
                editor.replace(position, own);
            }
            _ => {}
        }
    }
    editor.finish()
}
