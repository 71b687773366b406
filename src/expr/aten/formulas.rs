//! The operators that are written in the language of expressions.
//!
//! A formula sees each argument by its name in the operator's schema, and `has_NAME` says whether it is not `None`.
//! `is_float` and `count` describe the first result, and `is_integer` describes `self`.
//! A formula's parts are separated by `;`. Each is `name = value`, or else the next
//! result, which is then given the shape and the kind of number that PyTorch gives it.

use super::step::Lowering;
use super::trace::Argument;
use crate::expr::{Array, Definitions, Item, Literal, Origin, Result, Value, parse};
use crate::tensor::Element;
use std::sync::LazyLock;

/// Each entry has the operators, separated by spaces, and their formula.
pub type Formulas = &'static [(&'static str, &'static str)];

pub const ELEMENTWISE: Formulas = &[
    ("add.Tensor add.Scalar", "if alpha == 1 { self + other } else { self + alpha * other }"),
    ("sub.Tensor sub.Scalar", "if alpha == 1 { self - other } else { self - alpha * other }"),
    ("mul.Tensor mul.Scalar", "self * other"),
    ("div.Tensor div.Scalar", "if is_integer { self as f64 / other } else { self / other }"),
    (
        "div.Tensor_mode div.Scalar_mode",
        r#"
        if !has_rounding_mode { self as f64 / other }
        else if rounding_mode == "trunc" { if is_float { trunc(self / other) } else { self / other } }
        else if is_float { floor(self / other) }
        else { self / other - (self % other != 0 && (self < 0) != (other < 0)) }
        "#,
    ),
    ("fmod.Tensor fmod.Scalar", "self % other"),
    (
        "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor",
        "rest = self % other; if rest != 0 && (rest < 0) != (other < 0) { rest + other } else { rest }",
    ),
    ("neg.default", "-self"),
    ("abs.default", "abs(self)"),
    ("sign.default", "(self > 0) - (self < 0)"),
    ("reciprocal.default", "1.0 / self"),
    // PyTorch takes these powers in the same ways.
    (
        "pow.Tensor_Scalar",
        "
        if exponent == 1 { self } else if exponent == 2 { self * self } else if exponent == 3 { self * self * self }
        else if exponent == 0.5 { sqrt(self) } else if exponent == -0.5 { rsqrt(self) }
        else if exponent == -1 { 1.0 / self } else if exponent == -2 { 1.0 / (self * self) }
        else { pow(self, exponent) }
        ",
    ),
    ("pow.Tensor_Tensor pow.Scalar", "pow(self, exponent)"),
    ("floor.default", "if is_float { floor(self) } else { self }"),
    ("ceil.default", "if is_float { ceil(self) } else { self }"),
    ("trunc.default", "if is_float { trunc(self) } else { self }"),
    ("round.default", "if is_float { rint(self) } else { self }"),
    ("sqrt.default", "sqrt(self)"),
    ("rsqrt.default", "rsqrt(self)"),
    ("exp.default", "exp(self)"),
    ("exp2.default", "exp2(self)"),
    ("expm1.default", "expm1(self)"),
    ("log.default", "log(self)"),
    ("log2.default", "log2(self)"),
    ("log10.default", "log10(self)"),
    ("log1p.default", "log1p(self)"),
    ("sin.default", "sin(self)"),
    ("cos.default", "cos(self)"),
    ("tan.default", "tan(self)"),
    ("asin.default", "asin(self)"),
    ("acos.default", "acos(self)"),
    ("atan.default", "atan(self)"),
    ("sinh.default", "sinh(self)"),
    ("cosh.default", "cosh(self)"),
    ("tanh.default", "tanh(self)"),
    ("asinh.default", "asinh(self)"),
    ("acosh.default", "acosh(self)"),
    ("atanh.default", "atanh(self)"),
    ("erf.default", "erf(self)"),
    ("erfc.default", "erfc(self)"),
    ("lgamma.default", "lgamma(self)"),
    ("atan2.default", "atan2(self, other)"),
    ("hypot.default", "hypot(self, other)"),
    ("copysign.Tensor copysign.Scalar", "copysign(self, other)"),
    ("sigmoid.default", "1 / (1 + exp(-self))"),
    ("silu.default", "self / (1 + exp(-self))"),
    (
        "gelu.default",
        r#"
        if approximate == "tanh" { 0.5 * self * (1 + tanh(0.7978845608028654 * (self + 0.044715 * self * self * self))) }
        else { 0.5 * self * (1 + erf(self * 0.7071067811865476)) }
        "#,
    ),
    // PyTorch's extremes keep NaN, where `min` and `max` prefer a number.
    ("relu.default", "if isnan(self) { self } else { max(self, 0) }"),
    ("maximum.default", "if isnan(self) || isnan(other) { self + other } else { max(self, other) }"),
    ("minimum.default", "if isnan(self) || isnan(other) { self + other } else { min(self, other) }"),
    ("fmax.default", "max(self, other)"),
    ("fmin.default", "min(self, other)"),
    (
        "clamp.default",
        "
        raised = if has_min { max(self, min) } else { self };
        if isnan(self) { self } else if has_max { min(raised, max) } else { raised }
        ",
    ),
    ("eq.Tensor eq.Scalar", "self == other"),
    ("ne.Tensor ne.Scalar", "self != other"),
    ("lt.Tensor lt.Scalar", "self < other"),
    ("le.Tensor le.Scalar", "self <= other"),
    ("gt.Tensor gt.Scalar", "self > other"),
    ("ge.Tensor ge.Scalar", "self >= other"),
    ("isnan.default", "isnan(self)"),
    ("isinf.default", "isinf(self)"),
    ("where.self where.ScalarSelf where.ScalarOther", "if condition { self } else { other }"),
    ("logical_not.default", "self == 0"),
    ("logical_and.default", "self != 0 && other != 0"),
    ("logical_or.default", "self != 0 || other != 0"),
    ("logical_xor.default", "(self != 0) != (other != 0)"),
    ("bitwise_not.default", "!self"),
    ("bitwise_and.Tensor bitwise_and.Scalar", "self & other"),
    ("bitwise_or.Tensor bitwise_or.Scalar", "self | other"),
    ("bitwise_xor.Tensor bitwise_xor.Scalar", "self ^ other"),
    ("bitwise_left_shift.Tensor __lshift__.Tensor __lshift__.Scalar", "self << other"),
    ("bitwise_right_shift.Tensor __rshift__.Tensor __rshift__.Scalar", "self >> other"),
    ("complex.default", "complex(real, imag)"),
    ("polar.default", "complex(abs * cos(angle), abs * sin(angle))"),
    ("_conj.default", "conj(self)"),
    ("alias.default detach.default clone.default", "self"),
    ("copy.default", "src"),
    ("fill.Scalar fill.Tensor", "value"),
    ("full.default full_like.default new_full.default", "fill_value"),
    ("scalar_tensor.default", "s"),
    ("ones.default ones_like.default new_ones.default", "1"),
    ("zeros.default zeros_like.default new_zeros.default zero.default", "0"),
    // An element that is read before it is written has no right value.
    ("empty.memory_format empty_like.default new_empty.default", "if is_float { nan } else { 0 }"),
    ("arange.default", "0..count"),
    ("arange.start", "start + (0..count)"),
    ("arange.start_step", "start + (0..count) * step"),
];

