//! The text of a drafted spec. What only a person can know is `TODO`, which no spec loads with.

use super::quoted;
use crate::job::Define;
use crate::spec::check_name;
use crate::tensor::{Element, Scalar};
use indexmap::IndexSet;
use std::path::PathBuf;

const HEADING: &str = "\
# A draft from the kernel's signature. It does not load until each TODO is replaced.
# The shapes, values and launch are guesses: check them against the kernel, and then run `devmatrix mutate`.
";
const ABOUT_EXPECT: &str = "\
# `expect` is the right answer, from the arrays as they were: \"a * x + y\", or \"|i| x[n - 1 - i]\".
# An array that is only read needs no `expect`, and one that is only written no `init`.
";
pub const UNKNOWN: &str = "TODO";
const LENGTHS: [&str; 9] = ["n", "len", "length", "count", "size", "numel", "nelements", "numelements", "nelems"];
/// The sides of a group, in a grid of one, two and three dimensions.
pub const GROUP_SIDES: [u32; 3] = [64, 8, 4];
const LONGEST_COMMENT: usize = 100;

#[derive(Default)]
pub struct Drafted {
    /// Each has the name of the function that it calls.
    pub specs: Vec<(String, Tables)>,
    pub include: Vec<PathBuf>,
    /// Each sentence tells the user of something that was left out, or that could not be read.
    pub remarks: Vec<String>,
}

/// The lines of each table.
#[derive(Default)]
pub struct Tables {
    names: IndexSet<String>,
    axes: Vec<String>,
    lets: Vec<String>,
    arrays: Vec<String>,
    has_expect: bool,
    defines: Vec<String>,
    preamble: Vec<String>,
    pub launch: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Input,
    Output,
    /// It is both read and written, or its declaration does not say.
    Either,
}

pub struct Array<'a> {
    pub element: &'a str,
    /// Each length is a TOML value.
    pub shape: Vec<String>,
    pub role: Role,
    pub data: &'a str,
    pub about: &'a str,
}

/// A macro, or a template's parameter.
#[derive(Clone)]
pub struct Constant {
    pub name: String,
    pub value: ConstantValue,
}

#[derive(Clone, PartialEq)]
pub enum ConstantValue {
    AnyType,
    AnyBool,
    Unknown,
    Given(String),
}

impl Constant {
    /// Reads `NAME` or `NAME=VALUE`.
    pub fn defined_as(definition: &str) -> Self {
        let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
        Self { name: name.into(), value: ConstantValue::Given(value.into()) }
    }

    /// Returns the value with which to compile for a signature.
    pub fn trial_value(&self) -> Define {
        match &self.value {
            ConstantValue::AnyType => Define::Type(Element::Real(Scalar::F32)),
            ConstantValue::AnyBool => Define::Bool(false),
            ConstantValue::Given(text) => Define::Text(text.clone()),
            // The size of a warp passes most of the checks that kernels make of their sizes.
            ConstantValue::Unknown => Define::Text("32".into()),
        }
    }
}

impl Tables {
    pub fn with_macros(macros: &[Constant]) -> Self {
        let mut tables = Self::default();
        for constant @ Constant { name, value } in macros {
            if tables.is_free(name) {
                let name = tables.add_constant(constant, "a macro that the file needs");
                tables.defines.push(name);
            } else {
                let value = if let ConstantValue::Given(text) = value { text } else { UNKNOWN };
                tables.preamble.push(format!("#define {name} {value}"));
            }
        }
        tables
    }

    fn is_free(&self, name: &str) -> bool {
        !["where", UNKNOWN].contains(&name)
            && check_name(name, Default::default()).is_ok()
            && !self.names.contains(name)
    }

    /// Makes a name that a spec can have, and that this one has not used.
    pub fn new_name(&mut self, wanted: &str) -> String {
        let mut name = wanted.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        if !name.starts_with(|first: char| !first.is_ascii_digit()) {
            name.insert(0, '_');
        }
        while !self.is_free(&name) {
            name.push('_');
        }
        self.names.insert(name.clone());
        name
    }

    /// Each of the methods that add something returns the name that it got.
    pub fn add_axis(&mut self, wanted: &str, values: &str) -> String {
        let name = self.new_name(wanted);
        self.axes.push(format!("{name} = [{values}]"));
        name
    }

    /// A kernel that is not told its length may only be able to run in whole groups.
    pub fn add_length(&mut self, parameter: Option<&str>) -> String {
        self.add_axis(parameter.unwrap_or("n"), if parameter.is_some() { "1, 63, 1000" } else { "256, 1024" })
    }

