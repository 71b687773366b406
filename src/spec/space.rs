//! `[tune]`: the axes that choose how a kernel works, and the configurations that their product has.

use super::matrix::{self, AxisGroup};
use super::raw::{At, TomlTable, TomlValue};
use super::reader::SpecReader;
use crate::expr::{Definitions, Error, Expr, Kind, Literal, Names, Operator, Span};
use crate::job::{Action, Configuration, Expectation, Recipe, Tuning};
use indexmap::IndexSet;
use std::collections::BTreeSet;

/// The configurations are counted before `where` drops any.
const MAX_CONFIGURATIONS: u64 = 1 << 48;

/// The product of the tuning axes. Its configurations are numbered from 0, which has each axis's first value, and the
/// last axis varies fastest. Its callers evaluate `where`, since that may read a case and a device.
#[derive(Clone, Debug, Default)]
pub struct Space {
    names: Vec<String>,
    groups: Vec<AxisGroup>,
    /// A kernel that brings its own configurations has these, and one group with a row for each.
    listed: Vec<Configuration>,
    conditions: Vec<Condition>,
}

/// One of the parts of `where` that `&&` joins.
#[derive(Clone, Debug)]
struct Condition {
    expr: Expr,
    /// The numbers of the groups that it reads, in rising order.
    groups: Vec<usize>,
}

/// A search has tried [`Space::MOST_LISTED`] configurations in vain, and more are left.
pub struct GaveUp;

impl Space {
    /// No command goes through more configurations than this one by one.
    pub const MOST_LISTED: u64 = 1_000_000;

    /// A spec with no `[tune]` has an empty space, whose one configuration sets nothing.
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn count(&self) -> u64 {
        self.groups.iter().map(|group| group.rows.len() as u64).product()
    }

    /// Lists the keys of `[tune]` as they are written.
    pub fn keys(&self) -> Vec<&str> {
        self.groups.iter().map(|group| group.key.as_str()).collect()
    }

    /// Lists the rows of each key. A row has a value for each of the axes that move together.
    pub fn dimensions(&self) -> impl Iterator<Item = &[Vec<Literal>]> {
        self.groups.iter().map(|group| &group.rows[..])
    }

    /// Lists the values of an axis, or none if it has no such axis.
    pub fn values_of(&self, axis: &str) -> impl Iterator<Item = &Literal> {
        let columns = self.dimensions().flat_map(|rows| (0..rows[0].len()).map(move |column| (rows, column)));
        let own = self.names.iter().zip(columns).filter(move |(name, _)| *name == axis);
        own.flat_map(|(_, (rows, column))| rows.iter().map(move |row| &row[column]))
    }

    pub fn configuration(&self, number: u64) -> Configuration {
        if let Some(listed) = self.listed.get(number as usize) {
            return listed.clone();
        }
        let values = matrix::rows_at(&self.groups, number).flat_map(|(group, row)| group.rows[row].iter().cloned());
        Configuration(self.names.iter().cloned().zip(values).collect())
    }

    pub fn number_of(&self, configuration: &Configuration) -> Option<u64> {
        if !self.listed.is_empty() {
            return self.listed.iter().position(|listed| listed == configuration).map(|place| place as u64);
        }
        let (mut names, mut number) = (self.names.iter(), 0);
        for rows in self.dimensions() {
            let wanted = names.by_ref().take(rows[0].len()).map(|name| configuration.get(name).map(Literal::to_json));
            let wanted: Vec<_> = wanted.collect::<Option<_>>()?;
            // A results file has some numbers as text, so values are compared as it would write them.
            let place = rows.iter().position(|row| row.iter().map(Literal::to_json).eq(wanted.iter().cloned()))?;
            number = number * rows.len() as u64 + place as u64;
        }
        (configuration.0.len() == self.names.len()).then_some(number)
    }

