//! Gives each of the user's sources an interpreter of its own, so that none sees what another has done to Python.

use super::{Interpreter, Reply, Result};
use crate::cache::Key;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use std::cell::RefCell;

/// Each holds a CUDA context on a GPU. A benchmark alternates between a few: its kernel, a baseline and a reference.
const MOST_KEPT: usize = 4;

thread_local! {
    static POOL: RefCell<InterpreterPool> = RefCell::default();
}

/// Whose code an interpreter runs. It runs no one else's. It starts at the first call, and again after a crash.
#[derive(Clone, Copy, PartialEq)]
pub struct Owner {
    code: Key,
    gpu: Option<usize>,
}

impl Owner {
    /// `gpu` is the ordinal of the GPU that the calls are going to use.
    pub fn kernel(source: &impl Serialize, gpu: Option<usize>) -> Self {
        Self { code: Key::of(&("kernel", source)), gpu }
    }

    /// Its interpreter has imported no kernel. References that have the same `file`, or none, share it.
    pub fn reference(file: Option<&impl Serialize>, gpu: Option<usize>) -> Self {
        Self { code: Key::of(&("reference", file)), gpu }
    }

    /// Calls a function, such as `kernels.load`, with the fields of `arguments` by name. Where there is no PyTorch,
    /// the fault is one that has the test ignored.
    pub fn call<T: DeserializeOwned>(self, function: &str, arguments: &impl Serialize) -> Result<T> {
        self.call_with_data(function, arguments, &[]).map(|reply| reply.value)
    }

    /// Starts a call whose outcome does not matter, and returns at once.
    pub fn post(self, function: &str, arguments: &serde_json::Value) {
        POOL.with_borrow_mut(|pool| {
            pool.interpreter_of(self).into_iter().for_each(|own| own.post(function, arguments))
        });
    }

    /// Also passes blocks of bytes, as the argument `data` unless there are none.
    pub fn call_with_data<T: DeserializeOwned>(
        self,
        function: &str,
        arguments: &impl Serialize,
        data: &[&[u8]],
    ) -> Result<Reply<T>> {
        POOL.with_borrow_mut(|pool| pool.interpreter_of(self)?.call(function, arguments, data))
    }
}

#[derive(Default)]
struct InterpreterPool {
    /// The one that was used last comes last.
    kept: Vec<KeptInterpreter>,
    /// The next owner gets this. It has run none of the user's code.
    spare: Option<Interpreter>,
    spec: String,
}

struct KeptInterpreter {
    owner: Owner,
    spec: String,
    interpreter: Interpreter,
    is_in_this_test: bool,
}

impl InterpreterPool {
    fn interpreter_of(&mut self, owner: Owner) -> Result<&mut Interpreter> {
        self.kept.retain(|kept| kept.interpreter.is_alive());
        // A fork costs milliseconds and a CUDA context half a second, so only on a GPU do a file's specs share one.
        let is_own = |kept: &KeptInterpreter| kept.owner == owner && (owner.gpu.is_some() || kept.spec == self.spec);
        let interpreter = match self.kept.iter().position(is_own) {
            Some(at) => self.kept.remove(at).interpreter,
            None => self.new_interpreter(owner.gpu)?,
        };
        let at = self.kept.len();
        self.kept.push(KeptInterpreter { owner, spec: self.spec.clone(), interpreter, is_in_this_test: true });
        Ok(&mut self.kept[at].interpreter)
    }

    fn new_interpreter(&mut self, gpu: Option<usize>) -> Result<Interpreter> {
        while self.kept.len() >= MOST_KEPT && !self.kept[0].is_in_this_test {
            self.kept.remove(0);
        }
        let spare = self.spare.take_if(|spare| gpu.is_some() || !spare.has_been_called());
        let interpreter = spare.filter(Interpreter::is_alive).map_or_else(Interpreter::start, Ok)?;
        // Where there has been a second source there tend to be more, so the next context opens while this one works.
        if gpu.is_some() && self.kept.iter().any(|kept| kept.owner.gpu.is_some()) {
            self.start_spare(gpu)?;
        }
        Ok(interpreter)
    }

    fn start_spare(&mut self, gpu: Option<usize>) -> Result<()> {
        let spare = self.spare.insert(Interpreter::start()?);
        if gpu.is_some() {
            spare.post("memory.prepare_gpu", &json!({ "ordinal": gpu }));
        }
        Ok(())
    }
}

/// Ends each interpreter in which the last test left the user's code running, since that could reach this test's arrays.
pub fn start_test(spec: &str) {
    POOL.with_borrow_mut(|pool| {
        spec.clone_into(&mut pool.spec);
        for mut kept in std::mem::take(&mut pool.kept) {
            if kept.is_in_this_test && !is_idle(&mut kept.interpreter) {
                tracing::debug!("a Python interpreter is ended: its last test crashed, or left a thread running");
                continue;
            }
            pool.kept.push(KeptInterpreter { is_in_this_test: false, ..kept });
        }
    });
}

fn is_idle(interpreter: &mut Interpreter) -> bool {
    interpreter.call("sources.is_idle", &json!({}), &[]).is_ok_and(|reply| reply.value)
}

/// Has PyTorch start to load, and to open this GPU, while this process does something else.
pub fn start_early(gpu: Option<usize>) {
    // The first call tries again, and reports the fault.
    let _ = POOL.with_borrow_mut(|pool| if pool.spare.is_none() { pool.start_spare(gpu) } else { Ok(()) });
}

/// Returns once no interpreter is opening the GPU in the background, which would disturb a timing.
pub fn wait_for_spare() {
    POOL.with_borrow_mut(|pool| pool.spare.iter_mut().for_each(Interpreter::wait));
}

/// Tells each owner's interpreter something that a new one need not hear.
pub fn call_all(function: &str, arguments: &impl Serialize) {
    POOL.with_borrow_mut(|pool| {
        for kept in &mut pool.kept {
            // One that has crashed is replaced at its next call.
            let _ = kept.interpreter.call::<()>(function, arguments, &[]);
        }
    });
}
