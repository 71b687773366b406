//! `devmatrix init KERNEL_FILE`.

use super::manifest;
use crate::cuda::has_toolkit;
use crate::support::{HOST, POCL, Project, has_platform, has_program};

/// Replaces each `TODO` of a draft, in order.
pub fn fill(project: &Project, spec: &str, answers: &[&str]) {
    let draft = project.read(&format!("specs/{spec}.toml"));
    assert_eq!(draft.matches("\"TODO\"").count(), answers.len(), "{draft}");
    let filled = answers.iter().fold(draft, |text, answer| text.replacen("\"TODO\"", &format!("'{answer}'"), 1));
    project.spec(spec, filled);
}

/// Lists a draft's arrays, each with `<` where it has `init` and `>` where it has `expect`.
pub fn roles(project: &Project, spec: &str) -> String {
    let describe = |(name, array): (&String, &toml::Value)| {
        let mark = |key, mark| if array.get(key).is_some() { mark } else { "" };
        format!("{name}{}{}", mark("init", "<"), mark("expect", ">"))
    };
    let draft = manifest(project, &format!("specs/{spec}.toml"));
    Vec::from_iter(draft["arrays"].as_table().unwrap().iter().map(describe)).join(" ")
}

#[test]
fn a_draft_fails_until_its_answer_is_given() {
    let portable = "KERNEL void scale(uint n, T a, GLOBAL_MEM const T *in, GLOBAL_MEM T *out) {
        uint i = get_global_id(0);
        if (i < n) out[i] = a * in[i];
    }";
    let c = "typedef double real;
        static real same(real x) { return x; }
        void scale(real *out, const real in[], float a, unsigned long count) {
            for (unsigned long i = 0; i < count; i++) out[i] = a * same(in[i]);
        }";
    let cpp = "namespace maths { template <class T> void scale(T a, const T *__restrict__ in, T *out, int len) {
        for (int i = 0; i < len; i++) out[i] = a * in[i];
    } }";
    for (file, source) in [("src/scale.kernel", portable), ("scale.c", c), ("my code/scale.cpp", cpp)] {
        if file.ends_with(".cpp") && !has_program("c++") {
            continue;
        }
        let project = Project::new();
        project.write(file, source).devmatrix(&["init", file]).exits(0).says("TODO");
        assert_eq!(project.run(HOST).exits(101).says("TODO").verdict("scale"), "spec");
        let filled = project.read("specs/scale.toml").replace("\"TODO\"", "\"a * in_\"");
        project.spec("scale", &filled).devmatrix(&["init", file]).exits(0).says("kept");
        assert_eq!(project.run(HOST).exits(0).verdict("scale"), "passed", "{filled}");
    }
}

#[test]
fn each_kernel_of_a_cuda_or_opencl_file_gets_a_draft() {
    let cuda = "__device__ float helper(float x) { return x; }
        extern \"C\" __global__ void __launch_bounds__(256) add(int n, const float4 *x, float *y) { y[0] += x[0].x; }
        template <typename T, int block> static __global__ void fill(T *y) { *y = block; }
        int main() { fill<float, 2><<<1, 2>>>(0); }";
    let opencl = "kernel void sum(constant uchar *x, global long *y, local int *room) { y[0] = x[0]; }";
    let project = Project::new();
    project
        .write("two.cu", cuda)
        .write("sum.cl", opencl)
        .write("none.cl", "float f() { return 1; }")
        .write("k.txt", "");
    ["two.cu", "sum.cl"].iter().for_each(|file| _ = project.devmatrix(&["init", file]).exits(0));
    let [add, fill, sum] = ["two/add", "two/fill", "sum"].map(|name| manifest(&project, &format!("specs/{name}.toml")));
    assert_eq!(std::fs::read_dir(project.path("specs/two")).unwrap().count(), 2);
    assert_eq!(
        [&add, &fill, &sum].map(|spec| spec["launch"][0]["call"].as_str().unwrap()),
        ["add(n as i32, x, y)", "fill<T, block>(y)", "sum(x, y, local(64 * size_of(i32)))"]
    );
    let keys = |array: &toml::Value| ["init", "expect"].map(|key| array.get(key).is_some());
    let arrays = [&add["arrays"]["x"], &add["arrays"]["y"], &fill["arrays"]["y"]];
    assert_eq!(arrays.map(keys), [[true, false], [true, true], [true, true]]);
    assert_eq!(add["arrays"]["x"]["shape"].to_string(), "[\"n\", 4]");
    project.devmatrix(&["init", "none.cl"]).exits(2).says("no opencl kernel");
    project.devmatrix(&["init", "k.txt"]).exits(2).says(".kernel");
    project.devmatrix(&["init", "absent.cu"]).exits(2).says("cannot read absent.cu");
}

