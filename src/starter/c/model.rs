//! What reading a file of the C family tells about its kernels.

use crate::starter::tables::Role;
use indexmap::IndexMap;
use std::path::PathBuf;

#[derive(Default)]
pub struct SourceFile {
    pub kernels: Vec<Kernel>,
    pub structs: IndexMap<String, Vec<Variable>>,
    /// The file compiles only with these macros.
    pub macros: Vec<Constant>,
    /// Its headers are in these folders.
    pub include: Vec<PathBuf>,
    /// Each sentence tells the user of something that was left out, or that could not be read.
    pub remarks: Vec<String>,
}

#[derive(Default)]
pub struct Kernel {
    /// The name comes with its namespaces.
    pub name: String,
    pub template: Vec<Constant>,
    pub parameters: Vec<Variable>,
    /// These are the device's variables that it uses. Their names come with their namespaces.
    pub symbols: Vec<Variable>,
    /// This is the declaration of its dynamic shared memory.
    pub shared: Option<String>,
    /// It reads its place in the grid along this many dimensions.
    pub dimensions: usize,
    /// The source requires this size of a group.
    pub group: Option<Vec<u64>>,
    /// This is how the file's own host code launches it.
    pub host_launch: Option<String>,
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
    /// The source or the user gives this text.
    Given(String),
}

/// A parameter, a field or a device's variable.
#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// This is the declaration as it is written.
    pub declared: String,
    pub kind: Type,
    pub role: Role,
    /// This is true for a pointer to memory that a group shares.
    pub is_local: bool,
}

#[derive(Clone, Default)]
pub struct Type {
    pub element: Element,
    /// This is a vector's length. It counts any padding.
    pub lanes: Option<u64>,
    /// These are an array's lengths, where they are known.
    pub lengths: Vec<Option<u64>>,
    /// This counts the levels of pointers.
    pub pointers: usize,
    pub is_const: bool,
}

#[derive(Clone, Default, PartialEq)]
pub enum Element {
    /// A spec has this name for it, such as `f32`.
    Number(String),
    Struct(String),
    /// A template's parameter or a macro has this name, and gives the type.
    Open(String),
    Void,
    #[default]
    Unknown,
}

impl Type {
    pub fn of(element: Element) -> Self {
        Self { element, ..Self::default() }
    }

    pub fn is_integer(&self) -> bool {
        let is_single = self.pointers == 0 && self.lanes.is_none() && self.lengths.is_empty();
        is_single && self.element.is_integer()
    }
}

impl Element {
    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Number(name) if name.starts_with(['i', 'u']))
    }
}
