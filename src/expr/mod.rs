//! The expression language, in stages. [`syntax`] parses text, and [`lower`] turns that into a [`graph`] of scalar
//! operations. [`eval`] evaluates the graph on the host, and [`codegen`] writes it as C for a device. Both apply the
//! rules in [`bound`]. It touches no device and no file.

mod bound;
mod codegen;
mod error;
mod eval;
mod graph;
mod lower;
mod syntax;

pub use bound::{
    Arithmetic, BOUND_SLACK, Conditions, FloatMode, NOISE, Narrowing, Precision, reruns::LONGEST_SERIAL_SUM, settle,
};
pub use codegen::on_device;
pub use error::{Blame, Error, Result, suggestion};
pub use eval::{BlockEvaluator, Choices, Floats, Ints, Lanes, Sweep, jitter, mix};
pub use graph::Graph;
pub use graph::analysis::Quantiser;
pub use graph::integer::Wide;
pub use graph::node::NodeId;
pub use graph::reuse::Computed;
pub use graph::source::Unwritten;
pub use lower::definitions::{Contents, Declaration, Definitions, DeviceFacts, Layout};
pub use lower::generated::{CommandRequest, Given};
pub use lower::names::Names;
pub use lower::placing::Slice;
pub use lower::scope::Scope;
pub use lower::torch::{PyTorch, PythonFile, TorchExpr, TorchValue, TorchValues};
pub use lower::transformation::{DeviceCode, Operand, value_type};
pub use lower::value::{Array, Item, Value};
pub use syntax::ast::{Expr, Kind, Literal, Operator, Origin, Span};
pub use syntax::parser::{ParsedCall, TemplateArgument, parse, parse_call, parse_loop};
