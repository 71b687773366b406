//! The built-in functions, by family, and how a call's arguments find their parameters.

mod arrays;
mod axes;
mod bits;
mod data;
mod folds;
mod numbers;

use super::operators;
use crate::expr::graph::maths::{Binary, Unary};
use crate::expr::graph::node::Op;
use crate::expr::{Array, Expr, Item, Kind, Result, Scope, Value, suggestion};
use strum::VariantNames;

struct Builtin {
    name: &'static str,
    /// Those that end in `?` may be left out.
    parameters: &'static [&'static str],
    lower: fn(&mut Scope, &Arguments) -> Result<Array>,
}

const FAMILIES: [&[Builtin]; 5] =
    [arrays::FUNCTIONS, bits::FUNCTIONS, data::FUNCTIONS, folds::FUNCTIONS, numbers::FUNCTIONS];

/// One place for each parameter.
struct Arguments<'a>(Vec<Option<&'a Expr>>);

impl<'a> Arguments<'a> {
    fn optional(&self, at: usize) -> Option<&'a Expr> {
        self.0[at]
    }

    fn first<const N: usize>(&self) -> [&'a Expr; N] {
        std::array::from_fn(|at| self.0[at].expect("binding fills every parameter that is required"))
    }
}

enum Callee {
    Builtin(&'static Builtin),
    Unary(Unary),
    Binary(Binary),
}

impl Callee {
    fn find(name: &str) -> std::result::Result<Self, String> {
        let builtins = || FAMILIES.into_iter().flatten();
        let maths = || name.parse().map(Self::Unary).or_else(|_| name.parse().map(Self::Binary)).ok();
        builtins().find(|builtin| builtin.name == name).map(Self::Builtin).or_else(maths).ok_or_else(|| {
            let maths = Unary::VARIANTS.iter().chain(Binary::VARIANTS).copied();
            format!(
                "there is no function `{name}`{}",
                suggestion(name, builtins().map(|builtin| builtin.name).chain(maths))
            )
        })
    }

    fn bind<'a>(
        &self,
        name: &str,
        given: &'a [Expr],
        options: &'a [(String, Expr)],
    ) -> std::result::Result<Arguments<'a>, String> {
        let parameters = match self {
            Self::Builtin(builtin) => builtin.parameters,
            Self::Unary(_) => &["x"],
            Self::Binary(_) => &["x", "y"],
        };
        let usage = |fault: String| format!("{fault}; the usage is `{name}({})`", parameters.join(", "));
        if given.len() > parameters.len() {
            return Err(usage(format!("`{name}` is given {} arguments", given.len())));
        }
        let mut places: Vec<_> = (0..parameters.len()).map(|at| given.get(at)).collect();
        for (option, value) in options {
            let at = parameters.iter().position(|parameter| parameter.trim_end_matches('?') == option);
            if places[at.ok_or_else(|| usage(format!("`{name}` has no `{option}`")))?].replace(value).is_some() {
                return Err(usage(format!("`{option}` is given twice")));
            }
        }
        match parameters.iter().zip(&places).find(|(parameter, place)| place.is_none() && !parameter.ends_with('?')) {
            Some((missing, _)) => Err(usage(format!("`{missing}` is missing"))),
            None => Ok(Arguments(places)),
        }
    }
}

/// Tells whether there is such a function, and the arguments suit it.
pub fn check(name: &str, arguments: &[Expr], options: &[(String, Expr)]) -> std::result::Result<(), String> {
    Callee::find(name)?.bind(name, arguments, options).map(drop)
}

pub fn call(scope: &mut Scope, name: &str, given: &[Expr], options: &[(String, Expr)]) -> Result<Value> {
    if let Some(Expr { kind: Kind::Closure(parameters, body), .. }) = scope.definitions.lets.get(name) {
        if parameters.len() != given.len() || !options.is_empty() {
            return Err(scope.error(format!("the usage is `{name}({})`", parameters.join(", "))));
        }
        let values: Vec<_> = given.iter().map(|argument| scope.lower(argument)).collect::<Result<_>>()?;
        let outer = std::mem::replace(&mut scope.locals, parameters.iter().cloned().zip(values).collect());
        let result = scope.lower(body);
        scope.locals = outer;
        return result;
    }
    let function = Callee::find(name).map_err(|message| scope.error(message))?;
    let arguments = function.bind(name, given, options).map_err(|message| scope.error(message))?;
    match function {
        Callee::Builtin(builtin) => (builtin.lower)(scope, &arguments),
        Callee::Unary(function) => {
            operators::elementwise(scope, arguments.first(), |scope, [x]| numbers::unary(scope, function, x))
        }
        Callee::Binary(function) => operators::elementwise(scope, arguments.first(), |scope, [x, y]| {
            if let (Binary::Pow, Some(base), Some(power)) = (function, x.as_int(), y.as_int()) {
                return Ok(Item::Int(scope.graph.integer(crate::expr::graph::integer::IntOp::Power, base, power)));
            }
            let operands = [operators::real(scope, x)?, operators::real(scope, y)?];
            Ok(Item::Float(scope.graph.add(Op::Binary(function), &operands)))
        }),
    }
    .map(Value::Array)
}
