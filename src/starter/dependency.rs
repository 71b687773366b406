//! Where a crate gets devmatrix from: the same place that this program came from.

use std::path::Path;
use toml_edit::{DocumentMut, InlineTable, Value};

pub const NAME: &str = env!("CARGO_PKG_NAME");

/// Returns the value of the entry in `[dev-dependencies]`. A program that came from a wheel may know of no source.
pub fn own_source() -> Option<Value> {
    source_of(&installed_from().unwrap_or_default(), env!("CARGO_MANIFEST_DIR"))
}

fn source_of(installed: &str, checkout: &str) -> Option<Value> {
    if let Some((url, commit)) = installed.strip_prefix("git+").and_then(|source| source.rsplit_once('#')) {
        return Some(InlineTable::from_iter([("git", url.split('?').next().unwrap_or(url)), ("rev", commit)]).into());
    }
    if installed.starts_with("registry+") || installed.starts_with("sparse+") {
        return Some(env!("CARGO_PKG_VERSION").into());
    }
    Path::new(checkout).join("Cargo.toml").is_file().then(|| InlineTable::from_iter([("path", checkout)]).into())
}

/// `cargo install` lists what is in its `bin/` in `.crates.toml`, under keys of the form `NAME VERSION (SOURCE)`.
fn installed_from() -> Option<String> {
    let program = std::env::current_exe().ok()?;
    let listing = std::fs::read_to_string(program.parent()?.parent()?.join(".crates.toml")).ok()?;
    let listing: DocumentMut = listing.parse().ok()?;
    let own = format!("{NAME} {} (", env!("CARGO_PKG_VERSION"));
    listing.get("v1")?.as_table()?.iter().find_map(|(key, _)| Some(key.strip_prefix(&own)?.strip_suffix(')')?.into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_program_whose_checkout_is_gone_names_no_version() {
        assert!(super::source_of("", "/nowhere").is_none());
        assert!(super::source_of("git+file:///devmatrix#abc", "/nowhere").is_some_and(|it| it.is_inline_table()));
    }
}
