//! Lets a binding run on into its guard band, though the shader asks for the buffer's length.
//! Drivers drop a write past the end of a binding, so one that ended with its array would hide every overrun.

use super::editor::Editor;
use super::spirv::{SpirvModule, SpirvOperands};
use rspirv::dr::Instruction;
use rspirv::spirv::{Decoration, Op};
use rustc_hash::FxHashMap;

/// A guard band has room for this many bytes after the padding of an array's last item.
const WIDEST_MARGIN: u32 = 2048;

/// Maps a set and a binding to the bytes that must be bound past the end of its array.
pub type BindingMargins = FxHashMap<(u32, u32), u32>;

/// Returns a module that takes a margin off each length that it asks for, or `None` where it asks for none.
pub fn with_margins(module: &SpirvModule) -> Option<(SpirvModule, BindingMargins)> {
    let arrays: Vec<_> = module.all(Op::ArrayLength).map(|query| array_of(module, query)).collect::<Option<_>>()?;
    if arrays.is_empty() {
        return None;
    }
    let mut margins = BindingMargins::default();
    for &(binding, _) in &arrays {
        let strides = arrays.iter().filter(|(own, _)| *own == binding).map(|&(_, stride)| stride);
        let is_whole_items = |bytes: &u32| strides.clone().all(|stride| bytes.is_multiple_of(stride));
        margins.insert(binding, (0..=WIDEST_MARGIN).rfind(is_whole_items)?);
    }

    let mut editor = Editor::new(module);
    let queries = module.instructions.iter().enumerate().filter(|(_, query)| query.class.opcode == Op::ArrayLength);
    for ((position, query), (binding, stride)) in queries.zip(arrays) {
        let integer = query.result_type?;
        let margin = editor.global(Op::Constant, integer, &[margins[&binding].checked_div(stride)?]);
        let whole = editor.value(Op::ArrayLength, integer, &[query.id(0)?, query.number(1)?]);
        editor.emit(Op::ISub, &[integer, query.result_id?, whole, margin]);
        editor.replace(position, &[]);
    }
    Some((editor.finish()?, margins))
}

/// Returns the set and the binding of the array whose length is asked for, and the bytes of each of its items.
fn array_of(module: &SpirvModule, query: &Instruction) -> Option<((u32, u32), u32)> {
    let variable = query.id(0)?;
    let pointer = module.pointer_type_of(variable)?;
    let array = module.definition(pointer.id(1)?)?.id(query.number(1)? as usize)?;
    let set = module.decoration(variable, None, Decoration::DescriptorSet).unwrap_or(0);
    let binding = module.decoration(variable, None, Decoration::Binding)?;
    Some(((set, binding), module.decoration(array, None, Decoration::ArrayStride)?))
}
