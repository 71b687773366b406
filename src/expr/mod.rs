//! The expression language: parses it, lowers it to a graph of scalar operations, and evaluates that with error bounds.
//! It touches no device and no file.

mod analysis;
mod ast;
mod aten;
mod bound;
mod composing;
mod contraction;
mod definitions;
mod device_code;
mod distributions;
mod error;
mod eval;
mod functions;
mod generated;
mod graph;
mod indexing;
mod integer;
mod integer_products;
mod lexer;
mod lower;
mod maths;
mod names;
mod node;
pub mod on_device;
mod operators;
mod parser;
mod placing;
mod prepare;
mod reuse;
mod scope;
mod shapes;
mod source;
mod value;

pub use analysis::Quantiser;
pub use ast::{Expr, Kind, Literal, Operator, Origin, Span};
pub use aten::{PyTorch, PythonFile, TensorType, TorchCall, TorchError, TorchExpr, TorchReference, Trace};
pub use bound::{
    Arithmetic, Conditions, FloatMode, Narrowing, Precision, limits::DERIVED_ULPS, settle, sums::UNIT_OF_8_BIT_CORES,
};
pub use definitions::{Contents, Declaration, Definitions, DeviceFacts, Layout};
pub use device_code::{DeviceCode, Operand, value_type};
pub use error::{Blame, Error, Result, suggestion};
pub use eval::{Choices, Evaluator, Floats, Ints, Lanes, Sweep, mix};
pub use generated::{Given, Request};
pub use graph::Graph;
pub use integer::Wide;
pub use names::Names;
pub use node::NodeId;
pub use parser::{ParsedCall, TemplateArgument, parse, parse_call, parse_loop};
pub use placing::Slice;
pub use reuse::Computed;
pub use scope::Scope;
pub use source::Unwritten;
pub use value::{Array, Item, Value};
