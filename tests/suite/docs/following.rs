//! Follows each page as a reader would. A block whose first line is a comment with only a path is saved there, and each
//! `sh` block is run. A word after `sh` names the stage that the block needs. A `diff` block edits a saved file, and a
//! `text output` block must be what the last `sh` block printed.
//!
//! A command marked `# fails` must exit with 101. With no GPU, a `cuda` block must get as far as looking for one.
//! `clone` blocks run cargo and pip on this repository, so their test is `#[ignore]`d, and `.ci/run` runs it last.

use super::{excerpts, pages, stages};
use crate::support::*;
use regex::Regex;
use std::path::Path;
use std::path::PathBuf;
use std::process::Command;

/// Spares a release build: `bench` uses the optimised one that is there, and `install` only has to link.
const CARGO: &str = r#"cargo() {
    case $1 in
    bench) command cargo bench --profile dev "${@:2}" ;;
    install) command cargo install --locked --profile dev --config profile.dev.package.devmatrix.opt-level=0 "${@:2}" ;;
    *) command cargo "$@" ;;
    esac
}"#;
/// maturin builds as `cargo install` does above, so that the two share their work.
const MATURIN_FLAGS: &str = "--profile dev --config profile.dev.package.devmatrix.opt-level=0";
const GIT_IDENTITY: [(&str, &str); 3] =
    [("GIT_AUTHOR_NAME", "Reader"), ("GIT_COMMITTER_NAME", "Reader"), ("EMAIL", "reader@example.com")];

pub struct Block<'a> {
    language: &'a str,
    stage: &'a str,
    pub body: &'a str,
    pub saved_as: Option<&'a str>,
}

fn blocks(text: &str) -> Vec<Block<'_>> {
    let fenced = Regex::new(r"(?ms)^```(\w*) ?(\w*)\n(.*?)^```").unwrap();
    let names_file = Regex::new(r"\A(?:#|//) ([\w./-]+/[\w.-]+\.\w+)\n").unwrap();
    let block = |[language, stage, body]: [_; 3]| Block {
        language,
        stage,
        body,
        saved_as: names_file.captures(body).map(|found| found.extract::<1>().1[0]),
    };
    let blocks: Vec<_> = fenced.captures_iter(text).map(|found| block(found.extract().1)).collect();
    assert_eq!(2 * blocks.len(), text.matches("```").count(), "a fence is not understood in:\n{text}");
    blocks
}

/// Puts the binary under test on the PATH. A line with the comment `# fails` must exit with 101, or with 1 from
/// pytest. One with `# may fail` is allowed to.
pub fn bash(project: &Project, script: &str) -> Command {
    let mut command = project.command("bash");
    let script = Regex::new(r"(?m)^(pytest.*) # fails").unwrap().replace_all(script, "$1 && exit 1 || test $$? = 1");
    let script = Regex::new(r"(?m)^(.*) # fails\b.*")
        .unwrap()
        .replace_all(&script, "if $1; then false; else test $$? = 101; fi");
    let script = script.replace("# may fail", "|| test $? = 101 #");
    let script = format!("PATH=$0:$PATH\n{script}");
    command.args(["-e", "-c", &script]).arg(Path::new(BINARY).parent().unwrap());
    command
}

fn follow(text: &str) {
    let (blocks, project) = (blocks(text), Project::new().with_env([("DEVMATRIX_API", "host")]).with_env(GIT_IDENTITY));
    let mut printed = String::new();
    project.copy_shipped("device_specs");
    let has_own_specs = blocks.iter().filter_map(|block| block.saved_as).any(|path| path.starts_with("specs/"));
    if !has_own_specs {
        project.copy_shipped("specs");
    }
    for (at, &Block { language, stage, body, saved_as }) in blocks.iter().enumerate() {
        match (saved_as, language, stage) {
            (Some(path), ..) => _ = project.write(path, body),
            (_, "sh", "") if body.starts_with("git ") && !has_program("git") => return,
            (_, "sh", "") => printed = Ran::of(&mut bash(&project, &format!("exec 2>&1\n{body}"))).exits(0).stdout,
            (_, "text", "output") => assert!(excerpts::is_excerpt(body, &printed), "{body}\nis not from:\n{printed}"),
            (_, "diff", _) => excerpts::apply_diff(&project, body),
            (_, "sh", "clone") => {}
            (_, "sh", _) => stages::perform(stage, &blocks[..at], body),
            (_, "toml" | "text" | "rust" | "c" | "glsl" | "wgsl", _) => {
                assert!(!(body.contains("[arrays]") && body.contains("[[launch]]")), "a spec is not saved:\n{body}")
            }
            _ => panic!("nothing runs this block:\n{body}"),
        }
    }
    if has_own_specs {
        project.devmatrix(&["check"]).exits(0);
    }
}

