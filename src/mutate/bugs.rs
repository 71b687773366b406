//! Bugs, and those that can be planted in code of the C family.

use crate::c_source::syntax::{is_assigned, walk};
use std::ops::Range;
use tree_sitter::Node;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BugKind {
    /// It changes a comparison or a condition.
    Bound,
    Barrier,
    Other,
}

#[derive(Clone, Debug)]
pub struct Bug {
    pub kind: BugKind,
    pub range: Range<usize>,
    pub replacement: String,
    pub change: String,
}

impl Bug {
    pub fn new(kind: BugKind, node: Node, replacement: &str, change: &str) -> Self {
        Self { kind, range: node.byte_range(), replacement: replacement.into(), change: change.into() }
    }

    pub fn swap(kind: BugKind, old: Node, new: &str, code: &str) -> Self {
        Self::new(kind, old, new, &format!("`{}` became `{new}`", &code[old.byte_range()]))
    }
}

pub fn partner(pairs: &[(&str, &'static str)], old: &str) -> Option<&'static str> {
    pairs.iter().find(|pair| pair.0 == old).map(|pair| pair.1)
}

#[rustfmt::skip]
pub const BOUNDS: &[(&str, &str)] =
    &[("<", "<="), ("<=", "<"), (">", ">="), (">=", ">"), ("==", "!="), ("!=", "=="), ("&&", "||"), ("||", "&&")];
#[rustfmt::skip]
pub const OPERATORS: &[(&str, &str)] = &[
    ("+", "-"), ("-", "+"), ("*", "/"), ("/", "*"), ("%", "/"), ("<<", ">>"), (">>", "<<"), ("&", "|"), ("|", "&"),
    ("^", "|"), ("++", "--"), ("--", "++"),
];
#[rustfmt::skip]
const FUNCTIONS: &[(&str, &str)] = &[
    ("min", "max"), ("fmin", "fmax"), ("fminf", "fmaxf"), ("sin", "cos"), ("sinf", "cosf"), ("sinpi", "cospi"),
    ("floor", "ceil"), ("floorf", "ceilf"), ("atomic_add", "atomic_sub"), ("atomic_min", "atomic_max"),
    ("atomicMin", "atomicMax"), ("subgroupMin", "subgroupMax"),
];
const BARRIERS: &[&str] = &[
    "LOCAL_BARRIER",
    "barrier",
    "work_group_barrier",
    "__syncthreads",
    "__syncwarp",
    "workgroupBarrier",
    "storageBarrier",
];
/// A guard is dropped by giving it the first of these conditions, or the second where a number is none.
pub const ALWAYS: [&str; 2] = ["(1)", "(true)"];
/// A table with more entries gets bugs only in its first and last, since each costs a build.
const LONG_TABLE: usize = 16;

/// Lists the bugs for all the code under a node.
pub fn within(root: Node, code: &str) -> Vec<Bug> {
    let mut bugs = Vec::new();
    walk(root, |node| {
        if node.kind() == "initializer_list" && node.named_child_count() > LONG_TABLE {
            let ends = [node.named_child(0), node.named_children(&mut node.walk()).last()];
            bugs.extend(ends.into_iter().flatten().flat_map(|entry| within(entry, code)));
            return false;
        }
        let is_live = !is_inert(node, code);
        if is_live {
            bugs.extend(at(node, code));
        }
        is_live
    });
    bugs
}

/// Tells whether the node computes nothing that a spec could check: a size, a diagnostic, or an idiom.
fn is_inert(node: Node, code: &str) -> bool {
    match node.kind() {
        "array_declarator" | "parameter_list" | "template_argument_list" | "sizeof_expression" => true,
        "gnu_asm_expression" | "static_assert_declaration" => true,
        "expression_statement" => ["printf", "fprintf", "assert", "static_assert"].contains(&called(node, code)),
        "parenthesized_expression" => {
            &code[node.byte_range()] == "(0)" && node.parent().is_some_and(|parent| parent.kind() == "do_statement")
        }
        _ => false,
    }
}

/// Returns what a statement starts with, which for a call is the function.
fn called<'c>(statement: Node, code: &'c str) -> &'c str {
    code[statement.byte_range()].split(['(', ';']).next().unwrap_or_default().trim()
}

fn at(node: Node, code: &str) -> Option<Bug> {
    let (text, field) = (|node: Node| &code[node.byte_range()], |name: &str| node.child_by_field_name(name));
    let bug = |kind, range, replacement: &str, change: &str| {
        Some(Bug { kind, range, replacement: replacement.into(), change: change.into() })
    };
    let swap = |kind, old: Node, new: &str| Some(Bug::swap(kind, old, new, code));
    match node.kind() {
        "binary_expression" | "update_expression" => {
            let operator = field("operator")?;
            match partner(BOUNDS, text(operator)) {
                Some(new) => swap(BugKind::Bound, operator, new),
                None => swap(BugKind::Other, operator, partner(OPERATORS, text(operator))?),
            }
        }
        "assignment_expression" => {
            let operator = field("operator")?;
            swap(BugKind::Other, operator, &format!("{}=", partner(OPERATORS, text(operator).strip_suffix('=')?)?))
        }
        "unary_expression" => {
            let operator = field("operator").filter(|&operator| text(operator) != "+")?;
            bug(BugKind::Other, operator.byte_range(), "", &format!("`{}` was dropped", text(operator)))
        }
        "call_expression" => {
            let function = field("function")?;
            let back = || FUNCTIONS.iter().find(|pair| pair.1 == text(function)).map(|pair| pair.0);
            swap(BugKind::Other, function, partner(FUNCTIONS, text(function)).or_else(back)?)
        }
        "number_literal" => swap(BugKind::Other, node, &another_number(text(node))?),
        "subscript_expression" if !is_assigned(node) => {
            let brackets = field("argument")?.end_byte()..node.end_byte();
            code[brackets.clone()].find(char::is_alphabetic)?;
            bug(BugKind::Other, brackets, "[0]", "an index became 0")
        }
        "if_statement" if field("alternative").is_none() => {
            bug(BugKind::Bound, field("condition")?.byte_range(), ALWAYS[0], "a guard was dropped")
        }
        "expression_statement" if BARRIERS.contains(&called(node, code)) => {
            bug(BugKind::Barrier, node.byte_range(), ";", "a barrier was dropped")
        }
        _ if can_be_dropped(node) => bug(BugKind::Other, node.byte_range(), ";", "a statement was dropped"),
        _ => None,
    }
}

fn can_be_dropped(node: Node) -> bool {
    match (node.kind(), node.named_child(0)) {
        ("break_statement" | "continue_statement" | "return_statement", None) => true,
        // `(void)x;` only quiets a warning.
        ("expression_statement", Some(inner)) => inner.kind() != "cast_expression",
        _ => false,
    }
}

/// 1 becomes 0, since as a truth value 2 is no change. A mask keeps its width.
pub fn another_number(literal: &str) -> Option<String> {
    let (sign, unsigned) = literal.split_at(usize::from(literal.starts_with(['-', '+'])));
    let whole = unsigned.trim_end_matches(['u', 'U', 'l', 'L']);
    let suffix = &unsigned[whole.len()..];
    if let Some(digits) = whole.strip_prefix("0x").or(whole.strip_prefix("0X")) {
        return Some(format!("{sign}{:#x}{suffix}", u64::from_str_radix(digits, 16).ok()? ^ 1));
    }
    if let Ok(value) = whole.parse::<u64>() {
        return Some(format!("{sign}{}{suffix}", if value == 1 { 0 } else { value.wrapping_add(1) }));
    }
    let digits = unsigned.trim_end_matches(['f', 'F', 'h', 'H', 'l', 'L']);
    let value: f64 = digits.parse().ok()?;
    Some(format!("{sign}{:?}{}", if value == 0.0 { 1.0 } else { 2.0 * value }, &unsigned[digits.len()..]))
}
