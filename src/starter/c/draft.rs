//! Drafts the spec for a kernel of the C family.

use super::kernels::Kernel;
use crate::backend::{Parameter, Passing};
use crate::c_source::Dialect;
use crate::c_source::declarations::{Declared, Typedefs, numbers_named, typedefs};
use crate::job::{Calling, Language};
use crate::starter::tables::{Array, Constant, ConstantValue, GROUP_SIDES, Role, Tables, UNKNOWN};
use crate::starter::tables::{data_for, is_named_like_a_length, list};
use crate::starter::{pattern, quoted};
use crate::tensor::Scalar;
use std::collections::HashMap;

/// What the system's headers, which are not read, would say.
const STANDARD_TYPES: &str = "int8_t=char, uint8_t=uchar, int16_t=short, uint16_t=ushort, int32_t=int, uint32_t=uint, \
    int64_t=long, uint64_t=ulong, size_t=ulong, unsigned=uint, signed char=char, long long=long, \
    unsigned long long=ulong, __half=half, __nv_bfloat16=bfloat16";
const CONSTANT: [&str; 4] = ["const", "constant", "__constant", "CONSTANT_MEM"];
const LOCAL: [&str; 3] = ["local", "__local", "LOCAL_MEM"];
const NOT_LENGTHS: [&str; 4] = ["offset", "stride", "mask", "seed"];

pub struct File {
    language: Language,
    dialect: Dialect,
    typedefs: Typedefs,
    pub macros: Vec<Constant>,
    pub signatures: HashMap<String, Vec<Parameter>>,
}

struct Variable<'a> {
    name: &'a str,
    declared: &'a Declared<'a>,
    pointers: usize,
    scalar: Option<Scalar>,
    lanes: usize,
    /// The spec's name for its type, which may be an axis.
    element: String,
    about: String,
}

impl File {
    pub fn new(text: &str, language: Language, dialect: Dialect, macros: &[Constant]) -> Self {
        let standard = STANDARD_TYPES.split(", ").filter_map(|pair| pair.split_once('='));
        let typedefs = standard.map(|(name, meaning)| (name.into(), Some(meaning.into()))).chain(typedefs(text));
        Self { language, dialect, typedefs: typedefs.collect(), macros: macros.into(), signatures: HashMap::new() }
    }

    pub fn draft(&self, kernel: &Kernel) -> Tables {
        let mut tables = Tables::with_macros(&self.macros);
        let template =
            Vec::from_iter(kernel.template.iter().map(|it| tables.add_constant(it, "a template's argument")));
        let in_spec = kernel.template.iter().zip(&template).chain(self.macros.iter().map(|it| (it, &it.name)));
        let types = in_spec.filter(|(constant, _)| constant.value == ConstantValue::AnyType);
        let types: HashMap<_, _> = types.map(|(constant, axis)| (constant.name.as_str(), axis.as_str())).collect();
        let compiled = |at: usize| self.signatures.get(&kernel.name)?.get(at);
        let parameters = kernel.parameters.iter().enumerate();
        let parameters = Vec::from_iter(parameters.map(|(at, declared)| self.variable(declared, compiled(at), &types)));

        let candidates = || (0..parameters.len()).filter(|&at| parameters[at].may_be_length());
        let told = candidates().find(|&at| is_named_like_a_length(parameters[at].name)).or(candidates().next());
        let length = tables.add_length(told.map(|at| parameters[at].name));
        let argument = |(at, parameter): (usize, &Variable)| match told {
            Some(own) if own == at => format!("{length} as {}", parameter.element),
            _ => parameter.add_argument(&mut tables, &length),
        };
        let arguments = Vec::from_iter(parameters.iter().enumerate().map(argument));
        let template = if template.is_empty() { String::new() } else { format!("<{}>", template.join(", ")) };
        tables.add_call(&format!("{}{template}", kernel.name), &arguments);
        if self.language.traits().calling != Calling::Once {
            add_grid(&mut tables, &kernel.code, &length);
        }
        tables
    }

