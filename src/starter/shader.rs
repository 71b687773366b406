//! Drafts specs for a shader, by compiling it and looking at its interface.

use super::tables::{Array, Drafted, GROUP_SIDES, Role, Tables, UNKNOWN, data_for, is_named_like_a_length, list};
use super::{DraftRequest, pattern, quoted};
use crate::backend;
use crate::backend::shader_interface::{
    BlockMember, GroupSize, Image, Interface, Resource, ResourceKind, StorageBuffer,
};
use crate::device::Api;
use crate::job::Build;
use crate::tensor::Scalar;

const ADVICE: &str = "If it needs macros or folders of headers, give them with -D NAME=VALUE and -I DIR.";

pub fn read(request: &DraftRequest, build: &Build) -> Result<Drafted, String> {
    let compiler = backend::driver(Api::SHADERS).offline_compiler("").expect("shaders compile with no device");
    let artifact = compiler.artifact(build, request.cache).map_err(|fault| match fault.cause() {
        Some(_) if !build.is_binary() => format!("{}\n{ADVICE}", fault.to_string().trim_end()),
        _ => fault.to_string(),
    })?;
    let mut drafted = Drafted { include: request.include.into(), ..Drafted::default() };
    for interface in &artifact.shaders {
        let tables = draft(Tables::with_macros(request.macros), interface, build.pieces[0].text());
        drafted.specs.push((interface.entry_point.clone(), tables));
        drafted.remarks.extend(remarks(interface));
    }
    Ok(drafted)
}

fn draft(mut tables: Tables, interface: &Interface, text: &str) -> Tables {
    let members: Vec<_> = interface.blocks().flat_map(|(_, block)| &block.members).filter(|one| one.is_used).collect();
    let told = members.iter().position(|member| member.offsets.len() == 1 && is_named_like_a_length(&member.name()));
    let length = tables.add_length(told.map(|at| members[at].name()).as_deref());

    let used = interface.resources.iter().filter(|resource| resource.is_used);
    let mut arguments: Vec<_> = used.filter_map(|resource| add_array(&mut tables, resource, &length)).collect();
    for (at, member) in members.iter().enumerate() {
        let name = name_in_call(member, interface);
        let value = match told {
            Some(own) if own == at => length.clone(),
            _ => tables.add_numbers(&name, Some(member.scalar), member.offsets.len(), &member.scalar.to_string()),
        };
        arguments.push(format!("{name} = {value}"));
    }
    for constant in interface.constants.iter().filter(|one| one.is_required && !is_group_size(one.id, interface)) {
        let (name, scalar) = (&constant.names[0], constant.scalar.unwrap_or(Scalar::Bool));
        arguments.push(format!("{name} = {}", tables.add_numbers(name, Some(scalar), 1, &scalar.to_string())));
    }
    tables.add_call(&interface.entry_point, &arguments);

    let sides = interface.group.map(|size| match size {
        GroupSize::Fixed(side) => Some(side),
        GroupSize::Constant(id) => interface.constants.iter().find(|constant| constant.id == id)?.default,
        GroupSize::Derived => None,
    });
    let dimensions = dimensions(sides, text);
    tables.add_global(&length, dimensions);
    let has_constant = interface.group.iter().any(|size| matches!(size, GroupSize::Constant(_)));
    if has_constant && !interface.group.contains(&GroupSize::Derived) {
        let sides = sides[..dimensions].iter().map(|side| side.unwrap_or(GROUP_SIDES[dimensions - 1]).to_string());
        tables.launch.push(format!("local = {}", list(sides)));
    }
    tables
}

fn is_group_size(constant: u32, interface: &Interface) -> bool {
    interface.group.contains(&GroupSize::Constant(constant))
}

/// A member goes by its whole path where something else has its name.
fn name_in_call(member: &BlockMember, interface: &Interface) -> String {
    let members = interface.blocks().flat_map(|(_, block)| &block.members).map(BlockMember::name);
    let names = members.chain(interface.constants.iter().flat_map(|constant| constant.names.clone()));
    if names.filter(|name| *name == member.name()).count() > 1 { member.path.join("_") } else { member.name() }
}

/// Returns the array's name, if the resource takes one.
fn add_array(tables: &mut Tables, resource: &Resource, length: &str) -> Option<String> {
    let ((scalar, inner), about) = match &resource.kind {
        ResourceKind::Storage(storage) => (buffer_items(storage), "a buffer".into()),
        ResourceKind::Image(image) => {
            (image_rows(image), format!("an image of [{}, channels]", image.axes().join(", ")))
        }
        _ => return None,
    };
    let array = Array {
        element: &scalar.to_string(),
        shape: [quoted(length)].into_iter().chain(inner).collect(),
        role: match (resource.is_read, resource.is_written) {
            (_, false) => Role::Input,
            (false, true) => Role::Output,
            (true, true) => Role::Either,
        },
        data: data_for(Some(scalar)),
        about: &format!("{about} at binding {} of set {}", resource.binding, resource.set),
    };
    Some(tables.add_array(resource.name(), array))
}

/// Returns the type and the shape of one item. A struct whose fields differ in type is drafted as bytes.
fn buffer_items(storage: &StorageBuffer) -> (Scalar, Vec<String>) {
    let scalar = storage.elements.first().and_then(|elements| elements.scalar).unwrap_or(Scalar::U8);
    let numbers =
        storage.elements.first().and_then(|elements| elements.item_size).unwrap_or(0) as usize / scalar.size();
    (scalar, if numbers > 1 { vec![numbers.to_string()] } else { Vec::new() })
}

/// Returns the type, and the shape past the first axis.
fn image_rows(image: &Image) -> (Scalar, Vec<String>) {
    let (scalar, channels) = image.declared().map_or((image.scalar, 4), |(scalar, channels, _)| (scalar, channels));
    (scalar, std::iter::repeat_n(quoted(UNKNOWN), image.axes().len() - 1).chain([channels.to_string()]).collect())
}

/// Counts the dimensions that its groups have, or that its source reads a place along.
fn dimensions(sides: [Option<u32>; 3], text: &str) -> usize {
    let has = |axis: &usize| {
        let place = format!(r"(?i)(global_?invocation_?id|work_?group_?id|\bg?id)\.[xyz]*{}", ['x', 'y', 'z'][*axis]);
        sides[*axis] > Some(1) || pattern(&place).is_match(text)
    };
    (1..3).rfind(has).map_or(1, |axis| axis + 1)
}

fn remarks(interface: &Interface) -> Vec<String> {
    let (name, mut remarks) = (&interface.entry_point, Vec::new());
    let optional = interface.constants.iter().filter(|one| !one.is_required && !is_group_size(one.id, interface));
    let optional: Vec<_> = optional.map(|constant| constant.names[0].as_str()).collect();
    if !optional.is_empty() {
        remarks
            .push(format!("`{name}` keeps the defaults of its constants, which go by name: {}", optional.join(", ")));
    }
    remarks.extend(interface.resources.iter().filter_map(Resource::refusal));
    remarks
}
