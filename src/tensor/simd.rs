//! Loops that are compiled once for each width of vector, and picked at run time.

use multiversion::multiversion;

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

pub fn collect<T: Copy + Default>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut collected = vec![T::default(); items.len()];
    write(&mut collected, items);
    collected
}

pub fn map<A: Copy, T: Copy + Default>(items: &[A], f: impl Fn(A) -> T) -> Vec<T> {
    collect(items.iter().map(move |&item| f(item)))
}

pub fn zip<A: Copy, B: Copy, T: Copy + Default>(left: &[A], right: &[B], f: impl Fn(A, B) -> T) -> Vec<T> {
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