#[test]
fn macros_headers_and_conditions_are_read_as_the_compiler_reads_them() {
    let source = "#include <stdint.h>
        #include \"types.h\"
        #ifdef WIDE
        API void scale(const double *MY_RESTRICT x, double *MY_RESTRICT y, int32_t n) {
        #else
        API void scale(const real *MY_RESTRICT x, real *MY_RESTRICT y, uint_fast16_t n) {
        #endif
            for (int i = 0; i < n && i < INT32_MAX; i++) y[i] = factor * x[i];
        }";
    let header = "#define MY_RESTRICT restrict\n#define API __attribute__((noinline))\ntypedef float real;\n";
    let drafts: [(&[&str], &[&str], &str); 2] =
        [(&[], &["3", "3 * x"], "f32"), (&["-D", "WIDE", "-Dfactor=4"], &["4 * x"], "f64")];
    for (flags, answers, element) in drafts {
        let project = Project::new();
        project.write("src/ops/scale.c", source).write("include/types.h", header);
        project.devmatrix(&[&["init", "src/ops/scale.c"], flags].concat()).exits(0);
        assert_eq!(manifest(&project, "specs/scale.toml")["arrays"]["y"]["type"].as_str(), Some(element));
        fill(&project, "scale", answers);
        project.run(HOST).exits(0).says("3 passed");
    }
}

#[test]
fn with_no_compiler_types_are_told_from_their_names() {
    let source = "typedef unsigned short bits;
        struct block { float scale; char items[4]; };
        __attribute__((reqd_work_group_size(16, 1, 1)))
        kernel void unpack(ulong offset, int n, float3 shifts, global const bits *x, global float *y) {
            if (get_global_id(0) < n) y[get_global_id(0)] = x[get_global_id(0) + offset] + shifts.z;
        }
        kernel void blocks(global const struct block *x, global void *y) {}";
    let project = Project::new();
    project.write("k.cl", source).devmatrix(&["init", "k.cl"]).exits(0);
    assert_eq!(project.read("specs/k/blocks.toml").matches("type = \"TODO\"").count(), 2);
    assert!(project.read("specs/k/unpack.toml").contains("local = [16]"));
    fill(&project, "k/unpack", &["x + 1.5"]);
    if has_platform("Portable") {
        project.run(&[POCL, &["unpack"]].concat()).exits(0).says("3 passed");
    }
}

#[test]
fn the_compiler_tells_what_a_typedef_hides() {
    let source = "#include <stdbool.h>
        typedef float *Row;
        struct Range { int first, count; };
        void run(Row y, const bool keeps[], const float **extra) { for (int i = 0; i < 256; i++) y[i] = keeps[i] * extra[0][i]; }
        void other(struct Range range, float *y) {}";
    let project = Project::new();
    project.write("k.c", source).devmatrix(&["init", "k.c"]).exits(0);
    assert_eq!(roles(&project, "k/run"), "y<> keeps< extra<");
    assert!(
        project.read("specs/k/other.toml").contains("range = \"TODO\"  # struct Range range, whose type has 8 bytes")
    );
    fill(&project, "k/run", &["(keeps as f32) * extra"]);
    project.run(&[HOST, &["n=256"]].concat()).says("1 passed");
}

#[test]
fn files_with_one_stem_get_a_draft_each() {
    let project = Project::new();
    for file in ["x.c", "x.cl", "other/x.cl"] {
        project.write(file, format!("{} void run(float y[]) {{}}", if file == "x.c" { "" } else { "kernel" }));
    }
    project.devmatrix(&["init", "x.c"]).exits(0).says("created  specs/x.toml");
    project.devmatrix(&["init", "x.cl"]).exits(0).says("created  specs/x-cl.toml");
    project.devmatrix(&["init", "x.cl"]).exits(0).says("kept     specs/x-cl.toml");
    project.devmatrix(&["init", "other/x.cl"]).exits(2).says("are for other files");
}

#[test]
fn a_shaders_local_is_its_constants_default() {
    let glsl = "#version 450
        layout(constant_id = 0) const uint GROUP = 128;
        layout(local_size_x_id = 0) in;
        layout(binding = 0) writeonly buffer Y { uint y[]; };
        void main() { y[gl_GlobalInvocationID.x] = GROUP; }";
    let wgsl = "override side: u32 = 32;
        @group(0) @binding(0) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(side) fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = side; }";
    let project = Project::new();
    project.write("x.wgsl", wgsl).devmatrix(&["init", "x.wgsl"]).exits(0);
    assert!(project.read("specs/x.toml").contains("local = [32]"));
    if has_program("glslangValidator") {
        project.write("x.comp", glsl).devmatrix(&["init", "x.comp"]).exits(0);
        assert!(project.read("specs/x-comp.toml").contains("local = [128]"));
    }
}