    /// Finds the number of the first configuration that `where` keeps. `holds` evaluates a part of `where`, and one
    /// that cannot be evaluated keeps the configuration.
    ///
    /// It backtracks: once a part fails, only a change to the axes that it reads, or to earlier ones, is tried.
    pub fn first_kept(&self, holds: impl Fn(&Configuration, &Expr) -> Option<bool>) -> Result<Option<u64>, GaveUp> {
        let sizes = Vec::from_iter(self.groups.iter().map(|group| group.rows.len() as u64));
        let mut rows = vec![0; sizes.len()];
        // For each group, the earlier ones that have had a part in ruling its rows out.
        let mut blamed = vec![BTreeSet::new(); sizes.len()];
        for _ in 0..Self::MOST_LISTED {
            let number = rows.iter().zip(&sizes).fold(0, |number, (row, size)| number * size + row);
            let configuration = self.configuration(number);
            let mut verdicts = self.conditions.iter().map(|part| (part, holds(&configuration, &part.expr)));
            let Some((failed, Some(false))) = verdicts.find(|(_, verdict)| *verdict != Some(true)) else {
                return Ok(Some(number));
            };
            let mut culprits = BTreeSet::from_iter(failed.groups.iter().copied());
            loop {
                let Some(last) = culprits.pop_last() else { return Ok(None) };
                blamed[last].append(&mut culprits);
                rows[last + 1..].fill(0);
                blamed[last + 1..].iter_mut().for_each(BTreeSet::clear);
                rows[last] += 1;
                if rows[last] < sizes[last] {
                    break;
                }
                culprits = std::mem::take(&mut blamed[last]);
            }
        }
        Err(GaveUp)
    }

    /// Renumbers the configurations so that each axis starts with its value in this one, where it has that value.
    pub fn put_first(&mut self, configuration: &Configuration) {
        let mut names = self.names.iter();
        for group in &mut self.groups {
            let wanted: Vec<_> = names.by_ref().take(group.rows[0].len()).map(|name| configuration.get(name)).collect();
            let differences =
                |row: &Vec<_>| row.iter().zip(&wanted).filter(|(own, other)| Some(*own) != **other).count();
            group.rows.sort_by_key(differences);
        }
    }

    /// Returns the part of the space whose values are all kept. That is none of it where some axis has no such value.
    pub fn narrowed(&self, keeps: impl Fn(&str, &Literal) -> bool) -> Option<Self> {
        let (mut narrowed, mut names) = (self.clone(), self.names.iter());
        for group in &mut narrowed.groups {
            let own: Vec<_> = names.by_ref().take(group.rows[0].len()).collect();
            group.rows.retain(|row| own.iter().zip(row).all(|(name, value)| keeps(name, value)));
        }
        (narrowed.count() > 0).then_some(narrowed)
    }

    /// Makes the space of a kernel that brings its own configurations. All of its axes move together.
    pub fn of_list(configurations: &[Configuration]) -> Self {
        let names: IndexSet<_> = configurations.iter().flat_map(Configuration::names).collect();
        let value = |one: &Configuration, name| one.get(name).cloned().unwrap_or(Literal::Bool(false));
        let rows = configurations.iter().map(|one| names.iter().map(|name| value(one, name)).collect()).collect();
        let (names, groups) = (
            names.into_iter().map(Into::into).collect(),
            vec![AxisGroup { key: String::new(), rows, labels: Vec::new() }],
        );
        Self { names, groups, listed: configurations.into(), conditions: Vec::new() }
    }
}

/// `names` has every axis, of the matrix too.
pub fn read(table: &At<TomlTable<TomlValue>>, names: &Names, reader: &mut SpecReader) -> Option<(Space, Tuning)> {
    let (groups, keeps) = matrix::read_groups(table, names, reader)?;
    let count = groups.iter().fold(1u64, |count, group| count.saturating_mul(group.rows.len() as u64));
    if count > MAX_CONFIGURATIONS {
        return reader.keep(Err(table.error("[tune] is past the limit of 2^48 configurations")));
    }
    let axes: Vec<_> = matrix::axes(Some(table)).into_iter().map(|(name, _)| name.to_owned()).collect();
    let mut varying = axes.clone();
    for (name, value) in &names.definitions.lets {
        let read = names.definitions.names_read([value]);
        if axes.iter().any(|axis| read.contains_key(axis.as_str())) {
            varying.push(name.clone());
        }
    }
    let parts = keeps.iter().flat_map(conjuncts);
    let conditions = parts.map(|expr| condition(expr, &axes, &groups, names.definitions)).collect();
    let space = Space { names: axes, groups, listed: Vec::new(), conditions };
    let defaults = space.configuration(0);
    Some((space, Tuning { defaults, keeps, varying }))
}

