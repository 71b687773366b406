//! How close to the right answer counts as right.

use crate::expr::{Error, Expr, Literal, Result, Scope};
use crate::tensor::{Element, Scalar};
use serde::{Deserialize, Serialize};

/// As the spec gives it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Tolerance {
    Derived { scale: Option<Expr>, precision: Option<Expr>, is_measured: bool },
    Exact,
    Ulp(Expr),
    Near { abs: Option<Expr>, rel: Option<Expr> },
    Norm(Expr),
}

/// As it is for one case.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    /// The derived bound, and the measured one too where that is loose.
    Derived(Adjustment),
    /// The measured bound alone, which is the default for an answer that comes with no formula.
    Measured(Adjustment),
    /// Bit for bit.
    Exact,
    Ulp(f64),
    Near {
        abs: f64,
        rel: f64,
    },
    /// It limits the error's Euclidean norm, relative to the answer's.
    Norm(f64),
}

/// What a spec changes in a default bound.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adjustment {
    pub scale: f64,
    /// The kernel works in this type throughout.
    pub precision: Option<Scalar>,
}

impl Adjustment {
    pub const NONE: Self = Self { scale: 1.0, precision: None };
}

impl Measure {
    pub const DERIVED: Self = Self::Derived(Adjustment::NONE);
    pub const MEASURED: Self = Self::Measured(Adjustment::NONE);

    /// `None` for a tolerance that is stated outright.
    pub fn adjustment(self) -> Option<Adjustment> {
        if let Self::Derived(adjustment) | Self::Measured(adjustment) = self { Some(adjustment) } else { None }
    }

    /// Returns a default bound with this adjustment in place of its own.
    pub fn adjusted(self, adjustment: Adjustment) -> Self {
        match self {
            Self::Derived(_) => Self::Derived(adjustment),
            Self::Measured(_) => Self::Measured(adjustment),
            stated => stated,
        }
    }
}

impl Tolerance {
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Derived { scale: first, precision: second, .. } | Self::Near { abs: first, rel: second } => {
                first.iter().chain(second).collect()
            }
            Self::Ulp(only) | Self::Norm(only) => vec![only],
            Self::Exact => Vec::new(),
        }
    }

    pub fn resolve(&self, scope: &mut Scope) -> Result<Measure> {
        let mut or = |expr: &Option<Expr>, default| expr.as_ref().map_or(Ok(default), |expr| amount(expr, scope));
        Ok(match self {
            Self::Exact => Measure::Exact,
            Self::Near { abs, rel } => Measure::Near { abs: or(abs, 0.0)?, rel: or(rel, 0.0)? },
            Self::Derived { scale, precision, is_measured } => {
                let scale = or(scale, 1.0)?;
                let precision = precision.as_ref().map(|expr| float_type(expr, scope)).transpose()?;
                if *is_measured { Measure::MEASURED } else { Measure::DERIVED }
                    .adjusted(Adjustment { scale, precision })
            }
            Self::Ulp(count) => Measure::Ulp(amount(count, scope)?),
            Self::Norm(share) => Measure::Norm(amount(share, scope)?),
        })
    }
}

/// Evaluates a finite number that is not negative.
pub fn amount(expr: &Expr, scope: &mut Scope) -> Result<f64> {
    match scope.literal(expr)? {
        Literal::Int(value) if value >= 0 => Ok(value as f64),
        Literal::Float(value) if value >= 0.0 && value.is_finite() => Ok(value),
        other => Err(Error::new(expr.span, format!("expected a number of 0 or more, found {other}"))),
    }
}

fn float_type(expr: &Expr, scope: &mut Scope) -> Result<Scalar> {
    match scope.element(expr)? {
        Element::Real(scalar) | Element::Complex(scalar) if scalar.is_float() && !scalar.is_minifloat() => Ok(scalar),
        other => Err(Error::new(expr.span, format!("a precision is a float type of 16 bits or more, not {other}"))),
    }
}
