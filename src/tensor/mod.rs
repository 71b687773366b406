//! Element types, and arrays of them as plain bytes.
//! Everything above this layer reads and writes elements through a [`Leaf`].

mod element;
mod format;
mod leaf;
mod minifloat;
pub mod npy;
mod number;
mod placement;
mod pool;
mod real;
mod scalar;
pub mod simd;
mod storage;
mod structs;

pub use element::{Element, NOT_STORED};
pub use format::FloatFormat;
pub use leaf::{Leaf, Positions};
pub use number::Number;
pub use placement::{Arrangement, Placement, contiguous_strides, extent, may_overlap};
pub use pool::{Capacity, Pool};
pub use real::Real;
pub use scalar::Scalar;
pub use storage::{Storage, map_pages};
pub use structs::{Member, MemberKind, Struct};

pub(crate) use scalar::with_number;

/// A row-major array.
pub struct Tensor {
    pub element: Element,
    pub shape: Vec<usize>,
    pub bytes: Storage,
}

impl Tensor {
    /// An array whose contents are left over from earlier use, for the caller to overwrite.
    pub fn unfilled(element: Element, shape: Vec<usize>) -> std::io::Result<Self> {
        let bytes = Storage::unfilled(shape.iter().product::<usize>() * element.size())?;
        Ok(Self { element, shape, bytes })
    }

    pub fn copy_of(element: Element, shape: Vec<usize>, bytes: &[u8]) -> std::io::Result<Self> {
        let mut tensor = Self::unfilled(element, shape)?;
        tensor.bytes.copy_from_slice(bytes);
        Ok(tensor)
    }
}

/// The index along each axis of the element at `flat`.
pub fn unravel(mut flat: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (place, &length) in index.iter_mut().zip(shape).rev() {
        *place = flat % length.max(1);
        flat /= length.max(1);
    }
    index
}
