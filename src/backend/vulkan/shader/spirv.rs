//! A SPIR-V module's instructions, with its names, decorations and constants.

use rspirv::binary::{Consumer, ParseAction, parse_words};
use rspirv::dr::{Instruction, ModuleHeader, Operand};
use rspirv::spirv::{self, Capability, Decoration, ExecutionModel, Op, Word};
use rustc_hash::FxHashMap;

/// The header has this many words, and the bound on the ids is at this one.
const HEADER_WORDS: usize = 5;
const BOUND_WORD: usize = 3;
/// No driver need take more ids than this.
const MAX_BOUND: Word = 0x3f_ffff;

#[derive(Debug, thiserror::Error)]
pub enum SpirvError {
    #[error("it is not SPIR-V, which is a whole number of words that start with the magic number 0x07230203")]
    NotSpirv,
    #[error("its SPIR-V cannot be read: {0}")]
    Unreadable(String),
}

/// An id, or a member of the struct that has that id.
type DecorationTarget = (Word, Option<u32>);
/// Maps the id of each integer or boolean constant to its value. A vector has several.
pub type ConstantValues = FxHashMap<Word, Vec<i64>>;

#[derive(Default)]
pub struct SpirvModule {
    pub words: Vec<u32>,
    pub version: (u8, u8),
    pub instructions: Vec<Instruction>,
    positions: FxHashMap<Word, usize>,
    names: FxHashMap<DecorationTarget, String>,
    /// Each decoration has its first operand, or 0.
    decorations: FxHashMap<(DecorationTarget, Decoration), u32>,
}

/// Reads an instruction's operands by position, without trusting it to have them.
pub trait SpirvOperands {
    fn id(&self, at: usize) -> Option<Word>;
    fn number(&self, at: usize) -> Option<u32>;
    fn text(&self, at: usize) -> Option<&str>;
    /// The first operand of an atomic operation is its pointer.
    fn is_atomic(&self) -> bool;
}

impl SpirvOperands for Instruction {
    fn id(&self, at: usize) -> Option<Word> {
        self.operands.get(at)?.id_ref_any()
    }

    fn number(&self, at: usize) -> Option<u32> {
        match self.operands.get(at)? {
            Operand::LiteralBit32(number) => Some(*number),
            Operand::BuiltIn(built_in) => Some(*built_in as u32),
            _ => None,
        }
    }

    fn text(&self, at: usize) -> Option<&str> {
        if let Operand::LiteralString(text) = self.operands.get(at)? { Some(text) } else { None }
    }

    fn is_atomic(&self) -> bool {
        self.class.opname.starts_with("Atomic")
    }
}

/// rspirv's own loader refuses instructions that shaders have, such as `OpExecutionModeId`.
impl Consumer for SpirvModule {
    fn initialize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn finalize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_header(&mut self, header: ModuleHeader) -> ParseAction {
        self.version = header.version();
        ParseAction::Continue
    }

    fn consume_instruction(&mut self, instruction: Instruction) -> ParseAction {
        self.note_name_or_decoration(&instruction);
        if let Some(id) = instruction.result_id {
            self.positions.insert(id, self.instructions.len());
        }
        self.instructions.push(instruction);
        ParseAction::Continue
    }
}

impl SpirvModule {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SpirvError> {
        if !bytes.len().is_multiple_of(4) {
            return Err(SpirvError::NotSpirv);
        }
        Self::from_words(bytemuck::pod_collect_to_vec(bytes))
    }

    pub fn from_words(mut words: Vec<u32>) -> Result<Self, SpirvError> {
        if words.first() == Some(&spirv::MAGIC_NUMBER.swap_bytes()) {
            words.iter_mut().for_each(|word| *word = word.swap_bytes());
        }
        if words.first() != Some(&spirv::MAGIC_NUMBER) {
            return Err(SpirvError::NotSpirv);
        }
        check_words(&words).map_err(SpirvError::Unreadable)?;
        let mut module = Self::default();
        parse_words(&words, &mut module).map_err(|error| SpirvError::Unreadable(error.to_string()))?;
        module.words = words;
        module.check_ids().map_err(SpirvError::Unreadable)?;
        Ok(module)
    }

