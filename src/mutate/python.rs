//! The functions in a Python file, and the bugs that can be planted in them.

use super::bugs::{BOUNDS, Bug, BugKind, OPERATORS, another_number, partner};
use crate::c_source::syntax::walk;
use crate::python_source::{self, argument, arguments, callee, field, find_all, is_jit, items};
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

/// No module defines this name, so Python and Triton's compiler both fail on meeting it.
const PROBE: &str = "devmatrix_probe";

pub struct PythonFunction {
    pub is_jit: bool,
    /// This bug makes each call of the function fail.
    pub probe: Bug,
    pub bugs: Vec<Bug>,
}

/// Lists the functions that can have bugs, methods and inner functions too. A global's value is as a rule a size to
/// tune, so only bodies get bugs.
pub fn functions(text: &str) -> Vec<PythonFunction> {
    let tree = python_source::parse(text);
    find_all(tree.root_node(), "function_definition").into_iter().filter_map(|node| function(node, text)).collect()
}

fn function(definition: Node, text: &str) -> Option<PythonFunction> {
    let (body, mut bugs) = (definition.child_by_field_name("body")?, Vec::new());
    walk(body, |node| {
        let is_own = !is_inert(node, text) && node.kind() != "function_definition";
        if is_own {
            bugs.extend(at(node, text));
        }
        is_own
    });
    let first = *items(body).first()?;
    let indent = text[..first.start_byte()].rsplit('\n').next()?;
    let statement = if indent.trim().is_empty() { format!("{PROBE}\n{indent}") } else { format!("{PROBE}; ") };
    let probe =
        Bug { range: first.start_byte()..first.start_byte(), ..Bug::new(BugKind::Other, first, &statement, "") };
    (!bugs.is_empty()).then(|| PythonFunction { is_jit: is_jit(definition, text), probe, bugs })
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
        "comparison_operator" => part("operators").and_then(|it| swap(BugKind::Bound, it, partner(BOUNDS, old(it))?)),
        "boolean_operator" => part("operator").and_then(|it| swap(BugKind::Bound, it, partner(LOGIC, old(it))?)),
        "binary_operator" => part("operator").and_then(|it| swap(BugKind::Other, it, operator_after(old(it))?)),
        "augmented_assignment" => {
            let operator = part("operator")?;
            swap(BugKind::Other, operator, &format!("{}=", operator_after(old(operator).strip_suffix('=')?)?))
        }
        "unary_operator" | "not_operator" => {
            let operator = node.child(0).filter(|&operator| old(operator) != "+")?;
            Some(Bug::new(BugKind::Other, operator, "", &format!("`{}` was dropped", old(operator))))
        }
        "integer" | "float" => swap(BugKind::Other, node, &another_number(old(node))?),
        "if_statement" if part("alternative").is_none() => {
            Some(Bug::new(BugKind::Bound, part("condition")?, "True", "a guard was dropped"))
        }
        "call" => in_call(node, text),
        "expression_statement" => {
            let inner = node.named_child(0).filter(|inner| matches!(inner.kind(), "call" | "augmented_assignment"))?;
            Some(match callee(inner, text) {
                "debug_barrier" => Bug::new(BugKind::Barrier, node, "pass", "a barrier was dropped"),
                _ => Bug::new(BugKind::Other, node, "pass", "a statement was dropped"),
            })
        }
        _ => None,
    }
}

fn in_call(call: Node, text: &str) -> Option<Bug> {
    let (name, given) = (callee(call, text), arguments(call));
    if let Some(list) = without_mask(call, text) {
        return Some(Bug::new(BugKind::Bound, call.child_by_field_name("arguments")?, &list, "a mask was dropped"));
    }
    if let ("where", [condition, _, _]) = (name, &given[..]) {
        return Some(Bug::new(BugKind::Bound, *condition, "True", "a guard was dropped"));
    }
    let function = call.child_by_field_name("function")?;
    let back = || FUNCTIONS.iter().find(|pair| pair.1 == name).map(|pair| pair.0);
    let new = partner(FUNCTIONS, name).or_else(back)?;
    Some(Bug::swap(BugKind::Other, function.child_by_field_name("attribute").unwrap_or(function), new, text))
}

/// Returns the arguments of a load, a store or an atomic operation without its mask, if it has one.
fn without_mask(call: Node, text: &str) -> Option<String> {
    let given = |position, name| argument(call, position, name, text).filter(|it| it.kind() != "none");
    let dropped = match callee(call, text) {
        // With no `other`, the values that a load masks are never used, so no test could see that mask go.
        "load" => vec![given(1, "mask")?, given(2, "other")?],
        "store" => vec![given(2, "mask").or_else(|| given(3, "boundary_check"))?],
        name if name.starts_with("atomic_") && name != "atomic_cas" => vec![given(2, "mask")?],
        _ => return None,
    };
    let mut kept = Vec::new();
    for argument in arguments(call) {
        if dropped.contains(&argument) {
            // Those after it keep their positions.
            kept.push("None");
        } else if !dropped.iter().any(|value| value.parent() == Some(argument)) {
            kept.push(&text[argument.byte_range()]);
        }
    }
    Some(format!("({})", kept.join(", ")))
}
