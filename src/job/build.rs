//! What reaches a compiler.

use super::Launch;
use crate::device::Api;
use crate::expr::{Expr, Literal, Result, Scope};
use crate::tensor::Element;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Language {
    /// OpenCL C's scalar part, with macros such as KERNEL. Runs on every target.
    Portable,
    /// OpenCL C.
    OpenCl,
    /// CUDA C++, or PTX.
    Cuda,
    /// An ordinary C function, called once on the host.
    C,
    /// An ordinary C++ function, called once on the host.
    Cpp,
    /// An exported ISPC function, called once on the host.
    Ispc,
}

impl Language {
    pub fn of_extension(extension: &str) -> Option<Self> {
        Some(match extension.to_lowercase().as_str() {
            "kernel" => Self::Portable,
            "cl" => Self::OpenCl,
            "cu" | "cuh" | "ptx" => Self::Cuda,
            "c" => Self::C,
            "cpp" | "cc" | "cxx" => Self::Cpp,
            "ispc" => Self::Ispc,
            _ => return None,
        })
    }

    /// The only api that it runs on, unless it runs on all.
    pub fn api(self) -> Option<Api> {
        match self {
            Self::Portable => None,
            Self::OpenCl => Some(Api::OpenCl),
            Self::Cuda => Some(Api::Cuda),
            Self::C | Self::Cpp | Self::Ispc => Some(Api::Host),
        }
    }

    /// Whether a launch is one call of an ordinary function.
    pub fn is_called_once(self) -> bool {
        self.api() == Some(Api::Host)
    }
}

/// Source text, and where it was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Piece {
    pub path: PathBuf,
    pub first_line: usize,
    pub text: Arc<str>,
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
pub struct Entry {
    pub name: String,
    pub template: Vec<Define>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Build {
    pub language: Language,
    pub pieces: Vec<Piece>,
    pub defines: Vec<(String, Define)>,
    pub options: Vec<String>,
    pub include: Vec<PathBuf>,
    pub fast_math: bool,
    /// The kernels that are called. An OpenCL program lists its own.
    pub entries: Vec<Entry>,
    /// The device variables that hold arrays.
    pub symbols: Vec<String>,
    /// Whether some launch may be past an `int` counter or CUDA's grid, and so needs slower indices.
    pub is_huge: bool,
}

impl Build {
    /// Whether it may have variables that outlast a launch. OpenCL C has them from version 2. The portable language
    /// has none, but the host's compiler and CUDA's accept a `static` one.
    pub fn may_keep_state(&self) -> bool {
        let is_version_2 = || self.options.iter().any(|option| option.contains("-cl-std=") && !option.contains("=CL1"));
        match self.language {
            Language::Portable => is_version_2() || self.pieces.iter().any(|piece| piece.text.contains("static")),
            Language::OpenCl => is_version_2(),
            Language::Cuda | Language::C | Language::Cpp | Language::Ispc => true,
        }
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
}

impl Kernel {
    /// For a plan that only launches other computations.
    pub fn empty() -> Self {
        let (pieces, defines, options, include) = Default::default();
        let fast_math = Expr::literal(Literal::Bool(false), Default::default());
        Self { language: Language::Portable, pieces, defines, options, include, fast_math }
    }

    /// A build that has no launch yet.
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
}

impl Build {
    pub(super) fn include_launch(&mut self, launch: &Launch) {
        if self.language != Language::OpenCl && !self.entries.contains(&launch.entry) {
            self.entries.push(launch.entry.clone());
        }
        self.is_huge |= launch.grid.is_huge();
    }

    /// Whether the two differ in nothing but their launches.
    pub(super) fn has_source_of(&self, other: &Self) -> bool {
        let Self { language, pieces, defines, options, include, fast_math, symbols, entries: _, is_huge: _ } = self;
        (language, defines, options, include) == (&other.language, &other.defines, &other.options, &other.include)
            && (fast_math, symbols, pieces) == (&other.fast_math, &other.symbols, &other.pieces)
    }
}
