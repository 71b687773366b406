//! Drafts specs for the Triton kernels of a Python file, without running it.

mod kernel;
mod module;
mod wrapper;

use super::quoted;
use super::tables::{Array, Drafted, Role, Tables, UNKNOWN, comment};
use crate::python_source::{self, callee, decorators, field, find_all, is_jit};
use module::{Module, Parameter};
use std::collections::HashSet;

const LENGTHS: &str = "[1, 63, 1000]";

/// A kernel is tested through the plain functions that launch it, or else is launched by the spec itself.
pub fn read(text: &str) -> Drafted {
    let tree = python_source::parse(text);
    let module = Module::new(tree.root_node(), text);
    let (mut drafted, mut covered) = (Drafted::default(), HashSet::new());
    if let Some(error) = find_all(module.root, "ERROR").first() {
        drafted.remarks.push(format!("line {} does not parse", error.start_position().row + 1));
    }
    for (&name, &function) in &module.functions {
        let launches = module.launches(function);
        let is_test =
            name.starts_with("test") || decorators(function).iter().any(|&it| module.code(it).contains("perf_report"));
        if launches.is_empty() || is_test {
            continue;
        }
        match wrapper::draft(function, &module) {
            Some(tables) => {
                covered.extend(launches.into_iter().map(|(_, kernel)| kernel));
                drafted.specs.push((name.into(), tables));
            }
            None => drafted.remarks.push(format!("`{name}` has no draft: its results are not all known to be tensors")),
        }
    }
    let kernels =
        Vec::from_iter(find_all(module.root, "function_definition").into_iter().filter(|&it| is_jit(it, text)));
    let calls = kernels.iter().flat_map(|&kernel| find_all(kernel, "call"));
    let helpers: HashSet<_> = calls.map(|call| callee(call, text)).collect();
    let launched: HashSet<_> = module.launches(module.root).into_iter().map(|(_, kernel)| kernel).collect();
    for kernel in kernels.into_iter().filter(|kernel| !covered.contains(kernel)) {
        let name = field(kernel, "name", text);
        if helpers.contains(name) && !launched.contains(&kernel) {
            continue;
        }
        if module.kernel(name) != Some(kernel) {
            drafted.remarks.push(format!("`{name}` has no draft: it is not a name of the module"));
        } else if module.pointers(kernel).values().all(|&role| role == Role::Input) {
            drafted.remarks.push(format!("`{name}` has no draft: it stores through none of its parameters"));
        } else {
            drafted.specs.push((name.into(), kernel::draft(kernel, &module)));
        }
    }
    drafted
}

/// Python does not say what a tensor holds, so an axis does. Returns its name.
fn add_type_axis(tables: &mut Tables) -> String {
    let name = tables.new_name("T");
    tables.axes.push(format!("{name} = [\"f32\"]"));
    name
}

fn add_tensor(tables: &mut Tables, name: &str, element: &str, shape: Vec<String>, role: Role, about: &str) {
    tables.add_array(name, Array { element, shape, role, data: quoted("uniform(-1, 1)"), symbol: None, about });
}

fn add_scalar(tables: &mut Tables, name: &str, parameter: &Parameter) {
    let value = match parameter.annotation {
        _ if matches!(parameter.name, "eps" | "epsilon") => "1e-5".into(),
        "float" => "1.5".into(),
        "bool" => "true".into(),
        _ => quoted(UNKNOWN),
    };
    tables.lets.push(format!("{name} = {value}  {}", comment(parameter.declared)));
}
