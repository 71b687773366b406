//! Lets a binding run on into its guard band, though the shader asks for the buffer's length.
//! Drivers drop a write past the end of a binding, so one that ended with its array would hide every overrun.

use super::spirv::{Module, Operands, encode};
use rspirv::dr::Instruction;
use rspirv::spirv::{Decoration, Op};
use rustc_hash::FxHashMap;

/// A guard band has room for this many bytes after the padding of an array's last item.
const WIDEST_MARGIN: u32 = 2048;

/// Maps a set and a binding to the bytes that must be bound past the end of its array.
pub type Margins = FxHashMap<(u32, u32), u32>;

/// Returns a module that takes a margin off each length that it asks for, or `None` where it asks for none.
pub fn with_margins(module: &Module) -> Option<(Module, Margins)> {
    let arrays: Vec<_> = module.all(Op::ArrayLength).map(|query| array_of(module, query)).collect::<Option<_>>()?;
    if arrays.is_empty() {
        return None;
    }
    let mut margins = Margins::default();
    for &(binding, _) in &arrays {
        let strides = arrays.iter().filter(|(own, _)| *own == binding).map(|&(_, stride)| stride);
        let is_whole_items = |bytes: &u32| strides.clone().all(|stride| bytes.is_multiple_of(stride));
        margins.insert(binding, (0..=WIDEST_MARGIN).rfind(is_whole_items)?);
    }

    // Each query gets two new ids: one for its margin in items, and one for the length of its whole binding.
    let mut new_ids = module.bound()..u32::MAX;
    let (mut constants, mut replacements) = (Vec::new(), Vec::new());
    for (query, (binding, stride)) in module.all(Op::ArrayLength).zip(arrays) {
        let (integer, margin, whole, mut code) = (query.result_type?, new_ids.next()?, new_ids.next()?, Vec::new());
        encode(&mut constants, Op::Constant, &[integer, margin, margins[&binding].checked_div(stride)?]);
        encode(&mut code, Op::ArrayLength, &[integer, whole, query.id(0)?, query.number(1)?]);
        encode(&mut code, Op::ISub, &[integer, query.result_id?, whole, margin]);
        replacements.push(code);
    }
    let (mut words, mut replacements) = (module.header(new_ids.start), replacements.into_iter());
    for (instruction, own) in module.encoded() {
        match instruction.class.opcode {
            Op::ArrayLength => words.extend(replacements.next()?),
            Op::Function => words.extend(constants.drain(..).chain(own.iter().copied())),
            _ => words.extend(own),
        }
    }
    Some((Module::from_words(words).ok()?, margins))
}

/// Returns the set and the binding of the array whose length is asked for, and the bytes of each of its items.
fn array_of(module: &Module, query: &Instruction) -> Option<((u32, u32), u32)> {
    let variable = query.id(0)?;
    let pointer = module.definition(module.definition(variable)?.result_type?)?;
    let array = module.definition(pointer.id(1)?)?.id(query.number(1)? as usize)?;
    let set = module.decoration(variable, None, Decoration::DescriptorSet).unwrap_or(0);
    let binding = module.decoration(variable, None, Decoration::Binding)?;
    Some(((set, binding), module.decoration(array, None, Decoration::ArrayStride)?))
}
