//! Numbers that stand for variables of a kernel. Arithmetic on them writes the statements that compute it.

use crate::expr::bound::slopes::Elementary;
use crate::tensor::{Real, Scalar};
use std::cell::{Cell, RefCell};
use std::fmt::{self, Display, Write};
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// The statements of one function.
pub struct Code {
    float: Scalar,
    text: RefCell<String>,
    variables: Cell<usize>,
}

/// A variable of some [`Code`].
#[derive(Clone, Copy)]
pub struct CVariable<'c> {
    code: &'c Code,
    number: usize,
}

/// A float.
#[derive(Clone, Copy)]
pub enum Symbol<'c> {
    Known(f64),
    Unknown(CVariable<'c>),
}

#[derive(Clone, Copy)]
pub enum Truth<'c> {
    Known(bool),
    Unknown(CVariable<'c>),
}

impl Code {
    /// Starts a function whose floats have this type.
    pub fn new(float: Scalar) -> Self {
        Self { float, text: RefCell::default(), variables: Cell::default() }
    }

    pub fn float_type(&self) -> &'static str {
        self.float.c_name()
    }

    pub fn line(&self, statement: impl Display) {
        let _ = writeln!(self.text.borrow_mut(), "    {statement}");
    }

    pub fn declare(&self, kind: &str, value: impl Display) -> CVariable<'_> {
        let variable = CVariable { code: self, number: self.variables.replace(self.variables.get() + 1) };
        self.line(format_args!("{kind} {variable} = {value};"));
        variable
    }

    pub fn float(&self, value: impl Display) -> Symbol<'_> {
        Symbol::Unknown(self.declare(self.float_type(), value))
    }

    pub fn variables(&self) -> usize {
        self.variables.get()
    }

    pub fn text(&self) -> String {
        self.text.borrow().clone()
    }
}

impl Display for CVariable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "dm_{}", self.number)
    }
}

impl Display for Symbol<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Known(value) if value.is_normal() => write!(f, "({value:?})"),
            Self::Known(value) => write!(f, "as_double({:#x}UL)", value.to_bits()),
            Self::Unknown(variable) => variable.fmt(f),
        }
    }
}

impl Display for Truth<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Known(truth) => u8::from(*truth).fmt(f),
            Self::Unknown(variable) => variable.fmt(f),
        }
    }
}

impl From<f64> for Symbol<'_> {
    fn from(value: f64) -> Self {
        Self::Known(value)
    }
}

impl From<bool> for Truth<'_> {
    fn from(truth: bool) -> Self {
        Self::Known(truth)
    }
}

impl<'c> Symbol<'c> {
    /// Calls the C function `name`, which is `known` on the host.
    pub fn call(self, name: &str, known: fn(f64) -> f64) -> Self {
        match self {
            Self::Known(value) => Self::Known(known(value)),
            Self::Unknown(variable) => variable.code.float(format_args!("{name}({self})")),
        }
    }

    pub fn combine(self, other: Self, text: impl FnOnce() -> String, known: impl FnOnce(f64, f64) -> f64) -> Self {
        match (self, other) {
            (Self::Known(a), Self::Known(b)) => Self::Known(known(a, b)),
            (Self::Unknown(variable), _) | (_, Self::Unknown(variable)) => variable.code.float(text()),
        }
    }

    fn compare(self, other: Self, operator: &str, known: fn(&f64, &f64) -> bool) -> Truth<'c> {
        match (self, other) {
            (Self::Known(a), Self::Known(b)) => Truth::Known(known(&a, &b)),
            (Self::Unknown(variable), _) | (_, Self::Unknown(variable)) => {
                Truth::Unknown(variable.code.declare("bool", format_args!("{self} {operator} {other}")))
            }
        }
    }
}

macro_rules! arithmetic {
    ($($name:ident::$method:ident => $text:literal),*) => {$(
        impl $name for Symbol<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.combine(other, || format!($text, self, other), f64::$method)
            }
        }

        impl $name<f64> for Symbol<'_> {
            type Output = Self;

            fn $method(self, other: f64) -> Self {
                self.$method(Self::Known(other))
            }
        }
    )*};
}
arithmetic!(Add::add => "{} + {}", Sub::sub => "{} - {}", Mul::mul => "MULTIPLY({}, {})", Div::div => "{} / {}");

impl Neg for Symbol<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.call("-", f64::neg)
    }
}

impl BitAnd for Truth<'_> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        match (self, other) {
            (Self::Known(true), only) | (only, Self::Known(true)) => only,
            (Self::Known(false), _) | (_, Self::Known(false)) => Self::Known(false),
            (Self::Unknown(variable), _) => {
                Self::Unknown(variable.code.declare("bool", format_args!("{self} & {other}")))
            }
        }
    }
}

impl BitOr for Truth<'_> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        !(!self & !other)
    }
}

impl Not for Truth<'_> {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Known(truth) => Self::Known(!truth),
            Self::Unknown(variable) => Self::Unknown(variable.code.declare("bool", format_args!("!{self}"))),
        }
    }
}

impl<'c> Real for Symbol<'c> {
    type Truth = Truth<'c>;

    fn select(condition: Truth<'c>, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let (then, otherwise) = (then.into(), otherwise.into());
        match condition {
            Truth::Known(true) => then,
            Truth::Known(false) => otherwise,
            Truth::Unknown(variable) => variable.code.float(format_args!("{condition} ? {then} : {otherwise}")),
        }
    }

    fn below(self, other: impl Into<Self>) -> Truth<'c> {
        self.compare(other.into(), "<", f64::lt)
    }

    fn at_most(self, other: impl Into<Self>) -> Truth<'c> {
        self.compare(other.into(), "<=", f64::le)
    }

    fn equals(self, other: impl Into<Self>) -> Truth<'c> {
        self.compare(other.into(), "==", f64::eq)
    }

    fn abs(self) -> Self {
        self.call("fabs", f64::abs)
    }

    fn sqrt(self) -> Self {
        self.call("sqrt", f64::sqrt)
    }

    fn min(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.combine(other, || format!("fmin({self}, {other})"), f64::min)
    }

    fn max(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.combine(other, || format!("fmax({self}, {other})"), f64::max)
    }

    fn copysign(self, sign: Self) -> Self {
        self.combine(sign, || format!("copysign({self}, {sign})"), f64::copysign)
    }

    fn masked(self, mask: u64) -> Self {
        self.combine(self, || format!("as_double(as_ulong({self}) & {mask:#x}UL)"), |value, _| value.masked(mask))
    }

    fn exponent(self) -> Self {
        self.call("exponent_of", Real::exponent)
    }
}

impl Elementary for Symbol<'_> {
    fn exponential(self) -> Self {
        self.call("exp", f64::exp)
    }

    fn logarithm(self) -> Self {
        self.call("log", f64::ln)
    }
}