#[test]
fn a_cuda_draft_has_its_macros_shared_memory_and_the_compilers_types() {
    if !has_toolkit() {
        return;
    }
    let source = "template <class T> struct Wide { using Type = float4; };
        namespace demo {
        constexpr int TAPS = 2 * 4;
        __constant__ float taps[TAPS + 1], unused[3];
        __constant__ float fixed[1] = {2};
        template <class T, bool FLIPS, int STEP = 2> __global__ void blur(typename Wide<T>::Type *y) {
            extern __shared__ float row[];
            y[threadIdx.x].x = row[0] + taps[WIDTH] * fixed[0] + SHIFT;
        } }";
    let project = Project::new();
    project
        .write("blur.cu", source)
        .devmatrix(&["init", "blur.cu", "-DWIDTH=3"])
        .exits(0)
        .says("an array with `symbol`");
    let draft = manifest(&project, "specs/blur.toml");
    assert_eq!(roles(&project, "blur"), "y<>");
    assert_eq!(draft["arrays"]["y"]["shape"].to_string(), "[\"n\", 4]");
    fill(&project, "blur", &["2", "1", "256"]);
    project.devmatrix(&["check", "--cuda-arch", "sm_90"]).exits(0).says("2 builds");
}

#[test]
fn what_is_left_out_is_named_and_odd_names_make_valid_specs() {
    let source = "#include \"absent.h\"
        #ifndef TILE
        #error TILE must be defined
        #endif
        enum Circle : Circle {};
        struct Tree { Tree *left, *right; };
        __global__ void circular(Circle circle, Tree *tree) {}
        #ifdef FANCY
        __global__ void hidden(float *y) {}
        #endif
        __global__ void twin(float *y) {}
        __global__ void twin(int *y) {}
        template <class... Ts> __global__ void many(Ts... all) {}
        __global__ void odd(float *LOST_RESTRICT as, const float *as_, int, int, float f32 /* \u{7} \"\n */,
                            float *été, float *a$b) { *as = 1; }";
    let project = Project::new();
    let ran = project.write("it's \"odd\".cu", format!("\u{feff}{}", source.replace('\n', "\r\n")));
    let ran = ran.devmatrix(&["init", "it's \"odd\".cu"]).exits(0).says("absent.h").says("TILE must be defined");
    ran.says("`hidden` has no draft: an #if").says("`twin` has no draft: it is overloaded").says("`many` has no draft");
    assert_eq!(roles(&project, "it's \"odd\"/circular"), "tree<>");
    fill(&project, "it's \"odd\"/odd", &["1", "1", "1", "1"]);
    project.devmatrix(&["check", "/odd"]).exits(0);
}

#[test]
fn a_raw_string_is_drafted_without_the_qualifiers_that_a_missing_header_defines() {
    let source = r#"// The host program includes this file.
        R"(
        #include "absent.h"
        LIB_DEVICE LIB_INLINE static float twice(float x) { return 2 * x; }
        kernel void first(int n, global const float *x, global float *y) { y[n] = twice(x[n]); }
        )""#;
    let project = Project::new();
    project.write("first.cl", source).devmatrix(&["init", "first.cl"]).exits(0).says("absent.h");
    assert_eq!(roles(&project, "first"), "x< y<>");
    assert!(!project.read("specs/first.toml").contains("LIB_"));
}