    /// Refuses what would lead this code, or a driver, to follow an id to nowhere or round in a circle.
    fn check_ids(&self) -> Result<(), String> {
        if self.all(Op::Function).count() != self.all(Op::FunctionEnd).count() {
            return Err("a function has no end, so the file may be cut short".into());
        }
        if self.bound() > MAX_BOUND {
            return Err(format!("its header counts {} ids, and the limit is {MAX_BOUND}", self.bound()));
        }
        for (at, instruction) in self.instructions.iter().enumerate() {
            let opcode = instruction.class.opcode;
            let fail = |id: Word, reason: &str| {
                Err(format!("instruction {} (Op{opcode:?}) has the id {id}, {reason}", at + 1))
            };
            match instruction.result_id {
                Some(id) if id >= self.bound() => return fail(id, "which is past the header's bound"),
                Some(id) if self.positions[&id] != at => return fail(id, "which a later one defines again"),
                _ => {}
            }
            // The parser takes every operand of an extended instruction for an id, and some are numbers.
            let operands = if opcode == Op::ExtInst { &instruction.operands[..1] } else { &instruction.operands };
            for id in operands.iter().filter_map(Operand::id_ref_any).chain(instruction.result_type) {
                let Some(&defined) = self.positions.get(&id) else {
                    return fail(id, "which nothing defines, so the file may be cut short");
                };
                let is_pointer = self.instructions[defined].class.opcode == Op::TypePointer;
                if opcode.is_type() && defined >= at && !is_pointer {
                    return fail(id, "which is not defined before it");
                }
            }
        }
        Ok(())
    }

    fn note_name_or_decoration(&mut self, instruction: &Instruction) -> Option<()> {
        let (member, at) = match instruction.class.opcode {
            Op::Name | Op::Decorate => (None, 1),
            Op::MemberName | Op::MemberDecorate => (instruction.number(1), 2),
            _ => return None,
        };
        let subject = (instruction.id(0)?, member);
        match instruction.operands.get(at)? {
            Operand::LiteralString(name) if !name.is_empty() => _ = self.names.insert(subject, name.clone()),
            Operand::Decoration(decoration) => {
                self.decorations.insert((subject, *decoration), instruction.number(at + 1).unwrap_or(0));
            }
            _ => {}
        }
        Some(())
    }

    /// Every id is below this one.
    pub fn bound(&self) -> Word {
        self.words[BOUND_WORD]
    }

    /// Returns the header for an edited copy, whose ids are all below `bound`.
    pub fn header(&self, bound: Word) -> Vec<u32> {
        let mut header = self.words[..HEADER_WORDS].to_vec();
        header[BOUND_WORD] = bound;
        header
    }

    pub fn encoded(&self) -> impl Iterator<Item = (&Instruction, &[u32])> {
        let mut rest = &self.words[HEADER_WORDS..];
        self.instructions.iter().zip(std::iter::from_fn(move || rest.split_off(..(rest.first()? >> 16) as usize)))
    }

    pub fn all(&self, opcode: Op) -> impl Iterator<Item = &Instruction> {
        self.instructions.iter().filter(move |instruction| instruction.class.opcode == opcode)
    }

    pub fn definition(&self, id: Word) -> Option<&Instruction> {
        self.positions.get(&id).map(|&at| &self.instructions[at])
    }

    pub fn pointer_type_of(&self, pointer: Word) -> Option<&Instruction> {
        self.definition(self.definition(pointer)?.result_type?)
    }

    pub fn body(&self, function: Word) -> impl Iterator<Item = &Instruction> {
        let start = self.positions.get(&function).copied().unwrap_or(self.instructions.len());
        self.instructions[start..].iter().take_while(|instruction| instruction.class.opcode != Op::FunctionEnd)
    }

    pub fn name(&self, id: Word, member: Option<u32>) -> Option<&str> {
        self.names.get(&(id, member)).map(String::as_str)
    }

    pub fn decoration(&self, id: Word, member: Option<u32>, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&((id, member), decoration)).copied()
    }

    pub fn capabilities(&self) -> impl Iterator<Item = Capability> {
        self.all(Op::Capability).filter_map(|instruction| match instruction.operands.first() {
            Some(Operand::Capability(capability)) => Some(*capability),
            _ => None,
        })
    }

    /// Lists the name and the function of each compute shader.
    pub fn entry_points(&self) -> impl Iterator<Item = (&str, Word)> {
        let compute = Operand::ExecutionModel(ExecutionModel::GLCompute);
        let entries = self.all(Op::EntryPoint).filter(move |entry| entry.operands.first() == Some(&compute));
        entries.filter_map(|entry| entry.text(2).zip(entry.id(1)))
    }

    /// Finds the function of a compute shader.
    pub fn entry_point(&self, name: &str) -> Option<Word> {
        self.entry_points().find(|(own, _)| *own == name).map(|(_, function)| function)
    }

    /// Works out the constants. `given` has the id and the bits of each specialisation constant that is set.
    pub fn values(&self, given: &[(u32, u64)]) -> ConstantValues {
        let mut values = ConstantValues::default();
        for instruction in self.instructions.iter().take_while(|instruction| instruction.class.opcode != Op::Function) {
            let Some(id) = instruction.result_id else { continue };
            let own_id = self.decoration(id, None, Decoration::SpecId);
            let value = match given.iter().find(|(given, _)| Some(*given) == own_id) {
                Some(&(_, bits)) => Some(vec![bits as i64]),
                None => evaluate(instruction, &values),
            };
            if let Some(value) = value {
                let wrap = |number| self.wrapped(number, instruction.result_type);
                values.insert(id, value.into_iter().map(wrap).collect());
            }
        }
        values
    }

    /// Cuts a number down to its integer type.
    fn wrapped(&self, number: i64, type_id: Option<Word>) -> i64 {
        let integer = type_id.and_then(|id| self.definition(id)).filter(|kind| kind.class.opcode == Op::TypeInt);
        match integer.and_then(|kind| kind.number(0).zip(kind.number(1))) {
            Some((width @ 1..64, 0)) => number & ((1 << width) - 1),
            Some((width @ 1..64, _)) => number << (64 - width) >> (64 - width),
            _ => number,
        }
    }
}

