//! Drafts specs for a file in a language of the C family. Names come from its declarations, and types from its compiler.

mod compiler;
mod draft;
mod kernels;
mod preprocess;

use super::DraftRequest;
use super::tables::Drafted;
use crate::c_source::{Dialect, Tokens, without_directives};
use crate::job::Build;

pub fn read(request: &DraftRequest, mut build: Build, dialect: Dialect) -> Drafted {
    let (piece, mut drafted) = (build.pieces[0].clone(), Drafted::default());
    let source = preprocess::preprocess(request, piece.text(), dialect, &mut drafted);
    let (own, whole) = (Tokens::new(&source.own), Tokens::new(&source.whole));
    // Some files only include the header that has their kernels.
    let tokens = if kernels::names(&own, dialect).is_empty() { &whole } else { &own };
    let (kernels, refusals) = kernels::read(tokens, dialect);
    drafted.remarks.extend(refusals.iter().map(|(name, reason)| format!("`{name}` has no draft: {reason}")));

    let mut hidden = kernels::names(&Tokens::new(&without_directives(piece.text())), dialect);
    hidden.retain(|name| !dialect.kernel_marks.is_empty() && !kernels::names(tokens, dialect).contains(name));
    let advice = "an #if leaves it out, or a macro renames it; give --define";
    drafted.remarks.extend(hidden.iter().map(|name| format!("`{name}` has no draft: {advice}")));

    if source.whole.contains("__constant__") {
        drafted.remarks.push("each `__constant__` variable that the host fills needs an array with `symbol`".into());
    }

    build.include.clone_from(&drafted.include);
    let mut file = draft::File::new(&source.whole, build.language, dialect, request.macros);
    if !kernels.is_empty() {
        match compiler::signatures(build, &kernels, tokens, &mut file.macros, request.cache) {
            Ok(signatures) => file.signatures = signatures,
            Err(error) => {
                drafted.remarks.push(format!("types are told from their names, since it does not compile: {error}"))
            }
        }
    }
    drafted.specs = kernels.iter().map(|kernel| (kernel.name.clone(), file.draft(kernel))).collect();
    drafted
}
