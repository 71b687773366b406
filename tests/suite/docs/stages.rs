//! What the manual's commands need beyond the host: a driver, a tool, or other machines.

use super::excerpts::apply_diff;
use super::following::{Block, bash};
use crate::cuda::{finds_gpu, has_toolkit};
use crate::fleet::cluster::Cluster;
use crate::pytest::{as_if_installed, has_pytest};
use crate::runners::{adb, ssh};
use crate::support::*;
use regex::{NoExpand, Regex};

const EMULATORS: [&str; 6] = [
    "qemu-riscv32-static",
    "qemu-riscv64-static",
    "qemu-aarch64-static",
    "riscv64-unknown-elf-gcc",
    "riscv64-linux-gnu-gcc",
    "aarch64-linux-gnu-gcc",
];
const NODES: &str = "[[device]]\nid = 'node'\narchitecture = 'cpu'\nmatch = { api = 'host' }\n\
                     parameters = { slurm = { partition = 'nightly' } }";

/// In place of the whole library, which takes minutes on a simulator.
pub fn small_spec() -> String {
    elementwise("2 * x", "if (i < n) y[i] = 2 * x[i];") + "[bench]"
}

/// Gives a project the shipped device specs, and the files that the page has shown so far.
fn furnished<'a>(project: &'a Project, earlier: &[Block]) -> &'a Project {
    project.copy_shipped("device_specs");
    earlier.iter().filter_map(|block| Some((block.saved_as?, block.body))).for_each(|(path, body)| {
        project.write(path, body);
    });
    if project.path("specs").exists() { project } else { project.spec("blas/double", small_spec()) }
}

/// Runs a block on the stage that it names, if this machine can set that up.
pub fn perform(stage: &str, earlier: &[Block], script: &str) {
    let passes = |project: &Project| _ = Ran::of(&mut bash(project, script)).exits(0);
    let passes_if = |is_there: bool, project: Project| _ = is_there.then(|| passes(furnished(&project, earlier)));
    match stage {
        "vulkan" => passes_if(has_platform("llvmpipe") && has_program("glslc"), Project::new()),
        "simulator" => passes_if(has_program("oclgrind"), Project::new()),
        "torch" => passes_if(has_torch(), Project::new()),
        "pytest" if has_pytest() => {
            let project = Project::new();
            furnished(&project, earlier);
            let diffs = earlier.iter().filter(|block| block.body.starts_with("--- "));
            diffs.for_each(|diff| apply_diff(&project, diff.body));
            Ran::of(as_if_installed(&mut bash(&project, script))).exits(0);
        }
        "pytest" => {}
        "toolkit" => passes_if(has_toolkit(), Project::new()),
        "emulators" => passes_if(EMULATORS.into_iter().all(has_program), Project::new()),
        "phone" => passes_if(adb::can_run_aarch64(), adb::with_phone("Pixel 6 Pro")),
        "cuda" if finds_gpu() => passes_if(has_program("compute-sanitizer"), Project::new()),
        // With no GPU, each command must get as far as looking for one.
        "cuda" => script.lines().for_each(|line| {
            Ran::of(&mut bash(furnished(&Project::new(), earlier), line)).exits(2).says("  cuda: ");
        }),
        "ssh" => ssh::Machine::start().into_iter().for_each(|machine| {
            let (project, runner) =
                (furnished(&machine.project, earlier), Regex::new("runner =.*\nremote_program =.*"));
            let (spec, own) = (project.read("device_specs/lab.toml"), machine.parameters().join("\n"));
            passes(project.write("device_specs/lab.toml", &*runner.unwrap().replace(&spec, NoExpand(&own))));
        }),
        "slurm" => Cluster::start().into_iter().for_each(|cluster| {
            passes(cluster.project.write("device_specs/nodes.toml", NODES).spec("blas/double", small_spec()));
        }),
        _ => panic!("there is no stage `{stage}`"),
    }
}
