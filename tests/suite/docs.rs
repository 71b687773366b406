//! The manual's specs and commands work, and it names every key and flag.

use crate::support::*;
use regex::Regex;
use std::path::{Path, PathBuf};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(shipped("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        docs.filter(|path| path.extension().is_some_and(|extension| extension == "md")).chain([shipped("README.md")]);
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn copy_into(project: &Project, folder: &str) {
    Ran::of(project.command("cp").arg("-r").arg(shipped(folder)).arg(".")).exits(0);
}

/// A block whose first line is a comment with only a path is saved there, and each `sh` block is run.
fn follow(page: &Path, text: &str) {
    let (fenced, names_file) = (
        Regex::new(r"(?ms)^```(\w*)\n(.*?)^```").unwrap(),
        Regex::new(r"\A(?:#|//) ([\w./-]+/[\w.-]+\.\w+)\n").unwrap(),
    );
    let blocks: Vec<_> = fenced.captures_iter(text).map(|block| block.extract::<2>().1).collect();
    let saved_as = |body: &str| names_file.captures(body).map(|found| found[1].to_owned());
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let project = Project::new().with_env([("PATH", path.as_str()), ("DEVMATRIX_API", "host")]);
    copy_into(&project, "device_specs");
    if !blocks.iter().any(|[_, body]| saved_as(body).is_some_and(|path| path.starts_with("specs/"))) {
        copy_into(&project, "specs");
    }
    for [language, body] in blocks {
        if let Some(path) = saved_as(body) {
            project.write(&path, body);
        } else if language == "sh" {
            let ran = Ran::of(project.command("bash").args(["-e", "-c", body]));
            assert_eq!(ran.code, Some(0), "{}:\n{body}\n{}", page.display(), ran.text());
        } else {
            assert!(
                !(body.contains("[arrays]") && body.contains("[[launch]]")),
                "{}: a spec is not saved:\n{body}",
                page.display()
            );
        }
    }
    if project.path("specs").exists() {
        project.devmatrix(&["check"]).exits(0);
    }
}

#[test]
fn every_page_can_be_followed() {
    std::thread::scope(|scope| {
        pages().into_iter().for_each(|(page, text)| _ = scope.spawn(move || follow(&page, &text)))
    });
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

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]+)[)#]").unwrap();
    for (page, text) in pages() {
        for target in link.captures_iter(&text) {
            assert!(page.with_file_name(&target[1]).exists(), "{}: {}", page.display(), &target[1]);
        }
    }
}
