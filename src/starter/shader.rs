//! Drafts specs for a shader, by compiling it and looking at its interface.

use super::tables::{Array, Drafted, Role, Tables, UNKNOWN, comment, is_named_like_a_length, list, list_of_texts};
use super::{DraftRequest, quoted};
use crate::backend;
use crate::backend::shader_interface::{GroupSize, Image, Interface, Kind, Member, Resource, Storage};
use crate::device::Api;
use crate::job::{Build, Define, Language, Piece, SourceContents};
use crate::spec::as_text;
use crate::tensor::Scalar;
use regex::Regex;

/// A group has this many work items along each dimension, in a grid of one, two and three dimensions.
const GROUP_SIDES: [u32; 3] = [64, 8, 4];

pub fn read(request: &DraftRequest, bytes: &[u8], language: Language) -> Result<Drafted, String> {
    let macros: Vec<_> = request.macros.iter().map(|given| given.split_once('=').unwrap_or((given, "1"))).collect();
    let mut piece = Piece::from_text(request.file, &as_text(bytes));
    let mut advice = "\nIf it needs macros or folders of headers, give them with -D NAME=VALUE and -I DIR.";
    if Language::is_binary_file(request.file) {
        (piece.contents, advice) = (SourceContents::Binary(bytes.into()), "");
    }
    let build = Build {
        pieces: vec![piece.clone()],
        defines: macros.iter().map(|&(name, value)| (name.into(), Define::Text(value.into()))).collect(),
        include: request.include.into(),
        ..Build::from_text(language, "", "", &[])
    };
    let compiler = backend::driver(Api::SHADERS).offline_compiler("").expect("shaders compile with no device");
    let artifact = compiler.artifact(&build, request.cache).map_err(|fault| match fault.cause() {
        Some(_) => format!("{}{advice}", fault.to_string().trim_end()),
        None => fault.to_string(),
    })?;
    let mut drafted = Drafted { include: request.include.into(), ..Drafted::default() };
    for interface in &artifact.shaders {
        drafted.specs.push((interface.entry_point.clone(), draft(interface, piece.text(), &macros)));
        drafted.remarks.extend(remarks(interface));
    }
    Ok(drafted)
}

fn draft(interface: &Interface, text: &str, macros: &[(&str, &str)]) -> Tables {
    let mut tables = Tables::default();
    add_macros(&mut tables, macros);
    let members: Vec<_> = interface.blocks().flat_map(|(_, block)| &block.members).filter(|one| one.is_used).collect();
    let is_length = |member: &&Member| member.offsets.len() == 1 && is_named_like_a_length(&member.name());
    let length_member = members.iter().position(is_length);
    let length = tables.new_name(&length_member.map_or("n".into(), |at| members[at].name()));
    // A shader that is not told its length may only be able to run in whole groups.
    tables.axes.push(format!("{length} = [{}]", if length_member.is_some() { "1, 63, 1000" } else { "256, 1024" }));

    let used = interface.resources.iter().filter(|resource| resource.is_used);
    let mut arguments: Vec<_> = used.filter_map(|resource| add_array(&mut tables, resource, &length)).collect();
    for (at, member) in members.iter().enumerate() {
        let name = name_in_call(member, interface);
        let value = match length_member {
            Some(own) if own == at => length.clone(),
            _ => add_let(&mut tables, &name, Some(member.scalar), member.offsets.len()),
        };
        arguments.push(format!("{name} = {value}"));
    }
    for constant in interface.constants.iter().filter(|one| one.is_required && !is_group_size(one.id, interface)) {
        let name = &constant.names[0];
        arguments.push(format!("{name} = {}", add_let(&mut tables, name, constant.scalar, 1)));
    }
    tables.launch.push(format!("call = {}", quoted(&format!("{}({})", interface.entry_point, arguments.join(", ")))));

    let group = &interface.group[..dimensions(interface, text)];
    let further = std::iter::repeat_n(quoted(UNKNOWN), group.len() - 1);
    tables.launch.push(format!("global = {}", list([quoted(&length)].into_iter().chain(further))));
    if group.iter().any(|size| matches!(size, GroupSize::Constant(_))) {
        let side =
            |size: &GroupSize| if let GroupSize::Fixed(own) = size { *own } else { GROUP_SIDES[group.len() - 1] };
        tables.launch.push(format!("local = {}", list(group.iter().map(|size| side(size).to_string()))));
    }
    tables
}

