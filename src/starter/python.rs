//! Drafts specs for a Python file from its functions' signatures, without running it.

use super::tables::{Array, Drafted, Role, Tables, UNKNOWN, data_for, list_of_texts};
use super::{pattern, quoted};
use crate::c_source::syntax::children;
use crate::python_source::{self, field, find_all, is_jit, items};
use crate::tensor::Scalar;
use indexmap::IndexMap;
use std::collections::HashSet;
use tree_sitter::Node;

/// A parameter with no annotation is taken for a tensor, unless its name is like these.
const FLOATS: &str = r"(?i)^eps|^(alpha|beta)$|(scale|scaling|temperature|multiplier)$";
const BOOLS: &str = r"(?i)^((is|has|use)_|(causal|training|inplace)$)";
const OTHER_SCALARS: &str = r"^[nDHKMNT]$|(?i)^(n|num)_|stride|block|(size|dim|len|rows|cols|seed|mode|dtype|_index)$";
const INTEGER_TENSORS: &str = r"(target|label)s?\b|indices|_ids|idx|seqlens|offsets|(Long|Int)Tensor";

/// What a spec can call: a function, or the `apply` of a `torch.autograd.Function`.
struct Callable<'a> {
    name: &'a str,
    /// For a class, this is its `forward`.
    function: Node<'a>,
    /// The names that its definition has in it.
    mentions: HashSet<&'a str>,
    is_class: bool,
}

/// Drafts what the file offers to others: all that is public, and that nothing else in it uses.
pub fn read(text: &str) -> Drafted {
    let (tree, mut drafted) = (python_source::parse(text), Drafted::default());
    if let Some(error) = find_all(tree.root_node(), "ERROR").first() {
        drafted.remarks.push(format!("line {} does not parse", error.start_position().row + 1));
    }
    let all = Vec::from_iter(children(tree.root_node()).into_iter().filter_map(|node| callable(node, text)));
    for own in all.iter().filter(|own| !own.name.starts_with('_') || is_jit(own.function, text)) {
        let uses = |other: &Callable| other.name != own.name && other.mentions.contains(own.name);
        if !all.iter().any(uses) {
            drafted.specs.extend(draft(own, text).map(|tables| (own.name.into(), tables)));
        }
    }
    drafted
}

/// Tests, benchmarks and what takes no arguments are no operators.
fn callable<'a>(statement: Node<'a>, text: &'a str) -> Option<Callable<'a>> {
    let definition = statement.child_by_field_name("definition").unwrap_or(statement);
    let name = field(definition, "name", text);
    let mentions: HashSet<_> = find_all(statement, "identifier").iter().map(|it| &text[it.byte_range()]).collect();
    let is_class = field(definition, "superclasses", text).contains("Function");
    let is_forward = |method: &Node| field(*method, "name", text) == "forward";
    let function =
        if is_class { find_all(definition, "function_definition").into_iter().find(is_forward)? } else { definition };
    let is_test = name.starts_with("test") || name.starts_with("bench") || mentions.contains("perf_report");
    let has_parameters = !items(function.child_by_field_name("parameters")?).is_empty();
    (has_parameters && !is_test).then_some(Callable { name, function, mentions, is_class })
}