#[test]
fn every_page_can_be_followed() {
    std::thread::scope(|scope| {
        let start = |(page, text): (PathBuf, String)| {
            let work = move || {
                follow(&text);
                take_skips()
            };
            std::thread::Builder::new().name(page.display().to_string()).spawn_scoped(scope, work).unwrap()
        };
        let threads: Vec<_> = pages().into_iter().map(start).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("a page cannot be followed")).for_each(skip);
    });
}

/// This repository's own `matrix` target stands for a user's.
#[test]
#[ignore = "it runs cargo on this repository, which replaces the binary that other tests use"]
fn every_cargo_command_works_in_a_clone() {
    let (project, ci) = (Project::new(), std::fs::read_to_string(shipped(".ci/run")).unwrap());
    project.spec("saxpy", stages::small_spec());
    let pages = pages();
    let in_clone = pages.iter().flat_map(|(_, text)| blocks(text)).filter(|block| block.stage == "clone");
    let mut scripts: Vec<_> = in_clone.map(|block| block.body).collect();
    // The binary that is left installed has CUDA.
    scripts.sort_by_key(|script| script.contains("--features cuda"));
    assert!(!scripts.is_empty());
    Ran::of(project.command("python3").args(["-m", "venv", "env"])).exits(0);
    let pip = format!(r#"pip() {{ '{}' "$@"; }}"#, project.path("env/bin/pip").display());
    for script in scripts {
        let is_run_by_ci = |line: &str| ci.lines().any(|own| Some(own) == line.split('#').next().map(str::trim));
        let script = Vec::from_iter(script.lines().filter(|line| !is_run_by_ci(line))).join("\n");
        let mut command = bash(&project, &format!("{CARGO}\n{pip}\n{script}"));
        command.env("MATURIN_PEP517_ARGS", MATURIN_FLAGS).env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
        command.current_dir(shipped("")).env("DEVMATRIX_SPECS", project.path("specs")).env("SPEED_ROUNDS", "1");
        Ran::of(command.env("CARGO_INSTALL_ROOT", project.path("installed"))).exits(0);
    }
    let install = r#"python3 -m venv shared && shared/bin/pip install --no-index "$0"/*manylinux_2_28*.whl"#;
    Ran::of(project.command("bash").args(["-c", install]).arg(shipped("target/wheels"))).exits(0);
    starts_on_the_oldest_glibc(&project, "shared/bin/devmatrix");
    // Each must start whether or not NVIDIA's driver is here, and pass outside the clone.
    for program in ["installed/bin/devmatrix", "env/bin/devmatrix", "shared/bin/devmatrix"] {
        let outside = Project::new();
        let run = |arguments: &[&str]| Ran::of(outside.command(project.path(program)).args(arguments)).exits(0);
        assert!(!run(&["devices"]).says("  cuda:").stdout.contains("--features cuda"));
        run(&["init"]);
        run(&["--api", "host"]).says("11 passed");
    }
    crate::wheel::has_the_package_and_its_plugin(&project.path("shared"));
}

/// `.ci/run` installs glibc 2.28 there. Binding every symbol at the start shows that none is missing.
fn starts_on_the_oldest_glibc(project: &Project, program: &str) {
    let libraries = shipped("target/ci-tools/conda/x86_64-conda-linux-gnu/sysroot/lib64");
    if available("glibc 2.28", libraries.join("libc-2.28.so").exists()) {
        let mut loader = project.command(libraries.join("ld-2.28.so"));
        loader.env("LD_BIND_NOW", "1").arg("--library-path").arg(libraries).args([program, "--version"]);
        Ran::of(&mut loader).exits(0).says(env!("CARGO_PKG_VERSION"));
    }
}
