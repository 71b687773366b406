//! The precision that a kernel is taken to work at, from its arrays, its device and what its spec declares.

use crate::expr::{Conditions, Narrowing, Precision};
use crate::job::Setup;
use crate::tensor::Scalar;

/// What, besides an array's own type, decides the rounding that a kernel may do.
#[derive(Clone, Copy)]
pub struct Rounding {
    /// An answer that has no float type of its own takes this one, the narrowest among the arrays.
    pub narrowest: Scalar,
    /// Transformations work in this type, which no wider output can improve on.
    fused: Option<Scalar>,
    conditions: Conditions,
}

/// The rounding that is right for one array.
#[derive(Clone, Copy)]
pub struct Precisions {
    pub working: Precision,
    /// This is the same with intermediate values rounded to a narrow storage type, where the default allows that.
    pub narrowed: Option<Precision>,
}

impl Default for Rounding {
    fn default() -> Self {
        Self { narrowest: Scalar::F32, fused: None, conditions: Conditions::default() }
    }
}

impl Rounding {
    /// `device` is for a build without `fast_math`.
    pub fn of(setup: &Setup, device: Conditions) -> Self {
        let scalars = setup.layouts.iter().flat_map(|layout| layout.element.scalars());
        Self {
            narrowest: Scalar::narrowest_float(scalars).unwrap_or(Scalar::F32),
            fused: Scalar::narrowest_float(setup.fused_floats.iter().copied()),
            conditions: Conditions { fast_math: setup.builds.iter().any(|build| build.fast_math), ..device },
        }
    }

    /// Returns the precisions for an array of `scalar`.
    pub fn precisions(self, scalar: Scalar, declared: Option<Scalar>) -> Precisions {
        let own = if scalar.is_float() { scalar } else { self.narrowest };
        let storage = self.fused.filter(|fused| fused.digits() < own.digits()).unwrap_or(own);
        let precision = |scalar, narrowing| Precision::new(scalar, narrowing, self.conditions);
        match declared.or((storage == Scalar::F64).then_some(storage)) {
            Some(working) => Precisions { working: precision(working, Narrowing::None), narrowed: None },
            None => Precisions {
                working: precision(Scalar::F32, Narrowing::Factors),
                narrowed: storage.is_narrow().then(|| precision(Scalar::F32, Narrowing::Intermediates(storage))),
            },
        }
    }
}

impl Precisions {
    /// Returns the narrow type that values may be rounded to on their way, whether by default or as declared.
    pub fn narrow_type(&self) -> Option<Scalar> {
        match self.narrowed.map(|narrowed| narrowed.narrowing) {
            Some(Narrowing::Intermediates(storage)) => Some(storage),
            _ => Some(self.working.scalar).filter(|working| working.is_narrow()),
        }
    }
}
