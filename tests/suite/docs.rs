//! The manual's specs, commands and links work, and it names every key and flag.

mod excerpts;
mod following;
mod stages;

use crate::support::*;
use regex::Regex;
use std::path::PathBuf;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(shipped("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        docs.filter(|path| path.extension().is_some_and(|extension| extension == "md")).chain([shipped("README.md")]);
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn every_flag_and_key_is_in_the_manual() {
    let manual: String = pages().into_iter().map(|(_, text)| text).collect();
    let (project, flag) = (Project::new(), Regex::new(r"(?m)^ +(?:-\w, )?(--[a-z-]+)").unwrap());
    let help = project.devmatrix(&["--help"]).stdout;
    let commands = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let mut words = Vec::new();
    for command in Regex::new(r"(?m)^  (\w+)")
        .unwrap()
        .captures_iter(commands)
        .map(|found| found[1].to_owned())
        .filter(|name| name != "help")
    {
        words.extend(
            flag.captures_iter(&project.devmatrix(&[&command, "--help"]).stdout).map(|found| found[1].to_owned()),
        );
        words.push(format!("`{command}"));
    }
    let mut schemas = ["computation", "device"].map(|format| project.devmatrix(&["schema", format]).json()).to_vec();
    while let Some(schema) = schemas.pop() {
        words.extend(schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys().cloned()));
        schemas.extend(
            schema
                .as_object()
                .into_iter()
                .flat_map(|object| object.values())
                .chain(schema.as_array().into_iter().flatten())
                .cloned(),
        );
    }
    assert!(words.len() > 100);
    let is_named = |word: &String| match word.starts_with(['-', '`']) {
        true => manual.contains(word),
        false => Regex::new(&format!(r"[`\[.]{word}[`\] ]")).unwrap().is_match(&manual),
    };
    assert_eq!(words.iter().filter(|word| !is_named(word)).collect::<Vec<_>>(), [&""; 0]);
}

/// Lists the anchors that GitHub gives to a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    Regex::new(r"(?m)^#+ (.*)").unwrap().captures_iter(page).map(|found| anchor(&found[1])).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)#?([^):]*)\)").unwrap();
    let code = Regex::new(r"(?s)```.*?```|`[^`]*`").unwrap();
    let changes = (shipped("CHANGELOG.md"), std::fs::read_to_string(shipped("CHANGELOG.md")).unwrap());
    for (page, text) in pages().into_iter().chain([changes]) {
        for (whole, [file, anchor]) in link.captures_iter(&code.replace_all(&text, "")).map(|found| found.extract()) {
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&std::fs::read_to_string(&target).unwrap()).iter().any(|own| own == anchor);
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{}: {whole}", page.display());
        }
    }
}

#[test]
fn the_readme_lists_every_page() {
    let readme = std::fs::read_to_string(shipped("README.md")).unwrap();
    for (page, _) in pages() {
        let name = page.file_name().unwrap().to_str().unwrap();
        assert!(name == "README.md" || readme.contains(&format!("(docs/{name})")), "{name} is not listed");
    }
}
