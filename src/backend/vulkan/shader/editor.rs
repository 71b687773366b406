//! Adds code to a SPIR-V module.

use super::spirv::{SpirvModule, SpirvOperands, encode};
use rspirv::dr::Instruction;
use rspirv::spirv::{BuiltIn, Decoration, Op, StorageClass, Word};
use rustc_hash::FxHashMap;

/// From this version on, an entry point lists all the global variables that it uses, and not only its inputs.
pub const LISTS_ALL_VARIABLES: (u8, u8) = (1, 4);

/// Holds the words that are added to each section of a module.
pub struct Editor<'a> {
    pub module: &'a SpirvModule,
    /// The module has an unsigned 32-bit integer and a truth value under these ids.
    pub integer: Word,
    pub truth: Word,
    next_id: Word,
    decorations: Vec<u32>,
    globals: Vec<u32>,
    code: Vec<u32>,
    /// The instruction at each of these positions gives way to new code.
    replacements: FxHashMap<usize, Vec<u32>>,
    /// The entry point must list these variables.
    listed: Vec<Word>,
    /// A new function, the second, takes the role of the entry point's, the first.
    wrapped: Option<(Word, Word)>,
}

impl<'a> Editor<'a> {
    pub fn new(module: &'a SpirvModule) -> Self {
        let (integer, truth, decorations, globals, code, replacements, listed, wrapped) = Default::default();
        let next_id = module.bound();
        let mut editor =
            Self { module, integer, truth, next_id, decorations, globals, code, replacements, listed, wrapped };
        editor.integer = editor.unique_type(Op::TypeInt, &[32, 0]);
        editor.truth = editor.unique_type(Op::TypeBool, &[]);
        editor
    }

    pub fn id(&mut self) -> Word {
        self.next_id += 1;
        self.next_id - 1
    }

    pub fn new_type(&mut self, opcode: Op, operands: &[u32]) -> Word {
        let id = self.id();
        encode(&mut self.globals, opcode, &[&[id], operands].concat());
        id
    }

    pub fn pointer_type(&mut self, class: StorageClass, contents: Word) -> Word {
        self.new_type(Op::TypePointer, &[class as u32, contents])
    }

    /// A module may declare each type of number or vector only once.
    fn unique_type(&mut self, opcode: Op, operands: &[u32]) -> Word {
        let is_same =
            |kind: &&Instruction| (0..).zip(operands).all(|(at, &own)| kind.number(at).or(kind.id(at)) == Some(own));
        let existing = self.module.all(opcode).find(is_same).and_then(|kind| kind.result_id);
        existing.unwrap_or_else(|| self.new_type(opcode, operands))
    }

    pub fn global(&mut self, opcode: Op, kind: Word, operands: &[u32]) -> Word {
        let id = self.id();
        encode(&mut self.globals, opcode, &[&[kind, id], operands].concat());
        id
    }

    pub fn constant(&mut self, value: u32) -> Word {
        self.global(Op::Constant, self.integer, &[value])
    }

    pub fn variable(&mut self, class: StorageClass, contents: Word, initial: Option<Word>) -> Word {
        let pointer = self.pointer_type(class, contents);
        let variable = self.global(Op::Variable, pointer, &[&[class as u32], initial.as_slice()].concat());
        if class == StorageClass::Input || self.module.version >= LISTS_ALL_VARIABLES {
            self.listed.push(variable);
        }
        variable
    }

    pub fn decorate(&mut self, id: Word, decoration: Decoration, operands: &[u32]) {
        encode(&mut self.decorations, Op::Decorate, &[&[id, decoration as u32], operands].concat());
    }

    pub fn place_member(&mut self, block: Word, member: u32, offset: u32) {
        encode(&mut self.decorations, Op::MemberDecorate, &[block, member, Decoration::Offset as u32, offset]);
    }

    pub fn emit(&mut self, opcode: Op, operands: &[u32]) {
        encode(&mut self.code, opcode, operands);
    }

    /// Emits an instruction that has a result of the type `kind`.
    pub fn value(&mut self, opcode: Op, kind: Word, operands: &[u32]) -> Word {
        let id = self.id();
        self.emit(opcode, &[&[kind, id], operands].concat());
        id
    }

    /// Puts the code that has been emitted, and then `words`, in the place of the instruction at this position.
    pub fn replace(&mut self, position: usize, words: &[u32]) {
        self.code.extend(words);
        self.replacements.insert(position, std::mem::take(&mut self.code));
    }

