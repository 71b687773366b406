//! A SPIR-V module's types, and its global variables.

use super::spirv::{ConstantValues, SpirvModule, SpirvOperands};
use crate::tensor::Scalar;
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Decoration, FPEncoding, Op, StorageClass, Word};
use rustc_hash::FxHashMap;
use std::rc::Rc;

pub struct Type {
    pub id: Word,
    pub form: Form,
    /// There is none where its numbers are of several types.
    pub scalar: Option<Scalar>,
    /// Padding is left out.
    pub packed_size: u64,
}

pub enum Form {
    /// A pointer into a buffer counts as a 64-bit number.
    Number,
    Vector(u32),
    Matrix {
        columns: u32,
        rows: u32,
    },
    /// A runtime array has no length.
    Array {
        item: Rc<Type>,
        length: Option<u64>,
    },
    Struct(Vec<Rc<Type>>),
    /// It is an image, a sampler or anything else that is not data.
    Opaque,
}

pub struct SpirvVariable {
    pub id: Word,
    pub class: StorageClass,
    pub contents: Rc<Type>,
}

pub struct Types(FxHashMap<Word, Rc<Type>>);

impl Types {
    /// The lengths of arrays come from `values`.
    pub fn of(module: &SpirvModule, values: &ConstantValues) -> Self {
        let mut types = Self(FxHashMap::default());
        for instruction in module.instructions.iter().filter(|instruction| instruction.class.opcode.is_type()) {
            // A forward pointer defines no id, and names the one that a struct may use before it is defined.
            let Some(id) = instruction.result_id.or(instruction.id(0)) else { continue };
            let opaque = Type { id, form: Form::Opaque, scalar: None, packed_size: 0 };
            types.0.insert(id, Rc::new(types.read(id, instruction, values).unwrap_or(opaque)));
        }
        types
    }

    pub fn get(&self, id: Word) -> Option<&Rc<Type>> {
        self.0.get(&id)
    }

    fn read(&self, id: Word, instruction: &Instruction, values: &ConstantValues) -> Option<Type> {
        let first = || self.get(instruction.id(0)?);
        let repeated = |form: Form, item: &Type, count: u64| {
            Some(Type { id, form, scalar: item.scalar, packed_size: item.packed_size.saturating_mul(count) })
        };
        match instruction.class.opcode {
            Op::TypeVector => repeated(Form::Vector(instruction.number(1)?), first()?, instruction.number(1)?.into()),
            Op::TypeMatrix => {
                let (columns, &Form::Vector(rows)) = (instruction.number(1)?, &first()?.form) else { return None };
                repeated(Form::Matrix { columns, rows }, first()?, columns.into())
            }
            Op::TypeArray | Op::TypeRuntimeArray => {
                let length = instruction.id(1).and_then(|id| values.get(&id)?.first()).map(|&length| length as u64);
                repeated(Form::Array { item: first()?.clone(), length }, first()?, length.unwrap_or(0))
            }
            Op::TypeStruct => {
                let member = |at| self.get(instruction.id(at)?).cloned();
                let members: Vec<_> = (0..instruction.operands.len()).map(member).collect::<Option<_>>()?;
                let scalar = members.first().and_then(|first| first.scalar);
                let scalar = scalar.filter(|_| members.iter().all(|member| member.scalar == scalar));
                let packed_size = members.iter().map(|member| member.packed_size).fold(0, u64::saturating_add);
                Some(Type { id, form: Form::Struct(members), scalar, packed_size })
            }
            _ => scalar_of(instruction).map(|scalar| Type {
                id,
                form: Form::Number,
                scalar: Some(scalar),
                packed_size: scalar.size() as u64,
            }),
        }
    }

    /// Lists the variables that are outside all functions.
    pub fn variables(&self, module: &SpirvModule) -> Vec<SpirvVariable> {
        let variable = |instruction: &Instruction| {
            let &Operand::StorageClass(class) = instruction.operands.first()? else { return None };
            let contents = self.get(module.definition(instruction.result_type?)?.id(1)?)?.clone();
            // Before version 1.3, a storage buffer was a uniform block with a mark on its type.
            let block = if let Form::Array { item, .. } = &contents.form { item } else { &contents };
            let is_marked = module.decoration(block.id, None, Decoration::BufferBlock).is_some();
            let class = if is_marked { StorageClass::StorageBuffer } else { class };
            Some(SpirvVariable { id: instruction.result_id?, class, contents })
        };
        module.all(Op::Variable).filter_map(variable).filter(|found| found.class != StorageClass::Function).collect()
    }
}

pub fn scalar_of(instruction: &Instruction) -> Option<Scalar> {
    let is_address = instruction.operands.contains(&Operand::StorageClass(StorageClass::PhysicalStorageBuffer));
    let is_bfloat = instruction.operands.contains(&Operand::FPEncoding(FPEncoding::BFloat16KHR));
    Some(match (instruction.class.opcode, instruction.number(0), instruction.number(1) == Some(1)) {
        (Op::TypePointer | Op::TypeForwardPointer, ..) if is_address => Scalar::U64,
        (Op::TypeBool, ..) => Scalar::U32,
        (Op::TypeInt, Some(8), true) => Scalar::I8,
        (Op::TypeInt, Some(16), true) => Scalar::I16,
        (Op::TypeInt, Some(32), true) => Scalar::I32,
        (Op::TypeInt, Some(64), true) => Scalar::I64,
        (Op::TypeInt | Op::TypeFloat, Some(8), false) => Scalar::U8,
        (Op::TypeInt, Some(16), false) => Scalar::U16,
        (Op::TypeInt, Some(32), false) => Scalar::U32,
        (Op::TypeInt, Some(64), false) => Scalar::U64,
        (Op::TypeFloat, Some(16), _) if is_bfloat => Scalar::Bf16,
        (Op::TypeFloat, Some(16), _) => Scalar::F16,
        (Op::TypeFloat, Some(32), _) => Scalar::F32,
        (Op::TypeFloat, Some(64), _) => Scalar::F64,
        _ => return None,
    })
}
