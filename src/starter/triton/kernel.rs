//! Drafts a spec that launches a Triton kernel itself.

use super::module::{Module, Parameter};
use super::{LENGTHS, add_scalar, add_tensor, add_type_axis};
use crate::c_source::syntax::words;
use crate::python_source::{argument, callee, decorators, field, find_all};
use crate::starter::quoted;
use crate::starter::tables::{Tables, UNKNOWN, is_named_like_a_length, list};
use std::collections::HashSet;
use tree_sitter::Node;

const BLOCK_SIZE: u32 = 64;

pub fn draft<'a>(kernel: Node<'a>, module: &Module<'a>) -> Tables {
    let (pointers, tuned) = (module.pointers(kernel), set_by_decorators(kernel, module));
    let parameters = module.parameters(kernel);
    let mut tables = Tables::default();
    let names: Vec<_> = parameters.iter().map(|parameter| tables.new_name(parameter.name)).collect();
    let element = add_type_axis(&mut tables);
    let is_length =
        |parameter: &Parameter| is_named_like_a_length(parameter.name) && !pointers.contains_key(parameter.name);
    let length = parameters.iter().position(is_length).map_or_else(|| tables.new_name("n"), |at| names[at].clone());
    tables.axes.push(format!("{length} = {LENGTHS}"));

    let (mut arguments, mut blocks, mut goes_by_name) = (Vec::new(), Vec::new(), false);
    for (parameter, name) in parameters.iter().zip(names) {
        let is_constant = parameter.annotation.contains("constexpr");
        let is_left_out = parameter.has_default || tuned.contains(parameter.name);
        goes_by_name |= is_constant || is_left_out;
        if let Some(&role) = pointers.get(parameter.name) {
            add_tensor(&mut tables, &name, &element, vec![quoted(&length)], role, parameter.declared);
        } else if is_left_out && name != length {
            continue;
        } else if is_constant && name.to_uppercase().contains("BLOCK") {
            tables.lets.push(format!("{name} = {BLOCK_SIZE}"));
            blocks.push(name.clone());
        } else if name != length {
            add_scalar(&mut tables, &name, parameter);
        }
        arguments.push(if goes_by_name { format!("{} = {name}", parameter.name) } else { name });
    }
    let call = format!("{}({})", field(kernel, "name", module.text), arguments.join(", "));
    let groups = match (dimensions(kernel, module), &blocks[..]) {
        (1, [block]) if starts_at_a_block(kernel, block, module) => vec![format!("div_ceil({length}, {block})")],
        (count, _) => vec![UNKNOWN.into(); count],
    };
    tables.launch.push(format!("call = {}", quoted(&call)));
    tables.launch.push(format!("groups = {}", list(groups.iter().map(|count| quoted(count)))));
    tables
}

/// Lists the parameters that `@triton.autotune` and `@triton.heuristics` give, which are the keys of their dictionaries.
fn set_by_decorators<'a>(kernel: Node<'a>, module: &Module<'a>) -> HashSet<&'a str> {
    let keys =
        |node: Node| find_all(node, "pair").into_iter().map(|pair| field(pair, "key", module.text)).collect::<Vec<_>>();
    let mut found = Vec::new();
    for decorator in decorators(kernel) {
        found.extend(keys(decorator));
        // The configurations are often made elsewhere in the file.
        if module.code(decorator).contains("autotune") {
            let calls = find_all(module.root, "call").into_iter();
            found.extend(calls.filter(|&call| callee(call, module.text) == "Config").flat_map(keys));
        }
    }
    found.into_iter().map(|key| key.trim_matches(['"', '\''])).collect()
}

fn dimensions(kernel: Node, module: &Module) -> usize {
    let calls = find_all(kernel, "call").into_iter().filter(|&call| callee(call, module.text) == "program_id");
    let axes = calls.filter_map(|call| module.code(argument(call, 0, "axis", module.text)?).parse::<usize>().ok());
    axes.max().unwrap_or(0).min(2) + 1
}

/// Tells whether the kernel multiplies its program's number by the size of a block.
fn starts_at_a_block(kernel: Node, block: &str, module: &Module) -> bool {
    let mut products = find_all(kernel, "binary_operator");
    products.retain(|&product| field(product, "operator", module.text) == "*");
    products.into_iter().any(|product| {
        let factors: Vec<_> = words(module.code(product)).map(|(_, word)| word).collect();
        factors.contains(&block) && factors.iter().any(|word| matches!(*word, "pid" | "program_id"))
    })
}
