//! Parses Python with tree-sitter, and tells Triton's kernels from other functions. Nothing here runs any Python.

use crate::c_source::syntax::{children, walk};
use tree_sitter::{Node, Parser, Tree};

pub fn parse(text: &str) -> Tree {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_python::LANGUAGE.into()).expect("the grammar suits this version of tree-sitter");
    parser.parse(text, None).expect("a parser that has a grammar gives a tree")
}

/// Lists the nodes of a kind under `root`, in the order of the text.
pub fn find_all<'t>(root: Node<'t>, kind: &str) -> Vec<Node<'t>> {
    let mut found = Vec::new();
    walk(root, |node| {
        if node.kind() == kind {
            found.push(node);
        }
        true
    });
    found
}

/// Returns the text of one of a node's fields, which is empty where the node lacks it.
pub fn field<'a>(node: Node, name: &str, text: &'a str) -> &'a str {
    node.child_by_field_name(name).map_or("", |child| &text[child.byte_range()])
}

/// Returns the name of the function that a call calls, without its module or object.
pub fn callee<'a>(call: Node, text: &'a str) -> &'a str {
    field(call, "function", text).rsplit('.').next().unwrap_or_default()
}

/// Lists the items of a list, a tuple or a call's arguments, without the comments between them.
pub fn items(list: Node) -> Vec<Node> {
    children(list).into_iter().filter(|item| item.kind() != "comment").collect()
}

pub fn arguments(call: Node) -> Vec<Node> {
    call.child_by_field_name("arguments").map(items).unwrap_or_default()
}

/// Finds the value that a call gives a parameter, by its name or else by its position.
pub fn argument<'t>(call: Node<'t>, position: usize, name: &str, text: &str) -> Option<Node<'t>> {
    let (named, positional): (Vec<Node>, Vec<Node>) =
        arguments(call).iter().partition(|it| it.kind() == "keyword_argument");
    let by_name = named.into_iter().find(|&keyword| field(keyword, "name", text) == name);
    by_name.and_then(|keyword| keyword.child_by_field_name("value")).or(positional.get(position).copied())
}

pub fn decorators(function: Node) -> Vec<Node> {
    let decorated = function.parent().filter(|parent| parent.kind() == "decorated_definition");
    decorated.into_iter().flat_map(children).filter(|part| part.kind() == "decorator").collect()
}

/// Tells whether a node defines a function under `@triton.jit`.
pub fn is_jit(node: Node, text: &str) -> bool {
    let name = |decorator: &Node| text[decorator.byte_range()].split('(').next()?.rsplit(['.', '@']).next();
    node.kind() == "function_definition" && decorators(node).iter().any(|it| name(it).map(str::trim) == Some("jit"))
}
