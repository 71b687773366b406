//! The time in which a device was at work, from the start and end of each thing that it ran.

/// Work that overlaps counts once. There is no time where a span is still 0, as one that could not be collected is.
pub fn busy_ns(mut spans: Vec<[u64; 2]>) -> Option<f64> {
    if spans.iter().any(|&[start, end]| start == 0 || end < start) {
        return None;
    }
    spans.sort_unstable();
    let (mut busy, mut reached) = (0, 0);
    for [start, end] in spans {
        busy += end.saturating_sub(start.max(reached));
        reached = reached.max(end);
    }
    Some(busy as f64)
}
