//! How the device's code finds an element of one of a test's arrays.

use super::constants::Constants;
use crate::tensor::{Scalar, contiguous_strides};

/// One of a test's arrays, in the order of their buffers.
pub struct DeviceArray {
    /// This is the slot with its first contents, if it has any.
    pub slot: Option<usize>,
    /// This says whether the buffer still holds those contents after the launches.
    pub is_input: bool,
    pub shape: Vec<usize>,
    /// A row-major array with no gaps has none.
    pub strides: Option<Vec<usize>>,
}

impl DeviceArray {
    /// Returns a C expression for how many elements past the array's first the one at `flat` lies.
    pub fn place(&self, flat: &str, constants: &Constants) -> String {
        let Some(strides) = &self.strides else { return format!("(long){flat}") };
        let axes = self.shape.iter().zip(contiguous_strides(&self.shape)).zip(strides);
        let mut place = "0".to_owned();
        for ((&length, row_major), &stride) in axes {
            let [length, row_major, stride] = [length, row_major, stride].map(|size| constants.own_size(size));
            place += &format!(" + (long){flat} / {row_major} % {length} * {stride}");
        }
        format!("({place})")
    }
}

/// Returns a C expression for one number of the array `buffer`, in its own type or as a `float`. A 4-bit integer is in
/// the low half of a byte.
pub fn element(buffer: usize, scalar: Scalar, position: &str) -> String {
    let pointer = format!("((GLOBAL_MEM {} *)a{buffer})", scalar.c_name());
    match (scalar, scalar.accessor()) {
        (Scalar::I4 | Scalar::U4, _) => format!("nibble({position}, {pointer})"),
        (Scalar::F4e2m1, _) => format!("from_f4e2m1(nibble({position}, {pointer}))"),
        (_, Some(accessor)) => format!("vload_{accessor}({position}, {pointer})"),
        (_, None) => format!("{pointer}[{position}]"),
    }
}
