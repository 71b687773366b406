//! Matches a launch's arguments to an entry point's interface.

use super::formats::TextureSampler;
use super::interface::{Elements, GroupSize, Interface, Resource, ResourceKind, StorageBuffer, UniformBlock};
use super::values::{self, BlockData, Place};
use crate::backend::Result;
use crate::backend::signature_check::ArrayOf;
use crate::expr::{Literal, suggestion};
use crate::job::{Argument, Launch};
use crate::outcome::{Cause, Fault};
use crate::tensor::{Element, Scalar};
use std::collections::BTreeMap;

/// The sampler of an image `x` goes by the name `x_sampler`.
const SAMPLER_SUFFIX: &str = "_sampler";

pub struct ShaderCall {
    /// There is one for each of the interface's resources.
    pub bound: Vec<BoundResource>,
    /// There is one for each resource too, though only images and samplers use theirs.
    pub samplers: Vec<TextureSampler>,
    pub push_constants: BlockData,
    /// Each constant that is set has its bits here, by its id.
    pub constants: BTreeMap<u32, u64>,
}

pub enum BoundResource {
    /// The resource is a sampler, or the call leaves it out.
    Nothing,
    Null,
    Array(Place),
    Data(BlockData),
}

/// What a name in a call may stand for.
#[derive(Clone, Copy, PartialEq)]
enum CallSlot {
    Resource(usize),
    SamplerOf(usize),
    /// A block is a resource, or else the push constants.
    Block(Option<usize>),
    Member(Option<usize>, usize),
    Constant(usize),
}

/// Returns the position of the launch's entry point.
pub fn check_call(interfaces: &[Interface], launch: &Launch, array_of: ArrayOf) -> Result<usize> {
    let (name, names) = (&launch.entry.name, || interfaces.iter().map(|interface| &interface.entry_point));
    let Some(number) = names().position(|own| own == name) else {
        let message = format!("the shader has no compute entry point `{name}`{}", suggestion(name, names()));
        return Err(Fault::new(Cause::Launch, message).at(launch.span));
    };
    ShaderCall::new(&interfaces[number], launch, array_of).map(|_| number)
}

impl ShaderCall {
    pub fn new(interface: &Interface, launch: &Launch, array_of: ArrayOf) -> Result<Self> {
        let start = |resource: &Resource| match &resource.kind {
            ResourceKind::Uniform(block) => BoundResource::Data(BlockData::zeroed(block)),
            _ => BoundResource::Nothing,
        };
        let call = Self {
            bound: interface.resources.iter().map(start).collect(),
            samplers: vec![TextureSampler::default(); interface.resources.len()],
            push_constants: interface.push_constants.as_ref().map(BlockData::zeroed).unwrap_or_default(),
            constants: BTreeMap::new(),
        };
        let mut matcher = Matcher { interface, array_of, call, given: Vec::new() };
        matcher.match_all(launch).map_err(|message| Fault::new(Cause::Launch, message).at(launch.span))?;
        Ok(matcher.call)
    }
}

struct Matcher<'a, 'f, 'n> {
    interface: &'a Interface,
    array_of: ArrayOf<'f, 'n>,
    call: ShaderCall,
    given: Vec<CallSlot>,
}

type Matched<T = ()> = std::result::Result<T, String>;

impl<'a> Matcher<'a, '_, '_> {
    fn match_all(&mut self, launch: &Launch) -> Matched {
        if !launch.entry.template.is_empty() {
            return Err("a shader takes no template arguments; give its constants by name".into());
        }
        if let Some(reason) = self.interface.resources.iter().find_map(Resource::refusal) {
            return Err(reason);
        }
        for (name, argument) in &launch.named {
            if *argument == Argument::Null && !self.takes_null(name) {
                continue;
            }
            let parameter = self.find(name, argument)?;
            if self.given.contains(&parameter) {
                return Err(format!("`{name}` is given twice, under different names"));
            }
            self.set(parameter, argument).map_err(|reason| format!("`{name}` does not suit the shader: {reason}"))?;
        }
        for (at, argument) in self.positional(launch)? {
            let name = self.interface.resources[at].name();
            let set = self.set(CallSlot::Resource(at), argument);
            set.map_err(|reason| format!("the shader's `{name}` cannot take its argument: {reason}"))?;
        }
        launch.grid.local.map_or(Ok(()), |local| self.set_group(local))?;
        match &self.missing()[..] {
            [] => Ok(()),
            names => Err(format!("the shader reads {}, which the call does not give", quoted(names))),
        }
    }

