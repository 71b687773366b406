//! A `[[connect]]` table, before any case resolves it.

use crate::expr::{Expr, Span};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Direction {
    Load,
    Store,
}

/// A `[[connect]]` table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connection {
    pub connector: String,
    pub direction: Direction,
    /// A load has the connector with its value. A store has each output with its own.
    pub results: Vec<(String, Expr)>,
    pub span: Span,
}

impl Connection {
    /// Lists the names that its expressions read, less the connector.
    pub fn operands(&self) -> impl Iterator<Item = &Expr> {
        let names = self.results.iter().flat_map(|(_, expr)| expr.free_names());
        names.filter(|used| used.as_name() != Some(&self.connector))
    }

    /// Lists the names that take the connector's place: outputs, and then operands.
    pub fn children(&self) -> impl Iterator<Item = &str> {
        let outputs = self.results.iter().filter(|_| self.direction == Direction::Store);
        outputs.map(|(name, _)| name.as_str()).chain(self.operands().filter_map(Expr::as_name))
    }
}
