//! The text of a drafted spec. What only a person can know is `TODO`, which no spec loads with.

use super::quoted;
use crate::spec::check_name;
use indexmap::IndexSet;
use std::path::PathBuf;

const HEADING: &str = "\
# A draft from the kernel's source. It does not load until each TODO is replaced.
# The shapes, values and launch are guesses: check them against the kernel, and then run `devmatrix mutate`.
";
const ARRAYS_HEADING: &str = "\
# `expect` is the right answer, from the arrays as they were: \"a * x + y\", or \"|i| x[n - 1 - i]\".
[arrays]";
pub const UNKNOWN: &str = "TODO";
/// These are the names that a kernel's length most often has.
const LENGTHS: [&str; 9] =
    ["n", "len", "length", "count", "size", "num_elements", "numelements", "n_elements", "numel"];
const LONGEST_COMMENT: usize = 100;

/// What reading a kernel's file gives.
#[derive(Default)]
pub struct Drafted {
    /// Each has the name of the function that it calls.
    pub specs: Vec<(String, Tables)>,
    /// The file's headers are in these folders.
    pub include: Vec<PathBuf>,
    /// Each sentence tells the user of something that was left out, or that could not be read.
    pub remarks: Vec<String>,
}

/// The lines of each table.
#[derive(Default)]
pub struct Tables {
    names: IndexSet<String>,
    pub axes: Vec<String>,
    pub lets: Vec<String>,
    pub structs: Vec<String>,
    arrays: Vec<String>,
    pub kernel: Vec<String>,
    pub launch: Vec<String>,
}

/// What a kernel does with an array.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Input,
    Output,
    /// It is read before it is written, or handed to code that may do either.
    InPlace,
}

pub struct Array<'a> {
    pub element: &'a str,
    /// Each length is a TOML value.
    pub shape: Vec<String>,
    pub role: Role,
    /// This is the TOML value of its `init`, if it gets one.
    pub data: String,
    pub symbol: Option<&'a str>,
    pub about: &'a str,
}

impl Role {
    pub fn of(reads: bool, writes: bool) -> Self {
        match (reads, writes) {
            (_, false) => Self::Input,
            (false, true) => Self::Output,
            (true, true) => Self::InPlace,
        }
    }
}

impl Tables {
    /// Makes a name that a spec can have, and that this one has not used.
    pub fn new_name(&mut self, wanted: &str) -> String {
        let last = wanted.rsplit("::").next().unwrap_or_default();
        let mut name = last.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        if !name.starts_with(|first: char| !first.is_ascii_digit()) {
            name.insert(0, '_');
        }
        let is_reserved =
            |name: &str| ["where", UNKNOWN].contains(&name) || check_name(name, Default::default()).is_err();
        while is_reserved(&name) || self.names.contains(&name) {
            name.push('_');
        }
        self.names.insert(name.clone());
        name
    }

    pub fn add_array(&mut self, name: &str, Array { element, shape, role, data, symbol, about }: Array) {
        let mut keys = vec![format!("type = {}", quoted(element)), format!("shape = {}", list(shape))];
        if role != Role::Output {
            keys.push(format!("init = {data}"));
        }
        if role != Role::Input {
            keys.push(format!("expect = {}", quoted(UNKNOWN)));
        }
        if let Some(symbol) = symbol {
            keys.push(format!("symbol = {}", quoted(symbol)));
        }
        self.arrays.push(format!("{name} = {{ {} }}  {}", keys.join(", "), comment(about)));
    }

    /// The paths are as seen from the spec's folder.
    pub fn text(&self, file: &str, include: &[String]) -> String {
        let table = |head: &str, lines: &[String]| match lines {
            [] => String::new(),
            _ => format!("\n{head}\n{}\n", lines.join("\n")),
        };
        let mut paths = vec![format!("file = {}", quoted(file))];
        paths.extend(list_of_texts("include", include));
        [
            HEADING.into(),
            table("[matrix]", &self.axes),
            table("[let]", &self.lets),
            table("[structs]", &self.structs),
            table(ARRAYS_HEADING, &self.arrays),
            table("[kernel]", &[&paths[..], &self.kernel].concat()),
            table("[[launch]]", &self.launch),
        ]
        .concat()
    }
}

pub fn is_named_like_a_length(name: &str) -> bool {
    LENGTHS.contains(&name.to_lowercase().as_str())
}

/// Makes a comment of one line from any text.
pub fn comment(text: &str) -> String {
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
