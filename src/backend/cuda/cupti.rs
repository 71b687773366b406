//! Times from CUPTI, which stamps the start and end of each kernel, copy and memset.
//! A pair of events adds about 3 µs to them.

use super::toolkit;
use crate::system::locked;
use libloading::Library;
use std::ffi::{c_int, c_void};
use std::sync::{LazyLock, Mutex};

const MEMCPY: u32 = 1;
const MEMSET: u32 = 2;
const CONCURRENT_KERNEL: u32 = 10;
const KINDS: [u32; 3] = [MEMCPY, MEMSET, CONCURRENT_KERNEL];
/// From CUDA 11 on, `start` and `end` lie at this byte in a record of each of those kinds.
const TIMES_OFFSET: usize = 16;
const FLUSH_FORCED: u32 = 1;
const BUFFER_WORDS: usize = 1 << 13;

type Switch = unsafe extern "C" fn(u32) -> c_int;
type Next = unsafe extern "C" fn(*mut u8, usize, *mut *const u8) -> c_int;
type RequestBuffer = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type Complete = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

pub static CUPTI: LazyLock<Option<Cupti>> = LazyLock::new(Cupti::start);
static RECORDED: Mutex<Activity> = Mutex::new(Activity { kernels: 0, spans: Vec::new() });

/// What the device did, on any stream.
#[derive(Default)]
pub struct Activity {
    kernels: usize,
    /// Each record has a start and an end, in nanoseconds.
    spans: Vec<[u64; 2]>,
}

impl Activity {
    /// Returns the time in which anything ran. `None` where CUPTI lost some of the `launched` kernels, or left a
    /// record's times as 0, which means that it could not collect them.
    pub fn busy_ns(self, launched: usize) -> Option<f64> {
        if self.kernels < launched { None } else { crate::backend::spans::busy_ns(self.spans) }
    }
}

pub struct Cupti {
    flush: Switch,
    next: Next,
    _library: Library,
}

impl Cupti {
    /// From now on, all of this process's work on the device is recorded.
    fn start() -> Option<Self> {
        let (library, _) = toolkit::load("cupti")?;
        // SAFETY: these are the types in cupti_activity.h, and the library stays loaded.
        unsafe {
            let register = *library
                .get::<unsafe extern "C" fn(RequestBuffer, Complete) -> c_int>("cuptiActivityRegisterCallbacks")
                .ok()?;
            let enable = *library.get::<Switch>("cuptiActivityEnable").ok()?;
            let (flush, next) =
                (*library.get("cuptiActivityFlushAll").ok()?, *library.get("cuptiActivityGetNextRecord").ok()?);
            let cupti = std::mem::ManuallyDrop::new(Self { flush, next, _library: library });
            (register(request, complete) == 0 && KINDS.iter().all(|&kind| enable(kind) == 0))
                .then(|| std::mem::ManuallyDrop::into_inner(cupti))
        }
    }

    /// Takes all that has ended since the last call.
    pub fn take(&self) -> Activity {
        // SAFETY: it takes only a flag. With this one, it also hands over records that are incomplete.
        unsafe { (self.flush)(FLUSH_FORCED) };
        std::mem::take(&mut *locked(&RECORDED))
    }
}

unsafe extern "C" fn request(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    // SAFETY: CUPTI passes places to write to, and hands the buffer back to `complete`.
    unsafe {
        (*buffer, *size, *most_records) =
            (Box::into_raw(vec![0u64; BUFFER_WORDS].into_boxed_slice()).cast(), 8 * BUFFER_WORDS, 0)
    };
}

unsafe extern "C" fn complete(_: *mut c_void, _: u32, buffer: *mut u8, _: usize, used: usize) {
    let mut record = std::ptr::null();
    // SAFETY: the buffer is one that `request` made, and each record within it opens with its kind.
    unsafe {
        while CUPTI.as_ref().is_some_and(|cupti| (cupti.next)(buffer, used, &mut record) == 0) {
            let kind = record.cast::<u32>().read();
            if KINDS.contains(&kind) {
                let mut recorded = locked(&RECORDED);
                recorded.kernels += usize::from(kind == CONCURRENT_KERNEL);
                recorded.spans.push(record.add(TIMES_OFFSET).cast::<[u64; 2]>().read());
            }
        }
        drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(buffer.cast::<u64>(), BUFFER_WORDS)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_overlaps_counts_once_and_a_lost_record_gives_no_time() {
        let busy = |spans: &[[u64; 2]], launched| Activity { kernels: 2, spans: spans.into() }.busy_ns(launched);
        assert_eq!(busy(&[[50, 60], [10, 30], [20, 35], [12, 14]], 2), Some(35.0));
        assert_eq!([busy(&[[10, 30], [0, 0]], 2), busy(&[[10, 30], [40, 50]], 3)], [None, None]);
    }
}
