//! `[[connect]]`. A connector stays among the declared arrays, as a value that is computed and never stored, so the
//! right answer follows from the same expressions as the device's code.

use super::format::{ArrayTable, ComputationFile, ConnectTable};
use super::raw::{At, Text, TomlTable};
use super::reader::SpecReader;
use crate::expr::{Contents, Declaration, Definitions, Error, Expr, Kind, Result, suggestion};
use crate::job::{Connection, Direction, Expectation, Recipe, Tolerance, Usage};

const MAX_CONNECTIONS: usize = 64;

/// Reads the tables. Their arrays get the connector's type and shape, unless they have their own.
pub fn read(file: &mut ComputationFile, reader: &mut SpecReader) -> Vec<Connection> {
    let (tables, arrays) = (file.connect.take().unwrap_or_default(), file.arrays.get_or_insert_default());
    if let Some(table) = tables.get(MAX_CONNECTIONS) {
        reader.errors.push(table.error(format!("a spec has a limit of {MAX_CONNECTIONS} connections")));
        return Vec::new();
    }
    let mut connections = Vec::new();
    for table in &tables {
        let connection = one(table, arrays, reader).and_then(|new| refuse_hidden(&new, &connections).map(|()| new));
        connections.extend(reader.keep(connection));
    }
    connections
}

fn one(table: &At<ConnectTable>, arrays: &mut TomlTable<At<ArrayTable>>, reader: &SpecReader) -> Result<Connection> {
    let (connector, direction, given): (_, _, Vec<_>) = match (&table.load, &table.from, &table.store, &table.to) {
        (Some(connector), Some(from), None, None) => (connector, Direction::Load, vec![(connector, from)]),
        (None, None, Some(connector), Some(to)) => (connector, Direction::Store, to.iter().collect()),
        _ => return Err(table.error("a [[connect]] has either `load` and `from`, or `store` and `to`")),
    };
    let own = arrays.get(connector).ok_or_else(|| absent(connector, arrays))?.value.clone();
    let mut results = Vec::new();
    for (name, value) in given {
        let expr = reader.expression(value)?;
        let used = expr.free_names().into_iter().map(|used| Text { value: name_of(used).into(), span: used.span });
        let output = (direction == Direction::Store).then(|| name.clone());
        for (child, is_output) in used.map(|used| (used, false)).chain(output.map(|output| (output, true))) {
            if child == *connector && (is_output || direction == Direction::Load) {
                return Err(
                    child.error(format!("`{}` is the connector, so it cannot also take its place", child.value))
                );
            }
            if child.starts_with('_') && child != *connector {
                return Err(child.error("a transformation's parameter cannot start with `_`"));
            }
            if is_output {
                arrays.entry(child.clone()).or_insert_with(|| At { value: ArrayTable::default(), span: child.span });
            }
            if let Some(array) = arrays.get_mut(&child) {
                array.value.inherit(&own, is_output);
            }
        }
        results.push((name.value.clone(), expr));
    }
    Ok(Connection { connector: connector.value.clone(), direction, results, span: connector.span })
}

fn name_of(expr: &Expr) -> &str {
    expr.as_name().unwrap_or_default()
}

fn absent(connector: &Text, arrays: &TomlTable<At<ArrayTable>>) -> Error {
    let (name, known) = (&connector.value, arrays.keys().map(|name| name.as_str()));
    connector.error(match name.rsplit_once('.') {
        Some((owner, array)) => {
            format!("`{array}` belongs to `{owner}`; connect the array of this spec that is bound to it")
        }
        None => format!("this spec has no array `{name}`{}", suggestion(name, known)),
    })
}

impl ArrayTable {
    fn inherit(&mut self, connector: &Self, is_output: bool) {
        self.element = self.element.take().or_else(|| connector.element.clone());
        self.shape = self.shape.take().or_else(|| connector.shape.clone());
        self.has_answer_elsewhere |= is_output;
    }
}

/// A name that a connection has hidden cannot be used again in that direction.
fn refuse_hidden(new: &Connection, earlier: &[Connection]) -> Result<()> {
    let read = new.operands().map(|used| (name_of(used), Direction::Load, used.span));
    let written = new.results.iter().map(|(name, expr)| (name.as_str(), new.direction, expr.span));
    for (name, direction, span) in
        [(new.connector.as_str(), new.direction, new.span)].into_iter().chain(read).chain(written)
    {
        if earlier.iter().any(|old| old.connector == name && old.direction == direction) {
            return Err(Error::new(span, format!("an earlier [[connect]] hides `{name}`, so it cannot be used again")));
        }
    }
    Ok(())
}

/// Gives each array that is loaded its value. This comes before names are checked, which finds cycles through it.
pub fn define_loads(connections: &[Connection], definitions: &mut Definitions) -> Result<()> {
    for (at, load) in connections.iter().enumerate().filter(|(_, one)| one.direction == Direction::Load) {
        let (name, array) = (&load.connector, &mut definitions.arrays[&load.connector]);
        // A link in a chain needs no data of its own.
        let is_link = connections[..at].iter().any(|earlier| earlier.operands().any(|used| name_of(used) == name));
        if array.init.replace(Contents::Whole(load.results[0].1.clone())).is_none() && !is_link {
            return Err(Error::new(load.span, format!("`{name}` has no `init`, so it is not an input to `load`")));
        }
        array.is_fused = true;
    }
    Ok(())
}

