//! `--interactive`: picks a platform and then a device.

use crate::device::{Target, TargetId};
use indexmap::IndexSet;
use std::io::BufRead;

/// Returns the id of the target picked.
pub fn pick(targets: &[Target], answers: &mut impl BufRead) -> Result<TargetId, String> {
    let platform_of = |target: &Target| format!("{} ({})", target.device.platform.name, target.device.api);
    let platforms: Vec<_> = targets.iter().map(platform_of).collect::<IndexSet<_>>().into_iter().collect();
    let platform = &platforms[ask("platform", &platforms, answers)?];
    let on_it: Vec<_> = targets.iter().filter(|target| platform_of(target) == *platform).collect();
    let devices: Vec<_> = on_it.iter().map(|target| format!("{} ({})", target.device.name, target.id)).collect();
    let id = &on_it[ask("device", &devices, answers)?].id;
    noteln!("To pick it without asking: --device {id}");
    Ok(id.clone())
}

/// A question with one answer is not asked, and Enter takes the first.
fn ask(what: &str, choices: &[String], answers: &mut impl BufRead) -> Result<usize, String> {
    while choices.len() > 1 {
        choices.iter().enumerate().for_each(|(number, choice)| noteln!("[{number}] {choice}"));
        note!("Choose a {what} [0]: ");
        let mut answer = String::new();
        if answers.read_line(&mut answer).map_err(|error| error.to_string())? == 0 {
            return Err(format!("--interactive got no answer for the {what}; use --device where nobody can be asked"));
        }
        match if answer.trim().is_empty() { Ok(0) } else { answer.trim().parse() } {
            Ok(number) if number < choices.len() => return Ok(number),
            _ => noteln!("`{}` is not one of these:", answer.trim()),
        }
    }
    Ok(0)
}
