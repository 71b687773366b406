//! What a scope is given: a spec's names, its arrays' layouts, and the facts of a device.

use crate::expr::{Expr, Kind, Span, TorchExpr};
use crate::tensor::{Arrangement, Element, Struct};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The names that a spec defines.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Definitions {
    pub lets: IndexMap<String, Expr>,
    pub arrays: IndexMap<String, Declaration>,
    pub structs: IndexMap<String, Arc<Struct>>,
}

impl Definitions {
    /// Maps each name that the expressions read, directly or through lets, to where it is first read.
    pub fn names_read<'a>(&'a self, expressions: impl IntoIterator<Item = &'a Expr>) -> IndexMap<&'a str, Span> {
        fn called<'a>(expr: &'a Expr, found: &mut Vec<(&'a str, Span)>) {
            if let Kind::Call { name, .. } = &expr.kind {
                found.push((name, expr.span));
            }
            expr.children().into_iter().for_each(|child| called(child, found));
        }
        let (mut pending, mut read) = (Vec::from_iter(expressions), IndexMap::new());
        while let Some(expr) = pending.pop() {
            let mut found =
                Vec::from_iter(expr.free_names().into_iter().filter_map(|used| Some((used.as_name()?, used.span))));
            called(expr, &mut found);
            for (name, span) in found {
                if !read.contains_key(name) {
                    read.insert(name, span);
                    pending.extend(self.lets.get(name));
                }
            }
        }
        read
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Declaration {
    pub element: Expr,
    pub shape: Vec<Expr>,
    pub strides: Option<Expr>,
    /// A variation changes its strides in this way.
    pub arrangement: Option<Arrangement>,
    pub offset: Option<Expr>,
    pub init: Option<Contents>,
    /// Whether a transformation computes `init` as it is read, so that it is never in memory.
    pub is_fused: bool,
    pub span: Span,
}

/// What an array holds.
#[derive(Debug, Serialize, Deserialize)]
pub enum Contents {
    Whole(Expr),
    ByField(IndexMap<String, Expr>, Span),
    /// A program writes the contents. Only an `init` can be a command, since an `expect` has more ways to come from
    /// outside.
    Command(Vec<String>, Span),
    Torch(TorchExpr),
}

impl Contents {
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Whole(expr) => vec![expr],
            Self::ByField(fields, _) => fields.values().collect(),
            Self::Command(..) | Self::Torch(_) => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub element: Element,
    pub shape: Vec<usize>,
}

impl Layout {
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.count() * self.element.size()
    }
}

/// What `device.…` reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceFacts {
    pub tags: BTreeSet<String>,
    pub max_group_size: u64,
    pub warp_size: u64,
    pub compute_units: u64,
}
