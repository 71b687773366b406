//! The first stage: text becomes a syntax tree.

pub mod ast;
mod lexer;
pub mod parser;
