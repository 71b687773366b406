//! Hashes an array where it lies on the device. Configurations of a kernel often give the very same bits, and those
//! need to be compared with the answer only once.

use super::Result;
use super::session::Session;
use crate::backend::BufferLayout;
use crate::job::{Argument, Build, Grid, Launch};
use crate::tensor::{Element, Scalar};

const KERNEL: &str = "digest";
const GROUPS: u64 = 512;
const GROUP_SIZE: u64 = 256;

pub fn build() -> Build {
    Build::portable("digest.kernel", include_str!("digest.kernel"), &[KERNEL])
}

pub fn of_array(session: &mut Session, buffer: usize) -> Result<[u8; 8]> {
    let (program, mut digest) = (session.program(&build())?, [0; 8]);
    let count = session.backend.layout(buffer).array_bytes() as i64;
    let halves = session.backend.allocate_uninit(&BufferLayout::unguarded(Element::Real(Scalar::U32), &[2]))?;
    session.backend.write(halves, 0, &digest)?;
    let count = Argument::scalar(Scalar::I64, &count.to_le_bytes());
    let arguments = vec![Argument::Array(buffer), count, Argument::Array(halves)];
    session.launch(&program, &Launch::new(KERNEL, Grid::linear(GROUPS * GROUP_SIZE, GROUP_SIZE), arguments))?;
    session.backend.finish()?;
    session.backend.read(halves, 0, &mut digest)?;
    session.backend.release_from(halves);
    Ok(digest)
}
