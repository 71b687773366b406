//! Specialises a build for one launch, so that its kernel loads and stores connected arrays through transformations.
//! The kernel needs no marking: `x[i]` and `y[i] = v` become calls, and any other use of such a pointer is refused.

mod accessors;
mod rewrite;

use super::Direction;
use super::connect::Fused;
use super::{Argument, Build, Feature, Piece};
use crate::expr::{Error, Layout, Result, Span};
use crate::tensor::Scalar;
use accessors::Accessors;
use rewrite::Pointer;

/// Returns what is passed in place of a connected pointer: how far the kernel has moved it, in elements.
pub fn no_offset() -> Argument {
    Argument::scalar(Scalar::I64, &0i64.to_le_bytes())
}

/// `connected` has each argument's position. Returns the arguments that the kernel now takes after its own.
pub(super) fn fuse(
    build: &mut Build,
    kernel: &str,
    connected: &[(usize, &Fused)],
    layouts: &[Layout],
    launch: Span,
) -> Result<Vec<Argument>> {
    if let Some(reason) = build.language.lacks(Feature::Transformations) {
        let message = format!("{reason}, and `{kernel}` is in {}", build.language);
        return Err(Error::new(connected[0].1.span, message));
    }
    let mut accessors = Accessors::new(layouts);
    let pointer = |&(position, fused): &(usize, &Fused)| Pointer {
        position,
        size: fused.element.size(),
        load: accessors.of_fused(fused, Direction::Load),
        store: accessors.of_fused(fused, Direction::Store),
    };
    let pointers: Vec<_> = connected.iter().map(pointer).collect();
    let mut is_found = false;
    for piece in &mut build.pieces {
        let rewritten = rewrite::rewrite(piece.text(), kernel, &pointers).map_err(|refusal| {
            let (_, fused) = connected[refusal.pointer];
            let line = piece.first_line + piece.text()[..refusal.offset].matches('\n').count();
            let place = format!("{}:{line}", piece.path.display());
            Error::new(fused.span, format!("`{}` cannot be connected: at {place}, {}", fused.name, refusal.reason))
        })?;
        if let Some(text) = rewritten {
            piece.set_text(&text);
            is_found = true;
        }
    }
    if !is_found {
        let message =
            format!("to be connected, `{kernel}` must be defined in the source itself, not in a header or macro");
        return Err(Error::new(launch, message));
    }
    let (text, arguments) = accessors.finish();
    let path = build.pieces[0].path.with_file_name("[[connect]]");
    build.pieces.insert(0, Piece::from_text(path, &text));
    Ok(arguments)
}
