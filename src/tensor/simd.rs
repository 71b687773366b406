//! Loops that are compiled once for each width of vector, and picked at run time.

use bytemuck::{Pod, cast_vec};
use multiversion::multiversion;
use std::cell::RefCell;
use std::ops::RangeInclusive;

const SPARE_LENGTHS: RangeInclusive<usize> = 64..=4096;
const MOST_SPARES: usize = 64;

/// Runs `work`, which should be marked `#[inline(always)]`, with the widest vectors that the processor has.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+fma+f16c", "x86_64+avx2+fma+f16c"))]
pub fn run<R, F: FnOnce() -> R>(work: F) -> R {
    work()
}

pub fn write<T>(places: &mut [T], items: impl Iterator<Item = T>) {
    run(
        #[inline(always)]
        || {
            for (place, item) in places.iter_mut().zip(items) {
                *place = item;
            }
        },
    );
}

/// A 64-bit number, whose vectors can be reused as another's.
pub trait Word: Pod + Default {}
impl Word for f64 {}
impl Word for i64 {}

thread_local! {
    /// Allocating and clearing a block costs about as much as most operations on it.
    static SPARES: RefCell<Vec<Vec<u64>>> = const { RefCell::new(Vec::new()) };
}

/// Keeps a short vector for [`collect`] to use again.
pub fn recycle<T: Word>(spent: Vec<T>) {
    if SPARE_LENGTHS.contains(&spent.capacity()) {
        // It fails only while the thread ends.
        let _ = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if spares.len() < MOST_SPARES {
                spares.push(cast_vec(spent));
            }
        });
    }
}

pub fn collect<T: Word>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut collected = room(items.len());
    write(&mut collected, items);
    collected
}

fn room<T: Word>(len: usize) -> Vec<T> {
    let Some(mut spare) = SPARE_LENGTHS.contains(&len).then(|| SPARES.with_borrow_mut(Vec::pop)).flatten() else {
        return vec![T::default(); len];
    };
    spare.resize(len, 0);
    cast_vec(spare)
}

pub fn map<A: Copy, T: Word>(items: &[A], f: impl Fn(A) -> T) -> Vec<T> {
    collect(items.iter().map(move |&item| f(item)))
}

pub fn zip<A: Copy, B: Copy, T: Word>(left: &[A], right: &[B], f: impl Fn(A, B) -> T) -> Vec<T> {
    collect(left.iter().zip(right).map(move |(&a, &b)| f(a, b)))
}

/// All items joined by bitwise or.
pub fn union(items: impl Iterator<Item = i64>) -> i64 {
    run(
        #[inline(always)]
        || {
            let mut bits = 0;
            for item in items {
                bits |= item;
            }
            bits
        },
    )
}

/// The greatest of floats that are neither negative nor NaN. Their bits are in the same order, and vectorise.
pub fn greatest(items: impl Iterator<Item = f64>) -> f64 {
    run(
        #[inline(always)]
        || {
            let mut bits = 0;
            for item in items {
                bits = bits.max(item.to_bits() as i64);
            }
            f64::from_bits(bits as u64)
        },
    )
}

/// Unlike [`Iterator::any`], reads every item, which lets it be vectorised.
pub fn any(items: impl Iterator<Item = bool>) -> bool {
    union(items.map(i64::from)) != 0
}