    pub fn add_let(&mut self, wanted: &str, value: &str, about: &str) -> String {
        let name = self.new_name(wanted);
        self.lets.push(format!("{name} = {value}  {}", comment(about)));
        name
    }

    /// Adds a let that holds a guess at `count` numbers.
    pub fn add_numbers(&mut self, wanted: &str, scalar: Option<Scalar>, count: usize, about: &str) -> String {
        let one = match scalar {
            Some(Scalar::Bool) => "true",
            Some(scalar) if scalar.is_float() && wanted.to_lowercase().starts_with("eps") => "1e-5",
            Some(scalar) if scalar.is_float() => "1.5",
            Some(_) if wanted.to_lowercase().contains("offset") => "0",
            _ => UNKNOWN,
        };
        let value = match count {
            1 if one == UNKNOWN => quoted(one),
            1 => one.into(),
            _ => quoted(&format!("map(0..{count}, |_| {one})")),
        };
        self.add_let(wanted, &value, about)
    }

    pub fn add_constant(&mut self, Constant { name, value }: &Constant, about: &str) -> String {
        match value {
            ConstantValue::AnyType => self.add_axis(name, "\"f32\""),
            ConstantValue::AnyBool => self.add_axis(name, "false, true"),
            ConstantValue::Unknown => self.add_let(name, &quoted(UNKNOWN), about),
            ConstantValue::Given(text) => match text.parse::<i64>() {
                Ok(number) => self.add_let(name, &number.to_string(), about),
                Err(_) => self.add_axis(name, &quoted(text)),
            },
        }
    }

    pub fn add_array(&mut self, wanted: &str, Array { element, shape, role, data, about }: Array) -> String {
        let mut keys = vec![format!("type = {}", quoted(element)), format!("shape = {}", list(shape))];
        if role != Role::Output {
            keys.push(format!("init = {}", quoted(data)));
        }
        if role != Role::Input {
            keys.push(format!("expect = {}", quoted(UNKNOWN)));
            self.has_expect = true;
        }
        let name = self.new_name(wanted);
        self.arrays.push(format!("{name} = {{ {} }}  {}", keys.join(", "), comment(about)));
        name
    }

    pub fn add_call(&mut self, function: &str, arguments: &[String]) {
        self.launch.push(format!("call = {}", quoted(&format!("{function}({})", arguments.join(", ")))));
    }

    /// Only the first dimension has a guess.
    pub fn add_global(&mut self, length: &str, dimensions: usize) {
        let lengths = std::iter::once(length).chain(std::iter::repeat_n(UNKNOWN, dimensions - 1));
        self.launch.push(format!("global = {}", list(lengths.map(quoted))));
    }

    /// The paths are as seen from the spec's folder.
    pub fn text(&self, file: &str, include: &[String]) -> String {
        let table = |head: &str, lines: &[String]| match lines {
            [] => String::new(),
            _ => format!("\n{head}\n{}\n", lines.join("\n")),
        };
        let mut kernel = vec![format!("file = {}", quoted(file))];
        kernel.extend(list_of_texts("include", include));
        kernel.extend(list_of_texts("defines", &self.defines));
        if !self.preamble.is_empty() {
            kernel.push(format!("preamble = {}", quoted(&self.preamble.join("\n"))));
        }
        [
            HEADING.into(),
            table("[matrix]", &self.axes),
            table("[let]", &self.lets),
            table(&format!("{}[arrays]", if self.has_expect { ABOUT_EXPECT } else { "" }), &self.arrays),
            table("[kernel]", &kernel),
            table("[[launch]]", &self.launch),
        ]
        .concat()
    }
}

pub fn data_for(scalar: Option<Scalar>) -> &'static str {
    match scalar {
        None => UNKNOWN,
        Some(Scalar::Bool) => "uniform(0, 1) < 0.5",
        Some(scalar) if scalar.is_float() => "uniform(-1, 1)",
        Some(_) => "integers(0, 100)",
    }
}

pub fn is_named_like_a_length(name: &str) -> bool {
    LENGTHS.contains(&name.to_lowercase().replace('_', "").as_str())
}

/// Makes a comment of one line from any text.
fn comment(text: &str) -> String {
    let words =
        text.split(|letter: char| letter.is_whitespace() || letter.is_control()).filter(|word| !word.is_empty());
    format!("# {}", Vec::from_iter(words).join(" ").chars().take(LONGEST_COMMENT).collect::<String>())
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

/// Writes a key whose value is a list of strings, unless there are none.
pub fn list_of_texts(key: &str, texts: &[String]) -> Option<String> {
    (!texts.is_empty()).then(|| format!("{key} = {}", list(texts.iter().map(|text| quoted(text)))))
}
