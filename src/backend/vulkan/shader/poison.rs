//! Makes each group of a shader start by setting its shared memory to all ones, which is NaN as any float.
//! A launch before the shader's own cannot do that reliably, since nothing says where a group's memory will lie.

use super::spirv::{Module, Operands, Values, encode};
use super::types::Types;
use super::usage::Usage;
use rspirv::dr::Instruction;
use rspirv::spirv::{BuiltIn, Decoration, MemorySemantics, Op, Scope, StorageClass, Word};

/// A step from a value to a part of it.
#[derive(Clone, Copy)]
enum Step {
    Member(u32),
    /// It stands for each of so many items.
    Each(u32),
}

/// Numbers of one type within a variable, which one loop writes.
struct Run {
    variable: Word,
    steps: Vec<Step>,
    number_type: Word,
}

/// Returns the module's words with the poison added, or `None` where the entry point has no memory that needs it.
/// `constants` has the id and the bits of each constant that is set, and a group has `items` work items.
pub fn with_poison(module: &Module, entry_point: &str, constants: &[(u32, u64)], items: u32) -> Option<Vec<u32>> {
    let (_, function) = module.entry_points().find(|(name, _)| *name == entry_point)?;
    let (values, usage, mut runs) = (module.values(constants), Usage::of(module, function), Vec::new());
    for variable in Types::of(module, &values).variables(module) {
        let has_initialiser = module.definition(variable.id)?.id(1).is_some();
        if variable.class == StorageClass::Workgroup && usage.mentions(variable.id) && !has_initialiser {
            let whole = Run { variable: variable.id, steps: Vec::new(), number_type: variable.contents.id };
            add_runs(module, &values, whole, &mut runs);
        }
    }
    if runs.is_empty() {
        return None;
    }
    let mut writer = Writer::new(module);
    let poison = writer.function(&runs, items, module.definition(function)?)?;
    Some(writer.splice(function, poison))
}

/// Splits a run of any type into runs of numbers.
fn add_runs(module: &Module, values: &Values, run: Run, runs: &mut Vec<Run>) -> Option<()> {
    let kind = module.definition(run.number_type)?;
    let within = |step, number_type| Run { steps: [&run.steps[..], &[step]].concat(), number_type, ..run };
    match kind.class.opcode {
        Op::TypeInt | Op::TypeFloat | Op::TypeBool => runs.push(run),
        Op::TypeVector | Op::TypeMatrix => {
            add_runs(module, values, within(Step::Each(kind.number(1)?), kind.id(0)?), runs)?
        }
        Op::TypeArray => {
            let length = *values.get(&kind.id(1)?)?.first()? as u32;
            add_runs(module, values, within(Step::Each(length), kind.id(0)?), runs)?;
        }
        Op::TypeStruct => {
            for at in 0..kind.operands.len() {
                add_runs(module, values, within(Step::Member(at as u32), kind.id(at)?), runs);
            }
        }
        _ => {}
    }
    Some(())
}

/// The words that are added to each section of a module.
struct Writer<'a> {
    module: &'a Module,
    next_id: Word,
    decorations: Vec<u32>,
    globals: Vec<u32>,
    code: Vec<u32>,
    /// This is the variable that holds a work item's place in its group, and its type.
    place: Word,
    integer: Word,
}

impl<'a> Writer<'a> {
    fn new(module: &'a Module) -> Self {
        let (decorations, globals, code) = Default::default();
        let mut writer = Self { module, next_id: module.bound(), decorations, globals, code, place: 0, integer: 0 };
        let built_in = BuiltIn::LocalInvocationIndex as u32;
        let existing = |variable: &Instruction| {
            let id =
                variable.result_id.filter(|&id| module.decoration(id, None, Decoration::BuiltIn) == Some(built_in))?;
            Some((id, module.definition(variable.result_type?)?.id(1)?))
        };
        (writer.place, writer.integer) = module.all(Op::Variable).find_map(existing).unwrap_or_else(|| {
            let integer = writer.unique_type(Op::TypeInt, &[32, 0]);
            let pointer = writer.new_type(Op::TypePointer, &[StorageClass::Input as u32, integer]);
            let place = writer.global(Op::Variable, pointer, &[StorageClass::Input as u32]);
            encode(&mut writer.decorations, Op::Decorate, &[place, Decoration::BuiltIn as u32, built_in]);
            (place, integer)
        });
        writer
    }

    fn id(&mut self) -> Word {
        self.next_id = self.next_id.wrapping_add(1);
        self.next_id.wrapping_sub(1)
    }

    fn new_type(&mut self, opcode: Op, operands: &[u32]) -> Word {
        let id = self.id();
        encode(&mut self.globals, opcode, &[&[id], operands].concat());
        id
    }

    /// A module may declare each type of number only once.
    fn unique_type(&mut self, opcode: Op, operands: &[u32]) -> Word {
        let is_same = |kind: &&Instruction| operands.iter().enumerate().all(|(at, &own)| kind.number(at) == Some(own));
        let existing = self.module.all(opcode).find(is_same).and_then(|kind| kind.result_id);
        existing.unwrap_or_else(|| self.new_type(opcode, operands))
    }

    fn global(&mut self, opcode: Op, kind: Word, operands: &[u32]) -> Word {
        let id = self.id();
        encode(&mut self.globals, opcode, &[&[kind, id], operands].concat());
        id
    }

    fn constant(&mut self, value: u32) -> Word {
        self.global(Op::Constant, self.integer, &[value])
    }

