//! Parses kernels with tree-sitter's C and C++ grammars, once all that those do not know is blanked out.

use super::tokens::{COMMENT, QUOTED, directive_pattern};
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;
use tree_sitter::{Node, Parser, Tree};

/// The portable language's macros, and the qualifiers that OpenCL C and CUDA reserve.
const QUALIFIERS: &str = "KERNEL FUNCTION INLINE GLOBAL_MEM LOCAL_MEM LOCAL_MEM_DECL CONSTANT_MEM CONSTANT_MEM_DECL \
    __kernel __global __local __constant __private __read_only __write_only \
    __global__ __device__ __host__ __shared__ __constant__ \
    __managed__ __forceinline__ __noinline__ __grid_constant__ __restrict__ __restrict";
/// These go with the parentheses that follow them.
const ATTRIBUTES: &str = "__attribute__ __launch_bounds__ __align__ __cluster_dims__ _Pragma";

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let directive = directive_pattern();
    let ignored = format!(r"{COMMENT}|<<<[^;]*?>>>|\\\r?\n");
    Regex::new(&format!("(?<directive>{directive})|(?<ignored>{ignored})|{QUOTED}|[0-9A-Za-z_]+"))
        .expect("the pattern is valid")
});

pub struct Parsed {
    /// The text without its comments, directives and qualifiers, and with everything else at its own offset.
    pub code: String,
    pub tree: Tree,
    pub directives: Vec<Range<usize>>,
    pub qualifiers: Vec<Range<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Grammar {
    C,
    Cpp,
}

/// What sets one language of the C family apart from the others.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub grammar: Grammar,
    /// These words are qualifiers here, and ordinary names in other dialects.
    pub qualifiers: &'static [&'static str],
    /// Any of these marks a function as a kernel. With none, each function with external linkage is one.
    pub kernel_marks: &'static [&'static str],
    /// A device runs only the functions that have one of these. With none, it can run any.
    pub device_marks: &'static [&'static str],
    /// The language's compilers define these macros, each as `NAME` or `NAME=VALUE`.
    pub predefined: &'static [&'static str],
    /// A vector of 3 takes the room of 4.
    pub pads_vectors: bool,
    /// Only a truth value can be a condition.
    pub has_strict_conditions: bool,
    /// Rewrites what the grammar would not parse, and keeps all else at its offset.
    pub as_c: fn(&str) -> String,
}

impl Dialect {
    pub const C: Self = Self {
        grammar: Grammar::C,
        qualifiers: &[],
        kernel_marks: &[],
        device_marks: &[],
        predefined: &[],
        pads_vectors: false,
        has_strict_conditions: false,
        as_c: str::to_owned,
    };
    pub const CPP: Self = Self { grammar: Grammar::Cpp, ..Self::C };

    /// Tells whether a word of a declaration leaves its type's size and kind as they are.
    pub fn is_qualifier(&self, word: &str) -> bool {
        is_among("const volatile restrict register", word) || self.is_own_qualifier(word)
    }

    /// Tells whether a word is a qualifier that the grammars do not know.
    fn is_own_qualifier(&self, word: &str) -> bool {
        is_among(QUALIFIERS, word) || self.qualifiers.contains(&word)
    }

    /// Tells whether no device can run a function that has this head. One that is `constexpr` may run anywhere.
    pub fn is_for_host(&self, head: &str) -> bool {
        let is_mark = |word| word == "constexpr" || self.device_marks.contains(&word);
        !self.device_marks.is_empty() && !words(head).any(|(_, word)| is_mark(word))
    }
}

impl Parsed {
    /// Returns what stands before a function's name in `text`, with the qualifiers that the parser never saw.
    pub fn head<'t>(&self, function: Node, text: &'t str) -> &'t str {
        let name = function.child_by_field_name("declarator").unwrap_or(function).start_byte();
        let after_previous = self.code[..function.start_byte()].rfind([';', '{', '}']).map_or(0, |end| end + 1);
        let first_word = name - self.code[after_previous..name].trim_start().len();
        let blanked = self.qualifiers.iter().map(|at| at.start).find(|&start| start >= after_previous);
        &text[blanked.map_or(first_word, |start| start.min(first_word))..name]
    }
}

