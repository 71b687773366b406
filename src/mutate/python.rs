//! The definitions in a Python file, and the bugs that can be planted in them.

use super::bugs::{BOUNDS, Bug, Kind, OPERATORS, another_number, partner};
use super::outline::{Item, Outline};
use crate::c_source::syntax::walk;
use crate::python_source::{self, arguments, callee, field, is_jit};
use tree_sitter::Node;

const MORE_OPERATORS: &[(&str, &str)] = &[("//", "*"), ("**", "*")];
const LOGIC: &[(&str, &str)] = &[("and", "or"), ("or", "and")];
#[rustfmt::skip]
const FUNCTIONS: &[(&str, &str)] = &[
    ("min", "max"), ("minimum", "maximum"), ("argmin", "argmax"), ("sin", "cos"), ("floor", "ceil"), ("exp", "exp2"),
    ("log", "log2"), ("sqrt", "rsqrt"), ("atomic_min", "atomic_max"),
];
/// These functions only check, print, or give the compiler a hint.
const INERT_CALLS: &[&str] = &["print", "device_print", "static_print", "device_assert", "static_assert", "assume"];
/// These arguments choose how the work is done, and any value is right.
const INERT_KEYWORDS: &[&str] = &["num_stages", "num_warps", "loop_unroll_factor"];

pub fn outline(text: &str) -> Outline {
    let (tree, mut items) = (python_source::parse(text), Vec::new());
    // `torch.autograd.grad` calls the methods that are named `backward`.
    items.push(Item::named("grad", ["backward"]));
    walk(tree.root_node(), |node| {
        let is_within = |kind| std::iter::successors(node.parent(), Node::parent).any(|outer| outer.kind() == kind);
        let is_global = || !is_within("function_definition") && !is_within("class_definition");
        let name = match node.kind() {
            "function_definition" if stands_alone(node, text) => field(node, "name", text),
            "function_definition" | "class_definition" if is_global() => field(node, "name", text),
            "assignment" if is_global() => field(node, "left", text),
            "aliased_import" => field(node, "alias", text),
            _ => return true,
        };
        items.push(item(name, node, text));
        true
    });
    Outline::of_items(items)
}

/// Tells whether a function is reached only by its own name, though a class or another function may hold it.
fn stands_alone(node: Node, text: &str) -> bool {
    is_jit(node, text) || (node.kind() == "function_definition" && field(node, "name", text) == "backward")
}

fn item(name: &str, definition: Node, text: &str) -> Item {
    let (mut mentions, mut bugs) = (Vec::new(), Vec::new());
    walk(definition, |node| {
        if node.kind() == "identifier" {
            mentions.push(&text[node.byte_range()]);
        }
        node == definition || !stands_alone(node, text)
    });
    // A global's value is as a rule a size to tune, so only bodies get bugs.
    if let Some(body) = definition.child_by_field_name("body") {
        walk(body, |node| {
            let is_live = !is_inert(node, text) && !stands_alone(node, text);
            if is_live {
                bugs.extend(at(node, text));
            }
            is_live
        });
    }
    Item::named(name, mentions).with_bugs(bugs, !is_jit(definition, text))
}

fn is_inert(node: Node, text: &str) -> bool {
    match node.kind() {
        "assert_statement" | "raise_statement" | "decorator" | "parameters" | "type" | "string" => true,
        "keyword_argument" => INERT_KEYWORDS.contains(&field(node, "name", text)),
        "expression_statement" => node.named_child(0).is_some_and(|call| INERT_CALLS.contains(&callee(call, text))),
        _ => false,
    }
}

fn at(node: Node, text: &str) -> Option<Bug> {
    let (old, part) = (|node: Node| &text[node.byte_range()], |name: &str| node.child_by_field_name(name));
    let swap = |kind, node: Node, new: &str| Some(Bug::swap(kind, node, new, text));
    let operator_after = |old| partner(MORE_OPERATORS, old).or_else(|| partner(OPERATORS, old));
    match node.kind() {
        "comparison_operator" => part("operators").and_then(|it| swap(Kind::Bound, it, partner(BOUNDS, old(it))?)),
        "boolean_operator" => part("operator").and_then(|it| swap(Kind::Bound, it, partner(LOGIC, old(it))?)),
        "binary_operator" => part("operator").and_then(|it| swap(Kind::Other, it, operator_after(old(it))?)),
        "augmented_assignment" => {
            let operator = part("operator")?;
            swap(Kind::Other, operator, &format!("{}=", operator_after(old(operator).strip_suffix('=')?)?))
        }
        "unary_operator" | "not_operator" => {
            let operator = node.child(0).filter(|&operator| old(operator) != "+")?;
            Some(Bug::new(Kind::Other, operator, "", &format!("`{}` was dropped", old(operator))))
        }
        "integer" | "float" => swap(Kind::Other, node, &another_number(old(node))?),
        "if_statement" if part("alternative").is_none() => {
            Some(Bug::new(Kind::Bound, part("condition")?, "True", "a guard was dropped"))
        }
        "call" => in_call(node, text),
        "expression_statement" => {
            let inner = node.named_child(0).filter(|inner| matches!(inner.kind(), "call" | "augmented_assignment"))?;
            Some(match callee(inner, text) {
                "debug_barrier" => Bug::new(Kind::Barrier, node, "pass", "a barrier was dropped"),
                _ => Bug::new(Kind::Other, node, "pass", "a statement was dropped"),
            })
        }
        _ => None,
    }
}

fn in_call(call: Node, text: &str) -> Option<Bug> {
    let (name, given) = (callee(call, text), arguments(call));
    let has = |keyword| given.iter().any(|&argument| field(argument, "name", text) == keyword);
    // With no `other`, the values that a load masks are never used, so no test could see that mask go.
    let is_masked = match name {
        "load" => has("mask") && has("other"),
        _ => (name == "store" || name.starts_with("atomic_")) && (has("mask") || has("boundary_check")),
    };
    if is_masked {
        let kept = given.iter().filter(|&&it| !matches!(field(it, "name", text), "mask" | "other" | "boundary_check"));
        let list = format!("({})", Vec::from_iter(kept.map(|argument| &text[argument.byte_range()])).join(", "));
        return Some(Bug::new(Kind::Bound, call.child_by_field_name("arguments")?, &list, "a mask was dropped"));
    }
    if let ("where", [condition, _, _]) = (name, &given[..]) {
        return Some(Bug::new(Kind::Bound, *condition, "True", "a guard was dropped"));
    }
    let function = call.child_by_field_name("function")?;
    let back = || FUNCTIONS.iter().find(|pair| pair.1 == name).map(|pair| pair.0);
    let new = partner(FUNCTIONS, name).or_else(back)?;
    Some(Bug::swap(Kind::Other, function.child_by_field_name("attribute").unwrap_or(function), new, text))
}
