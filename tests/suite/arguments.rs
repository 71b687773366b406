//! Element types, layouts, and the arguments that point into arrays.

mod launchers;
mod layouts;
mod pointers;
mod sources;
mod types;

use crate::support::{Project, Ran};

/// Each spec must be refused by `check` with these flags, at a line of its own and in these words.
#[track_caller]
fn refuses(flags: &[&str], mistakes: &[(String, &str)]) {
    let project = Project::new();
    for (at, (text, _)) in mistakes.iter().enumerate() {
        project.spec(&format!("mistake-{at}"), text);
    }
    let ran: Ran = project.devmatrix(&[&["check"], flags].concat()).exits(2);
    let errors = ran.text();
    for (at, (_, words)) in mistakes.iter().enumerate() {
        let is_told = |error: &str| error.contains(words) && error.contains(&format!("mistake-{at}.toml"));
        assert!(errors.split("\nerror: ").any(is_told), "mistake-{at}: expected {words:?} in:\n{errors}");
    }
}
