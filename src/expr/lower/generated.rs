//! Arrays whose `init` is a command.

use super::contents;
use crate::expr::{Error, Layout, Literal, NodeId, Result, Scope, Span};
use crate::tensor::{Element, Tensor};
use std::sync::Arc;

/// What a program outside the spec is given: arrays as they are before the first launch, and the case's values.
pub struct Given {
    pub arrays: Vec<(String, Arc<Tensor>)>,
    pub values: Vec<(String, Literal)>,
}

/// A command, and the array that it is run for.
pub struct CommandRequest<'a> {
    pub words: &'a [String],
    pub span: Span,
    pub name: &'a str,
    pub element: &'a Element,
    pub given: &'a Given,
}

/// Runs a command, and returns the array that it wrote: one tensor, or one for each field of a struct.
pub type CommandRunner<'a> = &'a (dyn Fn(CommandRequest) -> std::result::Result<Vec<Tensor>, String> + Sync);

/// Returns one node for each leaf of the array `name`, as the command makes it. There are none where no data is
/// made.
pub fn generated<'a>(
    scope: &mut Scope<'a>,
    name: &'a str,
    words: &[String],
    span: Span,
    layout: &Layout,
) -> Result<Vec<NodeId>> {
    let Some(run) = scope.commands else { return Ok(Vec::new()) };
    // The command is given all that does not depend on its own result.
    scope.withheld.push(name);
    let mut given = scope.given();
    scope.withheld.pop();
    if given.values.iter().all(|(own, _)| own != "seed") {
        given.values.push(("seed".into(), Literal::Int((scope.seed >> 32).into())));
    }
    let request = CommandRequest { words, span, name, element: &layout.element, given: &given };
    let tensors = run(request).map_err(|message| Error::new(span, message))?;
    contents::read_back(scope, tensors, layout, span)
}
