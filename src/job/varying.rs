//! Which variations suit a recipe, and the edits that they make to it.

use super::{Change, Expectation, Family, Feature, LaunchSize, Recipe, Variation};
use crate::expr::{self, Contents, Expr, Kind, Literal, Origin};
use crate::tensor::Arrangement;

impl Recipe {
    /// Makes a copy by the route that a recipe takes to a worker.
    pub fn duplicate(&self) -> std::io::Result<Self> {
        postcard::to_stdvec(self).and_then(|bytes| postcard::from_bytes(&bytes)).map_err(std::io::Error::other)
    }

    /// Returns the name that its random data follows from, along with the seed.
    pub fn data_name(&self) -> &str {
        if self.fuzz.seed.is_some() { "" } else { &self.name }
    }

    /// Lists the arrays and lets that a change suits.
    pub fn suited_to(&self, change: Change) -> Vec<&str> {
        let names = self.definitions.arrays.keys().chain(self.definitions.lets.keys()).map(String::as_str);
        let suits = |name: &&str| match change.family() {
            _ if !change.is_of_arrays() => false,
            Family::Values => self.has_draws_for(change, name),
            Family::Unread => self.has_only_formulas() && self.is_random_input(name),
            _ => self.can_be_laid_out(change, name),
        };
        names.filter(suits).collect()
    }

    /// Makes every run of the recipe have the variation.
    pub fn vary(&mut self, variation: &Variation) {
        let (change, mut names) = (variation.change, self.suited_to(variation.change));
        names.retain(|name| variation.array.as_deref().is_none_or(|array| array == *name));
        for name in Vec::from_iter(names.into_iter().map(str::to_owned)) {
            match change.family() {
                Family::Values => self.redraw(&name, variation),
                Family::Unread => self.fuzz.applied.push(Variation::new(change, Some(&name))),
                _ => {
                    let array = &mut self.definitions.arrays[&name];
                    match arrangement(change) {
                        None => array.offset = Some(Expr::literal(Literal::Int(1), array.span)),
                        chosen => array.arrangement = chosen,
                    }
                }
            }
        }
        if !change.is_of_arrays() {
            self.fuzz.applied.push(variation.clone());
        }
    }

    /// Tells whether each launch is a call of host code that is to start its kernels on the caller's stream.
    pub fn takes_streams(&self) -> bool {
        let is_interpreted = self.kernel.language.has(Feature::Interpreted);
        let has_stream = |argument: &Expr| argument.as_name() == Some("stream");
        let hosted = self.calls().filter(|call| matches!(call.size, LaunchSize::Once));
        hosted.filter(|call| is_interpreted || call.passed().any(has_stream)).count() == self.steps.len()
    }

    pub fn has_gradients(&self) -> bool {
        self.operator.as_ref().is_some_and(|operator| !operator.gradients.is_empty())
    }

    /// Tells whether each answer is an expression, so that what it reads can be seen.
    pub fn has_only_formulas(&self) -> bool {
        let mut answers = self.usages.values().filter_map(|usage| usage.expect.as_ref());
        let is_formula =
            |(answer, _): &_| matches!(answer, Expectation::Contents(Contents::Whole(_) | Contents::ByField(..)));
        self.checks.is_empty() && self.operator.is_none() && answers.all(is_formula)
    }

    fn has_draws_for(&self, change: Change, name: &str) -> bool {
        let has_draw = |expr: &Expr| calls_in(expr).into_iter().any(|call| redrawn(change, call).is_some());
        match self.definitions.arrays.get(name).map(|array| &array.init) {
            Some(Some(Contents::Torch(init))) => redrawn_in_torch(change, &init.text).is_some(),
            Some(init) => init.iter().flat_map(Contents::expressions).any(has_draw),
            None => has_draw(&self.definitions.lets[name]),
        }
    }

    /// Tells whether the array holds random floats that the kernel only reads.
    fn is_random_input(&self, name: &str) -> bool {
        self.usages.contains_key(name) && !self.writes(name) && self.has_draws_for(Change::Scaled, name)
    }

    /// A kernel must be told the strides that change. A function gets them with its tensors, but by custom it takes
    /// indices, and what it writes to, to be contiguous.
    fn can_be_laid_out(&self, change: Change, name: &str) -> bool {
        if !self.usages.contains_key(name) || !self.connections.is_empty() {
            return false;
        }
        let is_function =
            |size: &LaunchSize| self.kernel.language.has(Feature::Interpreted) && matches!(size, LaunchSize::Once);
        let rank = self.definitions.arrays[name].shape.len() as i128;
        let is_told = |call: &super::Call| {
            let axes = self.strides_among(call.passed().chain(&self.kernel.defines), name);
            let has = |axis: i128| axes.contains(&axis) || axes.contains(&(axis - rank));
            match change {
                _ if axes.is_empty() => is_function(&call.size) && self.is_random_input(name),
                Change::Transposed | Change::Sliced => (0..rank).all(has),
                Change::Broadcast => has(0) && self.is_random_input(name),
                Change::Misaligned => true,
                _ => has(0),
            }
        };
        let mut users =
            self.calls().filter(|call| self.definitions.names_read(call.passed()).contains_key(name)).peekable();
        self.calls().count() == self.steps.len() && users.peek().is_some() && users.all(is_told)
    }

