//! Random expressions. `SEEDS=100` runs more of them.

use super::{agreement, all_pass, spec};
use crate::support::{BINARY, HOST, Project, Ran, seeds};
use fastrand::Rng;

const LEAVES: &str = "x m f z w n T q4 early x m f 0 1 2 3 -1 0.5 2.0 nan inf true false 255u8 1e300 [] i j \"a\" \
    (1<<70) (0..3) (2..0) w.qs edges() device.warp_size";
/// Each `#` is another expression.
const FORMS: &str = "(#+#) (#-#) (#*#) (#/#) (#%#) (#<<#) (#>>#) (#&#) (#^#) (#<#) (#==#) (#>#&&#>#) (#||#) -# !# \
    (#~as~u8) (#~as~i64) (#~as~f16) (#~as~c64) #[#] #[#,#] x[#..#] m[..,#..] #[..=#] #.re [#,#] [#] (#%4..#%9) \
    if~#>#{#}else{#} if~i>1{#}else{#} sum(#) max(#) mean(#) all(#) argmax(#) argsort(#) cumprod(#) to_bits(#) from_bits(f16,#) \
    permutation(#) fmin(#,axis=[#,0]) product(#) count(#) min(#,#) sum(#,axis=#) sum(#,|j|#) \
    max(#,axis=0,keepdims=true) sum(0..i,|j|#) min(0..3,|i|#) map(#,|j|#) map(0..2,|i|#) matmul(#,#) transpose(#) \
    reshape(#,[#,-1]) roll(#,#) sort(#) cumsum(#) fft(#) ifft(#,#) ntt(#) ntt(#,#,#) len(#) abs(#) exp(#) floor(#) \
    tan(#) pow(#,#) fmod(#,#) complex(#,#) conj(#) popcount(#) div_ceil(#,#) mulmod(#,#,#) powmod(#,#,#) size_of(#) \
    uniform(#,#) normal(#,#) integers(#,#) twice(#) clamp(#,#,#)";
const SCRAPS: &str = "( ) [ ] { } , . .. ..= | || = as if else \" // é 0x 1e _ \\ \u{202e} : ; ** -";

fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap()
}

fn grown(rng: &mut Rng, depth: usize) -> String {
    if depth == 0 || rng.u8(..5) == 0 {
        return pick(rng, LEAVES).into();
    }
    let form = pick(rng, FORMS);
    let part = |letter| match letter {
        '#' => grown(rng, depth - 1),
        '~' => " ".into(),
        letter => letter.to_string(),
    };
    form.chars().map(part).collect()
}

fn damaged(rng: &mut Rng, text: &str) -> String {
    let mut letters: Vec<_> = text.chars().collect();
    for _ in 0..rng.usize(1..4) {
        let from = rng.usize(..=letters.len());
        let to = letters.len().min(from + rng.usize(..3));
        letters.splice(from..to, pick(rng, SCRAPS).chars().take(rng.usize(..4)));
    }
    String::from_iter(letters)
}

#[test]
fn no_text_makes_the_front_end_panic_or_hang() {
    const COUNT: usize = 600;
    for seed in seeds(2) {
        let (project, mut rng) = (Project::new(), Rng::with_seed(seed));
        for at in 0..COUNT {
            let text = grown(&mut rng, 1 + at % 4);
            let text = if at % 5 == 0 { damaged(&mut rng, &text) } else { text };
            let whole = ["|i| sum(re(#))", "|i| count(#)", "#"][at % 3].replace('#', &text);
            let arrays = format!("out = {{ type = 'f32', shape = [12], init = '{whole}', expect = '{whole}' }}");
            project.spec(&format!("s{at}"), spec(&arrays).replace("[let]\n", "[let]\ni = 1\nj = 2\n"));
        }
        let within_time =
            |arguments: &[&str]| Ran::of(project.command("timeout").args(["900", BINARY]).args(arguments));
        let checked = within_time(&["check"]).exits(2);
        let ran = within_time(&[&["run", "--results", "results.jsonl"], HOST].concat()).exits(101);
        let ran = Ran { records: project.records("results.jsonl"), ..ran };
        if let Some(test) = ran.tests().find(|test| test["cause"] == "crash" || test["cause"] == "timeout") {
            let text = project.read(&format!("specs/{}.toml", test["spec"].as_str().unwrap()));
            panic!("seed {seed}: {}\n{}", text.lines().last().unwrap(), test["message"]);
        }
        assert!(!(checked.text() + &ran.text()).contains("panicked"), "seed {seed}: {}{}", checked.stderr, ran.stderr);
        assert_eq!(ran.tests().count(), COUNT);
        let evaluated = ran.tests().filter(|test| test["status"] == "passed").count();
        assert!(evaluated > COUNT / 10, "only {evaluated} expressions got as far as a value");
    }
}

