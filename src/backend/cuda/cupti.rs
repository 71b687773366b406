//! Kernel times from CUPTI, which stamps a kernel's own start and end. A pair of events adds about 3 µs to them.

use super::toolkit;
use libloading::Library;
use std::ffi::{c_int, c_void};
use std::sync::{LazyLock, Mutex, PoisonError};

const CONCURRENT_KERNEL: u32 = 10;
/// Where `start` and `end` lie in every `CUpti_ActivityKernel` since the fourth.
const TIMES_OFFSET: usize = 16;
const BUFFER_WORDS: usize = 1 << 17;

type Switch = unsafe extern "C" fn(u32) -> c_int;
type Next = unsafe extern "C" fn(*mut u8, usize, *mut *const u8) -> c_int;
type Request = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type Complete = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

pub static CUPTI: LazyLock<Option<Cupti>> = LazyLock::new(Cupti::start);
static TIMES: Mutex<Vec<[u64; 2]>> = Mutex::new(Vec::new());

pub struct Cupti {
    flush: Switch,
    next: Next,
    _library: Library,
}

impl Cupti {
    /// From now on, every kernel of this process is recorded.
    fn start() -> Option<Self> {
        let library = toolkit::load("cupti")?;
        // SAFETY: these are the types in cupti_activity.h, and the library stays loaded.
        unsafe {
            let register = *library
                .get::<unsafe extern "C" fn(Request, Complete) -> c_int>("cuptiActivityRegisterCallbacks")
                .ok()?;
            let enable = *library.get::<Switch>("cuptiActivityEnable").ok()?;
            let (flush, next) =
                (*library.get("cuptiActivityFlushAll").ok()?, *library.get("cuptiActivityGetNextRecord").ok()?);
            let cupti = std::mem::ManuallyDrop::new(Self { flush, next, _library: library });
            (register(request, complete) == 0 && enable(CONCURRENT_KERNEL) == 0)
                .then(|| std::mem::ManuallyDrop::into_inner(cupti))
        }
    }

    /// The nanoseconds of each kernel that has ended since the last call, in order.
    pub fn take(&self) -> Vec<f64> {
        // SAFETY: it takes only a flag.
        unsafe { (self.flush)(0) };
        let mut times = std::mem::take(&mut *TIMES.lock().unwrap_or_else(PoisonError::into_inner));
        times.sort_unstable();
        times.iter().map(|[start, end]| end.saturating_sub(*start) as f64).collect()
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
            if record.cast::<u32>().read() == CONCURRENT_KERNEL {
                TIMES
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(record.add(TIMES_OFFSET).cast::<[u64; 2]>().read());
            }
        }
        drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(buffer.cast::<u64>(), BUFFER_WORDS)));
    }
}
