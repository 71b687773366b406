//! A launch that is another computation.

use super::connect::ArrayBinding;
use super::setup::{Frame, Temporary, Unroller};
use super::{Argument, Nested, Recipe, Supply, Usage};
use crate::expr::{Error, Expr, Layout, Literal, Result, Scope, Span};
use crate::tensor::Placement;

const MAX_TEMPORARIES: usize = 4096;

impl<'a> Unroller<'a> {
    pub(super) fn nested(
        &mut self,
        nested: &'a Nested,
        span: Span,
        frame: &Frame<'a>,
        outer: &mut Scope,
    ) -> Result<()> {
        let recipe = &*nested.recipe;
        let (mut scope, mut values) = (outer.nested(&recipe.definitions), Vec::new());
        for (name, expr) in &nested.values {
            values.extend(scope.import(name, expr, outer)?);
        }
        let arrays = || recipe.usages.iter().zip(&nested.arrays);
        let bound = arrays().filter(|(_, supply)| matches!(supply, Supply::Bound { .. }));
        bound.for_each(|((name, _), _)| scope.withhold(name));
        let mut bindings = Vec::new();
        for ((name, usage), supply) in arrays() {
            let layout = scope.layout(name)?;
            bindings.push(match supply {
                Supply::Bound { array, is_reshaped } => {
                    let placement = scope.placement(name)?;
                    let parameter = SuppliedArray { recipe, name, layout, placement, is_reshaped: *is_reshaped };
                    self.bound(&parameter, array, frame, outer)?
                }
                Supply::Temporary(_) if self.setup.temporaries.len() == MAX_TEMPORARIES => {
                    return Err(Error::new(span, format!("a test has a limit of {MAX_TEMPORARIES} temporary arrays")));
                }
                Supply::Temporary(label) => self.temporary((name, label), usage, layout, &values, &mut scope)?,
            });
        }
        if !self.setup.nested.contains(&recipe.name.as_str()) {
            self.setup.nested.push(&recipe.name);
        }
        self.computation(recipe, bindings, &mut scope)
    }

    /// Returns the plan's array, once it is seen to suit.
    fn bound(&self, parameter: &SuppliedArray, array: &Expr, frame: &Frame, outer: &mut Scope) -> Result<ArrayBinding> {
        let SuppliedArray { recipe, name, layout: wanted, placement, is_reshaped } = parameter;
        let fail = |message: String| Err(Error::new(array.span, message));
        let found = match Argument::of(array, frame.recipe.kernel.language, outer) {
            Ok(Argument::Array(declared)) => frame.bindings[declared].as_ref().zip(Some(declared)),
            Err(error) if error.needs_data => return Err(error),
            _ => None,
        };
        let Some((binding, declared)) = found else {
            return fail(format!("`{name}` of `{}` is an array, so it takes one of this spec's arrays", recipe.name));
        };
        let own = &frame.recipe.definitions.arrays.keys()[declared];
        let (given, theirs) = (outer.layout(own)?, format!("`{name}` of `{}`", recipe.name));
        let (is_read, is_written) = (recipe.has_init(name), recipe.writes(name));
        let holds_data = binding.read().is_some_and(|buffers| buffers.iter().all(|&buffer| self.has_contents[buffer]));
        let own_placement = outer.placement(own)?;
        if given.element != wanted.element {
            fail(format!("`{own}` is of {}, but {theirs} is of {}", given.element, wanted.element))
        } else if given.count() != wanted.count() || (given.shape != wanted.shape && !is_reshaped) {
            let advice = (given.count() == wanted.count()).then(|| format!("; to allow that, write `reshape({own})`"));
            let (given, wanted) = (&given.shape, &wanted.shape);
            fail(format!("`{own}` has the shape {given:?}, but {theirs} has {wanted:?}{}", advice.unwrap_or_default()))
        } else if own_placement.strides != placement.strides {
            let (given, wanted) = (own_placement.strides(&given.shape), placement.strides(&wanted.shape));
            fail(format!("`{own}` has the strides {given:?}, but {theirs} has {wanted:?}"))
        } else if is_written && !frame.recipe.writes(own) {
            fail(format!("`{own}` is an input, which must not change, but {theirs} is written"))
        } else if is_read && !holds_data {
            fail(format!("{theirs} is read, but `{own}` has no `init` and no earlier launch writes it"))
        } else {
            Ok(binding.clone())
        }
    }

    /// Launches run in turn, so they share plain scratch arrays and equal constants. Scratch with an `init` is used up.
    fn temporary(
        &mut self,
        (name, label): (&str, &'a str),
        usage: &'a Usage,
        layout: Layout,
        values: &[Literal],
        scope: &mut Scope,
    ) -> Result<ArrayBinding> {
        let has_init = scope.definitions().arrays[name].init.is_some();
        let placement = scope.placement(name)?;
        let made_for = if has_init { values } else { &[] };
        let setup = &mut self.setup;
        let first = setup.layouts.len() - setup.temporaries.len();
        let is_same = |(buffer, known): &(usize, &Temporary)| {
            let is_alike = setup.layouts[*buffer] == layout && setup.placements[*buffer] == placement;
            let is_alike = is_alike && known.made_for == made_for;
            is_alike && if has_init { std::ptr::eq(known.usage, usage) } else { setup.names[*buffer] == label }
        };
        if let Some((buffer, _)) = (first..).zip(&setup.temporaries).find(is_same)
            && !(has_init && usage.scratch)
        {
            return Ok(ArrayBinding::Buffer(buffer));
        }
        if has_init {
            scope.lower_init(name)?;
        }
        let initial = if scope.has_data() { scope.initial(name)? } else { None };
        setup.temporaries.push(Temporary { usage, initial, made_for: made_for.to_vec() });
        setup.names.push(label);
        setup.layouts.push(layout);
        setup.placements.push(placement);
        self.has_contents.push(has_init);
        Ok(ArrayBinding::Buffer(setup.layouts.len() - 1))
    }
}

/// An array of the launched computation that the plan gives.
struct SuppliedArray<'p> {
    recipe: &'p Recipe,
    name: &'p str,
    layout: Layout,
    placement: Placement,
    is_reshaped: bool,
}
