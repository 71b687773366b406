//! Describes one kernel of a preprocessed file.

use super::accesses::Accesses;
use super::model::{Constant, ConstantValue, Element, Kernel, Variable};
use super::types::Types;
use super::unit::{Unit, whole};
use crate::c_source::syntax::{children, declared_name, walk, words};
use crate::starter::tables::Role;
use regex::Regex;
use std::sync::LazyLock;
use tree_sitter::Node;

const LOCAL_SPACES: [&str; 3] = ["__local", "local", "LOCAL_MEM"];
const CONSTANT_SPACES: [&str; 4] = ["__constant", "constant", "CONSTANT_MEM", "__constant__"];
const SYMBOL_SPACES: [&str; 2] = ["__constant__", "__device__"];

/// Why a kernel gets no draft.
#[derive(Debug, thiserror::Error)]
pub enum Unsupported {
    #[error("a spec cannot give the template's parameter `{0}`")]
    TemplateParameter(String),
    #[error("a spec cannot give the parameter `{0}`")]
    Parameter(String),
    #[error("its parameters do not parse")]
    Syntax,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn has_any(text: &str, wanted: &[&str]) -> bool {
    words(text).any(|(_, word)| wanted.contains(&word))
}

pub fn is_kernel(function: Node, unit: &Unit) -> bool {
    let head = unit.parsed.head(function, unit.text);
    if !unit.dialect.kernel_marks.is_empty() {
        return has_any(head, unit.dialect.kernel_marks);
    }
    let is_member =
        std::iter::successors(function.parent(), Node::parent).any(|outer| outer.kind().ends_with("_specifier"));
    !is_member
        && !has_any(head, &["static"])
        && declared_name(function, &unit.parsed.code).is_some_and(|name| name != "main")
}

pub fn describe<'a>(function: Node<'a>, unit: &Unit<'a>, types: &mut Types<'_, 'a>) -> Result<Kernel, Unsupported> {
    let name = unit.full_name(function).ok_or(Unsupported::Syntax)?;
    let template = function.parent().filter(|parent| parent.kind() == "template_declaration");
    let template =
        template.and_then(|template| template.child_by_field_name("parameters")).into_iter().flat_map(children);
    let template = template.map(|node| template_parameter(node, unit)).collect::<Result<Vec<_>, _>>()?;
    let open_types = template.iter().filter(|constant| constant.value == ConstantValue::AnyType);
    types.open.extend(open_types.map(|constant| constant.name.clone()));

