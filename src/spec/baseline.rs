//! `[bench] baseline`: another way to do the same job, which a benchmark is timed in turns with.

use super::raw::{Raw, TomlValue, by_keys};
use super::reader::SpecReader;
use super::{Baseline, Computation, Library, kernel};
use crate::expr::{Expr, Kind, Literal, Result, Span};
use crate::job::{Action, Bench, Call, Kernel, Language, LaunchSize, Piece, Recipe, Step, Tolerance};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

const FORMS: &str = "a baseline is { spec = \"…\" } or { torch = \"…\" }, which may also have a `file`";
/// PyTorch rounds after every operator, so its result need only be this near to the answer, as a share of that.
const TORCH_NORM: f64 = 0.05;

impl Library<'_> {
    /// `written` is in the spec at `path`, which has loaded as `own`.
    pub(super) fn baseline(
        self,
        written: &TomlValue,
        path: &Path,
        own: &Computation,
        reader: &mut SpecReader,
    ) -> Result<Option<Baseline>> {
        let Raw::Table(table) = &written.value else { return Err(written.error(FORMS)) };
        match by_keys(table, ["spec", "torch", "file"])? {
            [Some(name), None, None] => self.baseline_from_spec(name, path, own, reader),
            [None, Some(expression), file] => self.baseline_from_torch(expression, file, path, reader).map(Some),
            _ => Err(written.error(FORMS)),
        }
    }

    /// It is the spec once more, with the expression in place of its kernel and launches.
    fn baseline_from_torch(
        self,
        expression: &TomlValue,
        file: Option<&TomlValue>,
        path: &Path,
        reader: &mut SpecReader,
    ) -> Result<Baseline> {
        let again = self.read(path, Some(expression.span), &[], reader);
        let mut computation = again.ok_or_else(|| expression.error("the spec changed while it was being read"))?;
        let recipe = Arc::get_mut(&mut computation.recipe).expect("it has just been read");
        let mut pieces = vec![Piece::from_text(path.with_file_name("torch-baseline.py"), include_str!("baseline.py"))];
        pieces.extend(file.map(|file| kernel::from_file(file, reader)).transpose()?);
        let language = Language::of_file(&pieces[0].path).expect("Python is a language");
        recipe.kernel = Kernel { language, pieces, ..Kernel::empty() };
        let action = Action::Call(torch_call(expression.text()?, expression.span, recipe).into());
        recipe.steps = vec![Step { action, repeat: Vec::new(), guard: None, span: expression.span }];
        recipe.connections.clear();
        recipe.tuning.keeps = None;
        recipe.name += " (PyTorch)";
        let near = || Tolerance::Norm(Expr::literal(Literal::Float(TORCH_NORM), expression.span));
        for usage in recipe.usages.values_mut() {
            usage.symbol = None;
            usage.tolerance = None;
        }
        recipe.operator.iter_mut().for_each(|operator| operator.tolerances.clear());
        recipe.set_default_tolerance(&near());
        recipe.checks.iter_mut().for_each(|check| check.tolerance = Some(near()));
        let case = recipe.axes.iter().map(|axis| name(axis, expression.span)).collect();
        computation.nested_requires.clear();
        Ok(Baseline { name: "PyTorch".into(), computation, case })
    }

    fn baseline_from_spec(
        self,
        name: &TomlValue,
        path: &Path,
        own: &Computation,
        reader: &mut SpecReader,
    ) -> Result<Option<Baseline>> {
        let label = name.text()?;
        // A baseline that extends the spec which names it inherits its own name.
        if self.locate(label, name.span, &[], reader.sources)?.canonicalize().ok() == path.canonicalize().ok() {
            return Ok(None);
        }
        let mut computation = self.named(label, name.span, &[], reader)?;
        time_alike(&mut computation, own);
        let value_of = |(at, axis): (usize, &String)| {
            if own.recipe.axes.contains(axis) || own.recipe.definitions.lets.contains_key(axis) {
                return Ok(self::name(axis, name.span));
            }
            let advice = "choose its value with an axis or let of that name";
            let only = computation.matrix.only_value(at).map(|only| Expr::literal(only, name.span));
            only.ok_or_else(|| name.error(format!("`{label}` has the axis `{axis}`; {advice}")))
        };
        let case = computation.recipe.axes.iter().enumerate().map(value_of).collect::<Result<_>>()?;
        Ok(Some(Baseline { name: computation.recipe.name.clone(), computation, case }))
    }
}

fn name(name: &str, span: Span) -> Expr {
    Expr { kind: Kind::Name(name.into()), span }
}

/// The expression gets the inputs, axes and lets that it mentions, and returns the outputs in the order declared,
/// or what an operator does.
fn torch_call(expression: &str, span: Span, recipe: &Recipe) -> Call {
    let words: HashSet<_> = expression.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    let inputs = recipe.usages.keys().filter(|array| recipe.has_init(array));
    let known = inputs.chain(&recipe.axes).chain(recipe.definitions.lets.keys());
    let mentioned = known.filter(|known| words.contains(known.as_str()));
    let outputs = recipe.usages.iter().filter(|(array, usage)| !usage.scratch && recipe.writes(array));
    let results = match recipe.calls().next().filter(|_| recipe.operator.is_some()) {
        Some(call) => call.results.clone(),
        None => outputs.map(|(array, _)| name(array, span)).collect(),
    };
    Call {
        results,
        kernel: "devmatrix_baseline".into(),
        template: Vec::new(),
        arguments: vec![Expr::literal(Literal::Text(expression.into()), span)],
        named: mentioned.map(|known| (known.clone(), name(known, span))).collect(),
        size: LaunchSize::Once,
        local: None,
        shared: None,
        shader: Default::default(),
        cooperative: Default::default(),
        cluster: Default::default(),
    }
}

/// The two must meet the same state of the cache.
fn time_alike(baseline: &mut Computation, own: &Computation) {
    let recipe = Arc::get_mut(&mut baseline.recipe).expect("it has just been read");
    let warm_cache = own.recipe.bench.as_ref().is_some_and(|bench| bench.warm_cache);
    recipe.bench = Some(Bench { keeps: None, warm_cache, ..recipe.bench.take().unwrap_or_default() });
}
