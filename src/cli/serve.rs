//! Answers the Python package, which starts this process with a socket as its standard input.

use crate::execute::Question;
use crate::fuzz::FuzzQuestion;
use crate::outcome::{Conclusion, TargetRecord, TestRecord};
use crate::python::{Interpreter, Reply};
use crate::report::files::OpenMode;
use crate::report::outputs::Outputs;
use crate::schedule;
use serde::Deserialize;
use serde_json::Value;
use std::cell::RefCell;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

pub const SERVE_ARGUMENT: &str = "--devmatrix-serve";

/// A run of pytest, to be written as a results file.
#[derive(Deserialize)]
struct Results {
    path: PathBuf,
    root: PathBuf,
    targets: Vec<TargetRecord>,
    tests: Vec<TestRecord>,
    seconds: f64,
    error: Option<String>,
}

/// Each call of `next` hands over an answer, and returns the next question. It ends when Python does.
pub fn serve() -> Result<(), String> {
    let socket = std::io::stdin().as_fd().try_clone_to_owned().map_err(|error| error.to_string())?;
    let python = RefCell::new(Interpreter::over(socket.into()));
    let ask = |function: &str, arguments: Value| python.borrow_mut().call::<Value>(function, &arguments, &[]);
    let call = |function: &str, arguments| {
        ask(function, arguments).map(|reply| reply.value).map_err(|fault| fault.to_string())
    };
    let mut answer = Ok(Value::Null);
    while let Ok(Reply { value, data }) = ask("next", serde_json::json!(answer)) {
        answer = match value["kind"].as_str().unwrap_or_default() {
            "results" => parsed(value).and_then(write).map(|()| Value::Null),
            kind if kind.starts_with("fuzz-") => {
                parsed(value).and_then(|question: FuzzQuestion| question.answer(&call))
            }
            _ => parsed(value)
                .and_then(|question: Question| question.answer(&data, &ask).map_err(|fault| fault.to_string())),
        };
    }
    Ok(())
}

fn parsed<T: serde::de::DeserializeOwned>(question: Value) -> Result<T, String> {
    serde_json::from_value(question)
        .map_err(|error| format!("the program and its Python package must be of one version: {error}"))
}

fn write(Results { path, root, targets, tests, seconds, error }: Results) -> Result<(), String> {
    let time = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    let mut outputs = Outputs::open(Some(&path), OpenMode::Truncate, None, false)?;
    outputs.start(crate::outcome::Run { targets, ..schedule::run_started(&root, time) })?;
    tests.iter().for_each(|test| _ = outputs.add(test, false));
    outputs.conclude(time, Ok(error.map_or(Conclusion::Passed, Conclusion::Unchecked))).map(drop)
}
