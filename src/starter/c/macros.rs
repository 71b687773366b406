//! Finds the names that a file uses and never declares, which its build must define as macros.

use super::model::{Constant, ConstantValue};
use super::types::built_in;
use super::unit::{Unit, whole};
use crate::c_source::syntax::{declared_name, walk};
use indexmap::IndexMap;
use std::collections::HashSet;
use tree_sitter::Node;

/// The languages and their usual headers define the names that start with these.
const PREDEFINED: &str = "_ threadIdx blockIdx blockDim gridDim warpSize programIndex programCount taskIndex taskCount \
    CLK_ FLT_ DBL_ HALF_ M_ INT_M UINT_M LONG_M ULONG_M SHRT_M USHRT_M CHAR_ UCHAR_ MAXFLOAT HUGE_VAL INFINITY NAN NULL \
    LOCAL_BARRIER memory_order memory_scope atomic_ dim3 std";

/// Looks through the definitions that the kernels reach.
pub fn undeclared(reached: &[Node], unit: &Unit) -> Vec<Constant> {
    let mut declared: HashSet<_> = unit.definitions.keys().copied().collect();
    let mut used = IndexMap::new();
    let mut visit = |node: Node| {
        let parts = |name| Vec::from_iter(node.children_by_field_name(name, &mut node.walk()));
        let mut names = [parts("declarator"), parts("name")].concat();
        if node.kind().contains("type_parameter") {
            names.extend(node.named_child(0));
        }
        declared.extend(names.into_iter().filter_map(|name| declared_name(name, &unit.parsed.code)));
        let is_called = node.parent().is_some_and(|parent| parent.child_by_field_name("function") == Some(node));
        match node.kind() {
            "identifier" if !is_called => _ = used.entry(unit.code(node)).or_insert(ConstantValue::Unknown),
            "type_identifier" => _ = used.insert(unit.code(node), ConstantValue::AnyType),
            _ => {}
        }
        !is_opaque(node)
    };
    reached.iter().for_each(|&definition| walk(whole(definition), &mut visit));
    let is_predefined = |name: &str| {
        PREDEFINED.split(' ').any(|start| name.starts_with(start)) || name.is_empty() || built_in(name, unit).is_some()
    };
    used.retain(|name, _| !declared.contains(name) && !is_predefined(name));
    used.into_iter().map(|(name, value)| Constant { name: name.into(), value }).collect()
}

/// Tells whether the names under a node say nothing, since they belong to a namespace or did not parse.
fn is_opaque(node: Node) -> bool {
    node.is_error() || matches!(node.kind(), "qualified_identifier" | "using_declaration" | "gnu_asm_expression")
}
