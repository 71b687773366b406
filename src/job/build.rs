//! What reaches a compiler.

use super::{Feature, Language};
use crate::expr::{Expr, Literal, Result, Scope};
use crate::tensor::Element;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Source text, and where it was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Piece {
    pub path: PathBuf,
    pub first_line: usize,
    pub contents: SourceContents,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SourceContents {
    Text(Arc<str>),
    /// Compiled code reaches the driver as it is, and nothing reads it as source.
    Binary(Arc<[u8]>),
    /// A program prints the text, once the worker runs it for a build.
    Command(Vec<String>),
}

impl Piece {
    pub fn from_text(path: impl Into<PathBuf>, text: &str) -> Self {
        Self { path: path.into(), first_line: 1, contents: SourceContents::Text(text.into()) }
    }

    /// A binary piece has no text, and nor has a command.
    pub fn text(&self) -> &str {
        match &self.contents {
            SourceContents::Text(text) => text,
            SourceContents::Binary(_) | SourceContents::Command(_) => "",
        }
    }

    pub fn set_text(&mut self, text: &str) {
        self.contents = SourceContents::Text(text.into());
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.contents {
            SourceContents::Text(text) => text.as_bytes(),
            SourceContents::Binary(bytes) => bytes,
            SourceContents::Command(_) => &[],
        }
    }
}

/// A `[kernel]` table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kernel {
    pub language: Language,
    pub pieces: Vec<Piece>,
    /// Each is a name.
    pub defines: Vec<Expr>,
    pub options: Vec<String>,
    pub include: Vec<PathBuf>,
    pub fast_math: Expr,
}

/// The value of a macro or of a template's argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Define {
    Type(Element),
    Bool(bool),
    Text(String),
}

/// A kernel as it is called.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EntryPoint {
    pub name: String,
    pub template: Vec<Define>,
    pub is_launcher: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Build {
    pub language: Language,
    pub pieces: Vec<Piece>,
    pub defines: Vec<(String, Define)>,
    pub options: Vec<String>,
    pub include: Vec<PathBuf>,
    pub fast_math: bool,
    /// Only these kernels are called. An OpenCL program lists its own.
    pub entries: Vec<EntryPoint>,
    /// These variables of the device hold arrays.
    pub symbols: Vec<String>,
    /// Some launch may be past an `int` counter or CUDA's grid, and so needs slower indices.
    pub is_huge: bool,
}

impl Build {
    /// Makes a build of a text that no spec holds. `kernels` are those that will be called.
    pub fn from_text(language: Language, file_name: &str, text: &str, kernels: &[&str]) -> Self {
        Self {
            language,
            pieces: vec![Piece::from_text(file_name, text)],
            defines: Vec::new(),
            options: Vec::new(),
            include: Vec::new(),
            fast_math: false,
            entries: kernels.iter().map(|name| EntryPoint::named(name)).collect(),
            symbols: Vec::new(),
            is_huge: false,
        }
    }

    /// Makes such a build in the portable language. A launch whose grid is huge needs `is_huge` set too.
    pub fn portable(file_name: &str, text: &str, kernels: &[&str]) -> Self {
        Self::from_text(Language::INLINE, file_name, text, kernels)
    }

    /// Tells whether it may have variables that outlast a launch.
    pub fn may_keep_state(&self) -> bool {
        let is_generated = self.pieces.iter().any(|piece| matches!(piece.contents, SourceContents::Command(_)));
        is_generated || (self.language.traits().may_keep_state)(self)
    }

    pub fn is_binary(&self) -> bool {
        self.pieces.iter().all(|piece| matches!(piece.contents, SourceContents::Binary(_)))
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.pieces.iter().map(Piece::text)
    }

    /// Assembles the build's source in its language's way.
    pub fn source(&self) -> String {
        (self.language.traits().assemble)(self)
    }

    /// Opens the text that follows the source, out of reach of the build's macros.
    pub fn after_source(&self) -> String {
        let undefined: String = self.defines.iter().map(|(name, _)| format!("#undef {name}\n")).collect();
        format!("{undefined}#line 1 \"the spec's call\"\n")
    }

    /// `#include` looks beside the pieces, in `include`, and wherever an `-I` among the options says.
    pub fn include_folders(&self) -> Vec<PathBuf> {
        folders(&self.pieces, &self.include, &self.options)
    }