    fn value(&mut self, opcode: Op, kind: Word, operands: &[u32]) -> Word {
        let id = self.id();
        self.emit(opcode, &[&[kind, id], operands].concat());
        id
    }

    fn emit(&mut self, opcode: Op, operands: &[u32]) {
        encode(&mut self.code, opcode, operands);
    }

    /// A narrow constant's other bits are those of its sign if it is a signed integer, and otherwise zeros.
    fn all_ones(&mut self, number_type: Word) -> Option<Word> {
        let kind = self.module.definition(number_type)?;
        let is_signed = kind.class.opcode == Op::TypeInt && kind.number(1) == Some(1);
        Some(match kind.number(0) {
            None => self.global(Op::ConstantTrue, number_type, &[]),
            Some(64) => self.global(Op::Constant, number_type, &[u32::MAX; 2]),
            Some(width @ ..32) if !is_signed => self.global(Op::Constant, number_type, &[(1 << width) - 1]),
            Some(_) => self.global(Op::Constant, number_type, &[u32::MAX]),
        })
    }

    /// Writes a function of the entry point's own type, and returns the words of a call to it.
    fn function(&mut self, runs: &[Run], items: u32, entry_point: &Instruction) -> Option<Vec<u32>> {
        let (void, truth) = (entry_point.result_type?, self.unique_type(Op::TypeBool, &[]));
        let (function, mut block) = (self.value(Op::Function, void, &[0, entry_point.id(1)?]), self.id());
        self.emit(Op::Label, &[block]);
        let (first, stride) = (self.value(Op::Load, self.integer, &[self.place]), self.constant(items));
        for run in runs {
            let lengths = run.steps.iter().map(|step| if let Step::Each(length) = step { *length } else { 1 });
            let count = self.constant(lengths.fold(1, u32::saturating_mul));
            let [header, body, after, index, next] = [(); 5].map(|()| self.id());
            self.emit(Op::Branch, &[header]);
            self.emit(Op::Label, &[header]);
            self.emit(Op::Phi, &[self.integer, index, first, block, next, body]);
            let is_within = self.value(Op::SLessThan, truth, &[index, count]);
            self.emit(Op::LoopMerge, &[after, body, 0]);
            self.emit(Op::BranchConditional, &[is_within, body, after]);
            self.emit(Op::Label, &[body]);
            self.store(run, index)?;
            self.emit(Op::IAdd, &[self.integer, next, index, stride]);
            self.emit(Op::Branch, &[header]);
            self.emit(Op::Label, &[after]);
            block = after;
        }
        let semantics = self.constant((MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::WORKGROUP_MEMORY).bits());
        let group = self.constant(Scope::Workgroup as u32);
        self.emit(Op::ControlBarrier, &[group, group, semantics]);
        self.emit(Op::Return, &[]);
        self.emit(Op::FunctionEnd, &[]);
        let mut call = Vec::new();
        encode(&mut call, Op::FunctionCall, &[void, self.id(), function]);
        Some(call)
    }

    /// Poisons the number of the run whose place in row-major order is `index`.
    fn store(&mut self, run: &Run, mut index: Word) -> Option<()> {
        let mut chain = Vec::new();
        for step in run.steps.iter().rev() {
            match *step {
                Step::Member(member) => chain.push(self.constant(member)),
                Step::Each(length) => {
                    let length = self.constant(length);
                    chain.push(self.value(Op::SRem, self.integer, &[index, length]));
                    index = self.value(Op::SDiv, self.integer, &[index, length]);
                }
            }
        }
        chain.push(run.variable);
        chain.reverse();
        let pointer_type = self.new_type(Op::TypePointer, &[StorageClass::Workgroup as u32, run.number_type]);
        let (pointer, poison) = (self.value(Op::AccessChain, pointer_type, &chain), self.all_ones(run.number_type)?);
        self.emit(Op::Store, &[pointer, poison]);
        Some(())
    }

    /// Joins the module's words and the new ones. The `call` goes after the variables that open the entry point.
    fn splice(mut self, entry_point: Word, mut call: Vec<u32>) -> Vec<u32> {
        let (mut words, mut is_in_entry_point) = (self.module.header(self.next_id), false);
        for (instruction, own) in self.module.encoded() {
            let opcode = instruction.class.opcode;
            match opcode {
                Op::EntryPoint if instruction.id(1) == Some(entry_point) => {
                    let is_listed = (3..instruction.operands.len()).any(|at| instruction.id(at) == Some(self.place));
                    let added = if is_listed { &[][..] } else { &[self.place] };
                    encode(&mut words, opcode, &[&own[1..], added].concat());
                    continue;
                }
                Op::Function => {
                    words.append(&mut self.globals);
                    is_in_entry_point = instruction.result_id == Some(entry_point);
                }
                Op::Label | Op::Variable | Op::Line | Op::NoLine => {}
                _ if opcode.is_type() => words.append(&mut self.decorations),
                Op::ExtInst if is_non_semantic(self.module, instruction) => {}
                _ if is_in_entry_point => words.append(&mut call),
                _ => {}
            }
            words.extend(own);
        }
        [words, self.code].concat()
    }
}

/// Such instructions carry debugging information, and may stand among a function's variables.
fn is_non_semantic(module: &Module, instruction: &Instruction) -> bool {
    let set = instruction.id(0).and_then(|id| module.definition(id)?.text(0));
    set.is_some_and(|name| name.starts_with("NonSemantic."))
}
