//! Checks the names in expressions without evaluating them, so that a slip shows even in a branch that no case takes.

use super::functions;
use crate::expr::{Contents, Definitions, Error, Expr, Kind, Literal, Result, Span, suggestion};
use crate::tensor::{Element, Scalar};
use rustc_hash::FxHashMap;
use strum::VariantArray;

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
    /// The reason why a tag is not one.
    pub check_tag: &'a dyn Fn(&str) -> std::result::Result<(), String>,
}

impl<'a> Names<'a> {
    /// `extra` names are in view too: a loop's variable, `after` in a check, or `null` and the like in a call.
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
            let placing = array.shape.iter().chain(&array.strides).chain(&array.offset);
            let init = array.init.iter().flat_map(|init| init.expressions());
            (name, std::iter::once(&array.element).chain(placing).chain(init).collect())
        });
        let unknown_types =
            self.definitions.arrays.values().filter_map(|array| self.check_type(&array.element, &[]).err());
        errors.extend(unknown_types);
        if !errors.is_empty() {
            return errors;
        }
        let mut order = Vec::new();
        for (name, expressions) in lets.chain(arrays) {
            let used = uses.entry(name).or_default();
            errors.extend(expressions.into_iter().filter_map(|expr| self.walk(expr, &mut Vec::new(), used).err()));
            order.push(name.as_str());
        }
        for (name, array) in &self.definitions.arrays {
            let Some(Contents::Torch(init)) = &array.init else { continue };
            let read: Vec<_> = init.names().into_iter().filter(|own| own != name && uses.contains_key(own)).collect();
            uses.entry(name).or_default().extend(read.into_iter().map(|own| (own, init.span)));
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
            Kind::Call { name, .. } if matches!(&**name, "local" | "tensor_map") && locals.contains(&&**name) => {}
            Kind::Call { name, arguments, options } => functions::check(name, arguments, options).or_else(fail)?,
            Kind::Cast(parts) => self.check_type(&parts[1], locals)?,
            Kind::Closure(parameters, _) => locals.extend(parameters.iter().map(String::as_str)),
            _ => {}
        }
        let result = expr.children().into_iter().try_for_each(|child| self.walk(child, locals, used));
        locals.truncate(in_view);
        result
    }

    /// Tells whether a bare name stands for anything.
    pub fn has(&self, name: &str) -> bool {
        let Definitions { arrays, structs, .. } = self.definitions;
        let is_builtin = constant(name).is_some() || Element::builtin(name).is_some();
        self.has_value(name) || arrays.contains_key(name) || structs.contains_key(name) || is_builtin
    }

    /// Fails for an unknown name where a type belongs.
    pub fn check_type(&self, expr: &Expr, locals: &[&str]) -> Result<()> {
        match expr.as_name().filter(|name| !self.has(name) && !locals.contains(name)) {
            Some(name) => {
                let values = self.axes.iter().copied().chain(self.definitions.lets.keys().map(String::as_str));
                let (of_types, of_values) = (type_suggestion(name, self.definitions), suggestion(name, values));
                let is_value = of_values.contains("did you mean") && !of_types.contains("is written");
                let advice = if is_value { of_values } else { of_types };
                Err(Error::new(expr.span, format!("`{name}` is not a type{advice}")))
            }
            None => Ok(()),
        }
    }

    fn unknown(&self, name: &str, locals: &[&str]) -> String {
        let Definitions { lets, arrays, structs } = self.definitions;
        let own = || {
            let defined = lets.keys().chain(arrays.keys()).chain(structs.keys()).cloned();
            self.axes.iter().chain(locals).map(|&name| name.to_owned()).chain(defined)
        };
        let with_builtins =
            suggestion(name, own().chain(Element::builtin_names()).chain(CONSTANTS.map(|(name, _)| name.into())));
        let advice = match type_known_as(name) {
            Some(element) => format!("; that type is written `{element}`"),
            None if with_builtins.contains("did you mean") && name.len() > 1 => with_builtins,
            None => format!("; define it in [matrix] or [let]{}", suggestion(name, own())),
        };
        format!("`{name}` is not defined{advice}")
    }
}

/// Finds the type that C, CUDA, NumPy or PyTorch calls `name`.
fn type_known_as(name: &str) -> Option<Element> {
    const PREFIXES: [(&str, &str); 6] =
        [("float", "f"), ("fp", "f"), ("bfloat", "bf"), ("int", "i"), ("uint", "u"), ("complex", "c")];
    let in_c = Scalar::VARIANTS.iter().find(|scalar| scalar.c_name() == name).copied().map(Element::Real);
    let bare = name.to_lowercase().replace("__nv_", "").replace("_t", "").replace('_', "");
    let bare = bare.trim_end_matches("fnu").trim_end_matches("fn");
    let respelt = PREFIXES.iter().filter_map(|(theirs, ours)| Some(format!("{ours}{}", bare.strip_prefix(theirs)?)));
    let mut spellings = respelt.chain([bare.to_owned(), format!("f8{bare}"), format!("f4{bare}")]);
    in_c.or_else(|| spellings.find_map(|spelling| Element::builtin(&spelling)))
}

/// Returns the end of a message about a type that does not exist.
pub(super) fn type_suggestion(name: &str, definitions: &Definitions) -> String {
    let all = || Element::builtin_names().filter(|name| name != "tf32").chain(definitions.structs.keys().cloned());
    match (type_known_as(name), suggestion(name, definitions.structs.keys())) {
        (Some(element), _) => format!("; that type is written `{element}`"),
        (None, near) if near.contains("did you mean") => near,
        (None, _) => format!("; the types are {}", all().collect::<Vec<_>>().join(", ")),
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
