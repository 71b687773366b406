//! Makes a shader tell when lavapipe has cut its loops short.
//!
//! That driver gives all the loops of a shader one allowance of iterations. Once it is spent, each loop ends after one
//! iteration, with no error. So a short loop after the shader's own code shows whether that has happened.

use super::editor::{Editor, LISTS_ALL_VARIABLES};
use super::spirv::SpirvModule;
use rspirv::spirv::{Decoration, Op, StorageClass};

/// Returns `None` for a module with no loops. The result takes one more storage buffer, at `binding` of set 0, which
/// must hold all ones. It writes to that buffer if its loops were cut.
pub fn with_loop_alarm(module: &SpirvModule, entry_point: &str, binding: u32) -> Option<SpirvModule> {
    module.all(Op::LoopMerge).next()?;
    let mut editor = Editor::new(module);
    let (integer, [zero, one, three]) = (editor.integer, [0, 1, 3].map(|value| editor.constant(value)));

    // The driver would delete an endless loop that has no effect, so each iteration gets one.
    let iterations = editor.variable(StorageClass::Private, integer, Some(zero));
    for (position, (instruction, own)) in module.encoded().enumerate() {
        if instruction.class.opcode == Op::LoopMerge {
            let so_far = editor.value(Op::Load, integer, &[iterations]);
            let next = editor.value(Op::IAdd, integer, &[so_far, one]);
            editor.emit(Op::Store, &[iterations, next]);
            editor.replace(position, own);
        }
    }

    let (class, mark) = match module.version >= LISTS_ALL_VARIABLES {
        true => (StorageClass::StorageBuffer, Decoration::Block),
        false => (StorageClass::Uniform, Decoration::BufferBlock),
    };
    let block = editor.new_type(Op::TypeStruct, &[integer, integer]);
    editor.decorate(block, mark, &[]);
    editor.place_member(block, 0, 0);
    editor.place_member(block, 1, 4);
    let (buffer, pointer) = (editor.variable(class, block, None), editor.pointer_type(class, integer));
    editor.decorate(buffer, Decoration::DescriptorSet, &[0]);
    editor.decorate(buffer, Decoration::Binding, &[binding]);

    let probe = |editor: &mut Editor| {
        // This comes to 2, which the driver cannot know, so it cannot unroll the loop.
        let first_word = editor.value(Op::AccessChain, pointer, &[buffer, zero]);
        let all_ones = editor.value(Op::Load, integer, &[first_word]);
        let wanted = editor.value(Op::IAdd, integer, &[all_ones, three]);
        let reached = editor.count([zero, wanted, one], |_, _| Some(()))?;
        let (is_cut, alarm, end) =
            (editor.value(Op::INotEqual, editor.truth, &[reached, wanted]), editor.id(), editor.id());
        editor.emit(Op::SelectionMerge, &[end, 0]);
        editor.emit(Op::BranchConditional, &[is_cut, alarm, end]);
        editor.emit(Op::Label, &[alarm]);
        let second_word = editor.value(Op::AccessChain, pointer, &[buffer, one]);
        let total = editor.value(Op::Load, integer, &[iterations]);
        editor.emit(Op::Store, &[second_word, total]);
        editor.emit(Op::Branch, &[end]);
        editor.emit(Op::Label, &[end]);
        Some(())
    };
    editor.wrap(module.entry_point(entry_point)?, |_| Some(()), probe)
}
