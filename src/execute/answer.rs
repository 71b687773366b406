//! A right answer: the nodes that compute it, and how closely a kernel must meet it.

use super::Result;
use super::rounding::Rounding;
use crate::expr::{self, Contents, Expr, Item, Kind, Layout, NodeId, Scope, TorchReference};
use crate::job::{Adjustment, Check, Expectation, Measure, Recipe};
use crate::tensor::{Element, Scalar};

const LIST_ULPS: f64 = 4.0;

pub struct Answer {
    /// The label is an array's name, or a check's `actual`.
    pub label: String,
    pub layout: Layout,
    /// There is one for each leaf of the element.
    pub parts: Vec<Part>,
    pub rounding: Rounding,
    /// This says whether the spec lists the values, as opposed to computing them.
    pub is_listed: bool,
    /// There is one where the answer is a PyTorch expression.
    pub torch: Option<TorchReference>,
}

pub struct Part {
    pub expected: NodeId,
    /// Only a check has this. An array's numbers are read where they lie.
    pub actual: Option<NodeId>,
    pub written: Option<NodeId>,
    /// What a relative tolerance is relative to, if not the expected value itself.
    pub magnitude: Option<NodeId>,
    pub measure: Measure,
}

/// Nodes for each leaf, with the measure that suits their source.
pub type Sourced = (Vec<NodeId>, Measure);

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
        let Some((expectation, span)) = &usage.expect else { return Ok(None) };
        let owner = format!("{name}.expect");
        let (nodes, usual) = match expectation {
            Expectation::Contents(contents) => {
                let nodes = scope.contents(&owner, contents, layout)?;
                let is_outside = scope.torch_reference(&owner).is_some_and(|torch| torch.outside.is_some());
                (nodes, if is_outside { Measure::OUTSIDE } else { Measure::DERIVED })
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
        let leaves = layout.element.leaves();
        let part = |(at, leaf): (usize, &crate::tensor::Leaf)| {
            let written = written.as_ref().map(|written| written[at]);
            let mut masked = |node| written.map_or(node, |written| scope.only_where(written, node));
            let usual = source_of(&leaf.name).and_then(usual_measure).unwrap_or(usual);
            Part {
                expected: masked(nodes[at]),
                actual: None,
                written,
                magnitude: magnitude.map(masked),
                measure: effective_measure(stated, usual, leaf.scalar),
            }
        };
        let parts: Vec<_> = leaves.iter().enumerate().map(part).collect();
        let is_listed = leaves.iter().all(|leaf| source_of(&leaf.name).is_some_and(is_listed));
        let torch = scope.torch_reference(&owner).cloned();
        Ok(Some(Self { label: name.into(), layout: layout.clone(), parts, rounding, is_listed, torch }))
    }

    /// Returns the answer in the array's own type.
    pub fn materialize(&self, scope: &mut Scope, span: expr::Span) -> expr::Result<crate::tensor::Tensor> {
        let nodes: Vec<_> = self.parts.iter().map(|part| part.expected).collect();
        scope.graph.materialize(self.layout.element.clone(), self.layout.shape.clone(), &nodes, span)
    }

    /// A check's floats have the precision of the narrowest array that it reads.
    pub fn of_check(check: &Check, rounding: Rounding, scope: &mut Scope) -> expr::Result<Self> {
        let (shape, items) = scope.pair(&check.actual, &check.expect)?;
        let read = [&check.actual, &check.expect].into_iter().flat_map(Expr::read_after);
        let layouts: Vec<_> = read.map(|name| scope.layout(name)).collect::<expr::Result<_>>()?;
        let floats = layouts.iter().flat_map(|layout| layout.element.scalars()).filter(|scalar| scalar.is_float());
        // An `f8e8m0` is a scale, which rounds nothing.
        let float = floats.filter(|&scalar| scalar != Scalar::F8e8m0).min_by_key(|scalar| scalar.digits());
        let float = float.unwrap_or(rounding.narrowest);
        let element = match items[0] {
            Item::Bool(_) | Item::Int(_) => Element::Real(Scalar::I64),
            Item::Float(_) => Element::Real(float),
            Item::Complex(..) => Element::Complex(float),
        };
        let stated = check.tolerance.as_ref().map(|tolerance| tolerance.resolve(scope)).transpose()?;
        let measure = effective_measure(
            stated,
            usual_measure(&check.expect).unwrap_or(Measure::DERIVED),
            element.leaves()[0].scalar,
        );
        let magnitude = magnitude(&element, &items[1].nodes(), scope);
        let part = |(actual, expected)| Part { expected, actual: Some(actual), written: None, magnitude, measure };
        let parts = items[0].nodes().into_iter().zip(items[1].nodes()).map(part).collect();
        let is_listed = is_listed(&check.expect);
        Ok(Self {
            label: check.label.clone(),
            layout: Layout { element, shape },
            parts,
            rounding,
            is_listed,
            torch: None,
        })
    }
}

fn magnitude(element: &Element, nodes: &[NodeId], scope: &mut Scope) -> Option<NodeId> {
    matches!(element, Element::Complex(_)).then(|| scope.magnitude(nodes[0], nodes[1]))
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
        Kind::Call { name, .. } if name == "npy" => Some(Measure::OUTSIDE),
        _ => None,
    }
}

/// `scale` and `precision` adjust whatever the default is. By default, integers must be equal.
fn effective_measure(stated: Option<Measure>, usual: Measure, scalar: Scalar) -> Measure {
    let adjustment = match stated {
        None => usual.adjustment().unwrap_or(Adjustment::NONE),
        Some(Measure::Derived(adjustment)) => adjustment,
        Some(outright) => return outright,
    };
    let coarseness = adjustment.precision.map_or(1.0, |precision| 2f64.powi(scalar.digits() - precision.digits()));
    match usual {
        Measure::Ulp(_) | Measure::Outside(_) if !scalar.is_float() => Measure::DERIVED,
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
