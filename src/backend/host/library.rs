//! A loaded library, and running its kernels' groups on threads.

use crate::backend::loader::{does_not_load, load_from_memory};
use crate::backend::pages::forbid;
use crate::backend::{Artifact, Result, float_env};
use crate::expr::mix;
use crate::job::{Grid, LaunchLimits};
use crate::outcome::{Cause, Fault};
use libloading::Library;
use memmap2::MmapMut;
use rustix::param::page_size;
use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub const MAX_GROUP: u64 = 1024;
/// `turns.h` and `driver.c` have no room for a larger group.
pub const GROUP_LIMITS: LaunchLimits =
    LaunchLimits { max_group_size: MAX_GROUP, max_group_shape: [MAX_GROUP; 3], ..LaunchLimits::NONE };
/// An odd number of pages, or the tops of all stacks would fall in the same sets of the TLB.
const STACK_PAGES: usize = 65;
/// Work that is shorter than this is not worth waking other threads for.
const WORTH_SHARING: Duration = Duration::from_micros(150);
/// The first groups run on cold caches, so less work than this does not tell how long the rest will take.
const ENOUGH_TO_TELL: Duration = Duration::from_micros(15);

const OMP_PAUSE_HARD: c_int = 2;

type RunGroups = unsafe extern "C" fn(*const RawLaunch, usize, usize);

/// `dm_launch` in `entry.h`.
#[repr(C)]
#[derive(Clone, Copy)]
struct RawLaunch {
    arguments: *const *const c_void,
    size: [usize; 3],
    count: [usize; 3],
    orders: *const u16,
    stacks: *mut u8,
    stack_size: usize,
    local: *mut c_void,
    local_bytes: usize,
    seed: usize,
}

// SAFETY: threads share only the arguments and the orders, which nothing writes during a launch.
unsafe impl Sync for RawLaunch {}

pub struct KernelLibrary {
    runs: Vec<RunGroups>,
    /// It is present where work items take turns.
    local_memory: Option<unsafe extern "C" fn() -> *mut c_void>,
    _library: Library,
}

thread_local! {
    static STACKS: RefCell<Option<MmapMut>> = const { RefCell::new(None) };
}

impl KernelLibrary {
    pub fn load(artifact: &Artifact) -> Result<Self> {
        let library = load_from_memory(&artifact.binary)?;
        // SAFETY: the entry points have these types.
        unsafe {
            // OpenMP's threads outlast a test, with any modes that its kernel set on them. This ends them.
            if let Ok(pause) = library.get::<unsafe extern "C" fn(c_int) -> c_int>("omp_pause_resource_all") {
                pause(OMP_PAUSE_HARD);
            }
            let runs = artifact.kernels.iter().map(|kernel| library.get::<RunGroups>(&kernel.symbol).map(|run| *run));
            let runs = runs.collect::<std::result::Result<_, _>>().map_err(|error| does_not_load(&error))?;
            Ok(Self {
                runs,
                local_memory: library.get("dm_local_memory").ok().map(|function| *function),
                _library: library,
            })
        }
    }

    /// A plain loop takes groups of any size.
    pub fn limits(&self) -> LaunchLimits {
        if self.local_memory.is_some() { GROUP_LIMITS } else { LaunchLimits::NONE }
    }

