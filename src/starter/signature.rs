//! Reads the kernels of a source file, and what each does with its parameters, without compiling it.

use crate::c_source::Dialect;
use crate::c_source::syntax::{self, declared_name, is_assigned, walk, words};
use tree_sitter::Node;

pub struct DeclaredKernel {
    /// The name comes with its namespaces.
    pub name: String,
    /// Each of a template's parameters, and whether it is a type.
    pub template: Vec<(String, bool)>,
    pub parameters: Vec<DeclaredParameter>,
}

pub struct DeclaredParameter {
    pub name: String,
    /// This is the declaration as it is written, on one line.
    pub declared: String,
    /// This is its type, or the type that it points to, without qualifiers.
    pub base: String,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Value,
    Local,
    Input,
    Output,
    /// Read and written, or handed on to code that may do either.
    InPlace,
}

pub fn kernels(text: &str, dialect: Dialect) -> Vec<DeclaredKernel> {
    let (parsed, mut kernels) = (syntax::parse(text, dialect), Vec::new());
    walk(parsed.tree.root_node(), |node| {
        if node.kind() != "function_definition" {
            return !matches!(node.kind(), "struct_specifier" | "class_specifier");
        }
        // The blanked qualifiers lie before the node, or within its head.
        let head_end = node.child_by_field_name("declarator").map_or(node.end_byte(), |head| head.start_byte());
        let before = parsed.code[..node.start_byte()].trim_end().len();
        let qualifiers = parsed.qualifiers.iter().filter(|at| (before..head_end).contains(&at.start));
        let head = Vec::from_iter(qualifiers.map(|at| &text[at.clone()]));
        let is_kernel = if dialect.kernel_marks.is_empty() {
            words(&parsed.code[node.start_byte()..head_end]).all(|(_, word)| word != "static")
                && declared_name(node, &parsed.code) != Some("main")
        } else {
            dialect.kernel_marks.iter().any(|mark| head.contains(mark))
        };
        if is_kernel {
            kernels.extend(signature(node, &parsed, text));
        }
        false
    });
    kernels
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn signature(function: Node, parsed: &syntax::Parsed, text: &str) -> Option<DeclaredKernel> {
    let code = &parsed.code;
    let mut name = declared_name(function, code)?.to_owned();
    for outer in std::iter::successors(function.parent(), Node::parent) {
        if let Some(space) = outer.child_by_field_name("name").filter(|_| outer.kind() == "namespace_definition") {
            name = format!("{}::{name}", &code[space.byte_range()]);
        }
    }
    let template = function.parent().filter(|parent| parent.kind() == "template_declaration");
    let template = template.and_then(|template| template.child_by_field_name("parameters")).map(children);
    let template_parameter = |node: Node| {
        let (_, name) = words(code[node.byte_range()].split('=').next()?).last()?;
        Some((name.into(), node.kind().contains("type_parameter")))
    };
    let mut declarators = std::iter::successors(Some(function), |node| node.child_by_field_name("declarator"));
    let list = declarators.find_map(|node| node.child_by_field_name("parameters"))?;
    let body = function.child_by_field_name("body")?;
    let declared = children(list).into_iter().filter(|node| &code[node.byte_range()] != "void");
    Some(DeclaredKernel {
        name,
        template: template.into_iter().flatten().filter_map(template_parameter).collect(),
        parameters: declared.enumerate().map(|(at, node)| parameter(at, node, body, parsed, text)).collect(),
    })
}

fn parameter(number: usize, node: Node, body: Node, parsed: &syntax::Parsed, text: &str) -> DeclaredParameter {
    let code = &parsed.code;
    let from = node.prev_sibling().map_or(node.start_byte(), |comma| comma.end_byte());
    let qualifiers = parsed.qualifiers.iter().filter(|at| (from..node.start_byte()).contains(&at.start));
    let declared: Vec<_> =
        qualifiers.map(|at| &text[at.clone()]).chain(code[node.byte_range()].split_whitespace()).collect();
    let has =
        |wanted: &[&str]| declared.iter().take_while(|word| !word.starts_with('*')).any(|word| wanted.contains(word));
    let name = declared_name(node, code).map_or_else(|| format!("unnamed{number}"), Into::into);
    let role = match () {
        () if !code[node.byte_range()].contains(['*', '[']) => Role::Value,
        () if has(&["__local", "local", "LOCAL_MEM"]) => Role::Local,
        () if has(&["__constant", "constant", "CONSTANT_MEM"]) => Role::Input,
        () if words(code[node.byte_range()].split('*').next().unwrap_or_default()).any(|(_, word)| word == "const") => {
            Role::Input
        }
        () => role_in(body, &name, code),
    };
    let base = node.child_by_field_name("type").map_or("", |base| &code[base.byte_range()]);
    DeclaredParameter {
        name,
        declared: declared.join(" "),
        base: Vec::from_iter(base.split_whitespace()).join(" "),
        role,
    }
}

/// Finds what a function's body does through a pointer that is not `const`.
fn role_in<'t>(body: Node<'t>, name: &str, code: &str) -> Role {
    let (mut reads, mut writes) = (false, false);
    walk(body, |node| {
        if node.kind() == "identifier" && &code[node.byte_range()] == name {
            let element = node
                .parent()
                .filter(|parent| parent.kind() == "subscript_expression" || code[parent.byte_range()].starts_with('*'));
            let field = |node: &Node<'t>| node.parent().filter(|parent| parent.kind() == "field_expression");
            let element = std::iter::successors(element, field).last();
            let user = element.and_then(|element| element.parent());
            let operator = user.and_then(|user| user.child_by_field_name("operator")).map(|operator| operator.kind());
            let (read, written) = match (element.map(is_assigned), user.map(|user| user.kind())) {
                (Some(true), _) => (operator != Some("="), true),
                (None, _) | (_, Some("update_expression" | "pointer_expression")) => (true, true),
                _ => (true, false),
            };
            reads |= read;
            writes |= written;
        }
        true
    });
    match (reads, writes) {
        (_, false) => Role::Input,
        (false, true) => Role::Output,
        (true, true) => Role::InPlace,
    }
}
