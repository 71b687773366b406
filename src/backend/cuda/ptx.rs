//! Reads names and parameters out of PTX.

use crate::backend::{Parameter, Passing, Result, Signature};
use crate::expr::suggestion;
use crate::outcome::{Cause, Fault};
use crate::tensor::Scalar;

/// Finds the symbol whose address the variable `name` is initialised with: `name = symbol;` or `name =
/// generic(symbol);`.
pub fn address_in(ptx: &str, name: &str) -> Option<String> {
    let (value, _) = ptx.split_once(&format!(" {name} = "))?.1.split_once(';')?;
    Some(value.strip_prefix("generic(").and_then(|inner| inner.strip_suffix(')')).unwrap_or(value).into())
}

/// Cooperative groups find the barrier of a grid through these registers, which a cooperative launch sets.
pub fn syncs_grid(ptx: &str) -> bool {
    ptx.contains("%envreg")
}

/// Finds the entry with this name, or the only one whose mangled name holds it.
pub fn signature(ptx: &str, name: &str) -> Result<Signature> {
    let code: Vec<_> = ptx.lines().map(|line| line.split("//").next().unwrap_or_default()).collect();
    let code = code.join("\n");
    let entries: Vec<_> = code.split(".entry").skip(1).filter_map(entry).collect();
    let mangled: String = name.split("::").map(|part| format!("{}{part}", part.len())).collect();
    let exact = entries.iter().find(|(symbol, _)| *symbol == name);
    let similar: Vec<_> =
        entries.iter().filter(|(symbol, _)| symbol.starts_with("_Z") && symbol.contains(&mangled)).collect();
    let Some(&(symbol, list)) = exact.or(similar.first().copied().filter(|_| similar.len() == 1)) else {
        let known = entries.iter().map(|(symbol, _)| symbol);
        return Err(Fault::new(
            Cause::Launch,
            format!("the PTX has no single entry `{name}`{}", suggestion(name, known)),
        ));
    };
    let parameters = (0..).zip(list.split(',').filter(|text| !text.trim().is_empty())).map(parameter).collect();
    Ok(Signature { name: name.into(), symbol: symbol.into(), parameters })
}

fn entry(text: &str) -> Option<(&str, &str)> {
    let head = text.split('{').next()?;
    let (symbol, list) = head.split_once('(').unwrap_or((head, ")"));
    Some((symbol.split_whitespace().next()?, list.split(')').next()?))
}

/// Reads a parameter such as `.param .u64 x`, or `.param .align 16 .b8 pair[16]`.
fn parameter((slot, text): (u32, &str)) -> Parameter {
    let kind = text.split(['.', ' ', '\t', '\n']).find(|word| {
        word.strip_prefix(['b', 'u', 's', 'f']).is_some_and(|bits| ["8", "16", "32", "64"].contains(&bits))
    });
    let count = text.split(['[', ']']).nth(1).and_then(|count| count.parse::<usize>().ok()).unwrap_or(1);
    Parameter {
        name: text.split('[').next().and_then(|head| head.split_whitespace().last()).map(Into::into),
        slot,
        declared: Some(text.split_whitespace().collect::<Vec<_>>().join(" ")),
        passing: Passing::Bits,
        // A `.b` type holds anything of its size, and so has no scalar.
        scalar: kind.and_then(|kind| kind.replace('s', "i").parse::<Scalar>().ok()),
        size: kind.and_then(|kind| kind[1..].parse::<usize>().ok()?.checked_mul(count)).map(|bits| bits / 8),
        is_constant: false,
    }
}
