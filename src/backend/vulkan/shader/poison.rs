//! Makes each group of a shader start by poisoning its shared memory.
//! A launch before the shader's own cannot do that reliably, since nothing says where a group's memory will lie.

use super::spirv::{Module, Operands, Values, encode};
use super::types::Types;
use super::usage::Usage;
use crate::backend::poison::LOCAL_POISON;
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
    /// These are the built-in variables that the new code reads.
    inputs: Vec<Word>,
    integer: Word,
    truth: Word,
}

impl<'a> Writer<'a> {
    fn new(module: &'a Module) -> Self {
        let (decorations, globals, code, inputs, integer, truth) = Default::default();
        let mut writer = Self { module, next_id: module.bound(), decorations, globals, code, inputs, integer, truth };
        writer.integer = writer.unique_type(Op::TypeInt, &[32, 0]);
        writer.truth = writer.unique_type(Op::TypeBool, &[]);
        writer
    }

    /// Reads the first of a built-in variable's `numbers`. A module may declare each such variable only once.
    fn built_in(&mut self, built_in: BuiltIn, numbers: u32) -> Option<Word> {
        let (module, input) = (self.module, StorageClass::Input as u32);
        let is_it = |id: &Word| module.decoration(*id, None, Decoration::BuiltIn) == Some(built_in as u32);
        let (variable, kind) = match module.all(Op::Variable).filter_map(|variable| variable.result_id).find(is_it) {
            Some(variable) => (variable, module.definition(module.definition(variable)?.result_type?)?.id(1)?),
            None => {
                let kind = if numbers == 1 {
                    self.integer
                } else {
                    self.unique_type(Op::TypeVector, &[self.integer, numbers])
                };
                let pointer = self.new_type(Op::TypePointer, &[input, kind]);
                let variable = self.global(Op::Variable, pointer, &[input]);
                encode(&mut self.decorations, Op::Decorate, &[variable, Decoration::BuiltIn as u32, built_in as u32]);
                (variable, kind)
            }
        };
        self.inputs.push(variable);
        let mut value = self.value(Op::Load, kind, &[variable]);
        if numbers > 1 {
            let number = module.definition(kind).map_or(Some(self.integer), |vector| vector.id(0))?;
            value = self.value(Op::CompositeExtract, number, &[value, 0]);
        }
        // The module's own variable may be signed, and a sum takes either kind.
        let zero = self.constant(0);
        Some(self.value(Op::IAdd, self.integer, &[value, zero]))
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
        let is_same =
            |kind: &&Instruction| (0..).zip(operands).all(|(at, &own)| kind.number(at).or(kind.id(at)) == Some(own));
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

    /// Makes a constant of the number that is at this place in the pattern.
    fn poison_at(&mut self, place: usize, number_type: Word) -> Option<Word> {
        let kind = self.module.definition(number_type)?;
        let Some(width) = kind.number(0) else { return Some(self.global(Op::ConstantTrue, number_type, &[])) };
        let word = |at: usize| LOCAL_POISON[at % LOCAL_POISON.len()];
        let words = match width {
            64 => vec![word(2 * place), word(2 * place + 1)],
            8 | 16 | 32 => {
                let (start, spare) = (place as u32 * width, 32 - width);
                let top = word(start as usize / 32) >> (start % 32) << spare;
                // A narrow constant's other bits are those of its sign if it is a signed integer, and otherwise zeros.
                let is_signed = kind.class.opcode == Op::TypeInt && kind.number(1) == Some(1);
                vec![if is_signed { (top as i32 >> spare) as u32 } else { top >> spare }]
            }
            _ => return None,
        };
        Some(self.global(Op::Constant, number_type, &words))
    }

    /// Selects the number that is at `place` in the pattern.
    fn poison(&mut self, place: Word, number_type: Word) -> Option<Word> {
        let period = self.constant(LOCAL_POISON.len() as u32);
        let place = self.value(Op::UMod, self.integer, &[place, period]);
        let mut poison = self.poison_at(0, number_type)?;
        for at in 1..LOCAL_POISON.len() {
            let (own_place, own) = (self.constant(at as u32), self.poison_at(at, number_type)?);
            let is_own = self.value(Op::IEqual, self.truth, &[place, own_place]);
            poison = self.value(Op::Select, number_type, &[is_own, own, poison]);
        }
        Some(poison)
    }

    /// Writes a function of the entry point's own type, and returns the words of a call to it.
    fn function(&mut self, runs: &[Run], items: u32, entry_point: &Instruction) -> Option<Vec<u32>> {
        let void = entry_point.result_type?;
        let (function, mut block) = (self.value(Op::Function, void, &[0, entry_point.id(1)?]), self.id());
        self.emit(Op::Label, &[block]);
        let (first, stride) = (self.built_in(BuiltIn::LocalInvocationIndex, 1)?, self.constant(items));
        // Each group starts at another place, so that even one unwritten number takes each of the pattern's values.
        let shift = self.built_in(BuiltIn::WorkgroupId, 3)?;
        for run in runs {
            let lengths = run.steps.iter().map(|step| if let Step::Each(length) = step { *length } else { 1 });
            let count = self.constant(lengths.fold(1, u32::saturating_mul));
            let [header, body, after, index, next] = [(); 5].map(|()| self.id());
            self.emit(Op::Branch, &[header]);
            self.emit(Op::Label, &[header]);
            self.emit(Op::Phi, &[self.integer, index, first, block, next, body]);
            let is_within = self.value(Op::SLessThan, self.truth, &[index, count]);
            self.emit(Op::LoopMerge, &[after, body, 0]);
            self.emit(Op::BranchConditional, &[is_within, body, after]);
            self.emit(Op::Label, &[body]);
            let place = self.value(Op::IAdd, self.integer, &[index, shift]);
            let poison = self.poison(place, run.number_type)?;
            self.store(run, index, poison);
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

    /// Writes the number of the run whose place in row-major order is `index`.
    fn store(&mut self, run: &Run, mut index: Word, poison: Word) {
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
        let pointer = self.value(Op::AccessChain, pointer_type, &chain);
        self.emit(Op::Store, &[pointer, poison]);
    }

    /// Joins the module's words and the new ones. The `call` goes after the variables that open the entry point.
    fn splice(mut self, entry_point: Word, mut call: Vec<u32>) -> Vec<u32> {
        let (mut words, mut is_in_entry_point) = (self.module.header(self.next_id), false);
        for (instruction, own) in self.module.encoded() {
            let opcode = instruction.class.opcode;
            match opcode {
                Op::EntryPoint if instruction.id(1) == Some(entry_point) => {
                    let is_listed = |input| (3..instruction.operands.len()).any(|at| instruction.id(at) == Some(input));
                    let added = Vec::from_iter(self.inputs.iter().copied().filter(|&input| !is_listed(input)));
                    encode(&mut words, opcode, &[&own[1..], &added].concat());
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