/// A macro whose name a spec cannot have goes into the preamble.
fn add_macros(tables: &mut Tables, macros: &[(&str, &str)]) {
    let (mut defines, mut preamble) = (Vec::new(), Vec::new());
    for &(name, value) in macros {
        if tables.new_name(name) != name {
            preamble.push(format!("#define {name} {value}"));
            continue;
        }
        match value.parse::<i64>() {
            Ok(number) => tables.lets.push(format!("{name} = {number}")),
            Err(_) => tables.axes.push(format!("{name} = [{}]", quoted(value))),
        }
        defines.push(name.to_owned());
    }
    tables.kernel.extend(list_of_texts("defines", &defines));
    if !preamble.is_empty() {
        tables.kernel.push(format!("preamble = {}", quoted(&preamble.join("\n"))));
    }
}

fn is_group_size(constant: u32, interface: &Interface) -> bool {
    interface.group.contains(&GroupSize::Constant(constant))
}

/// A member goes by its whole path where something else has its name.
fn name_in_call(member: &Member, interface: &Interface) -> String {
    let members = interface.blocks().flat_map(|(_, block)| &block.members).map(Member::name);
    let names = members.chain(interface.constants.iter().flat_map(|constant| constant.names.clone()));
    if names.filter(|name| *name == member.name()).count() > 1 { member.path.join("_") } else { member.name() }
}

/// Returns the let's name. A value with no `scalar` is a truth value.
fn add_let(tables: &mut Tables, wanted: &str, scalar: Option<Scalar>, count: usize) -> String {
    let one = match scalar {
        None => "true".into(),
        Some(scalar) if scalar.is_float() => "1.5".into(),
        Some(_) if wanted.to_lowercase().contains("offset") => "0".into(),
        Some(_) => quoted(UNKNOWN),
    };
    let value = if count == 1 { one } else { quoted(&format!("map(0..{count}, |_| {})", one.trim_matches('"'))) };
    let name = tables.new_name(wanted);
    tables.lets.push(format!("{name} = {value}  {}", comment(&scalar.unwrap_or(Scalar::Bool).to_string())));
    name
}

/// Returns the array's name, if the resource takes one.
fn add_array(tables: &mut Tables, resource: &Resource, length: &str) -> Option<String> {
    let ((scalar, inner), about) = match &resource.kind {
        Kind::Storage(storage) => (buffer_items(storage), "a buffer".into()),
        Kind::Image(image) => (image_rows(image), format!("an image of [{}, channels]", image.axes().join(", "))),
        _ => return None,
    };
    let name = tables.new_name(resource.name());
    let array = Array {
        element: &scalar.to_string(),
        shape: [quoted(length)].into_iter().chain(inner).collect(),
        role: Role::of(resource.is_read, resource.is_written),
        data: quoted(if scalar.is_float() { "uniform(-1, 1)" } else { "integers(0, 100)" }),
        symbol: None,
        about: &format!("{about} at binding {} of set {}", resource.binding, resource.set),
    };
    tables.add_array(&name, array);
    Some(name)
}

/// Returns the type and the shape of one item. A struct whose fields differ in type is drafted as bytes.
fn buffer_items(storage: &Storage) -> (Scalar, Vec<String>) {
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
fn dimensions(interface: &Interface, text: &str) -> usize {
    let has = |axis: &usize| {
        let place = format!(r"(?i)(global_?invocation_?id|work_?group_?id|\bg?id)\.[xyz]*{}", ['x', 'y', 'z'][*axis]);
        matches!(interface.group[*axis], GroupSize::Fixed(2..))
            || Regex::new(&place).expect("the pattern is valid").is_match(text)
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
