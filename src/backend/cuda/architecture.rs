//! Chooses what to compile for, from the GPU's architecture and those that a compiler knows.

#[derive(Debug, PartialEq)]
pub struct Architecture {
    /// It is such as `sm_90a`.
    pub name: String,
    /// For an architecture that is older than the GPU, the driver must be given PTX to finish.
    pub needs_ptx: bool,
}

/// `gpu` is such as `sm_90`. An empty `known` comes from a compiler that cannot tell.
pub fn choose(gpu: &str, known: &[u32], compiler: &str) -> Result<Architecture, String> {
    let Ok(number) = gpu.trim_start_matches("sm_").parse::<u32>() else {
        return Ok(Architecture { name: gpu.into(), needs_ptx: false });
    };
    if known.is_empty() || known.contains(&number) {
        // From Hopper on, a cubin for the exact architecture may use all that the GPU has. That came with CUDA 12,
        // which also dropped Kepler.
        let has_suffix = number >= 90 && known.iter().all(|&other| other >= 50);
        return Ok(Architecture { name: format!("{gpu}{}", if has_suffix { "a" } else { "" }), needs_ptx: false });
    }
    match known.iter().filter(|&&other| other < number).max() {
        Some(older) => Ok(Architecture { name: format!("sm_{older}"), needs_ptx: true }),
        None => Err(format!(
            "this {compiler} cannot compile for {gpu}: the oldest GPU that it knows is sm_{}; \
             set CUDA_HOME to an older CUDA toolkit",
            known.iter().min().unwrap_or(&0)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hopper_gets_its_suffix_only_from_a_compiler_that_has_it() {
        let name = |known: &[u32]| choose("sm_90", known, "NVRTC").unwrap().name;
        assert_eq!([name(&[50, 90]), name(&[35, 90]), name(&[35, 86, 87])], ["sm_90a", "sm_90", "sm_87"]);
    }
}
