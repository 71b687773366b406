//! Asks a language's compiler for the kernels' signatures, and for the macros that the file needs.

use super::kernels::Kernel;
use crate::backend::{self, Parameter};
use crate::c_source::{Tokens, is_word};
use crate::cache::Cache;
use crate::job::{Build, EntryPoint};
use crate::starter::pattern;
use crate::starter::tables::{Constant, ConstantValue};
use indexmap::IndexSet;
use std::collections::HashMap;

/// A compiler may name further undefined words once the first have a meaning.
const ATTEMPTS: usize = 4;
/// GCC, Clang and the compilers of GPUs each say it in one of these ways.
const UNDEFINED: &str = r#"(?i)error:.*?(?:['‘"](\w+)['’"] (?:undeclared|is undefined|(?:was not|has not been) declared|does not name)|(?:unknown type name|undeclared \w+) ['‘"](\w+))"#;

/// Gives each kernel's parameters by its name, and none where the compiler needs a device. Adds to `macros` those that the
/// compiler misses. The error is its first complaint.
pub fn signatures(
    mut build: Build,
    kernels: &[Kernel],
    tokens: &Tokens,
    macros: &mut Vec<Constant>,
    cache: &Cache,
) -> Result<HashMap<String, Vec<Parameter>>, String> {
    let mut drivers = build.language.traits().apis.iter().map(|&api| backend::driver(api));
    let Some(compiler) = drivers.find_map(|driver| driver.compiler_for_signatures(cache)) else {
        return Ok(HashMap::new());
    };
    let entry = |kernel: &Kernel| EntryPoint {
        template: kernel.template.iter().map(Constant::trial_value).collect(),
        ..EntryPoint::named(&kernel.name)
    };
    build.entries = kernels.iter().map(entry).collect();
    let (undefined, mut log) = (pattern(UNDEFINED), String::new());
    for _ in 0..ATTEMPTS {
        log = match compiler.artifact(&build, cache) {
            Ok(artifact) => {
                let parameters = artifact.kernels.into_iter().map(|signature| signature.parameters);
                return Ok(kernels.iter().map(|kernel| kernel.name.clone()).zip(parameters).collect());
            }
            Err(fault) => fault.to_string(),
        };
        let mut names: IndexSet<_> = undefined.captures_iter(&log).map(|found| found.extract::<1>().1[0]).collect();
        names.retain(|name| macros.iter().all(|known| known.name != *name));
        let missed: Vec<_> = names.into_iter().filter_map(|name| as_macro(name, kernels, tokens)).collect();
        if missed.is_empty() {
            break;
        }
        build.defines.extend(missed.iter().map(|constant| (constant.name.clone(), constant.trial_value())));
        macros.extend(missed);
    }
    // Other names that are missed are more likely those of a header that is not here.
    macros.retain(|it| matches!(it.value, ConstantValue::Given(_)) || !it.name.contains(char::is_lowercase));
    Err(log.lines().find(|line| line.contains("error")).unwrap_or(&log).trim().into())
}

/// Tells a type from a value by how it is used. A function is neither.
fn as_macro(name: &str, kernels: &[Kernel], tokens: &Tokens) -> Option<Constant> {
    let uses = (0..tokens.places.len()).filter(|&at| tokens.get(at) == name);
    let followers = Vec::from_iter(uses.map(|at| tokens.get(at + 1)));
    let mut parameters = kernels.iter().flat_map(|kernel| &kernel.parameters);
    let is_type = parameters.any(|it| it.subject().contains(&name)) || followers.iter().any(|next| is_word(next));
    let value = if is_type { ConstantValue::AnyType } else { ConstantValue::Unknown };
    (is_type || !followers.contains(&"(")).then(|| Constant { name: name.into(), value })
}
