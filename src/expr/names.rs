//! Checks the names in expressions without evaluating them, so that a slip shows even in a branch that no case takes.

use super::{Definitions, Error, Expr, Kind, Literal, Result, Span, functions, suggestion};
use crate::tensor::Element;
use rustc_hash::FxHashMap;

pub const NO_DEVICE: &str = "`device` cannot be used here: a spec has the same cases on every device";
/// A chain of lets and arrays that each use the next may be this long.
const MAX_CHAIN: usize = 512;
const CONSTANTS: [(&str, f64); 3] = [("pi", std::f64::consts::PI), ("inf", f64::INFINITY), ("nan", f64::NAN)];
const DEVICE_FIELDS: [&str; 3] = ["max_group_size", "warp_size", "compute_units"];

pub(super) fn constant(name: &str) -> Option<f64> {
    CONSTANTS.iter().find(|(known, _)| *known == name).map(|&(_, value)| value)
}

pub struct Names<'a> {
    pub definitions: &'a Definitions,
    pub axes: Vec<&'a str>,
    /// This gives the reason why a tag is not one.
    pub check_tag: &'a dyn Fn(&str) -> std::result::Result<(), String>,
}

impl<'a> Names<'a> {
    /// `extra` names are in view too: a loop's variable, `after` in a check, `null` and `local` in a call.
    pub fn check<'e>(&self, expr: &'e Expr, extra: &[&'e str]) -> Result<()> {
        self.walk(expr, &mut extra.to_vec(), &mut Vec::new())
    }

    /// Tells whether there is such an axis or let.
    pub fn has_value(&self, name: &str) -> bool {
        self.axes.contains(&name) || self.definitions.lets.contains_key(name)
    }

    /// Checks every let and array, and that none depends on itself.
    pub fn check_definitions(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        let mut uses = FxHashMap::<&str, Vec<(&str, Span)>>::default();
        let lets = self.definitions.lets.iter().map(|(name, expr)| (name, vec![expr]));
        let arrays = self.definitions.arrays.iter().map(|(name, array)| {
            let init = array.init.iter().flat_map(|init| init.expressions());
            (name, std::iter::once(&array.element).chain(&array.shape).chain(init).collect())
        });
        let mut order = Vec::new();
        for (name, expressions) in lets.chain(arrays) {
            let used = uses.entry(name).or_default();
            errors.extend(expressions.into_iter().filter_map(|expr| self.walk(expr, &mut Vec::new(), used).err()));
            order.push(name.as_str());
        }
        let mut depths = FxHashMap::default();
        errors.extend(order.into_iter().find_map(|name| depth(name, &uses, &mut Vec::new(), &mut depths).err()));
        errors
    }

    fn walk<'e>(&self, expr: &'e Expr, locals: &mut Vec<&'e str>, used: &mut Vec<(&'e str, Span)>) -> Result<()> {
        let fail = |message: String| Err(Error::new(expr.span, message));
        let (in_view, definitions) = (locals.len(), self.definitions);
        match &expr.kind {
            Kind::Name(name) if locals.contains(&name.as_str()) || self.axes.contains(&name.as_str()) => {}
            Kind::Name(name) if definitions.lets.contains_key(name) || definitions.arrays.contains_key(name) => {
                used.push((name, expr.span));
            }
            Kind::Name(name) if constant(name).is_some() || Element::builtin(name).is_some() => {}
            Kind::Name(name) if definitions.structs.contains_key(name) => {}
            Kind::Name(name) => return fail(self.unknown(name, locals)),
            Kind::Field(owner, array) if owner.as_name() == Some("after") => {
                return match (locals.contains(&"after"), definitions.arrays.contains_key(array)) {
                    (false, _) => fail("`after` can be read only in a [[check]]".into()),
                    (_, false) => {
                        fail(format!("there is no array `{array}`{}", suggestion(array, definitions.arrays.keys())))
                    }
                    _ => Ok(()),
                };
            }
            Kind::Field(owner, fact) if owner.as_name() == Some("device") => {
                let is_known = DEVICE_FIELDS.contains(&fact.as_str());
                return if is_known {
                    Ok(())
                } else {
                    fail(format!("a device has no `{fact}`{}", suggestion(fact, DEVICE_FIELDS)))
                };
            }
            Kind::Call { name, arguments, .. } if name == "has" => {
                return match &arguments[..] {
                    [owner, Expr { kind: Kind::Literal(Literal::Text(tag)), .. }]
                        if owner.as_name() == Some("device") =>
                    {
                        (self.check_tag)(tag).or_else(fail)
                    }
                    _ => fail("write it as `device.has(\"fp64\")`".into()),
                };
            }
            Kind::Call { name, .. }
                if definitions.lets.get(name).is_some_and(|body| matches!(body.kind, Kind::Closure(..))) =>
            {
                used.push((name, expr.span));
            }
            Kind::Call { name, .. } if name == "local" && locals.contains(&"local") => {}
            Kind::Call { name, arguments, options } => functions::check(name, arguments, options).or_else(fail)?,
            Kind::Closure(parameters, _) => locals.extend(parameters.iter().map(String::as_str)),
            _ => {}
        }
        let result = expr.children().into_iter().try_for_each(|child| self.walk(child, locals, used));
        locals.truncate(in_view);
        result
    }

    fn unknown(&self, name: &str, locals: &[&str]) -> String {
        let Definitions { lets, arrays, structs } = self.definitions;
        let own = || {
            let defined = lets.keys().chain(arrays.keys()).chain(structs.keys()).cloned();
            self.axes.iter().chain(locals).map(|&name| name.to_owned()).chain(defined)
        };
        let c_type =
            <crate::tensor::Scalar as strum::VariantArray>::VARIANTS.iter().find(|scalar| scalar.c_name() == name);
        let with_builtins =
            suggestion(name, own().chain(Element::builtin_names()).chain(CONSTANTS.map(|(name, _)| name.into())));
        let advice = match c_type {
            Some(scalar) => format!("; that type is written `{scalar}`"),
            None if with_builtins.contains("did you mean") && name.len() > 1 => with_builtins,
            None => format!("; define it in [matrix] or [let]{}", suggestion(name, own())),
        };
        format!("`{name}` is not defined{advice}")
    }
}

/// Returns the length of the longest chain of uses from `name`.
fn depth<'a>(
    name: &'a str,
    uses: &FxHashMap<&str, Vec<(&'a str, Span)>>,
    path: &mut Vec<&'a str>,
    known: &mut FxHashMap<&'a str, usize>,
) -> Result<usize> {
    if let Some(&depth) = known.get(name) {
        return Ok(depth);
    }
    path.push(name);
    let mut deepest = 0;
    for &(used, span) in &uses[name] {
        if let Some(start) = path.iter().position(|&on_path| on_path == used) {
            return Err(Error::new(
                span,
                format!("`{used}` depends on itself: {} -> {used}", path[start..].join(" -> ")),
            ));
        }
        if path.len() <= MAX_CHAIN {
            deepest = deepest.max(1 + depth(used, uses, path, known)?);
        }
        if path.len().max(deepest) > MAX_CHAIN {
            return Err(Error::new(span, format!("this chain of names is past the limit of {MAX_CHAIN}")));
        }
    }
    path.pop();
    known.insert(name, deepest);
    Ok(deepest)
}
