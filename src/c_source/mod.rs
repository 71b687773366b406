//! Reads C and its dialects: their tokens, includes, declarations and syntax trees.
//! Nothing here knows a device or a spec.

pub mod declarations;
mod includes;
mod raw_string;
pub mod shaders;
pub mod syntax;
mod tokens;

pub use includes::{Includes, included_files};
pub use raw_string::unwrapped;
pub use syntax::Dialect;
pub use tokens::{QUOTED, Tokens, is_word, without_directives};
