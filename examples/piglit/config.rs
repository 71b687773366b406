//! Splits a piglit test into its sections and keys, as piglit's `tests/cl/program/program-tester.c` does.

pub type Result<T> = std::result::Result<T, String>;

/// The keys of `[config]` or of one `[test]`, in order.
#[derive(Clone, Default)]
pub struct Section(Vec<(String, String)>);

#[derive(Default)]
pub struct Config {
    pub shared: Section,
    pub tests: Vec<Section>,
    /// What follows `[program source]`.
    pub source: Option<String>,
}

const KEYS: [&str; 17] = [
    "name",
    "clc_version_min",
    "clc_version_max",
    "platform_regex",
    "device_regex",
    "require_device_extensions",
    "need_image_support",
    "program_source_file",
    "build_options",
    "kernel_name",
    "expect_test_fail",
    "dimensions",
    "global_size",
    "local_size",
    "global_offset",
    "arg_in",
    "arg_out",
];

impl Section {
    pub fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    /// A key that is given again overrides itself.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).last()
    }

    pub fn is_true(&self, key: &str) -> bool {
        matches!(self.get(key), Some("true" | "1"))
    }

    /// A test's keys, with those of `[config]` as their defaults.
    pub fn over(&self, shared: &Self) -> Self {
        Self(shared.0.iter().chain(&self.0).cloned().collect())
    }
}

impl Config {
    /// A `.cl` file holds its configuration in a comment.
    pub fn in_comment(source: &str) -> Result<Self> {
        let (before, rest) = source.split_once("/*!").ok_or("it has no /*! … !*/ comment, so it only tests a build")?;
        let (comment, _) = rest.split_once("!*/").ok_or("its /*! comment is never closed")?;
        Self::parse(&("\n".repeat(before.matches('\n').count()) + comment))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut config = Self::default();
        let mut lines = text.lines().zip(1..).peekable();
        while let Some((first, number)) = lines.next() {
            let mut line = without_comment(first).to_owned();
            while line.ends_with('\\') {
                line.pop();
                line.push(' ');
                line.push_str(lines.next().map_or("", |(next, _)| without_comment(next)));
            }
            match (line.as_str(), line.split_once(':')) {
                ("" | "[config]", _) => {}
                ("[test]", _) => config.tests.push(Section::default()),
                ("[program source]", _) => {
                    let source = std::iter::from_fn(|| lines.next_if(|(line, _)| !is_heading(line)));
                    config.source = Some(source.map(|(line, _)| format!("{line}\n")).collect());
                }
                (_, Some((key, value))) if KEYS.contains(&key.trim()) => {
                    let section = config.tests.last_mut().unwrap_or(&mut config.shared);
                    section.0.push((key.trim().into(), value.trim().into()));
                }
                _ => return Err(format!("line {number}: `{line}` has no counterpart in a spec")),
            }
        }
        Ok(config)
    }
}

fn without_comment(line: &str) -> &str {
    line.split_once('#').map_or(line, |(before, _)| before).trim()
}

fn is_heading(line: &str) -> bool {
    matches!(without_comment(line), "[config]" | "[test]")
}
