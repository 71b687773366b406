//! Buffers that the Python interpreter can reach from its own process.

use serde::Serialize;
use serde_json::json;
use std::sync::atomic::{AtomicU64, Ordering};

/// How the interpreter opens an allocation. Its process stays the owner.
#[derive(Clone, Serialize)]
pub struct SharedMemory {
    /// No other allocation of this process has had this number.
    pub id: u64,
    pub size: usize,
    pub handle: Handle,
}

/// `kind` names a mapping in `memory.py`, and `fields` are its arguments.
#[derive(Clone, Serialize)]
pub struct Handle {
    pub kind: &'static str,
    pub fields: serde_json::Value,
}

pub struct SharedBuffer {
    pub memory: SharedMemory,
    /// The buffer's first guard band starts at this byte.
    pub start: usize,
}

/// It must be dropped before its allocation is freed, so that the interpreter lets go of that.
pub struct Export(SharedMemory);

impl Export {
    pub fn new(size: usize, handle: Handle) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self(SharedMemory { id: COUNT.fetch_add(1, Ordering::Relaxed), size, handle })
    }

    pub fn buffer_at(&self, start: usize) -> SharedBuffer {
        SharedBuffer { memory: self.0.clone(), start }
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        crate::python::call_all("memory.close", &json!({ "id": self.0.id }));
    }
}