/// There is no draft for a function that takes no tensor.
fn draft(callable: &Callable, text: &str) -> Option<Tables> {
    let (code, is_kernel) = (&text[callable.function.byte_range()], is_jit(callable.function, text));
    let results = if is_kernel { Vec::new() } else { results(callable.function, text) };
    let (mut tables, mut axes) = (Tables::default(), IndexMap::new());
    let element = tables.add_axis("dtype", "\"f32\"");
    let (mut arguments, mut tensors, mut goes_by_name) = (Vec::new(), Vec::new(), false);
    for parameter in items(callable.function.child_by_field_name("parameters")?) {
        let (about, annotation) = (&text[parameter.byte_range()], field(parameter, "type", text));
        let name = about.split([':', '=']).next().unwrap_or_default().trim();
        let is_tuned = is_kernel && pattern(&format!(r#"["']{}["']\s*:"#, regex::escape(name))).is_match(text);
        if parameter.kind().contains("default") || name.starts_with('*') || is_tuned {
            goes_by_name = true;
            continue;
        }
        if name == "/" || (callable.is_class && name == "ctx") {
            continue;
        }
        let value = if let Some(scalar) = scalar_type(name, annotation) {
            tables.add_numbers(name, Some(scalar), 1, about)
        } else {
            let mut axis = |length: &str| {
                let values = if axes.is_empty() { "1, 9" } else { "64" };
                quoted(axes.entry(length.to_owned()).or_insert_with(|| tables.add_axis(length, values)))
            };
            let shape =
                shape(name, code).into_iter().map(|it| it.parse::<u64>().map_or_else(|_| axis(it), |_| it.into()));
            let (shape, is_float) = (shape.collect(), !pattern(INTEGER_TENSORS).is_match(about));
            let (element, data) = if is_float { (&element[..], data_for(Some(Scalar::F32))) } else { ("i64", UNKNOWN) };
            let role = if results.is_empty() { Role::Either } else { Role::Input };
            let name = tables.add_array(name, Array { element, shape, role, data, about });
            tensors.push((name.clone(), is_float));
            name
        };
        arguments.push(if goes_by_name { format!("{name} = {value}") } else { value });
    }
    let function = format!("{}{}", callable.name, if callable.is_class { ".apply" } else { "" });
    if results.is_empty() {
        tables.add_call(&function, &arguments);
    } else {
        let results = Vec::from_iter(results.iter().map(|name| tables.new_name(name)));
        tables.add_call(&format!("{} = {function}", results.join(", ")), &arguments);
        tables.launch.push(format!("reference = {}  # such as {{ torch = \"F.silu(x)\" }}", quoted(UNKNOWN)));
        if callable.is_class || callable.mentions.contains("apply") {
            let floats = tensors.iter().filter(|(_, is_float)| *is_float).map(|(name, _)| name.clone());
            tables.launch.extend(list_of_texts("gradients", &Vec::from_iter(floats)));
        }
    }
    if is_kernel {
        tables.launch.push(format!("groups = [{}]", quoted(UNKNOWN)));
    }
    (!tensors.is_empty()).then_some(tables)
}

/// `None` for a tensor. What is neither a float nor a truth value counts as an integer, which has no guess.
fn scalar_type(name: &str, annotation: &str) -> Option<Scalar> {
    let is_named = |names: &str| annotation.is_empty() && pattern(names).is_match(name);
    if annotation == "float" || is_named(FLOATS) {
        Some(Scalar::F32)
    } else if annotation == "bool" || is_named(BOOLS) {
        Some(Scalar::Bool)
    } else {
        let is_tensor = annotation.is_empty() || annotation.to_lowercase().contains("tensor");
        (!is_tensor || is_named(OTHER_SCALARS)).then_some(Scalar::I64)
    }
}

/// Names a tensor's axes as its docstring's "shape `[M, K]`" does, or `M, K = a.shape`.
fn shape<'a>(name: &str, code: &'a str) -> Vec<&'a str> {
    let (name, lengths) = (regex::escape(name), r"(\w+(?:, *\w+)*)");
    let documented = format!(r"(?m)^\W*{name}(?: \(.*\))?:\s*.*?shape\W*[\[(]{lengths}[\])]");
    let unpacked = format!(r"(?m)^\s*(\w+(?:, *\w+)+) = {name}\.(?:shape|size\(\))\s*$");
    match [documented, unpacked].iter().find_map(|form| pattern(form).captures(code)) {
        Some(found) => found.extract::<1>().1[0].split(',').map(str::trim).collect(),
        None if pattern(r"(?i)^(w|weight|bias|gamma)$").is_match(&name) => vec!["cols"],
        None => vec!["rows", "cols"],
    }
}

/// Names the values of the function's last `return`.
fn results<'a>(function: Node, text: &'a str) -> Vec<&'a str> {
    let is_own = |statement: &Node| {
        std::iter::successors(statement.parent(), Node::parent).find(|it| it.kind() == "function_definition")
            == Some(function)
    };
    let last = find_all(function, "return_statement").into_iter().rfind(is_own);
    let Some(value) = last.and_then(|statement| statement.named_child(0)).filter(|value| value.kind() != "none") else {
        return Vec::new();
    };
    let values = if matches!(value.kind(), "expression_list" | "tuple") { items(value) } else { vec![value] };
    values.into_iter().map(|it| if it.kind() == "identifier" { &text[it.byte_range()] } else { "result" }).collect()
}
