//! The precision that a kernel is taken to work at, from its arrays, its device and what its spec declares.

use crate::expr::{Conditions, Narrowing, Precision};
use crate::job::{Recipe, Setup};
use crate::tensor::Scalar;

/// What, besides an array's own type, decides the rounding that a kernel may do.
#[derive(Clone, Copy)]
pub struct Rounding {
    /// An answer that has no float type of its own takes this one, the narrowest among the arrays.
    pub narrowest: Scalar,
    /// An 8-bit float that the inputs are stored in, if there is one.
    minifloat: Option<Scalar>,
    /// Transformations work in this type, which no wider output can improve on.
    fused: Option<Scalar>,
    conditions: Conditions,
    /// The kernel itself lets the device compute in `f16`, as a shader does with `mediump`.
    pub is_relaxed: bool,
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
        Self {
            narrowest: Scalar::F32,
            minifloat: None,
            fused: None,
            conditions: Conditions::default(),
            is_relaxed: false,
        }
    }
}

impl Rounding {
    /// `device` is for a build without `fast_math`.
    pub fn of(recipe: &Recipe, setup: &Setup, device: Conditions) -> Self {
        let scalars = setup.layouts.iter().flat_map(|layout| layout.element.scalars());
        let inputs = setup.names.iter().zip(&setup.layouts).filter(|(name, _)| recipe.has_init(name));
        let mut stored = inputs.flat_map(|(_, layout)| layout.element.scalars());
        Self {
            narrowest: Scalar::narrowest_float(scalars).unwrap_or(Scalar::F32),
            minifloat: stored.find(|scalar| matches!(scalar, Scalar::F8e4m3 | Scalar::F8e5m2)),
            fused: Scalar::narrowest_float(setup.fused_floats.iter().copied()),
            conditions: Conditions { fast_math: setup.builds.iter().any(|build| build.fast_math), ..device },
            is_relaxed: false,
        }
    }

    /// Returns the precisions for an array of `scalar`.
    pub fn precisions(self, scalar: Scalar, declared: Option<Scalar>) -> Precisions {
        // A kernel that quantises wider inputs rounds to its output's type only when it stores.
        let is_quantised = !scalar.is_float() || (scalar.is_minifloat() && self.minifloat != Some(scalar));
        let own = if is_quantised { self.narrowest } else { scalar };
        let storage = self.fused.filter(|fused| fused.digits() < own.digits()).unwrap_or(own);
        let precision = |scalar, narrowing| Precision::new(scalar, narrowing, self.conditions);
        let is_relaxed = self.is_relaxed && matches!(storage, Scalar::F32 | Scalar::F16);
        match declared.or(is_relaxed.then_some(Scalar::F16)).or((storage == Scalar::F64).then_some(storage)) {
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
