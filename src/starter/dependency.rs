//! Where a crate gets devmatrix from: the same place that this program came from.

use std::path::Path;
use toml_edit::{DocumentMut, InlineTable, Value};

pub const NAME: &str = env!("CARGO_PKG_NAME");

/// Returns the value of the entry in `[dev-dependencies]`.
pub fn own_source() -> Value {
    let (installed, checkout) = (installed_from().unwrap_or_default(), env!("CARGO_MANIFEST_DIR"));
    if let Some((url, commit)) = installed.strip_prefix("git+").and_then(|source| source.rsplit_once('#')) {
        return InlineTable::from_iter([("git", url.split('?').next().unwrap_or(url)), ("rev", commit)]).into();
    }
    let is_registry = installed.starts_with("registry+") || installed.starts_with("sparse+");
    if is_registry || !Path::new(checkout).join("Cargo.toml").is_file() {
        return env!("CARGO_PKG_VERSION").into();
    }
    InlineTable::from_iter([("path", checkout)]).into()
}

/// `cargo install` lists what is in its `bin/` in `.crates.toml`, under keys of the form `NAME VERSION (SOURCE)`.
fn installed_from() -> Option<String> {
    let program = std::env::current_exe().ok()?;
    let listing = std::fs::read_to_string(program.parent()?.parent()?.join(".crates.toml")).ok()?;
    let listing: DocumentMut = listing.parse().ok()?;
    let own = format!("{NAME} {} (", env!("CARGO_PKG_VERSION"));
    listing.get("v1")?.as_table()?.iter().find_map(|(key, _)| Some(key.strip_prefix(&own)?.strip_suffix(')')?.into()))
}
