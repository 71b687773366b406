//! How fast devmatrix itself is: `cargo bench --bench speed -- [PART]…`. `docs/measurements.md` has the figures.
//!
//! `PEER_PYTHON` names a Python with pytest, pytest-xdist, NumPy, and PyOpenCL, CuPy or wgpu, to race against.

mod gates;
mod place;
mod race;
mod scale;

const PARTS: [(&str, fn()); 11] = [
    ("host", || race::pytest("host")),
    ("opencl", || race::pytest("opencl")),
    ("cuda", || race::pytest("cuda")),
    ("vulkan", || race::pytest("vulkan")),
    ("piglit", race::piglit),
    ("edit", scale::edit),
    ("list", scale::list),
    ("memory", scale::memory),
    ("gate", gates::against),
    ("nightly-short", || gates::nightly(&gates::SHORT)),
    ("nightly-mixed", || gates::nightly(&gates::MIXED)),
];
const USUAL_PARTS: [&str; 4] = ["host", "edit", "list", "memory"];

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = if named.is_empty() { USUAL_PARTS.map(String::from).to_vec() } else { named };
    for name in names {
        PARTS.iter().find(|(part, _)| *part == name).unwrap_or_else(|| panic!("there is no part `{name}`")).1();
    }
}
