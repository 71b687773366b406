//! What an expression lowers to. An array is a recipe for one element, in terms of its axes.

use crate::expr::NodeId;
use crate::tensor::Element;

#[derive(Clone, Debug)]
pub enum Value {
    Array(Array),
    /// An array of structs, or one struct, is held as an array for each field.
    Record(Vec<(String, Array)>),
    Type(Element),
    Text(String),
}

/// A scalar is an array with no axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Array {
    /// The lengths are nodes, since the length of a slice can depend on an index.
    pub shape: Vec<NodeId>,
    pub item: Item,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Bool(NodeId),
    Int(NodeId),
    Float(NodeId),
    Complex(NodeId, NodeId),
}

impl Item {
    pub fn nodes(self) -> Vec<NodeId> {
        match self {
            Self::Bool(node) | Self::Int(node) | Self::Float(node) => vec![node],
            Self::Complex(re, im) => vec![re, im],
        }
    }

    pub fn map(self, mut f: impl FnMut(NodeId) -> NodeId) -> Self {
        match self {
            Self::Bool(node) => Self::Bool(f(node)),
            Self::Int(node) => Self::Int(f(node)),
            Self::Float(node) => Self::Float(f(node)),
            Self::Complex(re, im) => Self::Complex(f(re), f(im)),
        }
    }

    /// Booleans count as 0 and 1.
    pub fn as_int(self) -> Option<NodeId> {
        if let Self::Bool(node) | Self::Int(node) = self { Some(node) } else { None }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Complex(..) => "a complex number",
        }
    }
}

impl From<Item> for Array {
    fn from(item: Item) -> Self {
        Self { shape: Vec::new(), item }
    }
}

impl From<Item> for Value {
    fn from(item: Item) -> Self {
        Self::Array(item.into())
    }
}

impl Value {
    pub fn describe(&self) -> String {
        match self {
            Self::Array(array) if array.shape.is_empty() => array.item.describe().into(),
            Self::Array(_) => "an array".into(),
            Self::Record(_) => "a struct".into(),
            Self::Type(element) => format!("the type {element}"),
            Self::Text(text) => format!("the text {text:?}"),
        }
    }
}
