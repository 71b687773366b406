//! `{ torch = "…" }` as an answer, as an `init` and as an operator's reference, against PyTorch itself.

mod operators;

use crate::support::{HOST, Project, Ran, elementwise, has_torch, python, seeds, shipped};

/// These have Python sum up the errors where the arrays lie, as it does on a GPU.
const RESIDENT: &[&str] = &["--api", "host", "--reference", "device"];
const NORMAL: &str = r#"x = { type = "f32", shape = [64, 96], init = "normal(0, 1)" }"#;
const NARROW: &str = r#"x = { type = "bf16", shape = [64, 96], init = "normal(0, 1)" }"#;

fn with_torch() -> Option<Project> {
    has_torch().then(Project::new)
}

/// Returns a portable kernel's spec whose answer is the table `expect`.
fn portable(expect: &str, body: &str) -> String {
    elementwise("ANSWER", body).replace(r#""ANSWER""#, expect)
}

/// Holds each kernel to its reference, on the host and where the arrays lie. Both are Python, over the array `x` and the
/// names in `functions.py`. Each case is a reference, a kernel and the verdict.
#[track_caller]
fn has_verdicts(x: &str, cases: &[[&str; 3]]) {
    let Some(project) = with_torch() else { return };
    let lambdas = |side: usize| String::from_iter(cases.iter().map(|case| format!("    lambda x: {},\n", case[side])));
    let functions = include_str!("torch/functions.py");
    project.write("specs/references.py", format!("{functions}\nALL = [\n{}]\n", lambdas(0)));
    project
        .write("specs/kernels.py", format!("{functions}\nALL = [\n{}]\nrun = lambda at, x: ALL[at](x)\n", lambdas(1)));
    let launch = "call = 'y = run(at, x)'\nreference = { torch = 'ALL[at](x)', file = 'references.py' }";
    let matrix = format!("at = '0..{}'", cases.len());
    project.spec(
        "all",
        format!("[matrix]\n{matrix}\n[arrays]\n{x}\n[kernel]\nfile = 'kernels.py'\n[[launch]]\n{launch}\n"),
    );
    for (flags, seed) in [HOST, RESIDENT].into_iter().flat_map(|flags| seeds(1).map(move |seed| (flags, seed))) {
        let ran = project.run(&[flags, &["--seed", &seed.to_string()]].concat());
        assert_eq!(ran.tests().count(), cases.len(), "{}", ran.text());
        for test in ran.tests() {
            let [reference, kernel, verdict] = cases[test["case"]["at"].as_u64().unwrap() as usize];
            let found = test["cause"].as_str().or(test["status"].as_str()).unwrap();
            assert_eq!(found, verdict, "{kernel} against {reference}, {flags:?}, seed {seed}: {}", test["message"]);
        }
    }
}

/// `SHARE=1 MOST=4` runs all of PyTorch's operators.
#[test]
fn pytorchs_own_samples_pass_as_their_own_kernels_and_fail_with_one_element_off() {
    let [share, most] =
        [("SHARE", "0.06"), ("MOST", "2")].map(|(name, usual)| std::env::var(name).unwrap_or(usual.into()));
    let Some(project) = with_torch() else { return };
    let project = project.with_env([("SEED", "1"), ("SHARE", &share), ("MOST", &most)]);
    project.write("specs/samples.py", include_str!("torch/samples.py"));
    Ran::of(project.command(python()).arg("specs/samples.py")).exits(0);
    let ran = project.run(HOST);
    let names = |spec: &str, status: &str| {
        let chosen = ran.tests().filter(|test| test["spec"] == spec && test["status"] == status);
        Vec::from_iter(chosen.map(|test| format!("{} {}", test["name"], test["message"])))
    };
    let (passed, caught, missed) =
        (names("right", "passed").len(), names("wrong", "failed").len(), names("wrong", "passed"));
    println!("{passed} pass, and {caught} of {} fail with one element off", caught + missed.len());
    assert_eq!(names("right", "failed"), [""; 0]);
    assert!(passed > 100 && caught > 30 && 99 * missed.len() <= caught, "{missed:#?}");
}

#[test]
fn whatever_pytorch_can_run_is_a_reference() {
    has_verdicts(
        NORMAL,
        &[
            ["2 * x if x.abs().sum().item() > 0 else x", "x + x", "passed"],
            ["x[x > 0].cumsum(0)", "x.masked_select(x > 0).double().cumsum(0).float()", "passed"],
            ["torch.fft.ifft(x).imag", "torch.fft.ifft(x.double()).imag.float()", "passed"],
            ["torch.fft.ifft(x).imag", "-torch.fft.ifft(x).imag", "mismatch"],
            ["torch.fft.fft(x)", "torch.fft.fft(x.double()).cfloat()", "passed"],
            ["torch.fft.fft(x)", "torch.fft.fft(x).conj().clone()", "mismatch"],
            ["torch.linalg.solve(x[:, :64], x)", "(x[:, :64].double().inverse() @ x.double()).float()", "passed"],
            ["x.unsqueeze_(0).mul_(2)", "2 * x[None]", "passed"],
            ["torch.compile(lambda t: t.sin() * 3, backend='eager')(x)", "3 * x.double().sin().float()", "passed"],
            ["descended(x)", "x - 3 * x.cos()", "passed"],
            ["torch.vmap(torch.dot)(x, x)", "(x * x).sum(1)", "passed"],
            ["torch.from_numpy(x.numpy() / 3)", "x * (1 / 3)", "passed"],
            ["sinkhorn(x, 20)", "sinkhorn(x.T.contiguous().T, 20)", "passed"],
            ["sinkhorn(x, 6)", "1.001 * sinkhorn(x, 6)", "mismatch"],
            ["recurrence(x)", "recurrence(x.double()).float()", "passed"],
            ["recurrence(x)", "1.0002 * recurrence(x)", "mismatch"],
            ["x * rotations(x).cos()", "x * rotations(x, by_exp=True).cos()", "passed"],
        ],
    );
}

#[test]
fn a_reference_means_what_it_does_in_its_own_types() {
    has_verdicts(
        NORMAL,
        &[
            ["F.rms_norm(x / 1e3, [96])", "x / 1e3 * (x.square().mean(1, True) / 1e6 + 2**-23).rsqrt()", "passed"],
            ["x * x.element_size() * torch.finfo(x.dtype).eps", "x * 2**-21", "passed"],
            ["x.view(torch.int32) >> 23", "x.view(torch.int32) // 2**23", "passed"],
            ["stored(x, torch.float8_e4m3fn)", "x.to(torch.float8_e4m3fn).float()", "passed"],
            ["stored(x, torch.float8_e4m3fn)", "x.clone()", "mismatch"],
            ["stored(x, torch.bfloat16)", "x.clone()", "mismatch"],
            ["(x / 3).to(torch.float8_e5m2).float()", "(x * (1 / 3)).to(torch.float8_e5m2).float()", "passed"],
            ["(x / 3).to(torch.float8_e5m2).float()", "x / 3", "mismatch"],
            ["x.exp().half().float() @ x.T", "(x * 1.442695041).exp2().half().float() @ x.T", "passed"],
            ["x.T.flip(0)", "x.T.flip(0) * (1 + 2**-23)", "mismatch"],
            ["x.amax(1)", "x.sort().values[:, -1]", "passed"],
        ],
    );
}

#[test]
fn narrow_types_need_no_tolerance() {
    let (early, late) = ("normalised(x).to(x.dtype) * x[0]", "(normalised(x) * x[0]).to(x.dtype)");
    let attention = "F.scaled_dot_product_attention(x[None], x.flip(0)[None] / 4, x.flip(1)[None])[0]";
    let loss = "F.cross_entropy((x @ x.T.flip(0)).float(), torch.arange(64), reduction='none')";
    has_verdicts(
        NARROW,
        &[
            [early, late, "passed"],
            [late, early, "passed"],
            [early, "(normalised(x) * x[0] * 1.02).to(x.dtype)", "mismatch"],
            [attention, "(x @ x.flip(0).T / (4 * 96**0.5)).float().softmax(-1).to(x.dtype) @ x.flip(1)", "passed"],
            [loss, "-(x @ x.T.flip(0)).float().log_softmax(1).diagonal()", "passed"],
        ],
    );
}

#[test]
fn any_tied_index_passes_and_no_other() {
    has_verdicts(
        r#"x = { type = "bf16", shape = [64, 96], init = "integers(0, 9)" }"#,
        &[
            ["x.argmax(1)", "95 - x.flip(1).argmax(1)", "passed"],
            ["x.topk(30).indices[:, 3:].int()", "(95 - x.flip(1).topk(30).indices[:, 3:]).int()", "passed"],
            ["x.softmax(0).argsort(0)", "63 - x.flip(0).argsort(dim=0, stable=True)", "passed"],
            ["x.argsort(stable=True)", "95 - x.flip(1).argsort(stable=True)", "mismatch"],
            ["x.argmax(1)", "x.clamp(max=7).argmax(1)", "mismatch"],
            ["x.topk(2).indices", "x.argmax(1, keepdim=True).repeat(1, 2)", "mismatch"],
            ["x > 4", "x >= 4", "mismatch"],
        ],
    );
}

#[test]
fn a_decision_within_rounding_may_go_either_way() {
    let quantised = "(x.float() * 127 / x.abs().amax(1, True)).round().to(torch.int8)";
    has_verdicts(
        NARROW,
        &[
            [quantised, "(x * (127 / x.abs().amax(1, True))).round().clamp(-127, 127).to(torch.int8)", "passed"],
            [quantised, "(x.float() * 127.6 / x.abs().amax(1, True)).round().int().to(torch.int8)", "mismatch"],
            [quantised, "(x.float() * 127 / x.abs().amax(1, True)).to(torch.int8)", "mismatch"],
            ["(x.float() @ x.float().T.flip(0)).argmax(1)", "(x @ x.T.flip(0)).argmax(1)", "passed"],
            ["routed(x, x.float() @ x[:8].float().T.flip(0))", "routed(x, (x @ x[:8].T.flip(0)).float())", "passed"],
            ["routed(x, x[:, :8])", "1.03 * routed(x, x[:, :8])", "mismatch"],
        ],
    );
}

#[test]
fn a_number_may_reach_the_kernel_as_f32() {
    let Some(project) = with_torch() else { return };
    for (name, beta) in [("right", "0.999f"), ("wrong", "0.99901f")] {
        let body = format!("if (i < n) y[i] = (1 - {beta}) * x[i];");
        project.spec(name, format!("[let]\nbeta = 0.999\n{}", portable(r#"{ torch = "(1 - beta) * x" }"#, &body)));
    }
    let ran = project.run(HOST);
    assert_eq!([ran.verdict("right"), ran.verdict("wrong")], ["passed", "mismatch"]);
}

#[test]
fn an_init_draws_from_pytorchs_distributions() {
    let Some(project) = with_torch() else { return };
    project.spec("random", include_str!("torch/random.toml")).run(HOST).exits(0);
}

#[test]
fn a_transformation_follows_a_reference() {
    let Some(project) = with_torch() else { return };
    for (name, gain) in [("right", "1"), ("wrong", "1.001f")] {
        let spec = portable(r#"{ torch = "x.exp() - 1" }"#, &format!("if (i < n) y[i] = {gain} * (exp(x[i]) - 1);"));
        project.spec(name, format!("{spec}[[connect]]\nstore = 'y'\nto = {{ z = '3 * y' }}\n"));
    }
    let ran = project.run(HOST);
    assert_eq!([ran.verdict("right"), ran.verdict("wrong")], ["passed", "mismatch"], "{}", ran.text());
}

#[test]
fn resident_arrays_keep_their_guard_bands_poison_and_inputs() {
    let Some(project) = with_torch() else { return };
    let cases = [
        ("right", "if (i < n) y[i] = 2 * x[i];", "passed"),
        ("one", "if (i < n) y[i] = (i == 700001 ? 2.001f : 2) * x[i];", "mismatch"),
        ("gap", "if (i < n && i != 700001) y[i] = 2 * x[i];", "unwritten"),
        ("past", "if (i <= n) y[i] = 2 * x[i];", "out-of-bounds"),
        ("input", "if (i < n) { y[i] = 2 * x[i]; if (i == 700001) x[i] = 0; }", "input-modified"),
    ];
    for (name, body, _) in cases {
        let spec = portable(r#"{ torch = "2 * x" }"#, body).replace("[1000]", "[1100001]");
        project.spec(name, spec.replace(r#""uniform(-1, 1)""#, r#"{ torch = "torch.rand(n) + 1" }"#));
    }
    let ran = project.run(RESIDENT).says("y[700001]").says("x[700001]");
    for (name, _, verdict) in cases {
        assert_eq!(ran.verdict(name), verdict, "{}", ran.text());
    }
    assert_eq!(ran.tests().find(|test| test["spec"] == "right").unwrap()["reports"][0]["evaluator"], "device");
}

/// Tensors in cycles would keep gigabytes of a GPU from the next test.
#[test]
fn a_run_frees_its_tensors_with_no_collector() {
    let Some(project) = with_torch() else { return };
    let counted = r#"
import gc, torch, weakref
gc.disable()
earlier = []

def double(x):
    assert all(tensor() is None for tensor in earlier)
    earlier.append(weakref.ref(half := x.exp()))
    open("runs", "a").write(".")
    return torch.stack([half, half]).sum(0)
"#;
    project.write("specs/ref.py", counted);
    project.spec("one", portable(r#"{ torch = "double(x)", file = "ref.py" }"#, "if (i < n) y[i] = 2 * exp(x[i]);"));
    project.run(HOST).exits(0);
    assert_eq!(project.read("runs"), ".....");
}

#[test]
fn a_reference_needs_no_numpy() {
    let Some(project) = with_torch() else { return };
    let project = project.with_env([("PYTHONPATH", "bare")]);
    project.write("bare/sitecustomize.py", "import sys; sys.modules['numpy'] = None");
    project.spec("right", portable(r#"{ torch = "x.exp()" }"#, "if (i < n) y[i] = exp(x[i]);"));
    let ran = project.spec("wrong", portable(r#"{ torch = "x.exp()" }"#, "if (i < n) y[i] = exp2(x[i]);")).run(HOST);
    assert_eq!([ran.verdict("right"), ran.verdict("wrong")], ["passed", "mismatch"], "{}", ran.text());
}

#[test]
fn a_slow_reference_shows_in_a_log() {
    let Some(project) = with_torch() else { return };
    project.write("specs/ref.py", "import time\n\ndef slow(x):\n    time.sleep(12)\n    return x\n");
    project.spec("one", portable(r#"{ torch = "slow(x)", file = "ref.py" }"#, "if (i < n) y[i] = x[i];"));
    project.run(HOST).exits(0).says("running the reference for `y` (1");
}

#[test]
fn an_expression_sees_axes_lets_types_and_its_file() {
    let Some(project) = with_torch() else { return };
    let answer = r#"{ torch = "shifted(x.view(tile), by=step).flatten().to(T) * (kind == 'plain') + ramp", file = "own/ref.py" }"#;
    let lets =
        "[let]\ntile = [10, 100]\nstep = 0.25\nT = 'f32'\nkind = '\"plain\"'\nramp = '(0..n) * 0.5'\nexp = '|a| a'\n";
    let spec = portable(answer, "if (i < n) y[i] = exp(x[i]) + 0.25f + i * 0.5f;");
    project.spec("names", format!("{lets}{spec}"));
    project.write(
        "specs/own/ref.py",
        "\u{feff}from growth import grow\r\ndef shifted(t, by):\r\n    return grow(t) + by\r\n",
    );
    project.write("specs/own/growth.py", "def grow(t):\n    return t.exp()\n");
    project.run(HOST).exits(0);
    project.write("specs/own/growth.py", "def grow(t):\n    return t.cos()\n");
    assert_eq!(project.run(HOST).verdict("names"), "mismatch");
}

#[test]
fn an_init_follows_the_seed() {
    let Some(project) = with_torch() else { return };
    let init = r#"{ torch = "torch.linalg.qr(torch.randn(n, 1))[0][:, 0]" }"#;
    let spec = elementwise("x", "if (i < n) y[i] = x[i] + (i == 0);").replace(r#""uniform(-1, 1)""#, init);
    project.spec("orthogonal", spec);
    let failure =
        |seed| project.run(&[HOST, &["--seed", seed]].concat()).tests().next().unwrap()["message"].to_string();
    let first_line = |seed| failure(seed).split("\\n").take(2).collect::<String>();
    assert_eq!(first_line("1"), first_line("1"));
    assert_ne!(first_line("1"), first_line("2"));
}

#[test]
fn mistakes_show_the_traceback_and_the_place() {
    let Some(project) = with_torch() else { return };
    project.write("specs/ref.py", "def broken(t):\n    return t @ t[:3]\n");
    let cases = [
        ("file", r#"{ torch = "broken(x)", file = "ref.py" }"#, "ref.py\", line 2, in broken"),
        ("name", r#"{ torch = "2 * z" }"#, "NameError: name 'z' is not defined"),
        ("syntax", r#"{ torch = "2 * (x" }"#, "SyntaxError"),
        ("shape", r#"{ torch = "x[1:]" }"#, "this has the shape [999], but the array has [1000]"),
        ("pair", r#"{ torch = "x.sort()" }"#, "pick one part"),
        ("dropout", r#"{ torch = "F.dropout(x)" }"#, "draws random numbers"),
        ("poisson", r#"{ torch = "torch.poisson(x.abs())" }"#, "draws random numbers"),
        ("range", r#"{ torch = "x[torch.arange(n) + 1]" }"#, "index 1000 is out of bounds"),
    ];
    for (name, answer, _) in cases {
        project.spec(name, portable(answer, "if (i < n) y[i] = x[i];"));
    }
    let ran = project.run(HOST);
    for (name, _, words) in cases {
        let message = ran.tests().find(|test| test["spec"] == name).unwrap()["message"].as_str().unwrap_or_default();
        assert_eq!(ran.verdict(name), "spec", "{message}");
        assert!(message.contains(words) && message.contains(&format!("{name}.toml:6")), "{message}");
        assert!(!message.contains("_devmatrix"), "{message}");
    }
}

#[test]
fn check_finds_mistakes_with_no_python() {
    let project = Project::new().with_env([("DEVMATRIX_PYTHON", "/nowhere/python")]);
    let refuses = |spec: String, words| _ = project.spec("one", spec).devmatrix(&["check"]).exits(2).says(words);
    refuses(portable(r#"{ torch = "x", file = "lost.py" }"#, ""), "lost.py");
    refuses(portable(r#"{ torch = "x", files = "ref.py" }"#, ""), "did you mean `file`?");
    refuses(portable(r#"{ troch = "x" }"#, ""), "did you mean `torch`?");
    let circle = elementwise("x", "").replace(r#""uniform(-1, 1)""#, r#"{ torch = "2 * z" }"#);
    refuses(format!("[let]\nz = 'x'\n{circle}"), "depends on itself");
    project.spec("one", portable(r#"{ torch = "x" }"#, "")).devmatrix(&["check"]).exits(0);
    assert_eq!(project.run(HOST).verdict("one"), "ignored");
}

#[test]
fn a_problem_in_the_form_of_kernelbench_converts() {
    let Some(project) = with_torch() else { return };
    project.write("level/7_Small_Net.py", include_str!("torch/problem.py")).write("level/8_Broken.py", "1 / 0\n");
    let mut convert = project.command(python());
    convert.arg("-B").arg(shipped("examples/kernelbench/convert.py"));
    convert.args(["specs", "level", "--gains", "1", "1.001", "--shrink", "5000"]);
    Ran::of(&mut convert).exits(0).says("8_Broken.py: ZeroDivisionError").says("wrote 1 specs");
    let ran = project.run(HOST);
    assert_eq!(ran.verdict("level/007-small-net"), "mismatch passed");
    Ran::of(convert.args(["--shrink", "10"])).exits(0).says("cannot shrink level/7_Small_Net.py to 10 elements");
}
