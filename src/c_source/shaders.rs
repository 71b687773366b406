//! Rewrites shaders so that a C++ parser finds their statements and expressions, each at its own offset.

use super::tokens::COMMENT;
use regex::{Captures, Regex};
use std::sync::LazyLock;

fn pattern(text: &str) -> Regex {
    // Comments and directives come first, so that nothing within them is rewritten.
    Regex::new(&format!(r"(?<kept>{COMMENT}|(?m)^[ \t]*#.*)|{text}")).expect("the pattern is valid")
}

static GLSL: LazyLock<Regex> = LazyLock::new(|| {
    let layout = r"\blayout\s*\((?:[^()]|\([^()]*\))*\)";
    pattern(&format!(r"{layout}[^;{{]*(?:\{{[^}}]*\}}[^;]*)?;|\[\[[^\]]*\]\]"))
});

static WGSL_DECLARATIONS: LazyLock<Regex> = LazyLock::new(|| {
    let attribute = r"@\w+(?:\s*\((?:[^()]|\([^()]*\))*\))?";
    let function = r"fn\s+(?<function>\w+)[^{#]*";
    let variable = r"(?:var\s*<[^>]*>\s*|(?:var|let|const|override)\s+)(?<variable>\w+)[^=;]*";
    pattern(&format!(r"{attribute}|\b(?:{function}|{variable}|(?:struct\s+\w+\s*\{{[^}}]*\}}|(?:loop|continuing)\b))"))
});

/// WGSL needs no parentheses around a condition.
static WGSL_CONDITION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:if|while|switch)(?<condition>\s[^{;]*\s)\{"));

fn blank(text: &str) -> String {
    text.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect()
}

fn rewrite(text: &str, pattern: &Regex, change: impl Fn(&Captures) -> String) -> String {
    let replacement = |found: &Captures| if found.name("kept").is_some() { found[0].into() } else { change(found) };
    pattern.replace_all(text, replacement).into_owned()
}

/// Blanks out the declarations that have a `layout`, and the attributes of loops.
pub fn glsl_as_c(text: &str) -> String {
    rewrite(text, &GLSL, |found| blank(&found[0]))
}

/// Turns each declaration into one of a type `T`, with no parameters, and puts conditions in parentheses.
pub fn wgsl_as_c(text: &str) -> String {
    let declared = rewrite(text, &WGSL_DECLARATIONS, |found| {
        let (whole, mut code) = (found.get_match(), blank(&found[0]));
        if let Some(name) = found.name("function").or(found.name("variable")) {
            let (start, end) = (name.start() - whole.start(), name.end() - whole.start());
            code.replace_range(start..end, name.as_str());
            code.replace_range(..1, "T");
            if found.name("function").is_some() && code.len() >= end + 2 {
                code.replace_range(end..end + 1, "(");
                code.replace_range(code.len() - 1.., ")");
            }
        }
        code
    });
    rewrite(&declared, &WGSL_CONDITION, |found| {
        let (mut code, length) = (found[0].to_owned(), found["condition"].len());
        let end = code.len() - 1;
        if code.is_char_boundary(end - length + 1) && code.is_char_boundary(end - 1) {
            code.replace_range(end - length..end - length + 1, "(");
            code.replace_range(end - 1..end, ")");
        }
        code
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wgsl_becomes_c_of_the_same_length() {
        let wgsl = "@compute fn f(@builtin(x) a: u32) -> u32 { let é: u32 = 2; if a < é { return 1; } } // let it be";
        let as_c = "         T  f(                          ){ T   é      = 2; if(a < é){ return 1; } } // let it be";
        assert_eq!(wgsl_as_c(wgsl), as_c);
    }
}
