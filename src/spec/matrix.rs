//! `[matrix]`: the axes, and the cases that their product has.

use super::raw::{At, Raw, TomlTable, TomlValue};
use super::reader::{SpecReader, check_name};
use crate::expr::{Definitions, Error, Expr, Kind, Literal, Names, Result, Scope, Span};
use crate::job::Case;
use rayon::prelude::*;
use std::collections::HashSet;

/// The cases are counted before `where` drops any.
const MAX_CASES: usize = 1_000_000;

/// Axes that move together.
#[derive(Clone, Debug)]
pub(super) struct AxisGroup {
    pub key: String,
    pub rows: Vec<Vec<Literal>>,
    /// Each row appears so in a test's name.
    pub labels: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Matrix {
    groups: Vec<AxisGroup>,
    /// `where`, if there is one, keeps these positions in the product.
    kept: Option<Vec<u32>>,
    pub keeps: Option<Expr>,
}

impl Matrix {
    pub fn count(&self) -> usize {
        self.kept.as_ref().map_or_else(|| self.groups.iter().map(|group| group.rows.len()).product(), Vec::len)
    }

    /// Lists the keys of `[matrix]` as they are written.
    pub fn keys(&self) -> Vec<&str> {
        self.groups.iter().map(|group| group.key.as_str()).collect()
    }

    fn rows(&self, number: usize) -> impl Iterator<Item = (&AxisGroup, usize)> {
        let position = self.kept.as_ref().map_or(number, |kept| kept[number] as usize);
        rows_at(&self.groups, position as u64)
    }

    pub fn case(&self, number: usize) -> Case {
        self.rows(number).flat_map(|(group, row)| group.rows[row].iter().cloned()).collect()
    }

    /// Returns the value of an axis that is the same in every case.
    pub fn only_value(&self, axis: usize) -> Option<Literal> {
        Some(self.case(0).swap_remove(axis))
            .filter(|first| (1..self.count()).all(|case| self.case(case)[axis] == *first))
    }