pub fn parse(text: &str, dialect: Dialect) -> Parsed {
    let text = &(dialect.as_c)(text);
    let (mut code, mut directives, mut qualifiers) = (text.as_bytes().to_vec(), Vec::new(), Vec::new());
    for token in TOKEN.captures_iter(text) {
        let (word, range) = (&token[0], token.get_match().range());
        let blank = match () {
            () if token.name("directive").is_some() => {
                directives.push(range.clone());
                range
            }
            () if token.name("ignored").is_some() => range,
            () if dialect.is_own_qualifier(word) => {
                qualifiers.push(range.clone());
                range
            }
            () if is_among(ATTRIBUTES, word) => {
                qualifiers.push(range.clone());
                range.start..range.end + parenthesised(&text[range.end..])
            }
            () => continue,
        };
        blank_out(&mut code[blank]);
    }
    for branch in clashing_branches(text, &code, &directives) {
        blank_out(&mut code[branch]);
    }
    let grammar = match dialect.grammar {
        Grammar::C => tree_sitter_c::LANGUAGE,
        Grammar::Cpp => tree_sitter_cpp::LANGUAGE,
    };
    let mut parser = Parser::new();
    parser.set_language(&grammar.into()).expect("the grammar suits this version of tree-sitter");
    let tree = parser.parse(&code, None).expect("a parser that has a grammar gives a tree");
    Parsed { code: String::from_utf8_lossy(&code).into_owned(), tree, directives, qualifiers }
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn blank_out(code: &mut [u8]) {
    code.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
}

/// Lists the later branches of each `#if` whose first holds only a part of something, such as a function's head. Those
/// parts would not parse one after another.
fn clashing_branches(text: &str, code: &[u8], directives: &[Range<usize>]) -> Vec<Range<usize>> {
    let is_partial = |branch: &[u8]| {
        let count = |wanted: u8| branch.iter().filter(|&&byte| byte == wanted).count();
        count(b'{') != count(b'}') || count(b'(') != count(b')') || branch.trim_ascii_end().ends_with(b")")
    };
    // Each open `#if` has the start of its first branch, and its end once that is known.
    let (mut open, mut clashing) = (Vec::<(usize, Option<usize>)>::new(), Vec::new());
    for directive in directives {
        match (words(&text[directive.clone()]).next().map(|(_, word)| word), open.last_mut()) {
            (Some("if" | "ifdef" | "ifndef"), _) => open.push((directive.end, None)),
            (Some("elif" | "else"), Some((_, end))) => _ = end.get_or_insert(directive.start),
            (Some("endif"), _) => {
                if let Some((start, Some(end))) = open.pop()
                    && is_partial(&code[start..end])
                {
                    clashing.push(end..directive.start);
                }
            }
            _ => {}
        }
    }
    clashing
}

/// Returns the length of the balanced parentheses that the text starts with, or else 0.
fn parenthesised(text: &str) -> usize {
    let mut depth = 0;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'(' => depth += 1,
            b')' if depth == 1 => return at + 1,
            b')' if depth > 1 => depth -= 1,
            _ if depth == 0 && !byte.is_ascii_whitespace() => break,
            _ => {}
        }
    }
    0
}

/// Visits the nodes under `root` in the order of the text. `enters` says whether to go inside one.
pub fn walk<'t>(root: Node<'t>, mut enters: impl FnMut(Node<'t>) -> bool) {
    let mut cursor = root.walk();
    loop {
        if enters(cursor.node()) && cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
        }
    }
}

pub fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

/// Lists the identifiers of a text, with their offsets.
pub fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\b[A-Za-z_]\w*").expect("the pattern is valid"));
    WORD.find_iter(text).map(|word| (word.start(), word.as_str()))
}

/// Returns the name that a definition, a declarator or a parameter declares. An operator has none.
pub fn declared_name<'c>(mut node: Node, code: &'c str) -> Option<&'c str> {
    while !matches!(node.kind(), "identifier" | "field_identifier" | "type_identifier" | "primitive_type") {
        let is_wrapper =
            matches!(node.kind(), "reference_declarator" | "parenthesized_declarator" | "variadic_declarator");
        let inner = node.child_by_field_name("declarator").or_else(|| node.child_by_field_name("name"));
        node = inner.or_else(|| node.named_child(0).filter(|_| is_wrapper))?;
    }
    Some(&code[node.byte_range()])
}

pub fn is_assigned(node: Node) -> bool {
    let assignment = node.parent().filter(|parent| parent.kind() == "assignment_expression");
    assignment.is_some_and(|assignment| assignment.child_by_field_name("left") == Some(node))
}
