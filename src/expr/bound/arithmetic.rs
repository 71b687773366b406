//! What a device's floating-point hardware does beyond IEEE 754's default.

use crate::tensor::Scalar;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arithmetic {
    pub single: FloatMode,
    pub half: FloatMode,
    /// Whether maths functions have the looser limits of OpenCL's embedded profile.
    pub is_embedded: bool,
    /// Whether they have the limits of shaders.
    #[serde(default)]
    pub has_shader_limits: bool,
}

/// How a device treats one float type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FloatMode {
    pub flushes_subnormals: bool,
    pub rounds_toward_zero: bool,
}

impl Arithmetic {
    /// `f64` and minifloats are always rounded to nearest. The types with the range of `f32` are flushed when it is.
    pub fn mode(&self, scalar: Scalar) -> FloatMode {
        match scalar {
            Scalar::F64 => FloatMode::default(),
            _ if scalar.is_minifloat() => FloatMode::default(),
            Scalar::F32 => self.single,
            Scalar::F16 => self.half,
            _ => FloatMode { rounds_toward_zero: false, ..self.single },
        }
    }
}
