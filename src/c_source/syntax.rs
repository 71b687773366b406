//! Parses kernels with tree-sitter's C and C++ grammars, once all that those do not know is blanked out.

use super::tokens::{COMMENT, QUOTED};
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;
use tree_sitter::{Node, Parser, Tree};

/// These are the portable language's macros, and the qualifiers that OpenCL C and CUDA reserve.
const QUALIFIERS: &str = "KERNEL FUNCTION INLINE GLOBAL_MEM LOCAL_MEM LOCAL_MEM_DECL CONSTANT_MEM CONSTANT_MEM_DECL \
    __kernel __global __local __constant __private __global__ __device__ __host__ __shared__ __constant__ \
    __managed__ __forceinline__ __noinline__ __grid_constant__ __restrict__ __restrict";
/// These go with the parentheses that follow them.
const ATTRIBUTES: &str = "__attribute__ __launch_bounds__ __align__ __cluster_dims__ _Pragma";

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let directive = format!(r"(?m)^[ \t]*#(?:\\\r?\n|{COMMENT}|{QUOTED}|[^\n])*");
    let ignored = format!(r"{COMMENT}|<<<[^;]*?>>>|\\\r?\n");
    Regex::new(&format!("(?<directive>{directive})|(?<ignored>{ignored})|{QUOTED}|[0-9A-Za-z_]+"))
        .expect("the pattern is valid")
});

pub struct Parsed {
    /// This is the text without its comments, directives and qualifiers, and with everything else at its own offset.
    pub code: String,
    pub tree: Tree,
    pub directives: Vec<Range<usize>>,
    pub qualifiers: Vec<Range<usize>>,
}

#[derive(Clone, Copy)]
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
    /// This is true where `int8` is an integer of 8 bits, and not a vector.
    pub has_sized_integers: bool,
    /// This is true where a vector of 3 takes the room of 4.
    pub pads_vectors: bool,
}

impl Dialect {
    pub const C: Self = Self {
        grammar: Grammar::C,
        qualifiers: &[],
        kernel_marks: &[],
        has_sized_integers: false,
        pads_vectors: false,
    };
    pub const CPP: Self = Self { grammar: Grammar::Cpp, ..Self::C };
}

pub fn parse(text: &str, dialect: Dialect) -> Parsed {
    let is_among = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let (mut code, mut directives, mut qualifiers) = (text.as_bytes().to_vec(), Vec::new(), Vec::new());
    for token in TOKEN.captures_iter(text) {
        let (word, range) = (&token[0], token.get_match().range());
        let blank = match () {
            () if token.name("directive").is_some() => {
                directives.push(range.clone());
                range
            }
            () if token.name("ignored").is_some() => range,
            () if is_among(QUALIFIERS, word) || dialect.qualifiers.contains(&word) => {
                qualifiers.push(range.clone());
                range
            }
            () if is_among(ATTRIBUTES, word) => range.start..range.end + parenthesised(&text[range.end..]),
            () => continue,
        };
        code[blank].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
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

/// Lists the identifiers of a text, with their offsets.
pub fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\b[A-Za-z_]\w*").expect("the pattern is valid"));
    WORD.find_iter(text).map(|word| (word.start(), word.as_str()))
}

/// Returns the name that a definition, a declarator or a parameter declares. An operator has none.
pub fn declared_name<'c>(mut node: Node, code: &'c str) -> Option<&'c str> {
    while !matches!(node.kind(), "identifier" | "field_identifier") {
        let is_wrapper = matches!(node.kind(), "reference_declarator" | "parenthesized_declarator");
        let inner = node.child_by_field_name("declarator").or_else(|| node.child_by_field_name("name"));
        node = inner.or_else(|| node.named_child(0).filter(|_| is_wrapper))?;
    }
    Some(&code[node.byte_range()])
}

pub fn is_assigned(node: Node) -> bool {
    let assignment = node.parent().filter(|parent| parent.kind() == "assignment_expression");
    assignment.is_some_and(|assignment| assignment.child_by_field_name("left") == Some(node))
}
