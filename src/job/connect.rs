//! Transformations: as the spec gives them, and tied to one case's buffers.

use super::{Argument, Connection, Direction, Recipe, argument};
use crate::expr::{DeviceCode, Error, Expr, Kind, Layout, Operand, Result, Scope, Span};
use crate::tensor::{Element, Scalar};
use std::rc::Rc;

/// What an array's name stands for on the device.
#[derive(Clone)]
pub(super) enum ArrayBinding {
    Buffer(usize),
    Fused(Rc<Fused>),
}

/// An array with a transformation in one direction.
pub(super) struct Fused {
    pub name: String,
    pub element: Element,
    pub direction: Direction,
    pub code: DeviceCode,
    /// There is one for each operand of the code.
    pub inputs: Vec<FusedInput>,
    /// A store has one for each result of the code.
    pub outputs: Vec<ArrayBinding>,
    /// For an array that is updated in place, this binding serves the other direction.
    pub other: Option<ArrayBinding>,
    pub span: Span,
    /// Loads and stores reach these buffers, if they are possible at all.
    read: Option<Vec<usize>>,
    written: Option<Vec<usize>>,
}

pub(super) enum FusedInput {
    Array(ArrayBinding),
    Scalar(Argument),
    Stored,
}

impl ArrayBinding {
    pub fn read(&self) -> Option<Vec<usize>> {
        match self {
            Self::Buffer(buffer) => Some(vec![*buffer]),
            Self::Fused(fused) => fused.read.clone(),
        }
    }

    pub fn written(&self) -> Vec<usize> {
        match self {
            Self::Buffer(buffer) => vec![*buffer],
            Self::Fused(fused) => fused.written.clone().unwrap_or_default(),
        }
    }
}

impl Fused {
    /// Makes a binding for each array that the recipe declares, given one for each of its usages.
    pub fn bind(
        recipe: &Recipe,
        given: Vec<ArrayBinding>,
        scope: &mut Scope,
        floats: &mut Vec<Scalar>,
    ) -> Result<Vec<Option<ArrayBinding>>> {
        let arrays = &recipe.definitions.arrays;
        let mut bindings = vec![None; arrays.len()];
        for (name, binding) in recipe.usages.keys().zip(given) {
            bindings[arrays.get_index_of(name).expect("each usage is of an array")] = Some(binding);
        }
        // A connection uses only arrays that later ones, if any, connect.
        for connection in recipe.connections.iter().rev() {
            let at = arrays.get_index_of(&connection.connector).expect("a connector is an array");
            let bound = |name: &str| {
                let binding = arrays.get_index_of(name).and_then(|at| bindings[at].clone());
                binding.ok_or_else(|| Error::new(connection.span, format!("`{name}` is hidden by a [[connect]]")))
            };
            let fused = Self::new(connection, bindings[at].clone(), &bound, scope)?;
            floats.extend(fused.element.scalars().filter(|scalar| scalar.is_float()).chain([fused.code.float]));
            bindings[at] = Some(ArrayBinding::Fused(fused.into()));
        }
        Ok(bindings)
    }

    fn new(
        connection: &Connection,
        other: Option<ArrayBinding>,
        bound: &dyn Fn(&str) -> Result<ArrayBinding>,
        scope: &mut Scope,
    ) -> Result<Self> {
        let Connection { connector: name, direction, span, .. } = connection.clone();
        let (Layout { element, shape }, is_store) = (scope.layout(&name)?, direction == Direction::Store);
        if matches!(element, Element::Struct(_)) || element.is_packed() || element.scalars().any(Scalar::is_narrow) {
            return Err(Error::new(
                span,
                format!("`{name}` is of {element}, which a kernel does not index as numbers"),
            ));
        }
        let mut results = Vec::new();
        for (output, expr) in &connection.results {
            let layout = scope.layout(output)?;
            if layout.shape != shape {
                let message = format!("`{output}` has the shape {:?}, but `{name}` has {shape:?}", layout.shape);
                return Err(Error::new(expr.span, message));
            }
            if let Element::Struct(_) = layout.element {
                return Err(Error::new(
                    expr.span,
                    format!("`{output}` holds structs, and a transformation gives numbers"),
                ));
            }
            results.push((expr, layout));
        }
        let code = scope.device_code(&name, is_store, &results)?;
        let arrays = code.operands.iter().filter(|(_, operand)| matches!(operand, Operand::Array(_)));
        for array in arrays.map(|(array, _)| array).chain(connection.results.iter().map(|(output, _)| output)) {
            if !scope.placement(array)?.is_dense(&scope.layout(array)?.element) {
                return Err(Error::new(
                    span,
                    format!("a transformation cannot use `{array}`, which is strided or packed"),
                ));
            }
        }
        let mut input = |(name, operand): &(String, Operand)| match operand {
            Operand::Array(_) => bound(name).map(FusedInput::Array),
            Operand::Stored(_) => Ok(FusedInput::Stored),
            Operand::Scalar(element) => {
                argument::typed(&Expr { kind: Kind::Name(name.clone()), span }, element.clone(), scope)
                    .map(FusedInput::Scalar)
            }
        };
        let inputs: Vec<_> = code.operands.iter().map(&mut input).collect::<Result<_>>()?;
        let outputs = connection.results.iter().filter(|_| is_store).map(|(output, _)| bound(output));
        let outputs: Vec<_> = outputs.collect::<Result<_>>()?;
        let sources =
            inputs.iter().filter_map(|input| if let FusedInput::Array(array) = input { array.read() } else { None });
        let (read, written) = match direction {
            Direction::Load => (Some(distinct(sources)), other.as_ref().map(ArrayBinding::written)),
            Direction::Store => {
                (other.as_ref().and_then(ArrayBinding::read), Some(distinct(outputs.iter().map(ArrayBinding::written))))
            }
        };
        Ok(Self { name, element, direction, code, inputs, outputs, other, span, read, written })
    }
}

fn distinct(lists: impl Iterator<Item = Vec<usize>>) -> Vec<usize> {
    lists.flatten().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
