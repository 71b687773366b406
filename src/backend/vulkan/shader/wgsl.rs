//! Compiles WGSL with naga.

use super::interface::{
    BlockMember, GroupSize, Interface, Resource, ResourceKind, SpecializationConstant, StorageBuffer, UniformBlock,
};
use super::preprocess::Preprocessed;
use super::reflect;
use super::spirv::{SpirvModule, SpirvOperands};
use crate::tensor::Scalar;
use naga::back::pipeline_constants::process_overrides;
use naga::back::spv::{self, ZeroInitializeWorkgroupMemoryMode as Zeroing};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, ArraySize, Expression, ScalarKind, ShaderStage, Span, TypeInner, VectorSize};
use regex::Regex;
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, Decoration, Op, StorageClass};
use rustc_hash::FxHashSet;
use std::error::Error;
use std::sync::LazyLock;

/// While an interface is read, an override with no default gets the first of these that compiles.
const STAND_INS: [f64; 4] = [16.0, 2.0, 256.0, 1.0];

/// naga has the subgroup operations, and refuses the directive that the standard asks for.
static ENABLE_SUBGROUPS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\benable[ \t]+subgroups[ \t]*;|\bsubgroups[ \t]*,|,[ \t]*subgroups\b").unwrap());

/// What a device can do. naga writes code of its own for some of what the device lacks.
pub struct Abilities<'a> {
    pub capabilities: &'a FxHashSet<Capability>,
    pub zeroes_workgroup_memory: bool,
}

pub struct Wgsl {
    module: naga::Module,
    info: ModuleInfo,
}

#[derive(Debug)]
pub struct WgslError {
    pub message: String,
    /// It points at these places in the text, each with its remark.
    labels: Vec<(Span, String)>,
}

impl WgslError {
    fn of(error: &dyn Error) -> Self {
        let causes = std::iter::successors(Some(error), |&error| error.source());
        Self { message: causes.map(ToString::to_string).collect::<Vec<_>>().join(": "), labels: Vec::new() }
    }

    /// Words it as a C compiler would, if it points at any place.
    pub fn place_in(&self, source: &Preprocessed) -> Option<String> {
        let mut log = String::new();
        for (span, remark) in &self.labels {
            let Some(range) = span.to_range() else { continue };
            let (origin, before, line) = source.locate(range.start)?;
            if log.is_empty() {
                log = format!("{origin}: error: {}", self.message);
            }
            let (indent, marks) = (" ".repeat(before.chars().count()), range.len().min(line.len() - before.len()));
            log += &format!("\n{:>5} | {line}\n      | {indent}{} {remark}", origin.line, "^".repeat(marks.max(1)));
        }
        Some(log).filter(|log| !log.is_empty())
    }
}