/// An absent or empty `dim` stands for all the axes.
pub const REDUCTIONS: Formulas = &[
    ("sum.default sum.dim_IntList", "sum(self, axis = dim)"),
    ("mean.default mean.dim", "mean(self, axis = dim)"),
    ("prod.default prod.dim_int", "product(self, axis = dim)"),
    ("max.default amax.default", "max(self, axis = dim)"),
    ("min.default amin.default", "min(self, axis = dim)"),
    ("max.dim", "max(self, axis = dim); argmax(self, axis = dim)"),
    ("min.dim", "min(self, axis = dim); argmin(self, axis = dim)"),
    ("argmax.default", "argmax(self, axis = dim)"),
    ("argmin.default", "argmin(self, axis = dim)"),
    ("any.default any.dim any.dims", "any(self, axis = dim)"),
    ("all.default all.dim all.dims", "all(self, axis = dim)"),
    ("cumsum.default", "cumsum(self, axis = dim)"),
    ("cumprod.default", "cumprod(self, axis = dim)"),
    (
        "var.correction var_mean.correction",
        "
        centre = mean(self, axis = dim, keepdims = true);
        freedom = max(terms - if has_correction { correction } else { 1 }, 0);
        sum((self - centre) * (self - centre), axis = dim) / freedom;
        centre
        ",
    ),
    (
        "linalg_vector_norm.default",
        "
        if ord == 2 { sqrt(sum(abs(self) * abs(self), axis = dim)) }
        else if ord == 1 { sum(abs(self), axis = dim) }
        else if ord == 0 { count(self, axis = dim) }
        else if ord == inf { max(abs(self), axis = dim) }
        else if ord == -inf { min(abs(self), axis = dim) }
        else { pow(sum(pow(abs(self), ord), axis = dim), 1.0 / ord) }
        ",
    ),
    (
        "_softmax.default",
        "
        weights = exp(self - max(self, axis = dim, keepdims = true));
        weights / sum(weights, axis = dim, keepdims = true)
        ",
    ),
    (
        "_safe_softmax.default",
        "
        top = max(self, axis = dim, keepdims = true);
        weights = exp(self - top);
        if top == -inf { 0 } else { weights / sum(weights, axis = dim, keepdims = true) }
        ",
    ),
    (
        "_log_softmax.default",
        "
        shifted = self - max(self, axis = dim, keepdims = true);
        shifted - log(sum(exp(shifted), axis = dim, keepdims = true))
        ",
    ),
];

