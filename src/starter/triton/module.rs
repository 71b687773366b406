//! The functions of a Python file, and what its Triton kernels do through their pointers.

use crate::c_source::syntax::walk;
use crate::python_source::{argument, callee, field, find_all, is_jit, items};
use crate::starter::tables::Role;
use indexmap::IndexMap;
use std::collections::HashMap;
use tree_sitter::Node;

/// These return a pointer that is made from their first argument.
const POINTER_MAKERS: [&str; 5] =
    ["make_block_ptr", "make_tensor_descriptor", "advance", "multiple_of", "max_contiguous"];
const DEEPEST_CALL: usize = 6;

pub struct Module<'a> {
    pub text: &'a str,
    pub root: Node<'a>,
    /// These are the functions that a spec can call by name.
    pub functions: IndexMap<&'a str, Node<'a>>,
}

pub struct Parameter<'a> {
    pub name: &'a str,
    pub annotation: &'a str,
    pub has_default: bool,
    /// This is the parameter as it is written.
    pub declared: &'a str,
}

impl<'a> Module<'a> {
    pub fn new(root: Node<'a>, text: &'a str) -> Self {
        let mut functions = IndexMap::new();
        walk(root, |node| {
            if node.kind() == "function_definition" {
                functions.insert(field(node, "name", text), node);
            }
            !matches!(node.kind(), "function_definition" | "class_definition")
        });
        Self { text, root, functions }
    }

    pub fn code(&self, node: Node) -> &'a str {
        &self.text[node.byte_range()]
    }

    pub fn kernel(&self, name: &str) -> Option<Node<'a>> {
        self.functions.get(name).copied().filter(|&function| is_jit(function, self.text))
    }

    /// This leaves out `*args` and `**kwargs`.
    pub fn parameters(&self, function: Node<'a>) -> Vec<Parameter<'a>> {
        let describe = |node: Node| {
            let name = node.named_child(0).unwrap_or(node);
            let is_named = name.kind() == "identifier" && !node.kind().ends_with("splat_pattern");
            is_named.then(|| Parameter {
                name: self.code(name),
                annotation: field(node, "type", self.text),
                has_default: node.child_by_field_name("value").is_some(),
                declared: self.code(node),
            })
        };
        function.child_by_field_name("parameters").into_iter().flat_map(items).filter_map(describe).collect()
    }

    /// Lists each `kernel[grid](…)` and `kernel.warmup(…)` under a node, with its kernel.
    pub fn launches(&self, node: Node<'a>) -> Vec<(Node<'a>, Node<'a>)> {
        let launched = |call: Node<'a>| {
            let part = if callee(call, self.text) == "warmup" { "object" } else { "value" };
            self.kernel(field(call.child_by_field_name("function")?, part, self.text))
        };
        find_all(node, "call").into_iter().filter_map(|call| Some((call, launched(call)?))).collect()
    }

    /// Finds what a kernel does through each of its parameters that is a pointer.
    pub fn pointers(&self, kernel: Node<'a>) -> HashMap<&'a str, Role> {
        self.pointers_at_depth(kernel, 0)
    }

    fn pointers_at_depth(&self, kernel: Node<'a>, depth: usize) -> HashMap<&'a str, Role> {
        // Each name leads to the parameter that it was made from.
        let mut origins: HashMap<_, _> = self.parameters(kernel).iter().map(|it| (it.name, it.name)).collect();
        let mut roles = HashMap::new();
        let mut nodes = [find_all(kernel, "assignment"), find_all(kernel, "call")].concat();
        nodes.sort_by_key(|node| (node.end_byte(), node.kind() == "assignment"));
        for node in nodes {
            if node.kind() == "assignment" {
                if let Some(origin) = node.child_by_field_name("right").and_then(|right| self.origin(right, &origins)) {
                    origins.insert(field(node, "left", self.text), origin);
                }
                continue;
            }
            for (pointer, role) in self.accesses(node, depth) {
                let Some(origin) = self.origin(pointer, &origins) else { continue };
                // Whatever follows a first write, the array's first contents are not needed.
                let held = roles.entry(origin).or_insert(role);
                if *held == Role::Input && role != Role::Input {
                    *held = Role::InPlace;
                }
            }
        }
        roles
    }

    /// Lists the pointers that a call reads or writes through.
    fn accesses(&self, call: Node<'a>, depth: usize) -> Vec<(Node<'a>, Role)> {
        let role = match callee(call, self.text) {
            "load" => Role::Input,
            "store" => Role::Output,
            name if name.starts_with("atomic_") => Role::InPlace,
            name => {
                let helper = self.kernel(name).filter(|_| depth < DEEPEST_CALL);
                return helper.map_or(Vec::new(), |helper| self.handed_to(call, helper, depth + 1));
            }
        };
        // A tensor descriptor has these as methods.
        let object = call.child_by_field_name("function").and_then(|function| function.child_by_field_name("object"));
        object.into_iter().chain(argument(call, 0, "pointer", self.text)).map(|pointer| (pointer, role)).collect()
    }

    /// Lists the arguments of a call that `kernel` uses as pointers.
    pub fn handed_to(&self, call: Node<'a>, kernel: Node<'a>, depth: usize) -> Vec<(Node<'a>, Role)> {
        let roles = self.pointers_at_depth(kernel, depth);
        let handed = |(position, parameter): (usize, &Parameter)| {
            Some((argument(call, position, parameter.name, self.text)?, *roles.get(parameter.name)?))
        };
        self.parameters(kernel).iter().enumerate().filter_map(handed).collect()
    }

    /// Finds the name that a pointer is made from, which is taken to be the first term of any sum.
    pub fn origin(&self, mut node: Node<'a>, origins: &HashMap<&'a str, &'a str>) -> Option<&'a str> {
        while node.kind() != "identifier" {
            node = match node.kind() {
                "binary_operator" if matches!(field(node, "operator", self.text), "+" | "-") => node.named_child(0),
                "parenthesized_expression" | "subscript" | "attribute" => node.named_child(0),
                "call" if POINTER_MAKERS.contains(&callee(node, self.text)) => argument(node, 0, "base", self.text),
                "call" => node.child_by_field_name("function"),
                _ => None,
            }?;
        }
        origins.get(self.code(node)).copied()
    }
}
