//! Makes the answers that a recipe gives for its arrays and checks.

use super::Result;
use crate::expr::{self, Conditions, Contents, Expr, Item, Kind, Layout, NodeId, Scope};
use crate::job::{Adjustment, Check, Expectation, Measure, Recipe, Setup};
use crate::judge::{Answer, AnswerSource, Measurement, Part, Rounding};
use crate::tensor::{Element, Scalar};

const LIST_ULPS: f64 = 4.0;

/// An answer that is not an expression.
pub struct Sourced {
    /// There is a node and a source for each leaf.
    pub nodes: Vec<NodeId>,
    pub sources: Vec<AnswerSource>,
    pub measure: Measure,
}

/// `device` is for a build without `fast_math`.
pub fn rounding(setup: &Setup, device: Conditions) -> Rounding {
    Rounding {
        fused: Scalar::narrowest_float(setup.fused_floats.iter().copied()),
        conditions: Conditions { fast_math: setup.builds.iter().any(|build| build.fast_math), ..device },
        is_relaxed: false,
    }
}

/// What a reference with no formula may have read: every array that has contents.
pub struct OutsideInputs {
    pub narrowest: Option<Scalar>,
    largest: usize,
}

impl OutsideInputs {
    pub fn of(recipe: &Recipe, scope: &mut Scope) -> expr::Result<Self> {
        let names = recipe.usages.keys().filter(|name| recipe.has_init(name));
        let layouts: Vec<_> = names.map(|name| scope.layout(name)).collect::<expr::Result<_>>()?;
        Ok(Self {
            narrowest: Scalar::narrowest_float(layouts.iter().flat_map(|layout| layout.element.scalars())),
            largest: layouts.iter().map(Layout::count).max().unwrap_or(0),
        })
    }

    /// Makes a measurement with no reruns. An element may sum its share of the largest input, or a side of that.
    pub fn unmeasured(&self, output: &Layout) -> Measurement {
        Measurement {
            terms: (self.largest / output.count().max(1)).max(self.largest.isqrt()),
            ..Measurement::default()
        }
    }
}

impl Answer {
    /// `outside` is asked for an answer that is not an expression.
    pub fn of_array(
        recipe: &Recipe,
        name: &str,
        layout: &Layout,
        rounding: Rounding,
        scope: &mut Scope,
        outside: impl FnOnce(&mut Scope, &Expectation) -> Result<Sourced>,
    ) -> Result<Option<Self>> {
        let usage = &recipe.usages[name];
        // PyTorch gives its answers after the launch.
        let Some((expectation, span)) = usage.expect.as_ref().filter(|_| !usage.expects_torch()) else {
            return Ok(None);
        };
        let owner = format!("{name}.expect");
        let leaves = layout.element.leaves();
        let Sourced { nodes, sources, measure: usual } = match expectation {
            Expectation::Contents(contents) => {
                let nodes = scope.contents(&owner, contents, layout)?;
                Sourced { nodes, sources: vec![AnswerSource::Formula; leaves.len()], measure: Measure::DERIVED }
            }
            other => outside(scope, other).map_err(|fault| fault.at(*span))?,
        };
        let stated = usage.tolerance.as_ref().map(|tolerance| tolerance.resolve(scope)).transpose()?;
        let written = usage.written.as_ref().map(|written| scope.condition(name, written, layout)).transpose()?;
        let source_of = |leaf: &str| match expectation {
            Expectation::Contents(Contents::Whole(expr)) => Some(expr),
            Expectation::Contents(Contents::ByField(fields, _)) => fields.get(leaf),
            _ => None,
        };
        let magnitude = magnitude(&layout.element, &nodes, scope);
        let mut parts = Vec::new();
        for (at, (leaf, mut source)) in leaves.iter().zip(sources).enumerate() {
            let usual = source_of(&leaf.name).and_then(usual_measure).unwrap_or(usual);
            let mut reads = scope.graph[nodes[at]].provenance.narrowest;
            if usual == Measure::MEASURED || !matches!(source, AnswerSource::Formula) {
                let inputs = OutsideInputs::of(recipe, scope)?;
                reads = inputs.narrowest;
                if let AnswerSource::Formula = source {
                    source = AnswerSource::Outside(inputs.unmeasured(layout).into());
                }
            }
            let written = written.as_ref().map(|written| written[at]);
            let mut masked = |node| written.map_or(node, |written| scope.graph.only_where(written, node));
            let (expected, magnitude) = (masked(nodes[at]), magnitude.map(masked));
            let measure = effective_measure(stated, usual, leaf.scalar);
            parts.push(Part { expected, actual: None, written, magnitude, measure, source, reads });
        }
        let is_listed = leaves.iter().all(|leaf| source_of(&leaf.name).is_some_and(is_listed));
        Ok(Some(Self { label: name.into(), layout: layout.clone(), parts, rounding, is_listed }))
    }