    /// Lists its macros as `NAME=VALUE`.
    pub fn assignments(&self) -> impl Iterator<Item = String> {
        self.defines.iter().map(|(name, value)| format!("{name}={}", value.spelling(self.language)))
    }

    /// Lists the name of each kernel that is called.
    pub fn kernel_names(&self) -> Vec<String> {
        self.entries.iter().map(|entry| entry.spelling(self.language)).collect()
    }

    pub(super) fn include_launch(&mut self, entry: &EntryPoint, is_huge: bool) {
        if !self.language.has(Feature::Reflection) && !self.entries.contains(entry) {
            self.entries.push(entry.clone());
        }
        self.is_huge |= is_huge;
    }

    /// Tells whether the two differ in nothing but their launches.
    pub(super) fn has_source_of(&self, other: &Self) -> bool {
        let Self { language, pieces, defines, options, include, fast_math, symbols, entries: _, is_huge: _ } = self;
        (language, defines, options, include) == (&other.language, &other.defines, &other.options, &other.include)
            && (fast_math, symbols, pieces) == (&other.fast_math, &other.symbols, &other.pieces)
    }
}

impl EntryPoint {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), template: Vec::new(), is_launcher: false }
    }

    /// Spells the kernel's name as the source does, with its template arguments.
    pub fn spelling(&self, language: Language) -> String {
        let arguments: Vec<_> = self.template.iter().map(|argument| argument.spelling(language)).collect();
        if arguments.is_empty() { self.name.clone() } else { format!("{}<{}>", self.name, arguments.join(", ")) }
    }
}

impl Define {
    pub fn of(expr: &Expr, scope: &mut Scope) -> Result<Self> {
        Ok(match scope.literal_or_list(expr)? {
            Literal::List(items) => Self::Text(items.iter().map(Literal::to_string).collect::<Vec<_>>().join(",")),
            Literal::Bool(value) => Self::Bool(value),
            Literal::Text(text) => scope.named_type(&text).map_or(Self::Text(text), Self::Type),
            Literal::Int(value) if value > i128::from(i64::MAX) => Self::Text(format!("{value}UL")),
            Literal::Float(value) if value.is_nan() => Self::Text("(0.0f / 0.0f)".into()),
            Literal::Float(value) if value.is_infinite() => Self::Text(format!("({:?}f / 0.0f)", value.signum())),
            number => Self::Text(number.to_string()),
        })
    }

    pub(super) fn spelling(&self, language: Language) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Bool(value) => value.to_string(),
            Self::Type(element) => (language.traits().type_name)(element),
        }
    }
}

impl Kernel {
    /// Makes the kernel for a plan that only launches other computations.
    pub fn empty() -> Self {
        let (pieces, defines, options, include) = Default::default();
        let fast_math = Expr::literal(Literal::Bool(false), Default::default());
        Self { language: Language::INLINE, pieces, defines, options, include, fast_math }
    }

    /// Makes a build that has no launch yet.
    pub(super) fn resolve(&self, symbols: Vec<String>, scope: &mut Scope) -> Result<Build> {
        let mut defines = Vec::new();
        for expr in &self.defines {
            let value = Define::of(expr, scope)?;
            if value != Define::Bool(false) {
                defines.push((expr.as_name().unwrap_or_default().to_owned(), value));
            }
        }
        Ok(Build {
            language: self.language,
            pieces: self.pieces.clone(),
            defines,
            options: self.options.clone(),
            include: self.include.clone(),
            fast_math: scope.boolean(&self.fast_math)?,
            entries: Vec::new(),
            symbols,
            is_huge: false,
        })
    }

    /// Leaves out the folders that the options name.
    pub fn include_folders(&self) -> Vec<PathBuf> {
        folders(&self.pieces, &self.include, &[])
    }
}

fn folders(pieces: &[Piece], include: &[PathBuf], options: &[String]) -> Vec<PathBuf> {
    let beside = pieces.iter().filter_map(|piece| piece.path.parent()).map(|folder| Path::new(".").join(folder));
    let mut options = options.iter();
    let named = std::iter::from_fn(|| {
        let folder = options.find_map(|option| option.strip_prefix("-I"))?;
        if folder.is_empty() { options.next().map(PathBuf::from) } else { Some(folder.into()) }
    });
    let mut folders: Vec<PathBuf> = Vec::new();
    for folder in beside.chain(include.iter().cloned()).chain(named).map(|folder| folder.components().collect()) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}