    let parameters = unit.parameters(function).into_iter().map(|node| parameter(node, function, unit, types));
    let parameters = parameters.collect::<Result<_, _>>()?;
    let reached = unit.reached_from(&[function]);
    let symbols = reached.iter().filter_map(|&node| symbol(node, &reached, unit, types)).collect();
    let texts: Vec<_> = reached.iter().map(|&node| unit.written(whole(node))).collect();
    static SHARED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(extern\b[^;{]*__shared__|__shared__\s+extern)\b[^;{]*\[\s*\]"));
    Ok(Kernel {
        shared: texts.iter().find_map(|text| SHARED.find(text)).map(|found| found.as_str().into()),
        dimensions: texts.iter().map(|text| dimensions(text)).max().unwrap_or(1),
        group: required_group(unit.parsed.head(function, unit.text)),
        host_launch: host_launch(declared_name(function, &unit.parsed.code).unwrap_or_default(), unit.text),
        name,
        template,
        parameters,
        symbols,
    })
}

fn template_parameter(node: Node, unit: &Unit) -> Result<Constant, Unsupported> {
    let text = unit.code(node);
    let name = words(text.split('=').next().unwrap_or_default()).last().map_or("", |(_, name)| name);
    let default = node.child_by_field_name("default_value").and_then(|default| unit.integer(default));
    let value = match node.kind() {
        "type_parameter_declaration" | "optional_type_parameter_declaration" => ConstantValue::AnyType,
        "parameter_declaration" | "optional_parameter_declaration" if has_any(text, &["bool"]) => {
            ConstantValue::AnyBool
        }
        "parameter_declaration" | "optional_parameter_declaration" => {
            default.map_or(ConstantValue::Unknown, |default| ConstantValue::Given(default.to_string()))
        }
        _ => return Err(Unsupported::TemplateParameter(text.into())),
    };
    Ok(Constant { name: name.into(), value })
}

fn parameter<'a>(
    node: Node<'a>,
    function: Node<'a>,
    unit: &Unit<'a>,
    types: &mut Types<'_, 'a>,
) -> Result<Variable, Unsupported> {
    let text = unit.code(node);
    if has_any(text, &["image1d_t", "image1d_buffer_t", "image2d_t", "image3d_t", "image2d_array_t", "sampler_t"])
        || text.split('=').next().is_some_and(|declared| declared.contains(['&', '.']))
    {
        return Err(Unsupported::Parameter(text.into()));
    }
    if node.has_error() || node.is_error() {
        return Err(Unsupported::Syntax);
    }
    let mut variable = types.variable(node, node.child_by_field_name("declarator"));
    // A parameter that is written as an array is a pointer to its first item.
    if variable.kind.pointers == 0 && !variable.kind.lengths.is_empty() {
        variable.kind.lengths.remove(0);
        variable.kind.pointers = 1;
    }
    let accesses = Accesses::within(function, declared_name(node, &unit.parsed.code).unwrap_or_default(), unit);
    variable.role = role(&variable, accesses.role());
    variable.is_local = is_in(&variable, &LOCAL_SPACES);
    // The casts of an untyped pointer tell what it points to.
    if variable.kind.element == Element::Void || text.trim_start_matches("const ").starts_with("char") {
        let mut casts = accesses.casts.iter().map(|&cast| types.declared(cast, None, None));
        let is_telling = |element: &Element| match element {
            Element::Number(name) => !matches!(name.as_str(), "i8" | "u8"),
            other => matches!(other, Element::Struct(_) | Element::Open(_)),
        };
        if let Some(cast) = casts.find(|cast| is_telling(&cast.element)) {
            variable.kind.element = cast.element;
        }
    }
    Ok(variable)
}

/// What the declaration says comes before what the code was seen to do.
fn role(variable: &Variable, seen: Role) -> Role {
    if variable.kind.is_const || is_in(variable, &CONSTANT_SPACES) { Role::Input } else { seen }
}

fn is_in(variable: &Variable, spaces: &[&str]) -> bool {
    has_any(variable.declared.split('*').next().unwrap_or_default(), spaces)
}

/// Finds what the code that a kernel reaches does with a variable or a field.
pub fn role_among<'a>(variable: &Variable, name: &'a str, reached: &[Node<'a>], unit: &Unit<'a>) -> Role {
    let functions = reached.iter().filter(|node| node.kind() == "function_definition");
    let roles = functions.map(|&function| Accesses::within(function, name, unit).role());
    role(variable, roles.into_iter().find(|&role| role != Role::Input).unwrap_or(Role::Input))
}

/// Describes a device's variable that the host must fill or read, which is one with no value in the source.
fn symbol<'a>(node: Node<'a>, reached: &[Node<'a>], unit: &Unit<'a>, types: &mut Types<'_, 'a>) -> Option<Variable> {
    let declaration = node.parent().filter(|parent| parent.kind() == "declaration")?;
    let mut has_value_or_parameters = false;
    walk(node, |part| {
        has_value_or_parameters |= matches!(part.kind(), "init_declarator" | "function_declarator");
        true
    });
    if has_value_or_parameters || !has_any(unit.written(declaration), &SYMBOL_SPACES) {
        return None;
    }
    let variable = types.variable(declaration, Some(node));
    let role = role_among(&variable, declared_name(node, &unit.parsed.code)?, reached, unit);
    Some(Variable { name: unit.full_name(node)?, role, ..variable })
}

fn dimensions(text: &str) -> usize {
    static AXIS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?:threadIdx|blockIdx)\s*\.\s*([yz])|get_(?:global|local|group)_id\s*\(\s*([12])"));
    let count = |axis| if matches!(axis, "y" | "1") { 2 } else { 3 };
    AXIS.captures_iter(text).map(|found| count(found.extract::<1>().1[0])).max().unwrap_or(1)
}

fn required_group(head: &str) -> Option<Vec<u64>> {
    let (_, after) = head.split_once("reqd_work_group_size")?;
    let sizes = after.trim_start().strip_prefix('(')?.split(')').next()?;
    sizes.split(',').map(|size| size.trim().parse().ok()).collect()
}

fn host_launch(name: &str, text: &str) -> Option<String> {
    let launch = Regex::new(&format!(r"\b{}\s*(<[^;{{}}]*?>)?\s*<<<[^;]*?>>>", regex::escape(name))).ok()?;
    launch.find(text).map(|found| found.as_str().into())
}