    /// Lists each parameter under each of its names, with its depth. A member of a block itself is at depth 0.
    fn parameters(&self) -> Vec<(String, CallSlot, usize)> {
        let mut all = Vec::new();
        for (at, resource) in self.interface.resources.iter().enumerate() {
            for name in &resource.names {
                match &resource.kind {
                    ResourceKind::Sampler => all.push((name.clone(), CallSlot::SamplerOf(at), 0)),
                    ResourceKind::Uniform(_) => all.push((name.clone(), CallSlot::Block(Some(at)), 0)),
                    _ => all.push((name.clone(), CallSlot::Resource(at), 0)),
                }
                if matches!(resource.kind, ResourceKind::Image(image) if !image.is_storage) {
                    all.push((format!("{name}{SAMPLER_SUFFIX}"), CallSlot::SamplerOf(at), 1));
                }
            }
        }
        all.extend(self.interface.push_constants.iter().map(|block| (block.name.clone(), CallSlot::Block(None), 0)));
        for (place, block) in self.interface.blocks() {
            for (at, member) in block.members.iter().enumerate() {
                let depth = member.path.len().saturating_sub(2);
                all.extend(member.names().map(|name| (name, CallSlot::Member(place, at), depth)));
            }
        }
        for (at, constant) in self.interface.constants.iter().enumerate() {
            all.extend(constant.names.iter().map(|name| (name.clone(), CallSlot::Constant(at), 0)));
        }
        all
    }

    /// Any other `null` is left out of the call, since a macro may have removed its parameter. If the shader needs that
    /// parameter, it is then found to be missing.
    fn takes_null(&self, name: &str) -> bool {
        self.parameters().iter().any(|(own, parameter, _)| match *parameter {
            _ if own != name => false,
            CallSlot::Resource(_) => true,
            CallSlot::Member(place, at) => self.block(place).members[at].is_used,
            _ => false,
        })
    }

    /// Of several parameters with one name, it takes one that suits the kind of argument, and then the least deep.
    fn find(&self, name: &str, argument: &Argument) -> Matched<CallSlot> {
        let is_whole = !matches!(argument, Argument::Untyped(_) | Argument::Value { element: Element::Real(_), .. });
        let rank = |parameter, depth| {
            let takes_whole = matches!(parameter, CallSlot::Resource(_) | CallSlot::Block(_));
            (takes_whole != is_whole, depth)
        };
        let all = self.parameters();
        let named = all.iter().filter(|(own, ..)| own == name);
        let mut found: Vec<_> = named.map(|&(_, parameter, depth)| (rank(parameter, depth), parameter)).collect();
        found.dedup();
        found.sort_by_key(|(rank, _)| *rank);
        match found[..] {
            [] => {
                let known: Vec<_> = self.usual_names().into_iter().collect();
                Err(format!("the shader has no buffer, member or constant `{name}`{}", suggestion(name, known)))
            }
            [(rank, _), (next, _), ..] if rank == next => {
                let is_unique = |own: &&String| all.iter().filter(|(other, ..)| other == *own).count() == 1;
                let other_name = |&(_, parameter): &(_, CallSlot)| {
                    all.iter().filter(|one| one.1 == parameter).map(|(own, ..)| own).find(is_unique).cloned()
                };
                let names: Vec<_> = found.iter().filter_map(other_name).collect();
                Err(format!("the shader has several things called `{name}`, which also go by {}", quoted(&names)))
            }
            [(_, parameter), ..] => Ok(parameter),
        }
    }

