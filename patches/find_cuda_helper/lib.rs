//! Replaces the crate with which cust's build scripts find a CUDA toolkit and link its `libcuda.so`.

/// Links nothing, since `src/backend/cuda/entry_points.rs` loads the driver at run time.
pub fn include_cuda() {}