impl Wgsl {
    pub fn parse(text: &str) -> Result<Self, WgslError> {
        let module = naga::front::wgsl::parse_str(&without_subgroups_directive(text)).map_err(|error| WgslError {
            message: [error.message()].into_iter().chain(error.notes()).collect::<Vec<_>>().join("; "),
            labels: error.labels().map(|(span, remark)| (span, remark.into())).collect(),
        })?;
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).map_err(|error| {
            // The spans lead from the whole function to the expression at fault. Their remarks name naga's own types.
            let label = error.spans().last().map(|(span, _)| (*span, String::new()));
            WgslError { labels: label.into_iter().collect(), ..WgslError::of(error.as_inner()) }
        })?;
        Ok(Self { module, info })
    }

    /// Makes SPIR-V with no bounds checks. `constants` has the position and the bits of each override that is set.
    pub fn specialise(
        &self,
        entry_point: &str,
        constants: &[(u32, u64)],
        device: &Abilities,
    ) -> Result<SpirvModule, WgslError> {
        let declared = self.constants();
        let value = |&(at, bits): &(u32, u64)| match declared[at as usize].scalar {
            Some(scalar) if scalar.is_float() => (at, scalar.value_of(bits)),
            Some(scalar) => (at, scalar.wrap(bits as i64) as f64),
            None => (at, bits as f64),
        };
        let module = self.to_spirv(entry_point, &Vec::from_iter(constants.iter().map(value)), Some(device))?;
        SpirvModule::from_words(without_needless_layouts(&module)).map_err(|error| WgslError::of(&error))
    }

    fn to_spirv(
        &self,
        entry_point: &str,
        values: &[(u32, f64)],
        device: Option<&Abilities>,
    ) -> Result<SpirvModule, WgslError> {
        let keyed = |&(at, value): &(u32, f64)| {
            let (_, own) = self.module.overrides.iter().nth(at as usize)?;
            Some((own.id.map(|id| id.to_string()).or(own.name.clone())?, value))
        };
        let (entry, values) = (Some((ShaderStage::Compute, entry_point)), values.iter().filter_map(keyed).collect());
        let (module, info) =
            process_overrides(&self.module, &self.info, entry, &values).map_err(|error| WgslError::of(&error))?;
        let options = spv::Options {
            lang_version: (1, 3),
            flags: spv::WriterFlags::DEBUG,
            zero_initialize_workgroup_memory: match device {
                Some(device) if device.zeroes_workgroup_memory => Zeroing::Native,
                Some(_) => Zeroing::Polyfill,
                None => Zeroing::None,
            },
            capabilities: device.map(|device| {
                device.capabilities.iter().filter_map(|&own| spv::Capability::from_u32(own as u32)).collect()
            }),
            force_loop_bounding: false,
            use_storage_input_output_16: false,
            ..spv::Options::default()
        };
        let pipeline = spv::PipelineOptions { shader_stage: ShaderStage::Compute, entry_point: entry_point.into() };
        let write = |options: &spv::Options| spv::write_vec(&module, &info, options, Some(&pipeline));
        // A module that the device cannot run is written all the same, since it declares what the device lacks.
        let words = write(&options).or_else(|_| write(&spv::Options { capabilities: None, ..options }));
        let words = words.map_err(|error| WgslError::of(&error))?;
        SpirvModule::from_words(words).map_err(|error| WgslError::of(&error))
    }

    pub fn interfaces(&self) -> Result<Vec<Interface>, WgslError> {
        let entries = self.module.entry_points.iter().filter(|entry| entry.stage == ShaderStage::Compute);
        entries.map(|entry| self.interface(entry)).collect()
    }

    fn interface(&self, entry: &naga::EntryPoint) -> Result<Interface, WgslError> {
        let mut constants = self.constants();
        let with = |stand_in: f64, left_out: Option<u32>, constants: &[SpecializationConstant]| {
            let given = constants.iter().filter(|constant| constant.is_required && Some(constant.id) != left_out);
            let values: Vec<_> = given.map(|constant| (constant.id, stand_in)).collect();
            self.to_spirv(&entry.name, &values, None)
        };
        let stand_in = STAND_INS.into_iter().find(|&value| with(value, None, &constants).is_ok());
        let stand_in = stand_in.unwrap_or(STAND_INS[0]);
        let module = with(stand_in, None, &constants)?;
        // An override that only other entry points use needs no value.
        for at in 0..constants.len() {
            constants[at].is_required =
                constants[at].is_required && with(stand_in, Some(at as u32), &constants).is_err();
        }
        let read = module.entry_points().find_map(|(name, function)| reflect::interface(&module, name, function));
        let mut interface = Interface { constants, ..read.expect("naga writes the entry point and its group's size") };
        for (size, own) in interface.group.iter_mut().zip(entry.workgroup_size_overrides.unwrap_or_default()) {
            match own.map(|expression| &self.module.global_expressions[expression]) {
                Some(Expression::Override(handle)) => *size = GroupSize::Constant(handle.index() as u32),
                Some(Expression::Literal(_) | Expression::Constant(_)) | None => {}
                Some(_) => *size = GroupSize::Derived,
            }
        }
        interface.resources.iter_mut().for_each(|resource| self.join_matrices(resource));
        self.add_unused(&mut interface.resources);
        Ok(interface)
    }

    fn word(&self, expression: naga::Handle<Expression>) -> Option<u32> {
        match self.module.global_expressions[expression] {
            Expression::Literal(naga::Literal::U32(number)) => Some(number),
            Expression::Literal(naga::Literal::I32(number)) => Some(number.cast_unsigned()),
            Expression::Literal(naga::Literal::F32(number)) => Some(number.to_bits()),
            Expression::Constant(constant) => self.word(self.module.constants[constant].init),
            _ => None,
        }
    }

    fn constants(&self) -> Vec<SpecializationConstant> {
        let constant = |(handle, own): (naga::Handle<naga::Override>, &naga::Override)| SpecializationConstant {
            names: own.name.iter().cloned().chain(own.id.map(|id| format!("constant_{id}"))).collect(),
            id: handle.index() as u32,
            scalar: self.scalar(own.ty),
            is_required: own.init.is_none(),
            default: own.init.and_then(|init| self.word(init)),
        };
        self.module.overrides.iter().map(constant).collect()
    }

    fn scalar(&self, kind: naga::Handle<naga::Type>) -> Option<Scalar> {
        let scalar = self.module.types[kind].inner.scalar()?;
        let letter = match scalar.kind {
            ScalarKind::Sint => 'i',
            ScalarKind::Uint => 'u',
            ScalarKind::Float => 'f',
            _ => return None,
        };
        format!("{letter}{}", 8 * scalar.width).parse().ok()
    }

    /// In a uniform block, naga makes a member of each column of a matrix that has two rows. This joins them again.
    fn join_matrices(&self, resource: &mut Resource) {
        let ResourceKind::Uniform(block) = &mut resource.kind else { return };
        let place = Some(naga::ResourceBinding { group: resource.set, binding: resource.binding });
        let is_own = |own: &&naga::GlobalVariable| own.binding == place && own.name.as_ref() == Some(&block.name);
        let own = self.module.global_variables.iter().map(|(_, variable)| variable).find(is_own);
        if let Some(variable) = own.filter(|_| !block.members.is_empty()) {
            self.join_within(variable.ty, vec![block.name.clone()], 0, &mut block.members);
        }
    }

    /// `path` and `offset` lead to a value of the type `kind`.
    fn join_within(&self, kind: naga::Handle<naga::Type>, path: Vec<String>, offset: u32, all: &mut Vec<BlockMember>) {
        let (types, within) = (&self.module.types, |name: String| [&path[..], &[name]].concat());
        let mut item = kind;
        while let TypeInner::Array { base, .. } = types[item].inner {
            item = base;
        }
        match (&types[kind].inner, &types[item].inner) {
            (whole, TypeInner::Matrix { rows: VectorSize::Bi, .. }) => {
                let bytes = offset..offset + whole.size(self.module.to_ctx());
                let is_column = |member: &mut BlockMember| member.offsets.first().is_some_and(|at| bytes.contains(at));
                let Some(first) = all.iter_mut().position(is_column) else { return };
                let columns: Vec<_> = all.extract_if(.., is_column).collect();
                let is_used = columns.iter().any(|column| column.is_used);
                let offsets = columns.iter().flat_map(|column| &column.offsets).copied().collect();
                all.insert(first, BlockMember { path, scalar: columns[0].scalar, offsets, is_used });
            }
            (TypeInner::Struct { members, .. }, _) => {
                for member in members {
                    let name = member.name.clone().unwrap_or_default();
                    self.join_within(member.ty, within(name), offset + member.offset, all);
                }
            }
            (&TypeInner::Array { base, size: ArraySize::Constant(length), stride }, TypeInner::Struct { .. }) => {
                for at in 0..length.get() {
                    self.join_within(base, within(at.to_string()), offset + at * stride, all);
                }
            }
            _ => {}
        }
    }

    /// Adds the bindings that naga leaves out of the SPIR-V, so that a call may still give all that the source declares.
    fn add_unused(&self, resources: &mut Vec<Resource>) {
        for (_, variable) in self.module.global_variables.iter() {
            let (Some(place), Some(name)) = (&variable.binding, &variable.name) else { continue };
            let (set, binding) = (place.group, place.binding);
            let Err(at) = resources.binary_search_by_key(&(set, binding), |own| (own.set, own.binding)) else {
                continue;
            };
            let kind = match (variable.space, &self.module.types[variable.ty].inner) {
                (AddressSpace::Uniform, _) => ResourceKind::Uniform(self.unused_block(name, variable.ty)),
                (_, TypeInner::Sampler { .. }) => ResourceKind::Sampler,
                _ => ResourceKind::Storage(StorageBuffer::default()),
            };
            resources.insert(
                at,
                Resource {
                    set,
                    binding,
                    names: vec![name.clone()],
                    kind,
                    is_used: false,
                    is_read: false,
                    is_written: false,
                },
            );
        }
    }

    /// Its members lie nowhere, so any value suits them.
    fn unused_block(&self, name: &str, kind: naga::Handle<naga::Type>) -> UniformBlock {
        let mut paths = vec![vec![name.to_owned()]];
        if let TypeInner::Struct { members, .. } = &self.module.types[kind].inner {
            paths =
                members.iter().map(|member| [name.into()].into_iter().chain(member.name.clone()).collect()).collect();
        }
        let member = |path| BlockMember { path, scalar: Scalar::U32, offsets: Vec::new(), is_used: false };
        UniformBlock { name: name.into(), size: 0, members: paths.into_iter().map(member).collect() }
    }
}

