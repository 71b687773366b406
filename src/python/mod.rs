//! A Python interpreter with PyTorch, in a process of its own, and calls of the functions in `_devmatrix/`.
//!
//! Importing PyTorch takes seconds, so a fork server does it once, and each worker's interpreter is forked from that.
//! The server never runs the user's code, and it lasts as long as the command does.

mod interpreter;
mod package;
mod server;

pub use interpreter::{Interpreter, Reply};
pub use server::{choose, configure, worker_variables};

use crate::cache::Key;
use crate::outcome::Fault;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cell::RefCell;
use std::sync::LazyLock;

type Result<T> = std::result::Result<T, Fault>;

thread_local! {
    /// Each thread has an interpreter of its own, which starts at the first call, and again after a crash.
    static OWN: RefCell<Option<Interpreter>> = const { RefCell::new(None) };
}

/// Calls a function, such as `kernels.load`, with the fields of `arguments` by name. Where there is no PyTorch, the
/// fault is one that has the test ignored.
pub fn call<T: DeserializeOwned>(function: &str, arguments: &impl Serialize) -> Result<T> {
    call_with_data(function, arguments, &[]).map(|reply| reply.value)
}

/// Also passes blocks of bytes, as the argument `data` unless there are none.
pub fn call_with_data<T: DeserializeOwned>(
    function: &str,
    arguments: &impl Serialize,
    data: &[&[u8]],
) -> Result<Reply<T>> {
    with_own(|interpreter| interpreter.call(function, arguments, data))
}

/// Has PyTorch start to load, while this process does something else.
pub fn start_early() {
    // The first call tries again, and reports the fault.
    let _ = with_own(|_| Ok(()));
}

fn with_own<T>(work: impl FnOnce(&mut Interpreter) -> Result<T>) -> Result<T> {
    OWN.with_borrow_mut(|own| match own {
        Some(interpreter) if interpreter.is_alive() => work(interpreter),
        absent => work(absent.insert(Interpreter::start()?)),
    })
}

/// Tells the interpreter something that a new one need not hear.
pub fn call_if_running(function: &str, arguments: &impl Serialize) {
    // One that has crashed is replaced at the next call.
    OWN.with_borrow_mut(|own| own.as_mut().map(|interpreter| interpreter.call::<()>(function, arguments, &[])));
}

/// Ends the interpreter. The next call gets a new one.
pub fn end() {
    OWN.take();
}

/// Tells this interpreter and the code that it is given from any other, without starting it.
pub fn identity() -> impl Serialize {
    static CODE: LazyLock<String> = LazyLock::new(|| Key::of(&package::FILES).name());
    (which::which(server::program()).ok(), &*CODE)
}
