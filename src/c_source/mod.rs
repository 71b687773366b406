//! Reads C and its dialects: their tokens, includes, declarations and syntax trees.
//! Nothing here knows a device or a spec.

pub mod declarations;
mod includes;
pub mod syntax;
mod tokens;

pub use includes::{Includes, included_files};
pub use syntax::Dialect;
pub use tokens::{QUOTED, Tokens};
