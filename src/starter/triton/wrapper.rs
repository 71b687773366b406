//! Drafts a spec that calls a plain function, which works out a kernel's grid and strides itself.

use super::module::Module;
use super::{LENGTHS, add_scalar, add_tensor, add_type_axis};
use crate::python_source::{argument, arguments, callee, field, find_all, items};
use crate::starter::quoted;
use crate::starter::tables::{Role, Tables, UNKNOWN};
use indexmap::{IndexMap, IndexSet};
use std::collections::HashMap;
use tree_sitter::Node;

const ALLOCATORS: [&str; 4] = ["empty", "zeros", "ones", "full"];
#[rustfmt::skip]
const DTYPES: [(&str, &str); 10] = [
    ("float16", "f16"), ("half", "f16"), ("bfloat16", "bf16"), ("float32", "f32"), ("float64", "f64"), ("int8", "i8"),
    ("uint8", "u8"), ("int32", "i32"), ("int64", "i64"), ("bool", "bool"),
];
/// Where there are several axes, they move together through these lengths, each starting one further on.
const SMALL_LENGTHS: [u32; 5] = [33, 65, 17, 100, 9];

/// A tensor that the function allocates.
#[derive(Clone)]
struct Allocation<'a> {
    shape: Shape<'a>,
    element: Option<&'static str>,
}

#[derive(Clone)]
enum Shape<'a> {
    Like(&'a str),
    /// Each length is as the source writes it.
    Lengths(Vec<&'a str>),
}

/// What a function's body tells of its tensors.
struct Body<'a> {
    /// Each parameter, and each name for a view of one, leads to that parameter.
    origins: HashMap<&'a str, &'a str>,
    /// These parameters have their shapes unpacked into names, as in `M, K = a.shape`.
    shapes: IndexMap<&'a str, Vec<&'a str>>,
    allocations: HashMap<&'a str, Allocation<'a>>,
}

/// It is `None` where the function takes no tensor, or returns anything else.
pub fn draft<'a>(function: Node<'a>, module: &Module<'a>) -> Option<Tables> {
    let (body, parameters) = (Body::of(function, module), module.parameters(function));
    let roles = body.tensor_roles(function, module);
    let returned = find_all(function, "return_statement").last().and_then(|statement| statement.named_child(0));
    let values = returned
        .map(|value| if matches!(value.kind(), "expression_list" | "tuple") { items(value) } else { vec![value] });
    let mut results = Vec::new();
    for value in values.unwrap_or_default() {
        results.push(body.result(value, &roles, module)?);
    }
    // A function that returns its own arguments is tested through those.
    if results.iter().all(|(name, _)| roles.contains_key(name)) {
        results.clear();
    }
    if results.is_empty() && roles.values().all(|&role| role == Role::Input) {
        return None;
    }

    let mut tables = Tables::default();
    let names: IndexMap<_, _> = parameters.iter().map(|it| (it.name, tables.new_name(it.name))).collect();
    let element = add_type_axis(&mut tables);
    let unpacked: IndexSet<_> = body.shapes.values().flatten().copied().filter(|&name| name != "_").collect();
    let axes: IndexMap<_, _> = unpacked.into_iter().map(|name| (name, tables.new_name(name))).collect();
    let plain_length = if axes.is_empty() { tables.new_name("n") } else { UNKNOWN.into() };
    tables.axes.push(if axes.is_empty() { format!("{plain_length} = {LENGTHS}") } else { axes_line(&axes) });
    let length = |text: &&str| match text.parse::<u64>() {
        Ok(number) => number.to_string(),
        Err(_) => quoted(axes.get(text).map_or(UNKNOWN, String::as_str)),
    };
    let shape_of = |name: &str| match body.shapes.get(name) {
        Some(lengths) => lengths.iter().map(length).collect(),
        None => vec![quoted(&plain_length)],
    };

    let (mut given, mut goes_by_name) = (Vec::new(), false);
    for (parameter, name) in parameters.iter().zip(names.values()) {
        goes_by_name |= parameter.has_default;
        match roles.get(parameter.name) {
            Some(&role) => add_tensor(&mut tables, name, &element, shape_of(parameter.name), role, parameter.declared),
            None if parameter.has_default => continue,
            None => add_scalar(&mut tables, name, parameter),
        }
        given.push(if goes_by_name { format!("{} = {name}", parameter.name) } else { name.clone() });
    }
    let mut left = Vec::new();
    for (own, allocation) in results {
        let shape = match allocation.shape {
            Shape::Like(other) => shape_of(other),
            Shape::Lengths(lengths) => lengths.iter().map(length).collect(),
        };
        let name = tables.new_name(own);
        add_tensor(&mut tables, &name, allocation.element.unwrap_or(&element), shape, Role::Output, "returned");
        left.push(name);
    }
    let left = if left.is_empty() { String::new() } else { format!("{} = ", left.join(", ")) };
    let call = format!("{left}{}({})", field(function, "name", module.text), given.join(", "));
    tables.launch.push(format!("call = {}", quoted(&call)));
    Some(tables)
}

