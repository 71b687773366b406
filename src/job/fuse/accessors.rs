//! Generates a C function for each load and store that a launch's transformations make.
//! Each takes all of the added parameters; the compiler inlines it, and drops those that it does not use.

use crate::expr::{Layout, value_type};
use crate::job::Argument;
use crate::job::Direction;
use crate::job::connect::{ArrayBinding, Fused, FusedInput};
use crate::tensor::Element;
use rustc_hash::FxHashMap;
use std::fmt::Write;

pub struct Accessors<'a> {
    layouts: &'a [Layout],
    /// Each added parameter has a type and an argument. They are named `dm_operand_0` and so on.
    operands: Vec<(String, Argument)>,
    functions: String,
    made: FxHashMap<*const Fused, String>,
}

impl<'a> Accessors<'a> {
    pub fn new(layouts: &'a [Layout]) -> Self {
        Self { layouts, operands: Vec::new(), functions: String::new(), made: FxHashMap::default() }
    }

    /// Returns the name of the function that loads or stores the array, if that can be done.
    pub fn of_fused(&mut self, fused: &Fused, direction: Direction) -> Option<String> {
        if fused.direction != direction {
            return self.of_binding(fused.other.as_ref()?, direction);
        }
        if let Some(name) = self.made.get(&std::ptr::from_ref(fused)) {
            return Some(name.clone());
        }
        let mut body = fused.code.statements.clone();
        // Every result is computed before any is stored, since an output may be read too.
        for (output, result) in fused.outputs.iter().zip(&fused.code.results) {
            let store = self.of_binding(output, Direction::Store)?;
            let _ = writeln!(body, "    {store}(dm_index, {result} DM_OPERANDS);");
        }
        if direction == Direction::Load {
            let _ = writeln!(body, "    return {};", fused.code.results[0]);
        }
        let mut reads = Vec::new();
        for input in &fused.inputs {
            reads.push(match input {
                FusedInput::Array(array) => format!("{}(dm_at DM_OPERANDS)", self.of_binding(array, Direction::Load)?),
                FusedInput::Scalar(value @ Argument::Value { element, .. }) => {
                    self.add(value_type(element), value.clone())
                }
                FusedInput::Scalar(_) | FusedInput::Stored => "dm_value".into(),
            });
        }
        for (number, read) in reads.iter().enumerate() {
            let _ = writeln!(self.functions, "#undef DM_READ_{number}\n#define DM_READ_{number}(dm_at) {read}");
        }
        let name = self.define(direction, &fused.element, &body);
        self.made.insert(fused, name.clone());
        Some(name)
    }

    fn of_binding(&mut self, binding: &ArrayBinding, direction: Direction) -> Option<String> {
        let buffer = match binding {
            ArrayBinding::Fused(fused) => return self.of_fused(fused, direction),
            ArrayBinding::Buffer(buffer) => *buffer,
        };
        let (element, argument) = (&self.layouts[buffer].element, Argument::Array(buffer));
        let (kind, narrow) = match element {
            Element::Real(scalar) => (scalar.c_name().into(), scalar.accessor()),
            _ => (value_type(element), None),
        };
        let pointer = match self.operands.iter().position(|(_, known)| *known == argument) {
            Some(number) => format!("dm_operand_{number}"),
            None => self.add(format!("GLOBAL_MEM {kind} *"), argument),
        };
        let statement = match (direction, narrow) {
            (Direction::Load, None) => format!("return {pointer}[dm_index]"),
            (Direction::Load, Some(kind)) => format!("return vload_{kind}(dm_index, {pointer})"),
            (Direction::Store, None) => format!("{pointer}[dm_index] = dm_value"),
            (Direction::Store, Some(kind)) => format!("vstore_{kind}(dm_value, dm_index, {pointer})"),
        };
        Some(self.define(direction, element, &format!("    {statement};\n")))
    }

    fn add(&mut self, kind: String, argument: Argument) -> String {
        self.operands.push((kind, argument));
        format!("dm_operand_{}", self.operands.len() - 1)
    }

    fn define(&mut self, direction: Direction, element: &Element, body: &str) -> String {
        let (name, kind) = (format!("dm_{direction}_{}", self.functions.lines().count()), value_type(element));
        let head = match direction {
            Direction::Load => format!("{kind} {name}(long dm_index"),
            Direction::Store => format!("void {name}(long dm_index, {kind} dm_value"),
        };
        let _ = writeln!(self.functions, "FUNCTION {head} DM_OPERAND_LIST) {{\n{body}}}");
        name
    }

    /// Returns the source, and the arguments for the added parameters.
    pub fn finish(self) -> (String, Vec<Argument>) {
        let (mut declared, mut passed) = (String::new(), String::new());
        for (number, (kind, _)) in self.operands.iter().enumerate() {
            let _ = write!(declared, ", {kind} dm_operand_{number}");
            let _ = write!(passed, ", dm_operand_{number}");
        }
        let text = format!("#define DM_OPERAND_LIST {declared}\n#define DM_OPERANDS {passed}\n{}", self.functions);
        (text, self.operands.into_iter().map(|(_, argument)| argument).collect())
    }
}
