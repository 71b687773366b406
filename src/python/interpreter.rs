//! One interpreter, and the messages that it takes and gives. `protocol.py` is the other side.

use super::{Result, server};
use crate::outcome::{Cause, Fault};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::io::{self, BufRead, BufReader, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

/// It is in this process's group and prints where this process does. It ends when this is dropped.
pub struct Interpreter {
    socket: BufReader<UnixStream>,
    has_started: bool,
    is_alive: bool,
    has_been_called: bool,
    /// The reply to a posted call has yet to be read.
    is_busy: bool,
}

/// What a function returned.
pub struct Reply<T> {
    pub value: T,
    pub data: Vec<Vec<u8>>,
}

/// A message is one line of JSON, and then blocks of bytes with the lengths in `sizes`.
#[derive(Deserialize)]
struct MessageHeader {
    #[serde(default)]
    value: Value,
    failure: Option<RaisedError>,
    sizes: Vec<u64>,
}

#[derive(Deserialize)]
struct RaisedError {
    /// It has none where the test is to be ignored.
    cause: Option<Cause>,
    message: String,
}

impl Interpreter {
    /// Returns at once, while PyTorch may still be loading.
    pub fn start() -> Result<Self> {
        let socket = server::connect()?;
        let output = io::stderr();
        let descriptors = [output.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(&socket, &[IoSlice::new(b"\n")], &mut ancillary, SendFlags::NOSIGNAL)
            .map_err(|error| server::cannot_run(&error.into()))?;
        Ok(Self::over(socket))
    }

    /// Talks to whichever Python has the socket's other end.
    pub fn over(socket: UnixStream) -> Self {
        let socket = BufReader::new(socket);
        Self { socket, has_started: false, is_alive: true, has_been_called: false, is_busy: false }
    }

    pub fn is_alive(&self) -> bool {
        self.is_alive
    }

    pub fn has_been_called(&self) -> bool {
        self.has_been_called
    }

    /// Starts a call whose outcome does not matter, and returns at once.
    pub fn post(&mut self, function: &str, arguments: &Value) {
        self.is_busy = self.send(function, arguments, &[]).is_ok();
    }

    /// Returns once a posted call has.
    pub fn wait(&mut self) {
        if std::mem::take(&mut self.is_busy) {
            // The next call finds out if it has crashed.
            let _ = self.receive();
        }
    }

    pub fn call<T: DeserializeOwned>(
        &mut self,
        function: &str,
        arguments: &impl Serialize,
        data: &[&[u8]],
    ) -> Result<Reply<T>> {
        let garbled = |error| Fault::new(Cause::Launch, format!("the call of `{function}` in Python failed: {error}"));
        let arguments = serde_json::to_value(arguments).map_err(garbled)?;
        let (header, data) =
            self.send(function, &arguments, data).and_then(|()| self.receive()).map_err(|_| self.ended())?;
        match header.failure {
            Some(RaisedError { cause: Some(cause), message }) => Err(Fault::new(cause, message)),
            Some(RaisedError { cause: None, message }) => Err(Fault::unsuited(message)),
            None => Ok(Reply { value: serde_json::from_value(header.value).map_err(garbled)?, data }),
        }
    }

    fn send(&mut self, function: &str, arguments: &Value, data: &[&[u8]]) -> io::Result<()> {
        self.wait();
        self.has_been_called = true;
        let sizes: Vec<_> = data.iter().map(|block| block.len()).collect();
        let request = json!({ "function": function, "arguments": arguments, "sizes": sizes });
        self.socket.get_ref().write_all(format!("{request}\n").as_bytes())?;
        data.iter().try_for_each(|block| self.socket.get_ref().write_all(block))
    }

    fn receive(&mut self) -> io::Result<(MessageHeader, Vec<Vec<u8>>)> {
        // An interpreter says that it has started with an empty line.
        let mut line = String::new();
        while self.socket.read_line(&mut line)? == 1 {
            self.has_started = true;
            line.clear();
        }
        let header: MessageHeader = serde_json::from_str(&line)?;
        let mut blocks = Vec::new();
        for &size in &header.sizes {
            let mut block = Vec::new();
            if (&mut self.socket).take(size).read_to_end(&mut block)? as u64 != size {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            blocks.push(block);
        }
        Ok((header, blocks))
    }

    fn ended(&mut self) -> Fault {
        self.is_alive = false;
        if self.has_started {
            Fault::new(Cause::Crash, "the Python interpreter crashed, or was made to exit")
        } else {
            server::cannot_run(&io::Error::other("it ended before it had imported PyTorch"))
        }
    }
}