    fn usual_names(&self) -> indexmap::IndexSet<String> {
        let resources = self.interface.resources.iter().map(|resource| resource.name().to_owned());
        let members = self.interface.blocks().flat_map(|(_, block)| &block.members).map(|member| member.name());
        let constants = self.interface.constants.iter().map(|constant| constant.names[0].clone());
        resources.chain(members).chain(constants).collect()
    }

    /// Pairs resources with the arguments that go by position. A call may leave out all those that are not used. Where
    /// it has too many, each `null` stands for a binding that a macro has removed.
    fn positional<'l>(&self, launch: &'l Launch) -> Matched<Vec<(usize, &'l Argument)>> {
        let resources = &self.interface.resources;
        let is_open = |at: &usize| resources[*at].is_positional() && !self.given.contains(&CallSlot::Resource(*at));
        let declared: Vec<_> = (0..resources.len()).filter(is_open).collect();
        let used: Vec<_> = declared.iter().copied().filter(|&at| resources[at].is_used).collect();
        let given = launch.arguments.len();
        let all = Vec::from_iter(&launch.arguments);
        let present = Vec::from_iter(launch.arguments.iter().filter(|argument| **argument != Argument::Null));
        let mut readings = vec![(&declared, &all), (&used, &all)];
        if given > declared.len() {
            readings.extend([(&declared, &present), (&used, &present)]);
        }
        if let Some((places, arguments)) = readings.iter().find(|(places, arguments)| places.len() == arguments.len()) {
            return Ok(places.iter().copied().zip(arguments.iter().copied()).collect());
        }
        let (name, names) = (&launch.entry.name, Vec::from_iter(declared.iter().map(|&at| resources[at].name())));
        let has_scalar =
            launch.arguments.iter().any(|one| matches!(one, Argument::Untyped(_) | Argument::Value { .. }));
        let advice = if has_scalar { "; numbers go by name, as in `n = n`" } else { "" };
        Err(format!(
            "`{name}` takes {} arguments by position, but the call has {given}: {name}({}){advice}",
            names.len(),
            names.join(", ")
        ))
    }

    fn block(&self, place: Option<usize>) -> &'a UniformBlock {
        self.interface.blocks().find(|(own, _)| *own == place).expect("a parameter's block exists").1
    }

    fn data(&mut self, place: Option<usize>) -> Matched<&mut BlockData> {
        let is_whole = self.given.contains(&CallSlot::Block(place));
        match place.map(|at| &mut self.call.bound[at]) {
            None if !is_whole => Ok(&mut self.call.push_constants),
            Some(BoundResource::Data(data)) if !is_whole => Ok(data),
            _ => Err("its whole block is given too".into()),
        }
    }

    fn set(&mut self, parameter: CallSlot, argument: &Argument) -> Matched {
        match parameter {
            CallSlot::Resource(at) => self.call.bound[at] = self.array(&self.interface.resources[at], argument)?,
            CallSlot::SamplerOf(at) => {
                let Argument::Untyped(Literal::Text(words)) = argument else {
                    return Err("a sampler takes a text, such as 'linear repeat'".into());
                };
                self.call.samplers[at] = words.parse()?;
            }
            CallSlot::Block(place) => self.set_block(place, argument)?,
            CallSlot::Member(place, at) => {
                let member = &self.block(place).members[at];
                self.data(place)?.set(member, argument)?;
            }
            CallSlot::Constant(at) => {
                let constant = &self.interface.constants[at];
                self.call.constants.insert(constant.id, values::constant(argument, constant.scalar)?);
            }
        }
        self.given.push(parameter);
        Ok(())
    }

    fn set_block(&mut self, place: Option<usize>, argument: &Argument) -> Matched {
        if self.given.iter().any(|given| matches!(given, CallSlot::Member(own, _) if *own == place)) {
            return Err("one of its members is given too".into());
        }
        let size = self.block(place).size as usize;
        match (place.zip(Place::of(argument)), argument) {
            (Some((at, array)), _) => self.call.bound[at] = BoundResource::Array(array),
            (_, Argument::Value { element: Element::Struct(_), bytes, .. }) if bytes.len() >= size => {
                self.data(place)?.bytes[..size].copy_from_slice(&bytes[..size]);
            }
            _ => return Err(format!("it is a block of {size} bytes; give its members by name, or a struct as large")),
        }
        Ok(())
    }

    fn array(&self, resource: &Resource, argument: &Argument) -> Matched<BoundResource> {
        match (Place::of(argument), &resource.kind) {
            (Some(place), ResourceKind::Storage(storage)) => {
                let (name, element) = (self.array_of)(place.buffer);
                if storage.elements.is_empty() || storage.elements.iter().any(|own| suits(element, *own, storage)) {
                    return Ok(BoundResource::Array(place));
                }
                let kinds: indexmap::IndexSet<_> = storage.elements.iter().map(describe).collect();
                Err(format!("it holds {}, but `{name}` is an array of {element}", Vec::from_iter(kinds).join(" or ")))
            }
            (Some(place), _) => Ok(BoundResource::Array(place)),
            (None, ResourceKind::Storage(_)) if *argument == Argument::Null => Ok(BoundResource::Null),
            (None, _) if *argument == Argument::Null && !resource.is_used => Ok(BoundResource::Nothing),
            (None, _) => Err("it takes an array".into()),
        }
    }

    fn set_group(&mut self, local: [u64; 3]) -> Matched {
        for ((axis, size), own) in ["x", "y", "z"].into_iter().zip(local).zip(self.interface.group) {
            let own = match own {
                GroupSize::Fixed(own) => own.into(),
                GroupSize::Constant(id) => *self.call.constants.entry(id).or_insert(size),
                GroupSize::Derived => size,
            };
            if own != size {
                return Err(format!(
                    "the shader's groups have {own} work items along {axis}, but `local` gives {size}"
                ));
            }
        }
        Ok(())
    }

    fn missing(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (place, block) in self.interface.blocks() {
            if self.given.contains(&CallSlot::Block(place)) {
                continue;
            }
            if block.members.is_empty() && place.is_some_and(|at| self.interface.resources[at].is_used) {
                names.push(block.name.clone());
            }
            for (at, member) in block.members.iter().enumerate() {
                if member.is_used && !self.given.contains(&CallSlot::Member(place, at)) {
                    names.push(member.name());
                }
            }
        }
        let unset = self.interface.constants.iter().filter(|constant| !self.call.constants.contains_key(&constant.id));
        names.extend(unset.filter(|constant| constant.is_required).map(|constant| constant.names[0].clone()));
        names
    }
}

