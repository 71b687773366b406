//! The outputs that PyTorch gives answers for, once the launch has told the type and shape of each.

use super::request;
use crate::backend::{BufferLayout, Returned};
use crate::execute::Result;
use crate::execute::arrays::Residence;
use crate::execute::case::PreparedCase;
use crate::execute::session::Session;
use crate::expr::{Expr, Layout, TorchExpr};
use crate::job::{Measure, Operator};
use crate::tensor::Element;

pub struct TorchOutput<'a> {
    pub label: String,
    pub expr: &'a TorchExpr,
    /// It has this place among an operator's results and gradients.
    pub position: Option<usize>,
    pub layout: Layout,
    /// An output that is not among the arrays has a buffer after all others.
    pub buffer: usize,
    pub is_resident: bool,
    pub stated: Option<Measure>,
    pub written: Option<&'a Expr>,
}

/// Tells whether an output with this type and this tolerance can be judged from a few of its runs.
pub fn may_be_resident(element: &Element, stated: Option<Measure>) -> bool {
    matches!(element, Element::Real(_)) && stated.is_none_or(|stated| stated.adjustment().is_some())
}

/// Lists the outputs. Those that an operator has returned, and that have no array, are copied into new buffers.
pub fn gather<'a>(
    case: &mut PreparedCase<'a>,
    returned: &[Option<Returned>],
    session: &mut Session,
) -> Result<Vec<TorchOutput<'a>>> {
    let (recipe, mut outputs) = (case.recipe, Vec::new());
    for (buffer, array) in case.arrays.iter().enumerate().take(recipe.usages.len()) {
        let (expr, position) = match (array.usage.torch_expression(), &recipe.operator) {
            (Some(expr), _) => (expr, None),
            (None, Some(own)) if array.usage.expects_torch() => {
                (&own.reference, own.results.iter().position(|name| name == array.name))
            }
            _ => continue,
        };
        outputs.push(TorchOutput {
            label: array.name.into(),
            expr,
            position,
            layout: array.layout.clone(),
            buffer,
            is_resident: array.residence != Residence::Worker,
            stated: array.usage.tolerance.as_ref().map(|own| own.resolve(&mut case.scope)).transpose()?,
            written: array.usage.written.as_ref(),
        });
    }
    let Some(operator) = &recipe.operator else { return Ok(outputs) };
    let gradients = operator.gradients.iter().map(|input| Operator::gradient_name(input));
    let mut deliveries = Vec::new();
    for (position, (label, given)) in operator.results.iter().cloned().chain(gradients).zip(returned).enumerate() {
        let Some(given) = given.as_ref().filter(|_| !recipe.usages.contains_key(&label)) else { continue };
        let layout = request::layout(&given.element, &given.shape)?;
        let stated = operator.tolerances.get(&label).map(|own| own.resolve(&mut case.scope)).transpose()?;
        let buffer =
            session.backend.allocate_uninit(&BufferLayout::unguarded(layout.element.clone(), &layout.shape))?;
        deliveries.push((position, buffer));
        let is_resident = case.references.allows_resident(&layout) && may_be_resident(&layout.element, stated);
        let (expr, position) = (&operator.reference, Some(position));
        outputs.push(TorchOutput { label, expr, position, layout, buffer, is_resident, stated, written: None });
    }
    session.backend.copy_returned(&deliveries)?;
    Ok(outputs)
}

/// Counts the bytes that the timed pass of an operator has written outside the spec's arrays.
pub fn returned_bytes(case: &PreparedCase, session: &Session) -> Result<f64> {
    let Some(operator) = &case.recipe.operator else { return Ok(0.0) };
    let returned = session.backend.returned()?;
    let (results, gradients) = returned.split_at(operator.results.len().min(returned.len()));
    let without_array =
        results.iter().zip(&operator.results).filter(|(_, name)| !case.recipe.usages.contains_key(*name));
    let written: Vec<_> =
        if gradients.is_empty() { without_array.map(|(one, _)| one).collect() } else { gradients.iter().collect() };
    let bytes = |one: &Returned| request::layout(&one.element, &one.shape).map(|layout| layout.bytes() as f64);
    written.into_iter().flatten().map(bytes).sum()
}
