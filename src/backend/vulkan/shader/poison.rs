//! Makes each group of a shader start by poisoning its shared memory.
//! A launch before the shader's own cannot do that reliably, since nothing says where a group's memory will lie.

use super::editor::Editor;
use super::spirv::{ConstantValues, SpirvModule, SpirvOperands};
use super::types::Types;
use super::usage::VariableUsage;
use crate::backend::poison::LOCAL_POISON;
use rspirv::spirv::{BuiltIn, MemorySemantics, Op, Scope, StorageClass, Word};

/// A step from a value to a part of it.
#[derive(Clone, Copy)]
enum AccessStep {
    Member(u32),
    /// It stands for each of so many items.
    Each(u32),
}

/// Numbers of one type within a variable, which one loop writes.
struct NumberRun {
    variable: Word,
    steps: Vec<AccessStep>,
    number_type: Word,
}

/// Returns the module with the poison added, or `None` where the entry point has no memory that needs it.
/// `constants` has the id and the bits of each constant that is set, and a group has `items` work items.
pub fn with_poison(
    module: &SpirvModule,
    entry_point: &str,
    constants: &[(u32, u64)],
    items: u32,
) -> Option<SpirvModule> {
    let function = module.entry_point(entry_point)?;
    let (values, usage, mut runs) = (module.values(constants), VariableUsage::of(module, function), Vec::new());
    for variable in Types::of(module, &values).variables(module) {
        let has_initialiser = module.definition(variable.id)?.id(1).is_some();
        if variable.class == StorageClass::Workgroup && usage.mentions(variable.id) && !has_initialiser {
            let whole = NumberRun { variable: variable.id, steps: Vec::new(), number_type: variable.contents.id };
            add_runs(module, &values, whole, &mut runs);
        }
    }
    if runs.is_empty() {
        return None;
    }
    Editor::new(module).wrap(function, |editor| poison_all(editor, &runs, items), |_| Some(()))
}

/// Splits a run of any type into runs of numbers.
fn add_runs(module: &SpirvModule, values: &ConstantValues, run: NumberRun, runs: &mut Vec<NumberRun>) -> Option<()> {
    let kind = module.definition(run.number_type)?;
    let within = |step, number_type| NumberRun { steps: [&run.steps[..], &[step]].concat(), number_type, ..run };
    match kind.class.opcode {
        Op::TypeInt | Op::TypeFloat | Op::TypeBool => runs.push(run),
        Op::TypeVector | Op::TypeMatrix => {
            add_runs(module, values, within(AccessStep::Each(kind.number(1)?), kind.id(0)?), runs)?
        }
        Op::TypeArray => {
            let length = *values.get(&kind.id(1)?)?.first()? as u32;
            add_runs(module, values, within(AccessStep::Each(length), kind.id(0)?), runs)?;
        }
        Op::TypeStruct => {
            for at in 0..kind.operands.len() {
                add_runs(module, values, within(AccessStep::Member(at as u32), kind.id(at)?), runs);
            }
        }
        _ => {}
    }
    Some(())
}

fn poison_all(editor: &mut Editor, runs: &[NumberRun], items: u32) -> Option<()> {
    let (first, stride) = (editor.built_in(BuiltIn::LocalInvocationIndex, 1)?, editor.constant(items));
    // Each group starts at another place, so that even one unwritten number takes each of the pattern's values.
    let shift = editor.built_in(BuiltIn::WorkgroupId, 3)?;
    for run in runs {
        let lengths = run.steps.iter().map(|step| if let AccessStep::Each(length) = step { *length } else { 1 });
        let count = editor.constant(lengths.fold(1, u32::saturating_mul));
        editor.count([first, count, stride], |editor, index| {
            let place = editor.value(Op::IAdd, editor.integer, &[index, shift]);
            let (pointer, poison) = (pointer_to(editor, run, index), poison(editor, place, run.number_type)?);
            editor.emit(Op::Store, &[pointer, poison]);
            Some(())
        })?;
    }
    let semantics = editor.constant((MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::WORKGROUP_MEMORY).bits());
    let group = editor.constant(Scope::Workgroup as u32);
    editor.emit(Op::ControlBarrier, &[group, group, semantics]);
    Some(())
}

/// Finds the number of the run whose place in row-major order is `index`.
fn pointer_to(editor: &mut Editor, run: &NumberRun, mut index: Word) -> Word {
    let mut chain = Vec::new();
    for step in run.steps.iter().rev() {
        match *step {
            AccessStep::Member(member) => chain.push(editor.constant(member)),
            AccessStep::Each(length) => {
                let length = editor.constant(length);
                chain.push(editor.value(Op::UMod, editor.integer, &[index, length]));
                index = editor.value(Op::UDiv, editor.integer, &[index, length]);
            }
        }
    }
    chain.push(run.variable);
    chain.reverse();
    let pointer_type = editor.pointer_type(StorageClass::Workgroup, run.number_type);
    editor.value(Op::AccessChain, pointer_type, &chain)
}

/// Selects the number that is at `place` in the pattern.
fn poison(editor: &mut Editor, place: Word, number_type: Word) -> Option<Word> {
    let period = editor.constant(LOCAL_POISON.len() as u32);
    let place = editor.value(Op::UMod, editor.integer, &[place, period]);
    let mut poison = constant_at(editor, 0, number_type)?;
    for at in 1..LOCAL_POISON.len() {
        let (own_place, own) = (editor.constant(at as u32), constant_at(editor, at, number_type)?);
        let is_own = editor.value(Op::IEqual, editor.truth, &[place, own_place]);
        poison = editor.value(Op::Select, number_type, &[is_own, own, poison]);
    }
    Some(poison)
}

/// Makes a constant of the number that is at this place in the pattern.
fn constant_at(editor: &mut Editor, place: usize, number_type: Word) -> Option<Word> {
    let kind = editor.module.definition(number_type)?;
    let word = |at: usize| LOCAL_POISON[at % LOCAL_POISON.len()];
    let words = match (kind.class.opcode, kind.number(0)) {
        (Op::TypeBool, _) => return Some(editor.global(Op::ConstantTrue, number_type, &[])),
        (_, Some(64)) => vec![word(2 * place), word(2 * place + 1)],
        (opcode, Some(width @ (8 | 16 | 32))) => {
            let (start, spare) = (place as u32 * width, 32 - width);
            let top = word(start as usize / 32) >> (start % 32) << spare;
            // A narrow constant's other bits are those of its sign if it is a signed integer, and otherwise zeros.
            let is_signed = opcode == Op::TypeInt && kind.number(1) == Some(1);
            vec![if is_signed { (top as i32 >> spare) as u32 } else { top >> spare }]
        }
        _ => return None,
    };
    Some(editor.global(Op::Constant, number_type, &words))
}
