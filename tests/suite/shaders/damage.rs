//! SPIR-V files that are cut short or corrupt.

use super::tools::with_file;
use super::{glsl_source, project};
use crate::support::*;

const CALL: &str = "call = 'main(x, y, n = n, gains = [1, 2], turn = [1, 0, 0, 1])'\nglobal = ['n']";

/// It has each kind of thing that is read from a module.
fn module(project: &Project) -> Vec<u32> {
    let declarations = "layout(constant_id = 0) const uint SIZE = 32;
        layout(binding = 2) uniform Params { float gains[2]; mat2 turn; };
        shared vec2 own[2 * SIZE];
        float twice(float value) { return gains[1] * value; }";
    let body = "for (uint at = 0; at < 2; at++) own[i % 64][at] = turn[0][at];
        switch (i / n) { case 0: y[i] = twice(x[i % x.length()]) * own[i % 64].x; }";
    project.write("whole.comp", glsl_source(declarations, body));
    Ran::of(project.command("glslc").args(["whole.comp", "-o", "whole.spv"])).exits(0);
    bytemuck::pod_collect_to_vec(&std::fs::read(project.path("whole.spv")).unwrap())
}

fn check(project: &Project, modules: impl Iterator<Item = Vec<u32>>) -> Ran {
    for (number, words) in modules.enumerate() {
        project.write(&format!("{number}.spv"), bytemuck::cast_slice::<_, u8>(&words));
        project.spec(&format!("s{number}"), with_file(&format!("{number}.spv"), CALL));
    }
    let ran = project.devmatrix(&["check", "--cache-dir", "cache"]);
    assert!(!ran.text().contains("panicked"), "{}", ran.text());
    ran
}

#[test]
fn a_module_that_is_cut_anywhere_is_refused_by_name() {
    let Some(project) = project() else { return };
    let whole = module(&project);
    check(&project, [whole.clone()].into_iter()).exits(0);
    let text = check(&project, (0..whole.len()).map(|length| whole[..length].to_vec())).exits(2).text();
    for length in 0..whole.len() {
        assert!(text.contains(&format!("{length}.spv: error: ")), "{length} words:\n{text}");
    }
}

#[test]
fn no_corrupt_word_causes_a_panic() {
    let Some(project) = project() else { return };
    let whole = module(&project);
    let corrupt = |seed| {
        let (mut random, mut words) = (fastrand::Rng::with_seed(seed), whole.clone());
        for _ in 0..random.usize(1..3) {
            let (at, other) = (random.usize(..words.len()), whole[random.usize(..whole.len())]);
            let choices = [other, random.u32(..64), u32::MAX - random.u32(..8), words[at] ^ 1 << random.u32(..32)];
            words[at] = choices[random.usize(..choices.len())];
        }
        words
    };
    check(&project, seeds(1000).map(corrupt)).exits(2);
}