fn suits(element: &Element, wanted: Elements, storage: &StorageBuffer) -> bool {
    match (element, wanted.scalar) {
        // Bytes suit any buffer, and a buffer of bytes suits any array.
        (Element::Real(own), _) if own.size() == 1 => true,
        (_, Some(Scalar::U8)) if wanted.struct_size().is_none() => true,
        (Element::Struct(own), _) => wanted.struct_size().is_none_or(|size| size as usize == own.size),
        (Element::Real(own) | Element::Complex(own), Some(wanted)) => match (*own, wanted) {
            // A shader with no 16-bit types unpacks them from words, or holds a float's bits in an integer.
            (own, Scalar::U32) if own.size() == 2 => true,
            (Scalar::F16 | Scalar::Bf16, Scalar::U16) | (Scalar::I16, Scalar::I32) => true,
            (Scalar::F32, Scalar::U32 | Scalar::I32) => storage.has_compare_exchange,
            (own, wanted) => own == wanted,
        },
        (_, None) => false,
    }
}

fn describe(elements: &Elements) -> String {
    match (elements.struct_size(), elements.scalar) {
        (Some(size), _) => format!("structs of {size} bytes"),
        (None, Some(scalar)) => scalar.to_string(),
        (None, None) => "a struct".into(),
    }
}

fn quoted(names: &[String]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
