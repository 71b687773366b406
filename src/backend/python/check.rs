//! Holds a call against a Python source without running it. What only running could tell is left for the test.

use crate::backend::Result;
use crate::expr::suggestion;
use crate::job::{Build, Launch, Piece};
use crate::outcome::{Cause, Fault};
use crate::python_source::{decorators, field, find_all, is_jit, items, parse};
use tree_sitter::{Node, Tree};

pub struct ParsedSource {
    text: String,
    tree: Tree,
}

/// One of a function's parameters, apart from `*args` and `**kwargs`.
struct Parameter<'a> {
    name: &'a str,
    is_positional: bool,
    has_default: bool,
}

impl ParsedSource {
    pub fn new(build: &Build) -> Result<Self> {
        build.pieces.iter().try_for_each(check_syntax)?;
        let text = build.source();
        Ok(Self { tree: parse(&text), text })
    }

    pub fn check_call(&self, launch: &Launch) -> Result<()> {
        self.mismatch(launch).map_or(Ok(()), |message| Err(Fault::new(Cause::Launch, message).at(launch.span)))
    }

    fn mismatch(&self, launch: &Launch) -> Option<String> {
        let (root, text, name) = (self.tree.root_node(), &self.text, &launch.entry.name);
        let uses =
            Vec::from_iter(find_all(root, "identifier").into_iter().filter(|word| text[word.byte_range()] == *name));
        if uses.is_empty() && find_all(root, "wildcard_import").is_empty() {
            let functions = find_all(root, "function_definition").into_iter();
            let names = Vec::from_iter(functions.map(|function| field(function, "name", text)));
            return Some(format!("the source has no function `{name}`{}", suggestion(name, &names)));
        }
        // A name that is bound twice, or in some other way, could stand for anything.
        let is_read = |user: &Node| ["call", "subscript", "attribute"].contains(&user.kind());
        let [function] = Vec::from_iter(uses.iter().filter_map(Node::parent).filter(|user| !is_read(user)))[..] else {
            return None;
        };
        let (is_kernel, decorators) = (is_jit(function, text), decorators(function).len());
        if function.kind() != "function_definition" || decorators > usize::from(is_kernel) {
            return None;
        }
        match (is_kernel, launch.grid.local.is_some()) {
            (true, false) => Some(format!("`{name}` is a Triton kernel, so its launch needs `groups`")),
            (false, true) => Some(format!("`{name}` is not a Triton kernel, so its launch takes no `groups`")),
            _ => self.unbound(function.child_by_field_name("parameters")?, launch, is_kernel),
        }
    }

    /// Says why the arguments do not suit the parameters. A kernel also takes options by name, such as `num_warps`.
    fn unbound(&self, list: Node, launch: &Launch, is_kernel: bool) -> Option<String> {
        let (mut parameters, mut is_positional) = (Vec::new(), true);
        let (mut takes_any_count, mut takes_any_name) = (false, is_kernel);
        for item in items(list) {
            let written = &self.text[item.byte_range()];
            match written.split([':', '=']).next()?.trim() {
                "/" => {}
                stars if stars.starts_with("**") => takes_any_name = true,
                star if star.starts_with('*') => (takes_any_count, is_positional) = (star != "*", false),
                name => {
                    parameters.push(Parameter { name, is_positional, has_default: item.kind().contains("default") })
                }
            }
        }
        let (function, given) = (&launch.entry.name, launch.arguments.len());
        let room = parameters.iter().filter(|parameter| parameter.is_positional).count();
        if given > room && !takes_any_count {
            return Some(format!("`{function}` takes {room} arguments by position, but the call has {given}"));
        }
        let (bound, rest) = parameters.split_at(given.min(room));
        for (name, _) in &launch.named {
            if bound.iter().any(|parameter| parameter.name == name) {
                return Some(format!("`{name}` is given by position and by name"));
            }
            if !takes_any_name && rest.iter().all(|parameter| parameter.name != name) {
                let names = Vec::from_iter(rest.iter().map(|parameter| parameter.name));
                return Some(format!("`{function}` has no parameter `{name}`{}", suggestion(name, &names)));
            }
        }
        let is_named = |parameter: &Parameter| launch.named.iter().any(|(name, _)| name == parameter.name);
        let missing = rest.iter().find(|parameter| !parameter.has_default && !is_named(parameter))?;
        Some(format!("the call of `{function}` gives no `{}`", missing.name))
    }
}

fn check_syntax(piece: &Piece) -> Result<()> {
    let tree = parse(piece.text());
    let mut node = tree.root_node();
    if !node.has_error() {
        return Ok(());
    }
    while let Some(inner) = node.children(&mut node.walk()).find(Node::has_error) {
        node = inner;
    }
    let line = piece.first_line + node.start_position().row;
    Err(Fault::new(Cause::Build, format!("{}:{line}: this is not valid Python", piece.path.display())))
}