/// naga gives every type a layout, and Vulkan forbids one in shared memory. This keeps only those of types in buffers.
fn without_needless_layouts(module: &SpirvModule) -> Vec<u32> {
    use Decoration::{ArrayStride, ColMajor, MatrixStride, Offset};
    use StorageClass::{PushConstant, StorageBuffer, Uniform};
    let mut in_buffers = FxHashSet::default();
    // A type comes after all that it holds.
    for kind in module.instructions.iter().rev().filter(|instruction| instruction.class.opcode.is_type()) {
        let is_buffer = kind.class.opcode == Op::TypePointer
            && matches!(kind.operands[0], Operand::StorageClass(PushConstant | StorageBuffer | Uniform));
        if is_buffer || kind.result_id.is_some_and(|id| in_buffers.contains(&id)) {
            in_buffers.extend(kind.operands.iter().filter_map(Operand::id_ref_any));
        }
    }
    let is_layout =
        |operand: &_| matches!(operand, Operand::Decoration(ArrayStride | ColMajor | MatrixStride | Offset));
    let mut words = module.header(module.bound());
    for (instruction, own) in module.encoded() {
        if !instruction.operands.iter().any(is_layout) || instruction.id(0).is_some_and(|id| in_buffers.contains(&id)) {
            words.extend(own);
        }
    }
    words
}

/// Blanks the extension out of the `enable` directives, and keeps the place of all other text.
fn without_subgroups_directive(text: &str) -> String {
    let blank = |found: &regex::Captures| " ".repeat(found[0].len());
    let line = |line: &str| match line.trim_start().starts_with("enable ") {
        true => ENABLE_SUBGROUPS.replace(line, blank).into_owned(),
        false => line.to_owned(),
    };
    text.split_inclusive('\n').map(line).collect()
}