/// Hands each stored array's answer on to its outputs, and takes away the buffers that are no longer needed.
pub fn apply(recipe: &mut Recipe) -> Result<()> {
    let connections = recipe.connections.clone();
    let mut in_use = recipe.passed().into_iter().map(str::to_owned).collect::<Vec<_>>();
    for connection in &connections {
        refuse_unfit(connection, recipe)?;
        if !in_use.contains(&connection.connector) {
            let message = format!("`{}` is given to no launch, and to no earlier [[connect]]", connection.connector);
            return Err(Error::new(connection.span, message));
        }
        in_use.extend(connection.children().map(str::to_owned));
        if connection.direction == Direction::Store {
            hand_on(connection, recipe)?;
        }
    }
    for connection in &connections {
        let mut operands = connection.operands().filter(|used| recipe.usages.contains_key(name_of(used)));
        let is_own = |name: &str| connection.results.iter().any(|(output, _)| output == name);
        let is_unfit = |used: &&Expr| {
            let name = name_of(used);
            recipe.definitions.arrays[name].init.is_none() || (recipe.writes(name) && !is_own(name))
        };
        if let Some(used) = operands.find(is_unfit) {
            let advice = "so it needs `init`, and neither `expect` nor `scratch`";
            return Err(Error::new(used.span, format!("a transformation reads `{}`, {advice}", name_of(used))));
        }
    }
    for Connection { connector, .. } in &connections {
        if !recipe.has_init(connector) && recipe.usages.get(connector).is_some_and(|usage| usage.expect.is_none()) {
            recipe.usages.shift_remove(connector);
        }
    }
    Ok(())
}

fn refuse_unfit(Connection { connector, span, .. }: &Connection, recipe: &Recipe) -> Result<()> {
    let is_outside =
        |usage: &Usage| usage.expect.as_ref().is_some_and(|(how, _)| !matches!(how, Expectation::Contents(_)));
    let message = match recipe.usages.iter().find(|(_, usage)| is_outside(usage)) {
        Some((name, _)) => {
            format!("the answer for `{name}` is not an expression, so it cannot follow a transformation")
        }
        None if recipe.usages[connector].scratch => format!("`{connector}` is scratch; connect an input or an output"),
        None if recipe.read_after().contains(&connector.as_str()) => {
            format!("a [[check]] reads `after.{connector}`, so that array must stay in memory")
        }
        None => return Ok(()),
    };
    Err(Error::new(*span, message))
}

fn hand_on(store: &Connection, recipe: &mut Recipe) -> Result<()> {
    let (name, stored) = (&store.connector, format!("{}.stored", store.connector));
    let usage = &mut recipe.usages[name];
    let Some((Expectation::Contents(answer), _)) = usage.expect.take() else {
        return Err(Error::new(store.span, format!("`{name}` has no `expect`, so it is not an output to `store`")));
    };
    // Only a bound that is relative still means the same after a transformation.
    let tolerance = usage.tolerance.take().filter(|own| matches!(own, Tolerance::Derived { .. } | Tolerance::Norm(_)));
    let written = usage.written.take();
    let Declaration { element, shape, span, .. } = &recipe.definitions.arrays[name];
    let (element, shape, span) = (element.clone(), shape.clone(), *span);
    let declaration = Declaration {
        element,
        shape,
        strides: None,
        arrangement: None,
        offset: None,
        init: Some(answer),
        is_fused: true,
        span,
    };
    recipe.definitions.arrays.insert(stored.clone(), declaration);
    for (output, expr) in &store.results {
        let usage = &mut recipe.usages[output];
        if usage.expect.is_some() || usage.scratch {
            return Err(Error::new(expr.span, format!("`{output}` is written already, or has `expect` or `scratch`")));
        }
        let function = format!("{name}.to.{output}");
        let (body, answer) = as_function(expr, &function, name, &stored);
        recipe.definitions.lets.insert(function, body);
        usage.expect = Some((Expectation::Contents(Contents::Whole(answer)), expr.span));
        usage.tolerance = usage.tolerance.take().or_else(|| tolerance.clone());
        usage.written = usage.written.take().or_else(|| written.clone());
    }
    Ok(())
}

/// In a store's expression the connector means its result, and elsewhere its first contents. So the expression becomes
/// a function of that name, and the answer a call of it.
fn as_function(expr: &Expr, function: &str, connector: &str, stored: &str) -> (Expr, Expr) {
    let at = |kind| Expr { kind, span: expr.span };
    let (indices, body) =
        if let Kind::Closure(indices, body) = &expr.kind { (&indices[..], &**body) } else { (&[][..], expr) };
    let after = |first: &str| std::iter::once(first.to_owned()).chain(indices.iter().cloned());
    let arguments = after(stored).map(Kind::Name).map(at).collect();
    let call = at(Kind::Call { name: function.into(), arguments, options: Vec::new() });
    let answer = if indices.is_empty() { call } else { at(Kind::Closure(indices.to_vec(), call.into())) };
    (at(Kind::Closure(after(connector).collect(), body.clone().into())), answer)
}
