//! Reads an entry point's interface from SPIR-V.

use super::interface::{
    BlockMember, Dimensions, Elements, Image, Interface, Resource, ResourceKind, SpecializationConstant, StorageBuffer,
    UniformBlock,
};
use super::layout::group_sizes;
use super::spirv::{SpirvModule, SpirvOperands};
use super::types::{Form, SpirvVariable, Type, Types};
use super::usage::VariableUsage;
use crate::tensor::Scalar;
use rspirv::dr::Operand;
use rspirv::spirv::{Decoration, Dim, Op, StorageClass, Word};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// No more of a block's numbers than this can go by name. A larger block takes an array.
const MAX_NUMBERS: u64 = 1 << 14;

/// Returns `None` where the entry point does not state the size of its groups.
pub fn interface(module: &SpirvModule, entry_point: &str, function: Word) -> Option<Interface> {
    let types = Types::of(module, &module.values(&[]));
    let reader = InterfaceReader { module, types: &types, usage: VariableUsage::of(module, function) };
    let variables = types.variables(module);
    let mut push_constants = variables.iter().filter(|variable| variable.class == StorageClass::PushConstant);
    let is_used = |variable: &&SpirvVariable| reader.usage.mentions(variable.id);
    let push_constants = push_constants.clone().find(is_used).or(push_constants.next());
    Some(Interface {
        entry_point: entry_point.into(),
        resources: reader.resources(&variables),
        push_constants: push_constants.map(|variable| reader.block(variable, "push".into())),
        constants: reader.constants(),
        group: group_sizes(module, function)?,
        has_relaxed_precision: reader.has_relaxed_precision(),
    })
}

struct InterfaceReader<'a> {
    module: &'a SpirvModule,
    types: &'a Types,
    usage: VariableUsage,
}

/// Where a value lies within a block.
#[derive(Clone, Default)]
struct Position {
    path: Vec<String>,
    indices: Vec<u32>,
    offset: u32,
    /// A matrix here has this many bytes from one column to the next, or from one row to the next if it is row-major.
    matrix_stride: u32,
    is_row_major: bool,
}

