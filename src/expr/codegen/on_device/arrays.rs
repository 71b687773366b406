//! How the device's code finds an element of one of a test's arrays.

use super::constants::Constants;
use crate::tensor::Scalar;

/// One of a test's arrays, in the order of their buffers.
pub struct DeviceArray {
    pub name: String,
    /// The slot with its first contents, if it has any.
    pub slot: Option<usize>,
    /// Whether the buffer still holds those contents after the launches.
    pub is_input: bool,
    pub shape: Vec<usize>,
    /// A row-major array with no gaps has none.
    pub strides: Option<Vec<usize>>,
}

/// Returns the definition of `PLACE_n(flat)`: how many elements past the first of the array `n` that one lies.
pub fn place_macro(buffer: usize, array: &DeviceArray, constants: &Constants) -> String {
    let (mut place, mut rest) = ("0".to_owned(), "(long)(flat)".to_owned());
    let Some(strides) = &array.strides else { return format!("#define PLACE_{buffer}(flat) ({rest})\n") };
    for (&length, &stride) in array.shape.iter().zip(strides).rev() {
        let [length, stride] = [length, stride].map(|size| constants.own_size(size));
        place += &format!(" + {rest} % {length} * {stride}");
        rest += &format!(" / {length}");
    }
    format!("#define PLACE_{buffer}(flat) ({place})\n")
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
