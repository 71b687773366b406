//! Finds what a function does through a pointer, following it into local copies and into the functions that it calls.

use super::unit::Unit;
use crate::c_source::syntax::{children, declared_name, is_assigned, walk};
use crate::starter::tables::Role;
use std::ops::Range;
use tree_sitter::Node;

/// Built-in functions whose names start with these only read through a pointer, or only write through it.
const LOADS: [&str; 8] = ["vload", "__ld", "_mm_load", "_mm256_load", "_mm512_load", "vld1", "load_", "prefetch"];
const STORES: [&str; 8] = ["vstore", "__st", "_mm_store", "_mm256_store", "_mm512_store", "vst1", "store_", "memset"];
/// These write through their first argument, and read through the others.
const COPIES: [&str; 4] = ["memcpy", "memmove", "async_work_group_copy", "__pipeline_memcpy_async"];
const DEEPEST_CALL: usize = 6;

#[derive(Default)]
pub struct Accesses<'a> {
    /// This is the offset at which each read happens.
    reads: Vec<usize>,
    /// Each write hides the memory's first contents from the reads in this range of offsets.
    writes: Vec<Vec<Range<usize>>>,
    /// The pointer is cast to these types.
    pub casts: Vec<Node<'a>>,
}

/// What an expression stands for, on the way from a pointer's name to its use.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Pointer,
    Element,
}

impl<'a> Accesses<'a> {
    /// `name` is that of a variable, or of a struct's field.
    pub fn within(function: Node<'a>, name: &'a str, unit: &Unit<'a>) -> Self {
        Self::at_depth(function, name, unit, 0)
    }

    fn at_depth(function: Node<'a>, name: &'a str, unit: &Unit<'a>, depth: usize) -> Self {
        let (mut accesses, mut names) = (Self::default(), vec![name]);
        walk(function.child_by_field_name("body").unwrap_or(function), |node| {
            if names.contains(&unit.code(node)) {
                let start = match node.kind() {
                    "identifier" => Some(node),
                    "field_identifier" if unit.code(node) == name => node.parent(),
                    _ => None,
                };
                names.extend(start.and_then(|start| accesses.follow(start, unit, depth)));
            }
            true
        });
        accesses
    }

    pub fn role(&self) -> Role {
        let is_hidden = |read: &usize| self.writes.iter().flatten().any(|after| after.contains(read));
        Role::of(!self.reads.iter().all(is_hidden), !self.writes.is_empty())
    }

    /// Climbs from a pointer to what is done with it. Returns the name of a variable that it is copied to.
    fn follow(&mut self, mut node: Node<'a>, unit: &Unit<'a>, depth: usize) -> Option<&'a str> {
        let mut meaning = Meaning::Pointer;
        loop {
            let parent = node.parent()?;
            let operator = parent.child_by_field_name("operator").map_or("", |operator| operator.kind());
            let is_field = |name| parent.child_by_field_name(name) == Some(node);
            meaning = match (parent.kind(), meaning) {
                ("parenthesized_expression", _) => meaning,
                ("subscript_expression", _) if is_field("argument") => Meaning::Element,
                ("field_expression", _) => Meaning::Element,
                ("pointer_expression", _) if operator == "*" => Meaning::Element,
                ("pointer_expression", _) => Meaning::Pointer,
                ("cast_expression", Meaning::Pointer) => {
                    self.casts.extend(parent.child_by_field_name("type"));
                    meaning
                }
                ("binary_expression", Meaning::Pointer) if matches!(operator, "+" | "-") => meaning,
                ("update_expression", Meaning::Pointer) => meaning,
                ("conditional_expression", Meaning::Pointer) if !is_field("condition") => meaning,
                ("argument_list", _) => return self.follow_call(node, meaning, unit, depth),
                ("init_declarator", _) if is_field("value") => {
                    let is_reference = parent.named_child(0).is_some_and(|left| left.kind() == "reference_declarator");
                    match meaning {
                        Meaning::Pointer => return declared_name(parent, &unit.parsed.code),
                        Meaning::Element => self.add(if is_reference { Role::InPlace } else { Role::Input }, parent),
                    }
                    return None;
                }
                ("assignment_expression", Meaning::Pointer) if is_field("right") => {
                    return declared_name(parent.child_by_field_name("left")?, &unit.parsed.code);
                }
                (_, Meaning::Pointer) | ("sizeof_expression", _) => return None,
                (kind, Meaning::Element) => {
                    let role = match is_assigned(node) {
                        true if operator == "=" => Role::Output,
                        false if kind != "update_expression" => Role::Input,
                        _ => Role::InPlace,
                    };
                    self.add(role, parent);
                    return None;
                }
            };
            node = parent;
        }
    }

    fn follow_call(&mut self, argument: Node<'a>, meaning: Meaning, unit: &Unit<'a>, depth: usize) -> Option<&'a str> {
        let (list, call) = (argument.parent()?, argument.parent()?.parent()?);
        let callee = call.child_by_field_name("function").and_then(|callee| declared_name(callee, &unit.parsed.code));
        let (callee, position) = (callee.unwrap_or_default(), children(list).iter().position(|&it| it == argument)?);
        if meaning == Meaning::Pointer && callee.ends_with("_cast") {
            return self.follow(call, unit, depth);
        }
        let definition = unit.named(callee).find(|node| node.kind() == "function_definition");
        let parameter = definition.and_then(|definition| unit.parameters(definition).get(position).copied());
        let name = parameter.and_then(|parameter| declared_name(parameter, &unit.parsed.code));
        let declared = parameter.map_or("", |parameter| unit.code(parameter));
        let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| callee.starts_with(prefix));
        let role = match definition.zip(name) {
            _ if declared.starts_with("const ") => Role::Input,
            _ if meaning == Meaning::Element && declared.contains('&') => Role::InPlace,
            _ if meaning == Meaning::Element => Role::Input,
            Some((definition, name)) if depth < DEEPEST_CALL => {
                let inner = Self::at_depth(definition, name, unit, depth + 1);
                self.casts.extend(&inner.casts);
                inner.role()
            }
            _ if starts_with_any(&LOADS) => Role::Input,
            _ if starts_with_any(&STORES) => Role::Output,
            _ if COPIES.contains(&callee) => Role::of(position > 0, position == 0),
            // An atomic function, for one, may read what other work items would have written.
            _ => {
                self.reads.push(0);
                Role::InPlace
            }
        };
        self.add(role, call);
        None
    }

    /// An expression reads as it starts, and writes as it ends.
    fn add(&mut self, role: Role, expression: Node) {
        if role != Role::Output {
            self.reads.push(expression.start_byte());
        }
        if role == Role::Input {
            return;
        }
        // The write has not happened in the `else` of an `if` that holds it.
        let (mut after, mut from) = (Vec::new(), expression.end_byte());
        for outer in std::iter::successors(Some(expression), Node::parent) {
            if let Some(other) = outer.child_by_field_name("alternative").filter(|other| other.start_byte() >= from) {
                after.push(from..other.start_byte());
                from = other.end_byte();
            }
        }
        after.push(from..usize::MAX);
        self.writes.push(after);
    }
}