fn axes_line(axes: &IndexMap<&str, String>) -> String {
    let names = Vec::from_iter(axes.values().cloned()).join(",");
    if axes.len() == 1 {
        return format!("{names} = {LENGTHS}");
    }
    let ragged = Vec::from_iter(SMALL_LENGTHS.into_iter().cycle().take(axes.len()));
    format!("\"{names}\" = [{:?}, {ragged:?}]", vec![1; axes.len()])
}

impl<'a> Body<'a> {
    fn of(function: Node<'a>, module: &Module<'a>) -> Self {
        let origins = module.parameters(function).iter().map(|it| (it.name, it.name)).collect();
        let mut body = Self { origins, shapes: IndexMap::new(), allocations: HashMap::new() };
        for assignment in find_all(function, "assignment") {
            let sides = assignment.child_by_field_name("left").zip(assignment.child_by_field_name("right"));
            let Some((left, right)) = sides else { continue };
            let origin = module.origin(right, &body.origins);
            if let Some(allocation) = body.allocation(right, module) {
                body.allocations.insert(module.code(left), allocation);
            } else if module.code(right).ends_with(".shape") || module.code(right).ends_with(".size()") {
                if let Some(origin) = origin.filter(|_| matches!(left.kind(), "pattern_list" | "tuple_pattern")) {
                    body.shapes.entry(origin).or_insert(items(left).into_iter().map(|it| module.code(it)).collect());
                }
            } else if let Some(origin) = origin.filter(|_| is_view(right, module)) {
                body.origins.insert(module.code(left), origin);
            }
        }
        body
    }

    fn allocation(&self, call: Node<'a>, module: &Module<'a>) -> Option<Allocation<'a>> {
        let name = callee(call, module.text);
        let plain_name = name.trim_start_matches("new_").trim_end_matches("_like");
        let first = arguments(call).first().copied().filter(|_| ALLOCATORS.contains(&plain_name))?;
        let shape = match first.kind() {
            _ if name.ends_with("_like") => Shape::Like(module.origin(first, &self.origins).unwrap_or_default()),
            "attribute" => Shape::Like(module.origin(first, &self.origins).unwrap_or_default()),
            "tuple" | "list" => Shape::Lengths(items(first).into_iter().map(|it| module.code(it)).collect()),
            _ => {
                let lengths = arguments(call).into_iter().filter(|it| it.kind() != "keyword_argument");
                Shape::Lengths(lengths.map(|it| module.code(it)).collect())
            }
        };
        let dtype = argument(call, usize::MAX, "dtype", module.text).map_or("", |dtype| module.code(dtype));
        let element = DTYPES.iter().find(|(own, _)| dtype.strip_prefix("torch.") == Some(own)).map(|(_, name)| *name);
        Some(Allocation { shape, element })
    }

    /// Finds the parameters that are tensors: those that reach a kernel's pointers, and those that have a shape.
    fn tensor_roles(&self, function: Node<'a>, module: &Module<'a>) -> HashMap<&'a str, Role> {
        let mut roles = HashMap::new();
        for (call, kernel) in module.launches(function) {
            for (argument, role) in module.handed_to(call, kernel, 0) {
                if let Some(origin) = module.origin(argument, &self.origins) {
                    roles.entry(origin).or_insert(role);
                }
            }
        }
        for parameter in module.parameters(function).iter().filter(|parameter| !parameter.has_default) {
            let has_shape = module.code(function).contains(&format!(" {}.shape", parameter.name));
            if has_shape || parameter.annotation.contains("Tensor") {
                roles.entry(parameter.name).or_insert(Role::Input);
            }
        }
        roles
    }

    /// Describes a value that the function returns, if it is a tensor.
    fn result(
        &self,
        value: Node<'a>,
        roles: &HashMap<&str, Role>,
        module: &Module<'a>,
    ) -> Option<(&'a str, Allocation<'a>)> {
        let own_names = self.allocations.keys().map(|&name| (name, name)).collect();
        if let Some(name) = module.origin(value, &own_names) {
            return Some((name, self.allocations[name].clone()));
        }
        let parameter = module.origin(value, &self.origins).filter(|name| roles.contains_key(name))?;
        Some((parameter, Allocation { shape: Shape::Like(parameter), element: None }))
    }
}

fn is_view(value: Node, module: &Module) -> bool {
    value.kind() == "identifier" || ["view", "reshape", "contiguous", "flatten"].contains(&callee(value, module.text))
}
