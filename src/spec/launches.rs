//! `[[launch]]`.

use super::format::LaunchTable;
use super::raw::{At, Text, TomlValue};
use super::reader::{SpecReader, check_name};
use crate::expr::{Error, Expr, Literal, Names, ParsedCall, Result, Span, TemplateArgument, parse_call, parse_loop};
use crate::job::{Action, Call, Calling, Feature, Language, LaunchSize, ShaderKeys, Step};

/// Reads the table's `for` and `if`, around what it does. `span` is where that is written.
pub fn step(table: &LaunchTable, action: Action, span: Span, reader: &SpecReader) -> Result<Step> {
    let repeat = |text: &At<String>| -> Result<(String, Expr)> {
        let (name, values) = parse_loop(text, reader.origin(text, text.span))?;
        check_name(&name, text.span).map(|()| (name, values))
    };
    let repeat = table.repeat.iter().map(repeat).collect::<Result<_>>()?;
    Ok(Step { action, repeat, guard: reader.optional(table.guard.as_ref())?, span })
}

pub fn call(table: &LaunchTable, text: &Text, language: Language, names: &Names, reader: &SpecReader) -> Result<Call> {
    if table.with.is_some() {
        return Err(text.error("`with` belongs beside `spec`; a kernel gets its arguments in `call`"));
    }
    let ParsedCall { results, kernel, template, arguments, named } = parse_call(text, reader.origin(text, text.span))?;
    if let Some(argument) = template.first().filter(|_| language.has(Feature::Interpreted)) {
        return Err(Error::new(
            argument.text.span,
            format!("a {language} function has no template; pass this by name"),
        ));
    }
    for (at, (name, value)) in named.iter().enumerate() {
        if let Some(reason) = language.lacks(Feature::NamedArguments) {
            return Err(Error::new(value.span, reason));
        }
        if named[..at].iter().any(|(earlier, _)| earlier == name) {
            return Err(Error::new(value.span, format!("`{name}` is given twice")));
        }
    }
    if let Some((result, reason)) = results.first().zip(language.lacks(Feature::ReturnValues)) {
        return Err(Error::new(result.span, reason));
    }
    let sizes = |given: &TomlValue| -> Result<Vec<Expr>> {
        let sizes = reader.expressions(given)?;
        if (1..=3).contains(&sizes.len()) {
            Ok(sizes)
        } else {
            Err(given.error("a launch has one, two or three dimensions"))
        }
    };
    let mut local = table.local.as_ref().map(sizes).transpose()?;
    let calling = language.traits().calling;
    let shader = shader_keys(table, language, reader)?;
    let size = match (&table.global, &table.groups, &table.local) {
        (None, None, _) if shader.indirect.is_some() => LaunchSize::Once,
        (None, None, None) if calling == Calling::Once || language.has(Feature::HostLaunchers) => LaunchSize::Once,
        _ if calling == Calling::Once => {
            return Err(text
                .error(format!("a {language} function is called once, so it takes no `global`, `groups` or `local`")));
        }
        (None, None, None) if calling == Calling::OnceOrGroups => LaunchSize::Once,
        (None, Some(groups), None) if calling == Calling::OnceOrGroups => {
            local = Some(vec![Expr::literal(Literal::Int(1), groups.span)]);
            LaunchSize::Groups(sizes(groups)?)
        }
        _ if calling == Calling::OnceOrGroups => {
            return Err(
                text.error(format!("a {language} launch takes no `global` or `local`; a kernel's grid is `groups`"))
            );
        }
        (Some(_), Some(groups), _) => return Err(groups.error("give `global` or `groups`, not both")),
        (None, None, _) => return Err(text.error("this launch needs `global`, the number of work items")),
        (_, Some(groups), None) if calling != Calling::GridOfOwnGroups => {
            return Err(groups.error("`groups` needs `local`, the size of each"));
        }
        (Some(global), _, None) if calling == Calling::GridOfGroups => {
            return Err(global.error(format!("a `{language}` source needs `local`, the size of a block")));
        }
        (Some(global), ..) => LaunchSize::Items(sizes(global)?),
        (_, Some(groups), _) => LaunchSize::Groups(sizes(groups)?),
    };
    let cooperative = table.cooperative.as_ref();
    let for_kernels = [
        ("shared", table.shared.as_ref(), Feature::SharedBytes),
        ("cooperative", cooperative, Feature::LaunchAttributes),
        ("cluster", table.cluster.as_ref(), Feature::LaunchAttributes),
    ];
    for (key, value, feature) in for_kernels {
        let Some(value) = value else { continue };
        if let Some(reason) = language.lacks(feature) {
            return Err(value.error(reason));
        }
        if matches!(size, LaunchSize::Once) {
            return Err(
                value.error(format!("`{key}` needs `global` or `groups`; a host function makes its own launches"))
            );
        }
    }
    let variable = table.repeat.as_ref().and_then(|text| text.split_whitespace().next());
    let template = template.into_iter().map(|argument| template_argument(argument, variable, names)).collect();
    let (shared, cooperative) = (reader.optional(table.shared.as_ref())?, reader.optional(cooperative)?);
    let cluster = table.cluster.as_ref().map(sizes).transpose()?;
    Ok(Call { results, kernel, template, arguments, named, size, local, shared, cooperative, cluster, shader })
}

fn shader_keys(table: &LaunchTable, language: Language, reader: &SpecReader) -> Result<ShaderKeys> {
    let (subgroup_size, indirect) = (table.subgroup_size.as_ref(), table.indirect.as_ref());
    if let Some((key, reason)) = subgroup_size.or(indirect).zip(language.lacks(Feature::Shader)) {
        return Err(key.error(reason));
    }
    if let Some(size) = indirect.and(table.global.as_ref().or(table.groups.as_ref())) {
        return Err(size.error("`indirect` gives the groups, so this launch takes no `global` or `groups`"));
    }
    Ok(ShaderKeys { subgroup_size: reader.optional(subgroup_size)?, indirect: reader.optional(indirect)? })
}

/// An argument that uses names, and none of the spec's, is for the compiler. `variable` is that of the launch's loop.
fn template_argument(TemplateArgument { expr, text }: TemplateArgument, variable: Option<&str>, names: &Names) -> Expr {
    let is_ours = |expr: &Expr| {
        let used: Vec<_> = expr.free_names().into_iter().filter_map(Expr::as_name).collect();
        used.is_empty() || used.iter().any(|&name| names.has(name) || name == "device" || variable == Some(name))
    };
    expr.filter(is_ours).unwrap_or(text)
}
