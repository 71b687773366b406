//! Shared virtual memory, the only kind that a kernel can be given any address within.

use super::failed;
use crate::backend::Result;
use crate::outcome::Fault;
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use opencl3::memory::{CL_MEM_READ_WRITE, svm_alloc, svm_free};
use opencl3::types::cl_context;
use std::ffi::c_void;

/// It must be dropped before its context, and only once no work uses it.
pub struct Svm {
    pub start: *mut c_void,
    context: cl_context,
}

impl Svm {
    pub fn allocate(context: &Context, size: usize) -> Result<Self> {
        if context.get_svm_mem_capability() == 0 {
            return Err(Fault::unsuited("a slice or an `offset` needs shared virtual memory, which the device lacks"));
        }
        // SAFETY: the context is valid. An alignment of 0 is that of the device's largest type.
        let start = unsafe { svm_alloc(context.get(), CL_MEM_READ_WRITE, size, 0) };
        Ok(Self { start: start.map_err(ClError).map_err(failed("allocating an array"))?, context: context.get() })
    }
}

impl Drop for Svm {
    fn drop(&mut self) {
        // SAFETY: the memory is this context's. A failure leaves nothing to do.
        let _ = unsafe { svm_free(self.context, self.start) };
    }
}