    /// Reads the first of a built-in variable's `numbers`. A module may declare each such variable only once.
    pub fn built_in(&mut self, built_in: BuiltIn, numbers: u32) -> Option<Word> {
        let module = self.module;
        let is_it = |id: &Word| module.decoration(*id, None, Decoration::BuiltIn) == Some(built_in as u32);
        let (variable, kind) = match module.all(Op::Variable).filter_map(|variable| variable.result_id).find(is_it) {
            Some(variable) => {
                self.listed.push(variable);
                (variable, module.pointer_type_of(variable)?.id(1)?)
            }
            None => {
                let kind = match numbers {
                    1 => self.integer,
                    _ => self.unique_type(Op::TypeVector, &[self.integer, numbers]),
                };
                let variable = self.variable(StorageClass::Input, kind, None);
                self.decorate(variable, Decoration::BuiltIn, &[built_in as u32]);
                (variable, kind)
            }
        };
        let mut value = self.value(Op::Load, kind, &[variable]);
        if numbers > 1 {
            let number = module.definition(kind).map_or(Some(self.integer), |vector| vector.id(0))?;
            value = self.value(Op::CompositeExtract, number, &[value, 0]);
        }
        // The module's own variable may be signed, and a sum takes either kind.
        let zero = self.constant(0);
        Some(self.value(Op::IAdd, self.integer, &[value, zero]))
    }

    /// Emits a loop from `first` up to `end`, whose `body` gets the counter. Returns the counter's last value.
    pub fn count(
        &mut self,
        [first, end, step]: [Word; 3],
        body: impl FnOnce(&mut Self, Word) -> Option<()>,
    ) -> Option<Word> {
        let [before, header, within, after, counter, next] = [(); 6].map(|()| self.id());
        self.emit(Op::Branch, &[before]);
        self.emit(Op::Label, &[before]);
        self.emit(Op::Branch, &[header]);
        self.emit(Op::Label, &[header]);
        self.emit(Op::Phi, &[self.integer, counter, first, before, next, within]);
        let goes_on = self.value(Op::ULessThan, self.truth, &[counter, end]);
        self.emit(Op::LoopMerge, &[after, within, 0]);
        self.emit(Op::BranchConditional, &[goes_on, within, after]);
        self.emit(Op::Label, &[within]);
        body(self, counter)?;
        self.emit(Op::IAdd, &[self.integer, next, counter, step]);
        self.emit(Op::Branch, &[header]);
        self.emit(Op::Label, &[after]);
        Some(counter)
    }

    /// Makes a new function the module's only entry point, in the place of `function`. It runs the code of `before`,
    /// then that function, and then the code of `after`.
    pub fn wrap(
        mut self,
        function: Word,
        before: impl FnOnce(&mut Self) -> Option<()>,
        after: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<SpirvModule> {
        let definition = self.module.definition(function)?;
        let void = definition.result_type?;
        let (wrapper, start) = (self.value(Op::Function, void, &[0, definition.id(1)?]), self.id());
        self.emit(Op::Label, &[start]);
        before(&mut self)?;
        self.value(Op::FunctionCall, void, &[function]);
        after(&mut self)?;
        self.emit(Op::Return, &[]);
        self.emit(Op::FunctionEnd, &[]);
        self.wrapped = Some((function, wrapper));
        self.finish()
    }

    /// Joins the module's words and the new ones.
    pub fn finish(mut self) -> Option<SpirvModule> {
        let mut words = self.module.header(self.next_id);
        for (position, (instruction, own)) in self.module.encoded().enumerate() {
            match (instruction.class.opcode, self.wrapped) {
                (Op::EntryPoint, Some((function, wrapper))) => {
                    if instruction.id(1) == Some(function) {
                        let is_listed = |id| (3..instruction.operands.len()).any(|at| instruction.id(at) == Some(id));
                        let added = Vec::from_iter(self.listed.iter().copied().filter(|&id| !is_listed(id)));
                        encode(&mut words, Op::EntryPoint, &[&[own[1], wrapper], &own[3..], &added].concat());
                    }
                    continue;
                }
                (opcode @ (Op::ExecutionMode | Op::ExecutionModeId), Some((function, wrapper))) => {
                    if instruction.id(0) == Some(function) {
                        encode(&mut words, opcode, &[&[wrapper], &own[2..]].concat());
                    }
                    continue;
                }
                (Op::Function, _) => words.append(&mut self.globals),
                (opcode, _) if opcode.is_type() => words.append(&mut self.decorations),
                _ => {}
            }
            words.extend(self.replacements.get(&position).map_or(own, Vec::as_slice));
        }
        SpirvModule::from_words([words, self.code].concat()).ok()
    }
}
