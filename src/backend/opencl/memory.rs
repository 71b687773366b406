//! The memory of one buffer.

use super::failed;
use crate::backend::pages::Pages;
use crate::backend::{BufferLayout, Parameter, Result};
use crate::outcome::Fault;
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use opencl3::kernel::Kernel;
use opencl3::memory::{
    Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR, ClMem, svm_alloc, svm_free,
};
use opencl3::types::cl_context;
use std::ffi::c_void;
use std::ptr;

/// Each field is dropped before those that it lies within.
pub struct OpenClAllocation {
    /// Where constant memory cannot hold all of `inner`, this is as much as it holds.
    pub constant: Option<Buffer<u8>>,
    /// Where `whole` has guard bands, this is the array between them.
    inner: Option<Buffer<u8>>,
    pub whole: Buffer<u8>,
    pub layout: BufferLayout,
    /// On a processor, the buffer lies in these pages.
    pub pages: Option<Pages>,
    /// A buffer lies in shared virtual memory where a kernel is given an address within it.
    svm: Option<Svm>,
}

impl OpenClAllocation {
    /// The buffer's memory is `pages` if it `is_shared`. Otherwise its contents are copied from them.
    pub fn new(context: &Context, layout: &BufferLayout, mut pages: Option<Pages>, is_shared: bool) -> Result<Self> {
        let (source, contents) = match &mut pages {
            Some(pages) if is_shared => (CL_MEM_USE_HOST_PTR, pages.bytes().as_mut_ptr()),
            Some(pages) => (CL_MEM_COPY_HOST_PTR, pages.bytes().as_mut_ptr()),
            None => (0, ptr::null_mut()),
        };
        let (size, guard) = (layout.total_bytes(), layout.guard);
        // SAFETY: the pages have this many bytes. Where the driver keeps using them, they outlive the buffers.
        let (whole, inner) = unsafe {
            let whole = Buffer::<u8>::create(context, CL_MEM_READ_WRITE | source, size, contents.cast());
            let whole = whole.map_err(failed("allocating an array"))?;
            // It runs on into the far band, or a driver that clamps accesses to a buffer's size would hide an overrun.
            let inner = (guard > 0).then(|| whole.create_sub_buffer(CL_MEM_READ_WRITE, guard, size - guard));
            (whole, inner.transpose().map_err(failed("placing an array between its guard bands"))?)
        };
        Ok(Self { constant: None, inner, whole, layout: layout.clone(), pages, svm: None })
    }

    /// A sub-buffer must be aligned, so only this kind of memory lets a kernel start at any element.
    pub fn in_shared_virtual_memory(context: &Context, layout: &BufferLayout) -> Result<Self> {
        let size = layout.total_bytes();
        let svm = Svm::allocate(context, size)?;
        // SAFETY: a buffer that is made over shared virtual memory uses it as its own. That outlives the buffer.
        let whole = unsafe { Buffer::create(context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, size, svm.start) };
        let whole = whole.map_err(failed("allocating an array"))?;
        Ok(Self { constant: None, inner: None, whole, layout: layout.clone(), pages: None, svm: Some(svm) })
    }

    /// Gives a kernel a pointer to what lies `first` elements past the array's first.
    ///
    /// # Safety
    /// The parameter must be a pointer.
    pub unsafe fn pass(&self, kernel: &Kernel, parameter: &Parameter, first: usize) -> opencl3::Result<()> {
        let part = self.constant.as_ref().filter(|_| parameter.is_constant).or(self.inner.as_ref());
        let address = self.svm.as_ref().map(|svm| svm.start.wrapping_byte_add(self.layout.place_of(first)));
        // SAFETY: the caller vouches for the parameter.
        unsafe {
            match address {
                Some(address) => kernel.set_arg_svm_pointer(parameter.slot, address),
                None => kernel.set_arg(parameter.slot, &part.unwrap_or(&self.whole).get()),
            }
        }
    }

    /// Frees the buffer, and returns the pages that it lay in. No work may be using it.
    pub fn into_pages(mut self) -> Option<Pages> {
        self.pages.take()
    }
}

/// Shared virtual memory. It must be dropped before its context.
struct Svm {
    start: *mut c_void,
    context: cl_context,
}

impl Svm {
    fn allocate(context: &Context, size: usize) -> Result<Self> {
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
