//! The second stage: for one case, a syntax tree becomes nodes of the graph, and its types and shapes are checked.
//! [`scope::Scope`] has the state and every entry point. The other files are functions that work on it.

mod contents;
mod contraction;
pub mod definitions;
mod expressions;
mod functions;
pub mod generated;
mod indexing;
mod integer_products;
pub mod names;
mod operators;
pub mod placing;
pub mod scope;
mod shapes;
pub mod torch;
pub mod transformation;
pub mod value;