    /// Lists each `axis` of a `stride(array, axis)` in the expressions, or in the lets that they read.
    fn strides_among<'a>(&'a self, expressions: impl Iterator<Item = &'a Expr>, array: &str) -> Vec<i128> {
        let mut all = Vec::from_iter(expressions);
        let read = self.definitions.names_read(all.iter().copied());
        all.extend(read.keys().filter_map(|name| self.definitions.lets.get(*name)));
        let axis_of = |call: &Expr| match &call.kind {
            Kind::Call { name, arguments, .. } if name == "stride" => match &arguments[..] {
                [owner, axis] if owner.as_name() == Some(array) => whole_number(axis),
                _ => None,
            },
            _ => None,
        };
        all.into_iter().flat_map(calls_in).filter_map(axis_of).collect()
    }

    /// The random numbers change, and not the array, so that what `init` makes of them keeps its form.
    fn redraw(&mut self, name: &str, variation: &Variation) {
        let factor = variation.settings.get(Variation::FACTOR).cloned().unwrap_or(Literal::Int(1));
        let edit = |expr: &mut Expr| redraw_within(expr, variation.change, &factor);
        match self.definitions.arrays.get_mut(name).and_then(|array| array.init.as_mut()) {
            Some(Contents::Whole(expr)) => edit(expr),
            Some(Contents::ByField(fields, _)) => fields.values_mut().for_each(edit),
            Some(Contents::Torch(init)) => {
                let ending = redrawn_in_torch(variation.change, &init.text).unwrap_or_default();
                init.text = init.text.trim_end().to_owned() + &ending.replace("FACTOR", &factor.to_string());
            }
            Some(Contents::Command(..)) => {}
            None => self.definitions.lets.get_mut(name).into_iter().for_each(edit),
        }
    }
}

/// Returns how a change of layout sets the strides, if it does.
pub fn arrangement(change: Change) -> Option<Arrangement> {
    match change {
        Change::Transposed => Some(Arrangement::Transposed),
        Change::Padded => Some(Arrangement::Padded),
        Change::Sliced => Some(Arrangement::Sliced),
        Change::Broadcast => Some(Arrangement::Broadcast),
        Change::Spread => Some(Arrangement::Spread),
        _ => None,
    }
}

fn whole_number(expr: &Expr) -> Option<i128> {
    match &expr.kind {
        Kind::Literal(Literal::Int(number)) => Some(*number),
        Kind::Negate(inner) => whole_number(inner).map(|number| -number),
        _ => None,
    }
}

fn calls_in(expr: &Expr) -> Vec<&Expr> {
    let own = matches!(expr.kind, Kind::Call { .. }).then_some(expr);
    own.into_iter().chain(expr.children().into_iter().flat_map(calls_in)).collect()
}

/// Returns the formula that takes the place of a random `DRAW`, whose arguments are `A` and `B`. Only a scale leaves its
/// range, and a sign is forced only on numbers that have both.
fn redrawn(change: Change, draw: &Expr) -> Option<&'static str> {
    let Kind::Call { name, arguments, .. } = &draw.kind else { return None };
    Some(match (change, name.as_str()) {
        _ if arguments.len() != 2 => return None,
        (Change::Scaled, "normal" | "uniform") => "DRAW * FACTOR",
        (Change::Positive, "normal") => "if abs(A) <= B { abs(DRAW) } else { DRAW }",
        (Change::Negative, "normal") => "if abs(A) <= B { -abs(DRAW) } else { DRAW }",
        (Change::Positive, "uniform") => "uniform(if B > 0 { max(A, 0) } else { A }, B)",
        (Change::Negative, "uniform") => "uniform(A, if A < 0 { min(B, 0) } else { B })",
        (Change::Tied, "normal") => "A + B * integers(-1, 2)",
        (Change::Tied, "uniform") => "A + (B - A) * integers(0, 4) / 4.0",
        (Change::Tied, "integers") => "A + (B - A - 1) * integers(0, 2)",
        (Change::Constant, "normal") => "A + B * 0.75",
        (Change::Constant, "uniform") => "A + (B - A) * 0.75",
        (Change::Constant, "integers") => "B - 1",
        _ => return None,
    })
}

/// Returns what is added to an `init` that is one call of `torch.randn` or `torch.rand`.
fn redrawn_in_torch(change: Change, init: &str) -> Option<&'static str> {
    let (function, rest) = init.trim().split_once('(')?;
    let mut depth = 1;
    let end = rest.find(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth == 0
    });
    match (change, function) {
        _ if end? + 1 != rest.len() => None,
        (Change::Scaled, "torch.randn" | "torch.rand") => Some(".mul(FACTOR)"),
        (Change::Positive, "torch.randn") => Some(".abs()"),
        (Change::Negative, "torch.randn") => Some(".abs().neg()"),
        (Change::Tied, "torch.randn" | "torch.rand") => Some(".mul(2).floor().div(2)"),
        (Change::Constant, "torch.randn" | "torch.rand") => Some(".fill_(0.75)"),
        _ => None,
    }
}

fn redraw_within(expr: &mut Expr, change: Change, factor: &Literal) {
    expr.children_mut().into_iter().for_each(|child| redraw_within(child, change, factor));
    let Some(formula) = redrawn(change, expr) else { return };
    let (factor, arguments) = (Expr::literal(factor.clone(), expr.span), expr.children());
    let mut new = expr::parse(formula, Origin::Escaped(expr.span)).expect("each formula parses");
    substitute(&mut new, &[("DRAW", expr), ("A", arguments[0]), ("B", arguments[1]), ("FACTOR", &factor)]);
    *expr = new;
}

fn substitute(expr: &mut Expr, values: &[(&str, &Expr)]) {
    match values.iter().find(|(name, _)| expr.as_name() == Some(name)) {
        Some((_, value)) => *expr = (*value).clone(),
        None => expr.children_mut().into_iter().for_each(|child| substitute(child, values)),
    }
}
