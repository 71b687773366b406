//! Writes one subtest as a spec.

use super::argument::{Argument, Data, Tolerance};
use super::config::{Result, Section};
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use toml::{Table, Value, toml};

/// Every spec of one piglit file names this file beside it, and so they share a build.
pub const KERNEL_FILE: &str = "kernel.cl";
/// piglit passes a null buffer as the bytes of one pointer.
const LEAST_LOCAL_BYTES: usize = 8;

/// What one parameter is given. An index that is both is one buffer, updated in place.
#[derive(Default)]
struct Parameter {
    input: Option<Argument>,
    output: Option<Argument>,
}

#[derive(Default)]
struct Buffers {
    arrays: Table,
    checks: Vec<Table>,
}

pub fn write(test: &Section, source: &str) -> Result<String> {
    if test.is_true("expect_test_fail") {
        return Err("it expects to fail".into());
    }
    if test.get("global_offset").is_some_and(|offset| offset.split_whitespace().any(|word| word != "0")) {
        return Err("a launch cannot have a global offset".into());
    }
    let kernel = test.get("kernel_name").ok_or("it names no kernel")?;
    let mut buffers = Buffers::default();
    let pass = |(index, parameter): (usize, &Parameter)| buffers.pass(parameter, || is_local(source, kernel, index));
    let arguments: Vec<_> = parameters(test)?.iter().enumerate().map(pass).collect::<Result<_>>()?;
    let (description, requires, options) = (test.get("name").unwrap_or(kernel), requires(test), options(test));
    let launch = launch(test, format!("{kernel}({})", arguments.join(", ")))?;
    let Buffers { arrays, checks } = buffers;
    let mut spec = toml! {
        description = description
        requires = requires
        arrays = arrays
        check = checks
        kernel = { file = KERNEL_FILE, options = options }
        launch = [launch]
    };
    spec.retain(|_, value| *value != Value::Table(Table::new()) && *value != Value::Array(Vec::new()));
    Ok(spec.to_string())
}

fn parameters(test: &Section) -> Result<Vec<Parameter>> {
    let mut parameters = BTreeMap::<usize, Parameter>::new();
    for key in ["arg_in", "arg_out"] {
        for argument in test.all(key).map(Argument::parse) {
            let argument = argument?;
            let parameter = parameters.entry(argument.index).or_default();
            *(if key == "arg_in" { &mut parameter.input } else { &mut parameter.output }) = Some(argument);
        }
    }
    if parameters.values().all(|parameter| parameter.output.is_none()) {
        return Err("it has no output, so it checks nothing".into());
    }
    match (0..parameters.len()).find(|index| !parameters.contains_key(index)) {
        Some(missing) => Err(format!("argument {missing} is missing")),
        None => Ok(parameters.into_values().collect()),
    }
}

impl Buffers {
    /// The argument as a call writes it.
    fn pass(&mut self, parameter: &Parameter, is_local: impl FnOnce() -> bool) -> Result<String> {
        let Parameter { input, output } = parameter;
        let first = input.as_ref().or(output.as_ref()).ok_or("an argument is missing")?;
        let element = first.element;
        match (first.length, &first.data, output) {
            (length, Data::Null, None) if length.is_none() || is_local() => {
                let bytes = length.unwrap_or(1) * element.stride() * element.scalar_size;
                Ok(format!("local({})", bytes.max(LEAST_LOCAL_BYTES)))
            }
            (_, Data::Null, None) => Ok("null".into()),
            (None, Data::Numbers(numbers), None) => Ok(match &numbers[..] {
                [only] => format!("({only}) as {}", element.scalar),
                _ => format!("[{}] as {}", numbers.join(", "), element.scalar),
            }),
            (_, _, Some(output)) if (output.element, output.length) != (element, first.length) => {
                Err(format!("argument {} has one type going in, and another coming out", first.index))
            }
            _ => self.declare(first, parameter),
        }
    }