/// Refuses the two kinds of damage that rspirv's parser panics on.
fn check_words(words: &[u32]) -> Result<(), String> {
    const NEVER_COMPUTED: [Op; 4] = [Op::Constant, Op::SpecConstant, Op::SpecConstantOp, Op::Switch];
    let mut at = HEADER_WORDS;
    while let Some(first) = words.get(at) {
        let fail = |reason: &str| format!("the instruction at byte {} {reason}", 4 * at);
        let own = words.get(at..at + (first >> 16).max(1) as usize);
        let own = own.ok_or_else(|| fail("runs past the file's end, so the file may be cut short"))?;
        let computes = |opcode: Op| first & 0xffff == Op::SpecConstantOp as u32 && own.get(3) == Some(&(opcode as u32));
        if NEVER_COMPUTED.into_iter().any(computes) {
            return Err(fail("makes a constant with an operation that cannot make one"));
        }
        at += own.len();
    }
    Ok(())
}

/// Appends an instruction to `words`.
pub fn encode(words: &mut Vec<u32>, opcode: Op, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | opcode as u32);
    words.extend(operands);
}

fn evaluate(instruction: &Instruction, values: &ConstantValues) -> Option<Vec<i64>> {
    let scalar = |at: usize| values.get(&instruction.id(at)?)?.first().copied();
    Some(match (instruction.class.opcode, instruction.operands.first()) {
        (Op::ConstantTrue | Op::SpecConstantTrue, _) => vec![1],
        (Op::ConstantFalse | Op::SpecConstantFalse | Op::ConstantNull, _) => vec![0],
        (Op::Constant | Op::SpecConstant, Some(Operand::LiteralBit32(bits))) => vec![(*bits).into()],
        (Op::Constant | Op::SpecConstant, Some(Operand::LiteralBit64(bits))) => vec![*bits as i64],
        (Op::ConstantComposite | Op::SpecConstantComposite, _) => {
            (0..instruction.operands.len()).map(scalar).collect::<Option<_>>()?
        }
        (Op::SpecConstantOp, Some(Operand::LiteralSpecConstantOpInteger(operation))) => vec![match operation {
            Op::CompositeExtract => *values.get(&instruction.id(1)?)?.get(instruction.number(2)? as usize)?,
            Op::Select => scalar(if scalar(1)? != 0 { 2 } else { 3 })?,
            Op::UConvert | Op::SConvert => scalar(1)?,
            Op::SNegate => scalar(1)?.wrapping_neg(),
            Op::Not => !scalar(1)?,
            Op::LogicalNot => (scalar(1)? == 0).into(),
            _ => binary(*operation, scalar(1)?, scalar(2)?)?,
        }],
        _ => return None,
    })
}

fn binary(operation: Op, left: i64, right: i64) -> Option<i64> {
    Some(match operation {
        Op::IAdd => left.wrapping_add(right),
        Op::ISub => left.wrapping_sub(right),
        Op::IMul => left.wrapping_mul(right),
        Op::UDiv | Op::SDiv => left.checked_div(right)?,
        Op::UMod | Op::SRem | Op::SMod => left.checked_rem(right)?,
        Op::ShiftLeftLogical => left.checked_shl(right.try_into().ok()?)?,
        Op::ShiftRightLogical | Op::ShiftRightArithmetic => left.checked_shr(right.try_into().ok()?)?,
        Op::BitwiseAnd | Op::LogicalAnd => left & right,
        Op::BitwiseOr | Op::LogicalOr => left | right,
        Op::BitwiseXor => left ^ right,
        Op::IEqual | Op::LogicalEqual => (left == right).into(),
        Op::INotEqual | Op::LogicalNotEqual => (left != right).into(),
        Op::ULessThan | Op::SLessThan => (left < right).into(),
        Op::ULessThanEqual | Op::SLessThanEqual => (left <= right).into(),
        Op::UGreaterThan | Op::SGreaterThan => (left > right).into(),
        Op::UGreaterThanEqual | Op::SGreaterThanEqual => (left >= right).into(),
        _ => return None,
    })
}