/// An integer expression, as text and as a plain function of the indices in view.
struct Model {
    text: String,
    value: Evaluate,
}

type Evaluate = Box<dyn Fn(&mut Vec<i64>) -> i64>;

impl Model {
    fn new(text: String, value: impl Fn(&mut Vec<i64>) -> i64 + 'static) -> Self {
        Self { text, value: Box::new(value) }
    }

    /// Every value is less than 1000 in size. `indices` are in view, as `i0`, `i1` and so on.
    fn grown(rng: &mut Rng, depth: usize, indices: usize) -> Self {
        let (index, number) = (rng.usize(..indices), rng.i64(2..40));
        if depth == 0 {
            return match rng.u8(..4) {
                0 => Self::new(number.to_string(), move |_| number),
                _ => Self::new(format!("(i{index} % {number})"), move |at| at[index] % number),
            };
        }
        let form = rng.u8(..9);
        let Self { text: a, value: first } = Self::grown(rng, depth - 1, indices);
        let Self { text: b, value: second } = Self::grown(rng, depth - 1, indices + usize::from(form > 5));
        match form {
            0 => Self::new(format!("(({a} - {b}) % 1000)"), move |at| (first(at) - second(at)) % 1000),
            1 => Self::new(format!("(({a} * {b}) as i8)"), move |at| i64::from((first(at) * second(at)) as i8)),
            2 => Self::new(format!("(if {b} == 0 {{ 7 }} else {{ {a} / {b} }})"), move |at| {
                first(at).checked_div(second(at)).unwrap_or(7)
            }),
            3 => Self::new(format!("(if {a} >= 0 && {a} < n {{ x[{a}] }} else {{ {b} }})"), move |at| {
                [3, -1, 4, 1, -5, 9].get(first(at) as usize).copied().unwrap_or_else(|| second(at))
            }),
            4 | 5 => Self::new(format!("(if i{index} % {number} < 2 {{ {a} }} else {{ {b} }})"), move |at| {
                if at[index] % number < 2 { first(at) } else { second(at) }
            }),
            _ => {
                // Now and then a fold is long enough to be taken a block of terms at a time.
                let least = if depth == 1 && rng.u8(..4) == 0 { 130 } else { 0 };
                let (range, is_sum) = (format!("0..{least} + {a} % 5, |i{indices}| {b}"), form < 8);
                let text = match is_sum {
                    true => format!("(sum({range}) % 1000)"),
                    false => format!("(if {least} + {a} % 5 > 0 {{ max({range}) }} else {{ 0 }})"),
                };
                Self::new(text, move |at| {
                    let terms = (0..least + first(at) % 5).map(|step| second(&mut [&at[..], &[step]].concat()));
                    if is_sum { terms.sum::<i64>() % 1000 } else { terms.max().unwrap_or(0) }
                })
            }
        }
    }
}

#[test]
fn nested_branches_and_ragged_folds_agree_with_a_plain_interpreter() {
    for seed in seeds(2) {
        let mut rng = Rng::with_seed(seed);
        let case = |at: usize| {
            let ([rows, columns], model) = ([[1, 5], [7, 9], [3, 60], [1, 1100]][at % 4], Model::grown(&mut rng, 4, 2));
            let value = |flat: usize| (model.value)(&mut vec![(flat / columns) as i64, (flat % columns) as i64]);
            let (text, values) = (format!("|i0, i1| {}", model.text), (0..rows * columns).map(value));
            let spec = agreement(&text, "i64", &[rows, columns], &format!("{:?}", Vec::from_iter(values)));
            (format!("seed {seed}: {text}"), spec)
        };
        all_pass((0..60).map(case).collect());
    }
}