    fn declare(&mut self, buffer: &Argument, Parameter { input, output }: &Parameter) -> Result<String> {
        let (name, element) = (format!("arg{}", buffer.index), buffer.element);
        let length = buffer.length.ok_or("an output must be a buffer")?;
        let (scalar, count, is_padded) = (element.scalar, length * element.width, element.width == 3);
        let shape = if is_padded { vec![length as i64, 4] } else { vec![count as i64] };
        let mut array = toml! { type = scalar };
        array.insert("shape".into(), shape.into());
        if let Some(input) = input {
            let values = values(input, count)?;
            let init =
                if is_padded { format!("|i, j| if j < 3 {{ {values}[3 * i + j] }} else {{ 0 }}") } else { values };
            array.insert("init".into(), init.into());
        }
        if let Some(output) = output {
            let expect = values(output, count)?;
            let mut answer = toml! { expect = expect };
            answer.extend(tolerance(output).map(|tolerance| ("tolerance".to_owned(), tolerance.into())));
            // A kernel may store anything in a 3-vector's padding, or nothing, so only a check can leave it out.
            if is_padded {
                array.insert("scratch".into(), true.into());
                answer.insert("actual".into(), format!("reshape(after.{name}[.., 0..3], [-1])").into());
                self.checks.push(answer);
            } else {
                array.extend(answer);
            }
        }
        self.arrays.insert(name.clone(), array.into());
        Ok(name)
    }
}

/// An expression for a buffer's `count` numbers.
fn values(buffer: &Argument, count: usize) -> Result<String> {
    let Data::Numbers(numbers) = &buffer.data else { return Err("an output cannot be NULL".into()) };
    let (list, period) = (format!("[{}]", numbers.join(", ")), numbers.len());
    Ok(if period == count { list } else { format!("map(0..{count}, |k| {list}[k % {period}])") })
}

/// piglit's default is 0 ulp, under which the two zeros are equal. A spec's own would be looser.
fn tolerance(output: &Argument) -> Option<Table> {
    match (output.tolerance, output.element.is_float()) {
        (None | Some(Tolerance::Absolute(0.0)), true) => Some(toml! { ulp = 0 }),
        (Some(Tolerance::Ulp(count)), true) => Some(toml! { ulp = count }),
        (None | Some(Tolerance::Absolute(0.0) | Tolerance::Ulp(0.0)), false) => None,
        (Some(Tolerance::Absolute(amount) | Tolerance::Ulp(amount)), _) => Some(toml! { abs = amount }),
    }
}

/// Whether a parameter is a local pointer. Where macros make the kernel's name, any kernel in the file answers for it.
fn is_local(source: &str, kernel: &str, index: usize) -> bool {
    static KERNEL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"kernel\s+void\s+([^(]+)\(([^)]*)\)").unwrap());
    let all: Vec<_> = KERNEL.captures_iter(source).map(|found| found.extract().1).collect();
    let has_own = all.iter().any(|[name, _]| name.trim() == kernel);
    let candidates = all.iter().filter(|[name, _]| !has_own || name.trim() == kernel);
    let mut words = candidates.filter_map(|[_, list]| list.split(',').nth(index)).flat_map(str::split_whitespace);
    words.any(|word| matches!(word, "local" | "__local"))
}

fn launch(test: &Section, call: String) -> Result<Table> {
    let dimensions = test.get("dimensions").unwrap_or("1").parse().map_err(|_| "`dimensions` is not a number")?;
    let mut launch = toml! { call = call };
    // Both default to 1, 1, 1: only NULL leaves the group's size to the driver.
    for (key, own) in [("global_size", "global"), ("local_size", "local")] {
        let given = test.get(key).unwrap_or("1 1 1");
        if !given.eq_ignore_ascii_case("null") {
            let sizes: std::result::Result<Vec<u32>, _> =
                given.split_whitespace().take(dimensions).map(str::parse).collect();
            launch.insert(own.into(), sizes.map_err(|_| format!("`{key}: {given}` is not a size"))?.into());
        }
    }
    Ok(launch)
}

/// piglit asks for the device's own version of the language, within the test's limits. Nearly all report 1.2.
fn options(test: &Section) -> String {
    let limit = |key| test.get(key).and_then(|version| version.parse::<u32>().ok());
    let version = 12.min(limit("clc_version_max").unwrap_or(12)).max(limit("clc_version_min").unwrap_or(0)).max(11);
    let standard = format!("-cl-std=CL{}.{}", version / 10, version % 10);
    test.get("build_options").map_or(standard.clone(), |options| format!("{options} {standard}"))
}

fn requires(test: &Section) -> Table {
    let extensions = test.get("require_device_extensions").map(|names| names.split_whitespace().collect());
    let masks = |key| test.get(key).map(|mask| vec![mask]);
    let keys =
        [("tags", extensions), ("include", masks("device_regex")), ("platform_include", masks("platform_regex"))];
    keys.into_iter().filter_map(|(key, words): (_, Option<Vec<_>>)| Some((key.to_owned(), words?.into()))).collect()
}