    /// Writes a case, such as `T=f32,n=1000`.
    pub fn label(&self, number: usize) -> String {
        self.rows(number).map(|(group, row)| group.labels[row].as_str()).collect::<Vec<_>>().join(",")
    }
}

/// Lists each group, with its row at a position in their product. The last axis varies fastest.
pub(super) fn rows_at(groups: &[AxisGroup], position: u64) -> impl Iterator<Item = (&AxisGroup, usize)> {
    let mut stride: u64 = groups.iter().map(|group| group.rows.len() as u64).product();
    groups.iter().map(move |group| {
        let count = group.rows.len() as u64;
        stride /= count;
        (group, (position / stride % count) as usize)
    })
}

/// Lists the names of the axes, with where each is written.
pub fn axes(table: Option<&At<TomlTable<TomlValue>>>) -> Vec<(&str, Span)> {
    let keys = table.into_iter().flat_map(|table| table.keys()).filter(|key| key.value != "where");
    keys.flat_map(|key| key.split(',').map(|name| (name.trim(), key.span))).collect()
}

/// Returns the axes, and `where`.
pub(super) fn read_groups(
    table: &TomlTable<TomlValue>,
    names: &Names,
    reader: &mut SpecReader,
) -> Option<(Vec<AxisGroup>, Option<Expr>)> {
    let (mut groups, mut keeps, errors) = (Vec::new(), None, reader.errors.len());
    for (key, value) in table {
        if key.value == "where" {
            keeps = reader.keep(reader.expression(value).and_then(|expr| names.check(&expr, &[]).map(|()| expr)));
        } else {
            groups.extend(reader.keep(group(key, value, names, reader)));
        }
    }
    (reader.errors.len() == errors).then_some((groups, keeps))
}

pub fn read(table: &At<TomlTable<TomlValue>>, names: &Names, reader: &mut SpecReader) -> Option<Matrix> {
    let (groups, keeps) = read_groups(table, names, reader)?;
    let count = groups.iter().fold(1u128, |count, group| count.saturating_mul(group.rows.len() as u128));
    if count > MAX_CASES as u128 {
        let message = format!("this matrix has {count} cases, which is past the limit of {MAX_CASES}");
        return reader.keep(Err(table.error(message)));
    }
    let mut matrix = Matrix { groups, kept: None, keeps };
    if let Some(keeps) = &matrix.keeps {
        matrix.kept = Some(reader.keep(kept(&matrix, keeps, names))?);
    }
    Some(matrix)
}

fn group(key: &At<String>, value: &TomlValue, names: &Names, reader: &SpecReader) -> Result<AxisGroup> {
    let axes: Vec<_> = key.split(',').map(str::trim).collect();
    axes.iter().try_for_each(|axis| check_name(axis, key.span))?;
    let rows: Vec<Vec<_>> = match &value.value {
        Raw::List(rows) => rows.iter().map(|row| written_row(row, axes.len())).collect::<Result<_>>()?,
        _ => {
            let expr = reader.expression(value)?;
            let advice = "; a list of words is written [\"a\", \"b\"]";
            names.check(&expr, &[]).map_err(|error| {
                if expr.as_name().is_some() { Error::new(error.span, error.message + advice) } else { error }
            })?;
            computed_rows(&expr, axes.len(), names.definitions)?
        }
    };
    let label = |row: &Vec<Literal>| {
        axes.iter().zip(row).map(|(axis, value)| format!("{axis}={value}")).collect::<Vec<_>>().join(",")
    };
    let (labels, mut seen) = (rows.iter().map(label).collect::<Vec<_>>(), HashSet::new());
    match labels.iter().find(|label| label.contains(char::is_control) || !seen.insert(*label)) {
        Some(label) if label.contains(char::is_control) => {
            Err(value.error("a value with a line break or tab cannot be part of a test's name"))
        }
        Some(label) => Err(value.error(format!("`{label}` is listed twice"))),
        None if rows.is_empty() => Err(value.error(format!("the axis `{}` is empty, so there is no case", key.value))),
        None => Ok(AxisGroup { key: key.value.clone(), rows, labels }),
    }
}

fn written_row(row: &TomlValue, width: usize) -> Result<Vec<Literal>> {
    match row.items() {
        _ if width == 1 => Ok(vec![written_value(row)?]),
        items if items.len() == width => items.iter().map(written_value).collect(),
        items => Err(row.error(format!(
            "this has {} values for {width} axes; axes that move together share a key, as in \"m,n\"",
            items.len()
        ))),
    }
}

fn written_value(value: &TomlValue) -> Result<Literal> {
    let number = |item: &TomlValue| match &item.value {
        Raw::Literal(number @ (Literal::Bool(_) | Literal::Int(_) | Literal::Float(_))) => Ok(number.clone()),
        _ => Err(item
            .error("a list that is an axis's value holds numbers; axes that move together share a key, as in \"m,n\"")),
    };
    match &value.value {
        Raw::Literal(literal) => Ok(literal.clone()),
        Raw::List(items) if items.len() > Literal::LONGEST_LIST => {
            Err(value.error(format!("this list is past the limit of {} numbers", Literal::LONGEST_LIST)))
        }
        Raw::List(items) => items.iter().map(number).collect::<Result<_>>().map(Literal::List),
        Raw::Table(_) => Err(value.error("an axis's value is a number, a boolean, a string or a list of numbers")),
    }
}

fn computed_rows(expr: &Expr, width: usize, definitions: &Definitions) -> Result<Vec<Vec<Literal>>> {
    let mut scope = Scope::new(definitions, None);
    let values = match (&expr.kind, scope.array(expr)) {
        (_, Ok(array)) if width > 1 && scope.known_shape(&array.shape)?.last() != Some(&width) => {
            return Err(Error::new(expr.span, format!("this must give rows of {width} values")));
        }
        (_, Ok(array)) => scope.entries(&array, MAX_CASES * width, expr.span)?,
        (Kind::List(items), Err(_)) if width == 1 => {
            items.iter().map(|item| scope.literal(item)).collect::<Result<_>>()?
        }
        (_, Err(error)) if width > 1 => return Err(error),
        (_, Err(_)) => vec![scope.literal(expr)?],
    };
    Ok(values.chunks(width).map(<[Literal]>::to_vec).collect())
}

fn kept(matrix: &Matrix, keeps: &Expr, names: &Names) -> Result<Vec<u32>> {
    let (definitions, axes) = (names.definitions, &names.axes);
    let judge = |number: usize| {
        let mut scope = Scope::new(definitions, None);
        axes.iter().zip(matrix.case(number)).for_each(|(axis, value)| scope.define(axis, &value));
        scope
            .boolean(keeps)
            .map_err(|error| Error::new(error.span, format!("{}, where {}", error.message, matrix.label(number))))
    };
    let verdicts: Vec<_> = match matrix.count() {
        few @ ..1024 => (0..few).map(judge).collect::<Result<_>>()?,
        many => (0..many).into_par_iter().map(judge).collect::<Result<_>>()?,
    };
    let kept: Vec<_> = (0..).zip(verdicts).filter_map(|(number, is_kept)| is_kept.then_some(number)).collect();
    if kept.is_empty() {
        Err(Error::new(keeps.span, "this drops every case, so the matrix is empty"))
    } else {
        Ok(kept)
    }
}
