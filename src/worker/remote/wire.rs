//! What the two machines say to each other, after the greeting and a `Start`.

use super::mirror::Parcel;
use crate::backend::{Call, Extent, Product};
use crate::device::Target;
use crate::job::Launch;
use crate::worker::Wanted;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};

/// A line of text, so that any two versions can tell that they differ.
pub const GREETING: &str = "this is devmatrix ";
/// Both ends must have the same. The protocol's number changes with any type that crosses.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 4)");

/// Answered with a `Result`: of an `Inventory`, or of nothing.
#[derive(Serialize, Deserialize)]
pub enum Purpose {
    List(Wanted),
    Open(Box<Target>),
}

/// The methods of `Compiler` and `Backend`, each answered with its `Result`.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Compile(Box<Parcel>),
    Load(usize, Product),
    /// The contents follow this and the next two.
    Allocate(Extent),
    Write(usize, Extent),
    BindSymbol {
        program: usize,
        name: String,
    },
    /// The contents follow its answer.
    Inspect(usize),
    Finish,
    TakeSamples,
    Release,
    Queue(Queued),
}

/// Like `Release`, these get no answer, so that a long run of them costs one round trip. The next `Finish` or
/// `TakeSamples` tells the first that failed.
#[derive(Serialize, Deserialize)]
pub enum Queued {
    Launch(OwnedCall),
    Sample(Vec<OwnedCall>),
    Copy(usize, usize),
    FlushCache,
}

#[derive(Serialize, Deserialize)]
pub struct OwnedCall(usize, usize, Launch, u64);

impl OwnedCall {
    pub fn of(call: &Call) -> Self {
        Self(call.program, call.kernel, call.launch.clone(), call.seed)
    }

    pub fn call(&self) -> Call<'_> {
        Call { program: self.0, kernel: self.1, launch: &self.2, seed: self.3 }
    }
}

/// Contents go outside messages, whose length has a limit.
pub fn send_contents(mut to: impl Write, bytes: &[u8]) -> io::Result<()> {
    to.write_all(&(bytes.len() as u64).to_le_bytes()).and_then(|()| to.write_all(bytes))
}

pub fn receive_contents(mut from: impl Read) -> io::Result<Vec<u8>> {
    let (mut len, mut bytes) = ([0; 8], Vec::new());
    from.read_exact(&mut len)?;
    let len = u64::from_le_bytes(len);
    bytes.try_reserve_exact(len as usize)?;
    let count = from.take(len).read_to_end(&mut bytes)?;
    if count as u64 == len { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
