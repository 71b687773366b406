//! Expressions as written.

use crate::expr::graph::integer::Comparison;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;

/// A stretch of a spec's text, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }
}

/// Where an expression's text lies in its file.
#[derive(Clone, Copy)]
pub enum Origin {
    /// The text stands in the file byte for byte, from this offset.
    Verbatim(u32),
    /// The text is somewhere in this span, with escapes that shift the offsets.
    Escaped(Span),
}

impl Origin {
    pub fn span(self, range: Range<usize>) -> Span {
        match self {
            Self::Verbatim(base) => Span { start: base + range.start as u32, end: base + range.end as u32 },
            Self::Escaped(whole) => whole,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Literal {
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    /// A list holds numbers or booleans, such as a shape.
    List(Vec<Literal>),
}

impl Literal {
    pub const LONGEST_LIST: usize = 256;

    /// Converts the literal to JSON. A value that JSON has no number for becomes text.
    pub fn to_json(&self) -> serde_json::Value {
        let number = match *self {
            Self::Bool(value) => return value.into(),
            Self::Int(value) => serde_json::Number::from_i128(value),
            Self::Float(value) => serde_json::Number::from_f64(value),
            Self::Text(_) => None,
            Self::List(ref items) => return items.iter().map(Self::to_json).collect(),
        };
        number.map_or_else(|| self.to_string().into(), Into::into)
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(value) => value.fmt(f),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(",")),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expr {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kind {
    Literal(Literal),
    Name(String),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    /// A cast holds the value and then the type.
    Cast(Box<[Expr; 2]>),
    If(Box<[Expr; 3]>),
    Index(Box<Expr>, Vec<Expr>),
    Field(Box<Expr>, String),
    Range {
        from: Option<Box<Expr>>,
        to: Option<Box<Expr>>,
        inclusive: bool,
    },
    Closure(Vec<String>, Box<Expr>),
    Call {
        name: String,
        arguments: Vec<Expr>,
        options: Vec<(String, Expr)>,
    },
    List(Vec<Expr>),
    Struct(String, Vec<(String, Expr)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    And,
    Or,
    Compare(Comparison),
}

impl Expr {
    /// Returns each use of a name that no closure within it binds, in the order written.
    pub fn free_names(&self) -> Vec<&Expr> {
        let mut names = match &self.kind {
            Kind::Name(name) if name == "device" => Vec::new(),
            Kind::Name(_) => vec![self],
            _ => self.children().into_iter().flat_map(Self::free_names).collect(),
        };
        if let Kind::Closure(parameters, _) = &self.kind {
            names.retain(|used| parameters.iter().all(|parameter| used.as_name() != Some(parameter)));
        }
        names
    }

    pub fn literal(literal: Literal, span: Span) -> Self {
        Self { kind: Kind::Literal(literal), span }
    }

    pub fn as_name(&self) -> Option<&str> {
        if let Kind::Name(name) = &self.kind { Some(name) } else { None }
    }

    pub fn children(&self) -> Vec<&Expr> {
        match &self.kind {
            Kind::Literal(_) | Kind::Name(_) => Vec::new(),
            Kind::Negate(inner) | Kind::Not(inner) | Kind::Field(inner, _) | Kind::Closure(_, inner) => vec![inner],
            Kind::Binary(_, parts) | Kind::Cast(parts) => parts.iter().collect(),
            Kind::If(parts) => parts.iter().collect(),
            Kind::Index(array, subscripts) => std::iter::once(&**array).chain(subscripts).collect(),
            Kind::Range { from, to, .. } => from.iter().chain(to).map(|end| &**end).collect(),
            Kind::Call { arguments, options, .. } => {
                arguments.iter().chain(options.iter().map(|(_, value)| value)).collect()
            }
            Kind::List(items) => items.iter().collect(),
            Kind::Struct(_, fields) => fields.iter().map(|(_, value)| value).collect(),
        }
    }

    pub fn children_mut(&mut self) -> Vec<&mut Expr> {
        match &mut self.kind {
            Kind::Literal(_) | Kind::Name(_) => Vec::new(),
            Kind::Negate(inner) | Kind::Not(inner) | Kind::Field(inner, _) | Kind::Closure(_, inner) => vec![inner],
            Kind::Binary(_, parts) | Kind::Cast(parts) => parts.iter_mut().collect(),
            Kind::If(parts) => parts.iter_mut().collect(),
            Kind::Index(array, subscripts) => std::iter::once(&mut **array).chain(subscripts).collect(),
            Kind::Range { from, to, .. } => from.iter_mut().chain(to).map(|end| &mut **end).collect(),
            Kind::Call { arguments, options, .. } => {
                arguments.iter_mut().chain(options.iter_mut().map(|(_, value)| value)).collect()
            }
            Kind::List(items) => items.iter_mut().collect(),
            Kind::Struct(_, fields) => fields.iter_mut().map(|(_, value)| value).collect(),
        }
    }

    /// Returns the arrays that this reads as `after.NAME`.
    pub fn read_after(&self) -> Vec<&str> {
        match &self.kind {
            Kind::Field(owner, array) if owner.as_name() == Some("after") => vec![array],
            _ => self.children().into_iter().flat_map(Self::read_after).collect(),
        }
    }
}
