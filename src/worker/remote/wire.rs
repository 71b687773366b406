//! What the two machines say to each other, after the greeting and a `StartOptions`.

use super::bundle::SourceBundle;
use crate::backend::{Artifact, BufferLayout, Dispatch};
use crate::device::Target;
use crate::worker::DiscoveryOptions;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};

/// It is a line of text, so that any two versions can tell that they differ.
pub const GREETING: &str = "this is devmatrix ";
/// Both ends must have the same. The protocol's number changes with any type that crosses.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 6)");

/// Answered with a `Result`: of an `Inventory`, or of nothing.
#[derive(Serialize, Deserialize)]
pub enum Purpose {
    List(DiscoveryOptions),
    Open(Box<Target>),
}

/// The methods of `Compiler` and `Backend`, each answered with its `Result`.
#[derive(Serialize, Deserialize)]
pub enum BackendRequest<'a> {
    Compile(Box<SourceBundle>),
    Load(usize, Artifact),
    AllocateUninit(BufferLayout),
    /// The contents follow this request and the next three.
    Allocate(BufferLayout),
    Refill(usize),
    Write {
        buffer: usize,
        offset: usize,
    },
    BindSymbol {
        program: usize,
        name: String,
        layout: BufferLayout,
    },
    /// The contents follow the answer.
    Read {
        buffer: usize,
        offset: usize,
        len: usize,
    },
    Finish,
    StartClock,
    Sample(Vec<Dispatch<'a>>),
    /// This and the next two get no answer.
    Unload(usize),
    ReleaseFrom(usize),
    Queue(QueuedWork<'a>),
}

/// A long run of these costs one round trip. The next `Finish` or `Sample` tells the first that failed.
#[derive(Serialize, Deserialize)]
pub enum QueuedWork<'a> {
    Launch(Box<Dispatch<'a>>),
    Copy(usize, usize),
    FlushCache,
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