/// These draw from the spec's own generator, so an `init` has the same data on every machine.
pub const RANDOM: Formulas = &[
    ("rand.default rand_like.default", "uniform(0, 1)"),
    ("uniform.default", "uniform(from, to)"),
    ("randn.default randn_like.default", "normal(0, 1)"),
    ("normal.default", "normal(mean, std)"),
    ("randint.default", "integers(0, high)"),
    ("randint.low", "integers(low, high)"),
    ("bernoulli.float", "uniform(0, 1) < p"),
    ("bernoulli.default", "uniform(0, 1) < self"),
    ("randperm.default", "permutation(n)"),
];

/// A formula sees none of the spec's names, which could hide a function.
static NO_DEFINITIONS: LazyLock<Definitions> = LazyLock::new(Definitions::default);

impl Lowering<'_, '_> {
    pub fn elementwise(&mut self, formula: &str) -> Result<Vec<Array>> {
        self.formula(formula, Vec::new())
    }

    /// The formula also sees `terms`, which is how many elements go into each result.
    pub fn reduction(&mut self, formula: &str) -> Result<Vec<Array>> {
        let mut operand = self.array("self")?;
        if self.has("dtype") && matches!(operand.item, Item::Float(_)) {
            operand.item = self.of_kind(operand.item, &self.element_of(&self.step.results[0])?)?;
        }
        let operand = self.scope.computed_once(operand);
        let lengths = self.lengths(&operand);
        let axes = match self.items("dim").is_empty() || lengths.is_empty() {
            true => (0..lengths.len()).collect(),
            false => self.axes_in("dim", lengths.len())?,
        };
        let terms: usize = axes.iter().map(|&axis| lengths[axis]).product();
        let dim = match axes[..] {
            [only] => Literal::Int(only as i128),
            _ => Literal::List(axes.iter().map(|&axis| Literal::Int(axis as i128)).collect()),
        };
        let given = vec![
            ("self", Value::Array(operand)),
            ("dim", self.scope.literal_value(&dim)),
            ("terms", self.scope.literal_value(&Literal::Int(terms as i128))),
        ];
        self.formula(formula, given)
    }

    /// Lowers a formula. The names in `given` hide the arguments'.
    pub fn formula(&mut self, formula: &str, given: Vec<(&str, Value)>) -> Result<Vec<Array>> {
        let mut locals = self.locals(formula)?;
        locals.extend(given.into_iter().map(|(name, value)| (name.to_owned(), value)));
        let element = self.element_of(&self.step.results[0])?;
        let shape = self.scope.shape_nodes(self.shape());
        let scope = &mut *self.scope;
        (scope.draws.element, scope.draws.shape, scope.locals) = (element, shape, locals);
        let definitions = std::mem::replace(&mut scope.definitions, &NO_DEFINITIONS);
        let values = std::mem::take(&mut scope.values);
        let results = self.parts(formula);
        (self.scope.definitions, self.scope.values) = (definitions, values);
        self.scope.locals.clear();
        results
    }

    fn locals(&mut self, formula: &str) -> Result<Vec<(String, Value)>> {
        let mut locals = Vec::new();
        let mut facts = Vec::new();
        for (name, argument) in self.step.arguments.iter().filter(|(name, _)| formula.contains(*name)) {
            locals.extend(self.value(argument)?.map(|value| (name.clone(), value)));
            facts.push((format!("has_{name}"), Literal::Bool(self.has(name))));
        }
        let is_float = |element: &Element| element.scalars().all(|scalar| scalar.is_float());
        let is_integer = match self.argument("self") {
            Argument::Tensor(number) => !is_float(&self.tensors[number].element),
            other => matches!(other, Argument::Int(_) | Argument::Bool(_)),
        };
        let result = self.element_of(&self.step.results[0])?;
        facts.extend([
            ("is_float".into(), Literal::Bool(is_float(&result))),
            ("is_integer".into(), Literal::Bool(is_integer)),
            ("count".into(), Literal::Int(self.shape().iter().product::<usize>() as i128)),
        ]);
        locals.extend(facts.into_iter().map(|(name, fact)| (name, self.scope.literal_value(&fact))));
        Ok(locals)
    }

    fn parts(&mut self, formula: &str) -> Result<Vec<Array>> {
        let origin = Origin::Escaped(self.scope.graph.span);
        let mut results = Vec::new();
        for part in formula.split(';').map(str::trim) {
            match part.split_once(" = ").filter(|(name, _)| !name.contains(' ')) {
                Some((name, text)) => {
                    let value = self.scope.lower(&parse(text, origin)?)?;
                    self.scope.locals.push((name.into(), value));
                }
                None => results.push(self.scope.array(&parse(part, origin)?)?),
            }
        }
        Ok(results)
    }
}
