//! Answers that come from outside the spec: a command, a Rust function, or another computation.

use super::answer::{OUTSIDE, Rounding, Sourced};
use super::{Executor, Inputs, Result, Role, files_beside};
use crate::expr::{Floats, Lanes, Layout, Literal, Scope, Span, Sweep, Value, suggestion};
use crate::job::{Expectation, Job, Measure, Recipe};
use crate::outcome::{Cause, Fault};
use crate::tensor::{Element, Positions, Tensor, npy};
use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use tempfile::TempDir;

/// The array whose answer is wanted.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub recipe: &'a Recipe,
    pub name: &'a str,
    pub layout: &'a Layout,
    pub job: &'a Job,
    pub rounding: Rounding,
}

/// What each command left, so that it runs once for all the arrays that name it.
#[derive(Default)]
pub struct Outside(HashMap<Vec<String>, TempDir>);

fn fail(message: impl ToString) -> Fault {
    Fault::new(Cause::Spec, message)
}

impl Executor {
    pub(super) fn answer_from_outside(
        &mut self,
        outside: &mut Outside,
        question: Question,
        expectation: &Expectation,
        scope: &mut Scope,
    ) -> Result<Sourced> {
        let Question { recipe, name, layout, .. } = question;
        let span = recipe.usages[name].expect.as_ref().map_or(Span::default(), |(_, span)| *span);
        let mut inputs = Inputs { arrays: Vec::new(), values: scope.named_values(&recipe.axes) };
        for array in recipe.usages.keys() {
            inputs.arrays.extend(scope.initial(array)?.map(|tensor| (array.clone(), tensor)));
        }
        let value = match expectation {
            Expectation::Spec(other, case) => return self.answer_from_spec(question, other, case, &inputs, scope),
            Expectation::Function(function) => {
                let unknown = || {
                    fail(format!(
                        "no function `{function}` is registered in this program{}",
                        suggestion(function, self.functions.keys())
                    ))
                };
                let run = std::panic::AssertUnwindSafe(
                    self.functions.get(function).ok_or_else(unknown).map(|run| || run(&inputs))?,
                );
                let values =
                    std::panic::catch_unwind(run).map_err(|_| fail(format!("the function `{function}` panicked")))?;
                scope
                    .hold(
                        values
                            .into_tensor(layout)
                            .map_err(|fault| fail(format!("the function `{function}` is wrong: {fault}")))?
                            .into(),
                    )
                    .1
            }
            Expectation::Command(words) => {
                if !outside.0.contains_key(words) {
                    let folder = self.cache.scratch().map_err(|error| crate::backend::no_room(&error))?;
                    run_command(words, recipe.folder_of(span), folder.path(), &inputs)?;
                    outside.0.insert(words.clone(), folder);
                }
                read_answer(&outside.0[words].path().join("out"), name, &layout.element, scope)?
            }
            Expectation::Contents(_) => unreachable!("an expression is lowered in place"),
        };
        Ok((scope.conform(value, layout, span)?, OUTSIDE))
    }

