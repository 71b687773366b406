//! A computation's parameters, in the order that reikna gives them.

use super::{Action, Connection, Direction, Recipe};
use crate::expr::Expr;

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

impl Recipe {
    /// Lists the arrays that launches name, directly or through lets, in the order declared.
    pub fn passed(&self) -> Vec<&str> {
        let given = self.steps.iter().flat_map(|step| match &step.action {
            Action::Call(call) => call.passed().collect::<Vec<_>>(),
            Action::Nested(nested) => nested.expressions().collect(),
        });
        let (mut pending, mut seen) = (given.collect::<Vec<_>>(), std::collections::HashSet::new());
        while let Some(expr) = pending.pop() {
            for name in expr.free_names().into_iter().filter_map(Expr::as_name) {
                if seen.insert(name) {
                    pending.extend(self.definitions.lets.get(name));
                }
            }
        }
        self.definitions.arrays.keys().map(String::as_str).filter(|name| seen.contains(name)).collect()
    }

    /// Lists its inputs and outputs, with the axes and lets that transformations take. A connector gives way to its
    /// children, depth first, but a name that comes later in an outer level keeps that place.
    pub fn parameters(&self) -> Vec<&str> {
        let is_scratch = |name: &str| self.usages.get(name).is_some_and(|usage| usage.scratch);
        let (roots, mut found) = (self.passed().into_iter().filter(|name| !is_scratch(name)), Vec::new());
        self.visit(&roots.collect::<Vec<_>>(), &[], &mut found);
        let is_value =
            |name: &str| self.all_axes().any(|axis| axis == name) || self.definitions.lets.contains_key(name);
        found.retain(|name| self.usages.contains_key(*name) || is_value(name));
        found
    }

    fn visit<'a>(&'a self, level: &[&'a str], reserved: &[&'a str], found: &mut Vec<&'a str>) {
        for (at, &name) in level.iter().enumerate() {
            if !reserved.contains(&name) && !found.contains(&name) {
                found.push(name);
                let own = self.connections.iter().filter(|connection| connection.connector == name);
                let children: Vec<_> = own.flat_map(Connection::children).collect();
                let later = level[at + 1..].iter().filter(|_| !children.is_empty());
                self.visit(&children, &reserved.iter().chain(later).copied().collect::<Vec<_>>(), found);
            }
        }
    }
}