impl InterfaceReader<'_> {
    fn has_relaxed_precision(&self) -> bool {
        let is_relaxed = |id| self.module.decoration(id, None, Decoration::RelaxedPrecision).is_some();
        let is_float = |id| self.types.get(id).is_some_and(|kind| kind.scalar == Some(Scalar::F32));
        let mut code = self.usage.functions.iter().flat_map(|&function| self.module.body(function));
        code.any(|instruction| {
            instruction.result_id.is_some_and(is_relaxed) && instruction.result_type.is_some_and(is_float)
        })
    }

    fn resources(&self, variables: &[SpirvVariable]) -> Vec<Resource> {
        let mut aliases = BTreeMap::<_, Vec<_>>::new();
        for variable in variables {
            let number = |decoration| self.module.decoration(variable.id, None, decoration);
            if let Some(binding) = number(Decoration::Binding) {
                aliases.entry((number(Decoration::DescriptorSet).unwrap_or(0), binding)).or_default().push(variable);
            }
        }
        aliases.into_iter().map(|((set, binding), aliases)| self.resource(set, binding, aliases)).collect()
    }

    fn resource(&self, set: u32, binding: u32, mut aliases: Vec<&SpirvVariable>) -> Resource {
        aliases.sort_by_key(|alias| !self.usage.mentions(alias.id));
        let (first, numbered) = (aliases[0], format!("binding_{set}_{binding}"));
        let any_in = |variables: &FxHashSet<Word>| aliases.iter().any(|alias| variables.contains(&alias.id));
        let kind = match (first.class, &first.contents.form) {
            (_, Form::Array { .. }) => ResourceKind::Unsupported("arrays of descriptors".into()),
            (StorageClass::StorageBuffer, _) => ResourceKind::Storage(StorageBuffer {
                elements: aliases.iter().map(|alias| self.elements(&alias.contents)).collect(),
                asks_length: any_in(&self.usage.with_length_asked),
                has_compare_exchange: any_in(&self.usage.with_compare_exchange),
            }),
            (StorageClass::Uniform, _) => ResourceKind::Uniform(self.block(first, numbered.clone())),
            _ => self
                .opaque(first.contents.id)
                .unwrap_or_else(|| ResourceKind::Unsupported("resources of its kind".into())),
        };
        let names = aliases.iter().flat_map(|alias| self.names(alias)).map(String::from).chain([numbered]);
        Resource {
            set,
            binding,
            names: names.collect(),
            kind,
            is_used: self.usage.mentions(first.id),
            is_read: any_in(&self.usage.read),
            is_written: any_in(&self.usage.written),
        }
    }

    /// Lists the names of the variable, of the only member of a storage buffer, and of the block.
    fn names(&self, variable: &SpirvVariable) -> impl Iterator<Item = &str> {
        let block = variable.contents.id;
        let has_one_member = matches!(&variable.contents.form, Form::Struct(members) if members.len() == 1);
        let member = self.module.name(block, Some(0));
        let member = member.filter(|_| has_one_member && variable.class == StorageClass::StorageBuffer);
        [self.module.name(variable.id, None), member, self.module.name(block, None)].into_iter().flatten()
    }

    fn elements(&self, block: &Type) -> Elements {
        let mut contents = block;
        while let Form::Struct(members) = &contents.form
            && let [only] = &members[..]
        {
            contents = only;
        }
        let holds_structs = matches!(&contents.form, Form::Array { item, .. } if matches!(item.form, Form::Struct(_)));
        let stride = self.module.decoration(contents.id, None, Decoration::ArrayStride);
        Elements { scalar: block.scalar, item_size: stride, holds_structs }
    }

    fn opaque(&self, type_id: Word) -> Option<ResourceKind> {
        let definition = self.module.definition(type_id)?;
        let image = match definition.class.opcode {
            Op::TypeSampler => return Some(ResourceKind::Sampler),
            Op::TypeSampledImage => self.module.definition(definition.id(0)?)?,
            _ => definition,
        };
        let [_, Operand::Dim(dim), _, _, _, _, Operand::ImageFormat(format), ..] = &image.operands[..] else {
            return None;
        };
        let unsupported = |name: &str| Some(ResourceKind::Unsupported(name.into()));
        let dimensions = match dim {
            _ if image.number(2) == Some(1) => return unsupported("depth images"),
            _ if image.number(4) == Some(1) => return unsupported("multisampled images"),
            Dim::Dim1D => Dimensions::One,
            Dim::Dim2D => Dimensions::Two,
            Dim::Dim3D => Dimensions::Three,
            Dim::DimCube => Dimensions::Cube,
            Dim::DimBuffer => return unsupported("texel buffers"),
            _ => return None,
        };
        Some(ResourceKind::Image(Image {
            dimensions,
            is_layered: image.number(3) == Some(1),
            scalar: self.types.get(image.id(0)?)?.scalar?,
            format: *format as u32,
            is_storage: image.number(5) == Some(2),
            has_sampler: definition.class.opcode == Op::TypeSampledImage,
        }))
    }

    /// A block whose names were stripped is called `otherwise`.
    fn block(&self, variable: &SpirvVariable, otherwise: String) -> UniformBlock {
        let name = self.names(variable).next().map_or(otherwise, String::from);
        let mut block = UniformBlock { name: name.clone(), size: 0, members: Vec::new() };
        if variable.contents.packed_size <= 4 * MAX_NUMBERS {
            let start = Position { path: vec![name], ..Position::default() };
            self.add_members(variable.id, &variable.contents, start, &mut block.members);
        }
        let end = |member: &BlockMember| {
            member.offsets.iter().max().map(|last| last.saturating_add(member.scalar.size() as u32))
        };
        block.size = block.members.iter().filter_map(end).max().unwrap_or(0);
        block
    }

    fn add_members(&self, variable: Word, contents: &Type, position: Position, members: &mut Vec<BlockMember>) {
        match (&contents.form, self.offsets(contents, &position), contents.scalar) {
            (_, Some(offsets), Some(scalar)) => {
                let is_used = self.usage.touches(variable, &position.indices);
                members.push(BlockMember { path: position.path, scalar, offsets, is_used });
            }
            (Form::Struct(fields), ..) => {
                for (at, field) in (0..).zip(fields) {
                    self.add_members(variable, field, self.of_field(contents.id, at, fields.len(), &position), members);
                }
            }
            (Form::Array { item, length }, ..) if item.packed_size > 0 => {
                for at in 0..length.unwrap_or(0) as u32 {
                    let mut position = self.of_item(contents.id, at, &position);
                    position.path.push(at.to_string());
                    self.add_members(variable, item, position, members);
                }
            }
            _ => {}
        }
    }

    fn of_field(&self, parent: Word, at: u32, fields: usize, outer: &Position) -> Position {
        let decoration = |decoration| self.module.decoration(parent, Some(at), decoration);
        let mut position = Position {
            offset: outer.offset.saturating_add(decoration(Decoration::Offset).unwrap_or(0)),
            matrix_stride: decoration(Decoration::MatrixStride).unwrap_or(0),
            is_row_major: decoration(Decoration::RowMajor).is_some(),
            ..outer.clone()
        };
        position.indices.push(at);
        match self.module.name(parent, Some(at)) {
            Some(name) => position.path.push(name.into()),
            // A compiler wraps a value in a struct with no names, to make a block of it.
            None if fields == 1 => {}
            None => position.path.push(at.to_string()),
        }
        position
    }

    fn of_item(&self, array: Word, at: u32, outer: &Position) -> Position {
        let stride = self.module.decoration(array, None, Decoration::ArrayStride).unwrap_or(0);
        let mut position = Position { offset: outer.offset.saturating_add(at.saturating_mul(stride)), ..outer.clone() };
        position.indices.push(at);
        position
    }

    /// Lists where each number lies, unless the type holds a struct. A matrix goes column by column.
    fn offsets(&self, contents: &Type, position: &Position) -> Option<Vec<u32>> {
        let size = contents.scalar?.size() as u32;
        let grid = |columns: u32, rows: u32, across: u32, down: u32| {
            let column = move |column: u32| {
                (0..rows).map(move |row| column.wrapping_mul(across).wrapping_add(row.wrapping_mul(down)))
            };
            Some((0..columns).flat_map(column).map(|within| position.offset.saturating_add(within)).collect())
        };
        match contents.form {
            Form::Number => Some(vec![position.offset]),
            Form::Vector(items) => grid(1, items, 0, size),
            Form::Matrix { columns, rows } if position.is_row_major => {
                grid(columns, rows, size, position.matrix_stride)
            }
            Form::Matrix { columns, rows } => grid(columns, rows, position.matrix_stride, size),
            Form::Array { ref item, length } if item.packed_size > 0 => {
                let of_item = |at| self.offsets(item, &self.of_item(contents.id, at, position));
                Some((0..length? as u32).map(of_item).collect::<Option<Vec<_>>>()?.concat())
            }
            _ => None,
        }
    }

    /// Several constants may share an id, as a group's size often does with a named one.
    fn constants(&self) -> Vec<SpecializationConstant> {
        let mut constants = BTreeMap::<u32, SpecializationConstant>::new();
        for instruction in &self.module.instructions {
            let Some((own, type_id)) = instruction.result_id.zip(instruction.result_type) else { continue };
            let Some(id) = self.module.decoration(own, None, Decoration::SpecId) else { continue };
            let is_number = instruction.class.opcode == Op::SpecConstant;
            let scalar = self.types.get(type_id).and_then(|kind| kind.scalar).filter(|_| is_number);
            let (names, default) = (vec![format!("constant_{id}")], instruction.number(0));
            let constant = constants.entry(id).or_insert(SpecializationConstant {
                names,
                id,
                scalar,
                is_required: false,
                default,
            });
            if let Some(name) = self.module.name(own, None) {
                constant.names.insert(0, name.into());
                constant.default = default;
            }
        }
        constants.into_values().collect()
    }
}