    /// The other computation takes its axes and inputs from this one's names, and must pass by itself.
    fn answer_from_spec(
        &mut self,
        question: Question,
        other: &Recipe,
        fallback: &[Literal],
        inputs: &Inputs,
        scope: &mut Scope,
    ) -> Result<Sourced> {
        let Question { name, layout, job, rounding, .. } = question;
        let own = |axis: &String| inputs.values.iter().find(|(own, _)| own == axis).map(|(_, value)| value);
        let case: Vec<_> =
            other.axes.iter().zip(fallback).map(|(axis, fallback)| own(axis).unwrap_or(fallback).clone()).collect();
        let (facts, files) = (self.facts.clone(), files_beside(other));
        let mut theirs = other.scope(&case, Some(&facts)).with_files(&files).with_data(job.seed, &other.name);
        let agree = |array: &str, ours: &Layout, theirs: Layout| match *ours == theirs {
            true => Ok(()),
            false => Err(fail(format!(
                "`{array}` is {} {:?} here, but {} {:?} in `{}`",
                ours.element, ours.shape, theirs.element, theirs.shape, other.name
            ))),
        };
        for (array, tensor) in inputs
            .arrays
            .iter()
            .filter(|(array, _)| other.definitions.arrays.get(array).is_some_and(|theirs| theirs.init.is_some()))
        {
            agree(
                array,
                &Layout { element: tensor.element.clone(), shape: tensor.shape.clone() },
                theirs.layout(array)?,
            )?;
            theirs.supply(array, tensor.clone());
        }
        agree(name, layout, theirs.layout(name)?)?;
        let blame = |fault: Fault| fail(format!("the reference, `{}`, fails on the host: {fault}", other.name));
        let job = Job { repeat: 1, dump: None, ..job.clone() };
        let mut prepared = self.prepare(Role::Reference, other, theirs, &job).map_err(blame)?;
        let seen = self.attempt(Role::Reference, &mut prepared, job.seed, &job, &[name]).map_err(blame)?;
        let output = seen
            .kept
            .into_iter()
            .find(|(kept, _)| kept == name)
            .map(|(_, tensor)| tensor)
            .ok_or_else(|| fail("its output was lost"))?;
        let held = scope.hold(Arc::clone(&output)).1;
        let mut nodes = scope.conform(held, layout, Span::default())?;
        let Some(answer) =
            prepared.arrays.iter().find(|array| array.name == name).and_then(|array| array.answer.as_ref())
        else {
            return Ok((nodes, OUTSIDE));
        };
        for ((node, part), leaf) in nodes.iter_mut().zip(&answer.parts).zip(layout.element.leaves()) {
            let (Measure::Derived { scale, .. }, true) = (part.measure, leaf.scalar.is_float()) else { continue };
            let (shape, precision) =
                (leaf.shape_within(&layout.shape), Some(rounding.precision(leaf.scalar, part.measure)));
            prepared.scope.graph.prepare(&[part.expected], precision)?;
            let truth: Lanes = Sweep::new(&prepared.scope.graph, &shape, precision).collect(part.expected)?;
            let values = leaf.read_floats(&output.bytes, Positions::Run { first: 0, len: truth.count() });
            // Both kernels may be a whole bound from the truth, and the other's distance from it is known.
            let (truth, bounds) = (truth.floats(), truth.floats().bounds());
            let reach =
                |at: usize| crate::expr::settle(values[at], scale * bounds[at] + (values[at] - truth.values[at]).abs());
            *node = scope.given(Floats { bounds: Some((0..values.len()).map(reach).collect()), values }, &shape);
        }
        let measure = answer.parts[0].measure;
        Ok((nodes, if matches!(measure, Measure::Derived { .. }) { Measure::DERIVED } else { measure }))
    }
}

/// The command gets two more arguments: a folder with the inputs and `case.json`, and one for its answers.
fn run_command(words: &[String], beside: &Path, folder: &Path, inputs: &Inputs) -> Result<()> {
    let (given, answers) = (folder.join("in"), folder.join("out"));
    let save = || -> io::Result<()> {
        std::fs::create_dir(&given).and_then(|()| std::fs::create_dir(&answers))?;
        inputs.arrays.iter().try_for_each(|(name, tensor)| npy::write(&given, name, tensor))?;
        let values: serde_json::Map<_, _> =
            inputs.values.iter().map(|(name, value)| (name.clone(), value.to_json())).collect();
        std::fs::write(given.join("case.json"), serde_json::to_string(&values)?)
    };
    save().map_err(|error| crate::backend::no_room(&error))?;
    let beside = std::path::absolute(Path::new(".").join(beside)).map_err(fail)?;
    let program = if words[0].contains('/') { beside.join(&words[0]) } else { words[0].clone().into() };
    let done = Command::new(program)
        .args(&words[1..])
        .args([given, answers])
        .current_dir(beside)
        .stdin(Stdio::null())
        .stdout(Stdio::inherit())
        .stderr(Stdio::inherit())
        .status();
    match done.map_err(|error| fail(format!("cannot run `{}`: {error}", words[0])))? {
        status if status.success() => Ok(()),
        status => Err(fail(format!("the reference `{}` failed with {status}", words.join(" ")))),
    }
}

fn read_answer(folder: &Path, name: &str, element: &Element, scope: &mut Scope) -> Result<Value> {
    let mut read = |file: String| {
        if !folder.join(&file).exists() {
            return Err(fail(format!("the reference wrote no `{file}` into the folder given as its last argument")));
        }
        let tensor: Tensor = npy::read(&folder.join(file)).map_err(fail)?;
        Ok(scope.hold(tensor.into()).1)
    };
    let Element::Struct(record) = element else { return read(format!("{name}.npy")) };
    let field = |leaf: &crate::tensor::Leaf| match read(format!("{name}.{}.npy", leaf.name))? {
        Value::Array(array) => Ok((leaf.name.clone(), array)),
        other => Err(fail(format!("expected numbers, found {}", other.describe()))),
    };
    record.fields.iter().map(field).collect::<Result<_>>().map(Value::Record)
}