    /// # Safety
    /// `arguments` must point to a value for each of the kernel's parameters.
    pub unsafe fn run(&self, kernel: usize, grid: Grid, arguments: &[*const c_void], seed: u64) -> Result<()> {
        let (size, count) = groups_of(grid);
        let orders = if self.local_memory.is_some() { orders(size.iter().product(), seed) } else { Vec::new() };
        let (stacks, local) = (std::ptr::null_mut(), std::ptr::null_mut());
        let (arguments, orders) = (arguments.as_ptr(), orders.as_ptr());
        let launch = RawLaunch {
            arguments,
            size,
            count,
            orders,
            stacks,
            stack_size: STACK_PAGES * page_size(),
            local,
            local_bytes: 0,
            seed: seed as usize % 4,
        };
        // Groups start in order, as on a GPU, so one that waits for an earlier one gets its answer.
        let groups: usize = count.iter().product();
        let (step, next) = (groups.div_ceil(256), AtomicUsize::new(0));
        let work = |is_done: &dyn Fn() -> bool| {
            let launch = self.on_this_thread(launch)?;
            while !is_done() {
                let first = next.fetch_add(step, Ordering::Relaxed);
                if first >= groups {
                    break;
                }
                // SAFETY: the caller vouches for the arguments, and the rest of the launch is set up above.
                unsafe { self.runs[kernel](&launch, first, groups.min(first + step)) };
            }
            io::Result::Ok(())
        };
        let started = Instant::now();
        let is_long = || {
            let done = next.load(Ordering::Relaxed);
            (1..groups).contains(&done) && {
                let spent = started.elapsed();
                spent > ENOUGH_TO_TELL && spent.mul_f64((groups - done) as f64 / done as f64) > WORTH_SHARING
            }
        };
        let mut result = work(&is_long);
        if result.is_ok() && next.load(Ordering::Relaxed) < groups {
            result = rayon::broadcast(|_| float_env::preserving(|| work(&|| false))).into_iter().collect();
        }
        result.map_err(|error| Fault::new(Cause::Launch, format!("cannot make the work items' stacks: {error}")))
    }

    fn on_this_thread(&self, mut launch: RawLaunch) -> io::Result<RawLaunch> {
        let Some(local_memory) = self.local_memory else { return Ok(launch) };
        // SAFETY: it only takes the address of a thread-local variable.
        (launch.local, launch.local_bytes) = thread_local_block(unsafe { local_memory() });
        let needed = launch.size.iter().product::<usize>() * launch.stack_size;
        launch.stacks = STACKS.with_borrow_mut(|stacks| {
            if stacks.as_ref().is_none_or(|stacks| stacks.len() < needed) {
                let mut fresh = memmap2::MmapOptions::new().len(needed).no_reserve_swap().map_anon()?;
                fresh.chunks_mut(launch.stack_size).try_for_each(|stack| forbid(&mut stack[..page_size()]))?;
                *stacks = Some(fresh);
            }
            io::Result::Ok(stacks.as_mut().map_or(std::ptr::null_mut(), |stacks| stacks.as_mut_ptr()))
        })?;
        Ok(launch)
    }
}

/// Returns the size of a group, and the number of groups, along each axis.
pub fn groups_of(grid: Grid) -> ([usize; 3], [usize; 3]) {
    let size = grid.group(256, [MAX_GROUP; 3]);
    (size.map(|size| size as usize), std::array::from_fn(|axis| (grid.global[axis] / size[axis]) as usize))
}

/// Makes two shuffles of a group's items, and their reverses. Item 0, which so often works alone, is never first or
/// last.
pub fn orders(items: usize, seed: u64) -> Vec<u16> {
    let shuffled = |stream| {
        let mut order: Vec<_> = (1..items as u16).collect();
        (1..order.len()).for_each(|at| order.swap(at, (mix(stream, at as u64) % (at as u64 + 1)) as usize));
        order.insert(items / 2, 0);
        order
    };
    [mix(seed, 0), mix(seed, 1)]
        .map(shuffled)
        .iter()
        .flat_map(|order| order.iter().chain(order.iter().rev()).copied())
        .collect()
}

/// Finds the start and size of the library's thread-local block that holds `address`.
fn thread_local_block(address: *mut c_void) -> (*mut c_void, usize) {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `found` is the pair below.
        let (info, found) = unsafe { (&*info, &mut *found.cast::<(*mut c_void, usize)>()) };
        // SAFETY: the description has this many headers.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let size =
            headers.iter().find(|header| header.p_type == libc::PT_TLS).map_or(0, |header| header.p_memsz as usize);
        let holds = (found.0 as usize).wrapping_sub(info.dlpi_tls_data as usize) < size;
        if holds {
            *found = (info.dlpi_tls_data, size);
        }
        holds.into()
    }
    let mut found = (address, 0usize);
    // SAFETY: `visit` takes `found` as that pair.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}
