//! Rewrites a kernel's uses of its connected pointers, and keeps every line at its number.
//! Such a parameter loses its name, so a use that is hidden in a macro fails to build, and cannot go round the
//! transformation.

use crate::c_source::{Tokens, is_word};
use std::ops::Range;

const UPDATES: [&str; 12] = ["+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"];

/// A parameter whose argument is connected.
pub struct Pointer {
    pub position: usize,
    /// An element has so many bytes.
    pub size: usize,
    /// These functions stand in for its accesses, where it has that direction.
    pub load: Option<String>,
    pub store: Option<String>,
}

pub struct CannotFuse {
    pub pointer: usize,
    /// It counts bytes into the text.
    pub offset: usize,
    pub reason: String,
}

/// Bytes of the text, and what takes their place.
type Replacement = (Range<usize>, String);

/// `None` if the text does not define the kernel. It may do so more than once, in the branches of an `#if`.
pub fn rewrite(text: &str, kernel: &str, pointers: &[Pointer]) -> Result<Option<String>, CannotFuse> {
    let (tokens, mut edits) = (Tokens::new(text), Vec::new());
    for name in (1..tokens.places.len()).filter(|&at| tokens.get(at) == kernel && tokens.get(at - 1) == "void") {
        let Some(close) = tokens.closer(name + 1, "(") else { continue };
        let Some(end) = tokens.closer(close + 1, "{") else { continue };
        let mut function =
            KernelDefinition { tokens: &tokens, parameters: name + 2..close, body: close + 2..end, edits };
        for (number, pointer) in pointers.iter().enumerate() {
            let refusal =
                |(at, reason): (usize, _)| CannotFuse { pointer: number, offset: tokens.places[at].start, reason };
            function.connect(pointer).map_err(refusal)?;
        }
        function.insert_before(close, " DM_OPERAND_LIST");
        edits = function.edits;
    }
    edits.sort_by_key(|(place, _)| (place.start, place.end));
    let (mut result, mut done) = (String::new(), 0);
    for (place, new) in &edits {
        result += &text[done.min(place.start)..place.start];
        result += new;
        result.extend(text[place.clone()].matches('\n'));
        done = done.max(place.end);
    }
    Ok((!edits.is_empty()).then(|| result + &text[done..]))
}

/// One definition of the kernel. Its ranges are of tokens.
struct KernelDefinition<'t> {
    tokens: &'t Tokens<'t>,
    parameters: Range<usize>,
    body: Range<usize>,
    edits: Vec<Replacement>,
}

/// The token at fault, and why.
type Rewritten<T> = Result<T, (usize, String)>;

impl KernelDefinition<'_> {
    fn connect(&mut self, pointer: &Pointer) -> Rewritten<()> {
        let (tokens, declaration) = (self.tokens, self.declaration(pointer.position)?);
        let (name, offset) = (tokens.get(declaration.end - 1), format!("dm_offset_{}", pointer.position));
        // An index means the same to both sides only if the kernel's elements are the array's.
        let declared = declaration.clone().map(|at| tokens.get(at)).collect::<Vec<_>>().join(" ");
        let check = format!("{name}_must_point_to_the_type_of_its_array[sizeof *{name} == {} ? 1 : -1]", pointer.size);
        let opening = tokens.places[self.body.start - 1].end;
        self.edits.push((opening..opening, format!(" {{ {declared} = 0; typedef char {check}; }}")));
        self.replace(declaration, format!("long {offset}"));
        let is_use = |&at: &usize| tokens.get(at) == name && !matches!(tokens.get(at - 1), "." | "->");
        self.body.clone().filter(is_use).try_for_each(|at| self.access(at, &offset, pointer))
    }

    fn declaration(&self, position: usize) -> Rewritten<Range<usize>> {
        let tokens = self.tokens;
        let has = |range: &Range<usize>, wanted| tokens.within(range.clone()).any(|token| token == wanted);
        if let Some(declaration) = tokens.items(self.parameters.start - 1).into_iter().nth(position)
            && has(&declaration, "*")
            && is_word(tokens.get(declaration.end - 1))
            && !has(&self.parameters, "#")
        {
            return Ok(declaration);
        }
        let reason = format!("parameter {} is not written out as a pointer, as in `GLOBAL_MEM T *x`", position + 1);
        Err((self.parameters.start, reason))
    }

    fn access(&mut self, at: usize, offset: &str, pointer: &Pointer) -> Rewritten<()> {
        let (tokens, name) = (self.tokens, self.tokens.get(at));
        let forms = format!("`{name}[i]`, `{name}[i] = value` or `{name} += count`");
        let unsupported = || Err((at, format!("the kernel uses `{name}` in another way than {forms}")));
        if matches!(tokens.get(at + 1), "+=" | "-=") && tokens.get(at - 1) != "*" {
            self.replace(at..at + 1, offset.into());
            return Ok(());
        }
        let Some(close) = tokens.closer(at + 1, "[") else { return unsupported() };
        let after = if tokens.get(close + 1) == "." { close + 3 } else { close + 1 };
        let takes_address = tokens.get(at - 1) == "&" && matches!(tokens.get(at - 2), "(" | "," | "=");
        let is_store = tokens.get(after) == "=";
        let is_updated = UPDATES.contains(&tokens.get(after)) || matches!(tokens.get(at - 1), "++" | "--");
        if takes_address || is_updated || (is_store && after != close + 1) {
            return unsupported();
        }
        let (function, verb) = if is_store { (&pointer.store, "writes") } else { (&pointer.load, "reads") };
        let missing = || (at, format!("the kernel {verb} `{name}`, and the transformation goes the other way"));
        self.replace(at..at + 2, format!("{}({offset} + (long)(", function.as_ref().ok_or_else(missing)?));
        if is_store {
            self.replace(close..close + 2, "), (".into());
            self.insert_before(tokens.end_of_item(close + 2), ") DM_OPERANDS)");
        } else {
            self.replace(close..close + 1, ") DM_OPERANDS)".into());
        }
        Ok(())
    }

    fn replace(&mut self, range: Range<usize>, new: String) {
        self.edits.push((self.tokens.places[range.start].start..self.tokens.places[range.end - 1].end, new));
    }

    fn insert_before(&mut self, at: usize, new: &str) {
        let start = self.tokens.places[at].start;
        self.edits.push((start..start, new.into()));
    }
}