    /// A check's floats have the precision of the narrowest array that it reads.
    pub fn of_check(check: &Check, rounding: Rounding, scope: &mut Scope) -> expr::Result<Self> {
        let (shape, items) = scope.pair(&check.actual, &check.expect)?;
        let read = [&check.actual, &check.expect].into_iter().flat_map(Expr::read_after);
        let layouts: Vec<_> = read.map(|name| scope.layout(name)).collect::<expr::Result<_>>()?;
        let floats = layouts.iter().flat_map(|layout| layout.element.scalars()).filter(|scalar| scalar.is_float());
        // An `f8e8m0` is a scale, which rounds nothing.
        let float = floats.filter(|&scalar| scalar != Scalar::F8e8m0).min_by_key(|scalar| scalar.digits());
        let nodes = || items.iter().flat_map(|item| item.nodes());
        let reads = Scalar::narrowest_float(nodes().filter_map(|node| scope.graph[node].provenance.narrowest));
        let float = float.or(reads).unwrap_or(Scalar::F32);
        let element = match items[0] {
            Item::Bool(_) | Item::Int(_) => Element::Real(Scalar::I64),
            Item::Float(_) => Element::Real(float),
            Item::Complex(..) => Element::Complex(float),
        };
        let stated = check.tolerance.as_ref().map(|tolerance| tolerance.resolve(scope)).transpose()?;
        let usual = usual_measure(&check.expect).unwrap_or(Measure::DERIVED);
        let measure = effective_measure(stated, usual, element.leaves()[0].scalar);
        let source =
            if usual == Measure::MEASURED { AnswerSource::Outside(Default::default()) } else { AnswerSource::Formula };
        let magnitude = magnitude(&element, &items[1].nodes(), scope);
        let part = |(actual, expected)| Part {
            expected,
            actual: Some(actual),
            written: None,
            magnitude,
            measure,
            source: source.clone(),
            reads,
        };
        let parts = items[0].nodes().into_iter().zip(items[1].nodes()).map(part).collect();
        let is_listed = is_listed(&check.expect);
        Ok(Self { label: check.label.clone(), layout: Layout { element, shape }, parts, rounding, is_listed })
    }
}

pub fn magnitude(element: &Element, nodes: &[NodeId], scope: &mut Scope) -> Option<NodeId> {
    matches!(element, Element::Complex(_)).then(|| scope.graph.magnitude(nodes[0], nodes[1]))
}

fn is_listed(expr: &Expr) -> bool {
    match &expr.kind {
        Kind::Literal(_) => true,
        Kind::Name(name) => name == "nan" || name == "inf",
        Kind::List(_) | Kind::Negate(_) => expr.children().into_iter().all(is_listed),
        _ => false,
    }
}

/// Returns the default for an answer that is not derived.
fn usual_measure(expr: &Expr) -> Option<Measure> {
    match &expr.kind {
        Kind::List(_) if is_listed(expr) => Some(Measure::Ulp(LIST_ULPS)),
        Kind::Call { name, .. } if name == "npy" => Some(Measure::MEASURED),
        _ => None,
    }
}

/// `scale` and `precision` adjust whatever the default is. By default, integers must be equal.
pub fn effective_measure(stated: Option<Measure>, usual: Measure, scalar: Scalar) -> Measure {
    let adjustment = match stated {
        None => usual.adjustment().unwrap_or(Adjustment::NONE),
        Some(Measure::Derived(adjustment)) => adjustment,
        Some(Measure::Measured(_)) if !scalar.is_float() => Adjustment::NONE,
        Some(outright) => return outright,
    };
    let coarseness = adjustment.precision.map_or(1.0, |precision| 2f64.powi(scalar.digits() - precision.digits()));
    match usual {
        Measure::Ulp(_) | Measure::Measured(_) if !scalar.is_float() => Measure::DERIVED,
        Measure::Ulp(_) if scalar.is_minifloat() => Measure::Derived(adjustment),
        Measure::Ulp(count) => Measure::Ulp(count * adjustment.scale * coarseness),
        other => other.adjusted(adjustment),
    }
}

/// Finds the mistakes in a case's `init`, `expect` and checks, with no device and no data.
pub fn lower_answers(recipe: &Recipe, layouts: &[Layout], scope: &mut Scope) -> Vec<expr::Error> {
    let rounding = Rounding::default();
    let mut results = Vec::new();
    for ((name, usage), layout) in recipe.usages.iter().zip(layouts) {
        results.extend(recipe.definitions.arrays[name].init.as_ref().map(|_| scope.lower_init(name)));
        if let Some((Expectation::Contents(contents), _)) = &usage.expect {
            results.push(scope.contents(name, contents, layout).map(drop));
        }
        results.extend(usage.tolerance.as_ref().map(|tolerance| tolerance.resolve(scope).map(drop)));
        results.extend(usage.written.as_ref().map(|written| scope.condition(name, written, layout).map(drop)));
        scope.stand_in(&format!("after.{name}"), layout.clone());
    }
    results.extend(recipe.checks.iter().map(|check| Answer::of_check(check, rounding, scope).map(drop)));
    results.into_iter().filter_map(expr::Result::err).collect()
}
