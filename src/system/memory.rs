//! How much memory the machine has.

use std::fs::read_to_string;

/// Reads the total from the text of `/proc/meminfo`.
pub fn total_memory(meminfo: &str) -> Option<u64> {
    Some(meminfo.split_whitespace().nth(1)?.parse::<u64>().ok()? << 10)
}

/// Returns the machine's memory, or this process's control group's if that is less.
pub fn machine_memory() -> u64 {
    let machine = read_to_string("/proc/meminfo").ok().and_then(|text| total_memory(&text));
    let group = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = std::path::Path::new("/sys/fs/cgroup")
        .join(group.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default());
    let files = group
        .ancestors()
        .map(|folder| folder.join("memory.max"))
        .chain(["/sys/fs/cgroup/memory/memory.limit_in_bytes".into()]);
    files.filter_map(|file| read_to_string(file).ok()?.trim().parse().ok()).chain(machine).min().unwrap_or(u64::MAX)
}