fn conjuncts(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        Kind::Binary(Operator::And, parts) => parts.iter().flat_map(conjuncts).collect(),
        _ => vec![expr],
    }
}

fn condition(expr: &Expr, axes: &[String], groups: &[AxisGroup], definitions: &Definitions) -> Condition {
    let read = definitions.names_read([expr]);
    // An array's shape may follow from any axis.
    let reads_array = read.keys().any(|name| definitions.arrays.contains_key(*name));
    let group_of_each = groups.iter().enumerate().flat_map(|(number, group)| vec![number; group.rows[0].len()]);
    let axes_read = axes.iter().zip(group_of_each).filter(|(axis, _)| reads_array || read.contains_key(axis.as_str()));
    Condition { expr: expr.clone(), groups: axes_read.map(|(_, number)| number).collect() }
}

/// Finds the mistakes that show only beside the whole recipe. `is_own` tells a key of the spec's own file from one that
/// it inherits. A spec that uses none of the axes that it inherits, as one with another kernel may, has no space.
pub fn check(
    table: &TomlTable<TomlValue>,
    space: &mut Space,
    recipe: &mut Recipe,
    is_own: impl Fn(Span) -> bool,
) -> Vec<Error> {
    let unused = unused_keys(table, recipe);
    if unused.len() == space.groups.len() {
        *space = Space::default();
        recipe.tuning.keeps = None;
    } else {
        // Tuning times the benchmark cases, and with no `[bench]` those are all of them.
        recipe.bench.get_or_insert_default();
    }
    let refuse = |key: &At<String>| {
        key.error(format!(
            "no build or launch uses `{}`, so all of its values run alike; is it in `defines`?",
            key.value
        ))
    };
    unused.into_iter().filter(|key| is_own(key.span)).map(refuse).chain(changes_to_the_answer(recipe)).collect()
}

/// Lists the keys of `[tune]` that reach neither a build nor a launch, so that all of their values would run alike.
fn unused_keys<'t>(table: &'t TomlTable<TomlValue>, recipe: &Recipe) -> Vec<&'t At<String>> {
    let mut expressions: Vec<_> = recipe.kernel.defines.iter().chain([&recipe.kernel.fast_math]).collect();
    for step in &recipe.steps {
        expressions.extend(step.repeat.iter().map(|(_, values)| values).chain(&step.guard));
        match &step.action {
            Action::Call(call) => expressions.extend(call.expressions().chain(call.passed())),
            Action::Nested(nested) => expressions.extend(nested.expressions()),
        }
    }
    for array in recipe.definitions.arrays.values() {
        let init = array.init.iter().flat_map(|init| init.expressions());
        expressions.extend(init.chain(&array.shape).chain([&array.element]));
    }
    expressions.extend(recipe.connections.iter().flat_map(|connection| &connection.results).map(|(_, expr)| expr));
    let read = recipe.definitions.names_read(expressions);
    let is_unused =
        |key: &&At<String>| key.value != "where" && key.split(',').all(|axis| !read.contains_key(axis.trim()));
    table.keys().filter(is_unused).collect()
}

/// Times can be compared only among configurations that do the same job.
fn changes_to_the_answer(recipe: &Recipe) -> Vec<Error> {
    let mut expressions = Vec::from_iter(recipe.bench.iter().filter_map(|bench| bench.keeps.as_ref()));
    for (name, usage) in &recipe.usages {
        let (Some((expectation, _)), array) = (&usage.expect, &recipe.definitions.arrays[name]) else { continue };
        expressions.extend(array.shape.iter().chain([&array.element]));
        if let Expectation::Contents(contents) = expectation {
            expressions.extend(contents.expressions());
        }
    }
    let read = recipe.definitions.names_read(expressions);
    let refuse = |axis: &str| {
        let message = format!(
            "`{axis}` is an axis of [tune], so it cannot change an output or choose the benchmarks; move it to [matrix]"
        );
        Some(Error::new(*read.get(axis)?, message))
    };
    recipe.tuning.defaults.names().filter_map(refuse).collect()
}
