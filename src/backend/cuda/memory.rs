//! An allocation on the GPU, which another process can be let into.

use super::module::check;
use crate::backend::shared::{Export, Handle, SharedBuffer};
use crate::backend::{BufferLayout, Result};
use crate::tensor::Capacity;
use cust::error::CudaResult;
use cust::memory::DeviceBuffer;
use cust::sys;
use serde_json::json;

pub struct CudaAllocation {
    pub address: u64,
    pub layout: BufferLayout,
    /// `None` for a symbol.
    pub memory: Option<CudaMemory>,
}

pub fn upload(address: u64, bytes: &[u8]) -> Result<()> {
    // SAFETY: callers give an address with room for the bytes, and the driver checks it too.
    check(unsafe { sys::cuMemcpyHtoD_v2(address, bytes.as_ptr().cast(), bytes.len()) }, "an upload")
}

pub fn free_bytes() -> u64 {
    let (mut free, mut total) = (0, 0);
    // SAFETY: it writes only the two numbers. A context that is spoilt leaves them as they are.
    unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) };
    free as u64
}

pub struct CudaMemory {
    /// It is dropped first, since the other process must close the memory before it is freed.
    export: Option<Export>,
    bytes: DeviceBuffer<u8>,
}

impl CudaMemory {
    pub fn uninitialized(size: usize) -> CudaResult<Self> {
        // SAFETY: any bytes are valid, and the host reads them only through copies.
        Ok(Self { export: None, bytes: unsafe { DeviceBuffer::uninitialized(size) }? })
    }

    pub fn address(&self) -> u64 {
        self.bytes.as_device_ptr().as_raw()
    }

    /// `gpu` is the ordinal of its device.
    pub fn share(&mut self, gpu: usize) -> Result<SharedBuffer> {
        if let Some(export) = &self.export {
            return Ok(export.buffer_at(0));
        }
        let mut handle = sys::CUipcMemHandle { reserved: [0; 64] };
        // SAFETY: the address is the start of an allocation.
        check(unsafe { sys::cuIpcGetMemHandle(&mut handle, self.address()) }, "sharing an array with Python")?;
        let fields = json!({ "gpu": gpu, "handle": bytemuck::cast_slice::<_, u8>(&handle.reserved) });
        Ok(self.export.insert(Export::new(self.capacity(), Handle { kind: "cuda", fields })).buffer_at(0))
    }
}

impl Capacity for CudaMemory {
    fn capacity(&self) -> usize {
        self.bytes.len()
    }
}