    fn variable<'a>(
        &self,
        declared: &'a Declared,
        compiled: Option<&Parameter>,
        types: &HashMap<&str, &str>,
    ) -> Variable<'a> {
        let words = declared.subject().iter().filter(|word| !self.dialect.is_qualifier(word));
        let type_name = Vec::from_iter(words.copied()).join(" ");
        let by_name = match numbers_named(&type_name, &self.typedefs) {
            Some((scalar, 3)) if self.dialect.pads_vectors => Some((scalar, 4)),
            None if type_name == "bool" => Some((Scalar::Bool, 1)),
            named => named,
        };
        let by_compiler = compiled.and_then(|it| Some((it.scalar?, (it.size.unwrap_or(0) / it.scalar?.size()).max(1))));
        // To a compiler, the portable language's `bfloat16` is an integer.
        let numbers = if type_name == "bfloat16" { by_name } else { by_compiler.or(by_name) };
        let (element, numbers) = match types.get(type_name.as_str()) {
            Some(&axis) => (axis.into(), Some((Scalar::F32, 1))),
            None => (numbers.map_or(UNKNOWN.into(), |(scalar, _)| scalar.to_string()), numbers),
        };
        let size = compiled.and_then(|it| it.size).filter(|_| numbers.is_none());
        Variable {
            name: declared.name().unwrap_or_default(),
            declared,
            pointers: declared.pointers().max(compiled.is_some_and(|it| it.passing == Passing::Pointer).into()),
            scalar: numbers.map(|(scalar, _)| scalar),
            lanes: numbers.map_or(1, |(_, lanes)| lanes),
            element,
            about: declared.text() + &size.map_or(String::new(), |size| format!(", whose type has {size} bytes")),
        }
    }
}

impl Variable<'_> {
    fn may_be_length(&self) -> bool {
        let is_wide_integer = self.scalar.is_some_and(|scalar| !scalar.is_float() && scalar.size() >= 4);
        let is_other = NOT_LENGTHS.iter().any(|word| self.name.to_lowercase().contains(word));
        is_wide_integer && self.pointers == 0 && self.lanes == 1 && !is_other
    }

    fn add_argument(&self, tables: &mut Tables, length: &str) -> String {
        let is_any = |words: &[&str]| self.declared.subject().iter().any(|word| words.contains(word));
        if self.pointers == 0 {
            let name = tables.add_numbers(self.name, self.scalar, self.lanes, &self.about);
            return if self.scalar.is_some() { format!("{name} as {}", self.element) } else { name };
        }
        if is_any(&LOCAL) {
            return format!("local({} * size_of({}))", GROUP_SIDES[0] as usize * self.lanes, self.element);
        }
        let shape = if self.lanes > 1 { vec![quoted(length), self.lanes.to_string()] } else { vec![quoted(length)] };
        let role = if is_any(&CONSTANT) { Role::Input } else { Role::Either };
        let array = Array { element: &self.element, shape, role, data: data_for(self.scalar), about: &self.about };
        let name = tables.add_array(self.name, array);
        if self.pointers > 1 && !self.declared.has("[") { format!("[{name}]") } else { name }
    }
}

fn add_grid(tables: &mut Tables, code: &str, length: &str) {
    let reads = |axis: &str, number: u8| pattern(&format!(r"Idx \. {axis} |get_\w+_id \( {number} ")).is_match(code);
    let dimensions = if reads("z", 2) { 3 } else { 1 + usize::from(reads("y", 1)) };
    tables.add_global(length, dimensions);
    let local = match pattern(r"reqd_work_group_size \( (\d+) , (\d+) , (\d+) \)").captures(code) {
        Some(sides) => list(sides.extract::<3>().1.into_iter().take(dimensions).map(Into::into)),
        None => list(vec![GROUP_SIDES[dimensions - 1].to_string(); dimensions]),
    };
    tables.launch.push(format!("local = {local}"));
    if pattern(r"extern [^;]*__shared__|__shared__ extern").is_match(code) {
        tables.launch.push(format!("shared = {}  # the bytes of its `extern __shared__`", quoted(UNKNOWN)));
    }
}
