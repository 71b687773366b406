//! Gives a host launcher a stream that does not keep in step with the default one, so that work on any other shows.

use super::entry_points::newer;
use super::module::check;
use crate::backend::Result;
use cust::sys;
use std::ffi::c_void;
use std::ptr;
use std::time::Duration;

/// Work on another stream has long finished by then.
const DELAY: Duration = Duration::from_millis(30);
/// In this mode the capture refuses any call that a graph could not repeat, such as `cudaMalloc`.
const CAPTURE_GLOBALLY: u32 = 0;

/// Work that has been captured, and is ready to launch.
pub struct CudaGraph(*mut c_void);

impl CudaGraph {
    /// Captures what `work` gives to the stream.
    pub fn capture(stream: sys::CUstream, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (mut graph, mut ready) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the stream is valid, and each handle is used only if the call that gives it succeeds.
        unsafe {
            check(newer::cuStreamBeginCapture_v2(stream, CAPTURE_GLOBALLY), "starting a capture")?;
            let worked = work();
            refusal(newer::cuStreamEndCapture(stream, &mut graph))?;
            let made = worked.and_then(|()| refusal(newer::cuGraphInstantiateWithFlags(&mut ready, graph, 0)));
            newer::cuGraphDestroy(graph);
            made.map(|()| Self(ready))
        }
    }

    pub fn launch(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: both handles are valid.
        check(unsafe { newer::cuGraphLaunch(self.0, stream) }, "launching a graph")
    }
}

impl Drop for CudaGraph {
    fn drop(&mut self) {
        // SAFETY: the handle is valid. The driver frees a graph that is still running once it has ended.
        unsafe { newer::cuGraphExecDestroy(self.0) };
    }
}

fn refusal(status: sys::CUresult) -> Result<()> {
    use crate::outcome::{Cause, Fault};
    check(status, "capturing the launcher in a graph").map_err(|fault| Fault::new(Cause::Launch, fault))
}

/// Each buffer is an address, that of a spare with as much room, and a length. They hold zeros until the stream, after a
/// delay, puts their contents back.
pub fn delay_contents(stream: sys::CUstream, buffers: &[(u64, u64, usize)]) -> Result<()> {
    unsafe extern "C" fn wait(_: *mut c_void) {
        std::thread::sleep(DELAY);
    }
    let doing = "delaying the inputs";
    // SAFETY: the caller gives live memory of these lengths, and `wait` calls nothing of the driver's.
    unsafe {
        check(sys::cuCtxSynchronize(), doing)?;
        for &(own, spare, len) in buffers {
            check(sys::cuMemcpyDtoDAsync_v2(spare, own, len, stream), doing)?;
            check(sys::cuMemsetD32Async(own, 0, len / 4, stream), doing)?;
        }
        check(sys::cuCtxSynchronize(), doing)?;
        check(newer::cuLaunchHostFunc(stream, wait, ptr::null_mut()), doing)?;
        buffers
            .iter()
            .try_for_each(|&(own, spare, len)| check(sys::cuMemcpyDtoDAsync_v2(own, spare, len, stream), doing))
    }
}
