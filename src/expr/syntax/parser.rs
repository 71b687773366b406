//! Parses tokens into an [`Expr`], with Rust's precedence.

use super::ast::Operator;
use super::lexer::{Token, tokenize};
use crate::expr::graph::integer::Comparison;
use crate::expr::{Error, Expr, Kind, Literal, Origin, Result, Span};
use std::ops::Range;

/// An expression may be this deep. Each operator in a chain such as `a + b + c` adds a level.
const MAX_DEPTH: usize = 256;
const COMPARISON: u8 = 3;
const CAST: u8 = 10;

type Named = (String, Expr);

pub fn parse(text: &str, origin: Origin) -> Result<Expr> {
    let mut parser = Parser::new(text, origin)?;
    let expr = parser.expression()?;
    parser.finish(expr)
}

/// A launch's `call`, such as `y = softmax<4>(x, BLOCK = 128)`.
pub struct ParsedCall {
    /// The names before `=`.
    pub results: Vec<Expr>,
    pub kernel: String,
    pub template: Vec<TemplateArgument>,
    pub arguments: Vec<Expr>,
    pub named: Vec<Named>,
}

pub struct TemplateArgument {
    /// What only C++ can read, such as `c10::Half`, is no expression.
    pub expr: Option<Expr>,
    /// The argument as it is written, as a literal text.
    pub text: Expr,
}

pub fn parse_call(text: &str, origin: Origin) -> Result<ParsedCall> {
    let mut parser = Parser::new(text, origin)?;
    let mut results = Vec::new();
    if parser.sees(1, "=") || parser.sees(1, ",") {
        results = parser.separated("=", |parser| {
            let (start, name) = (parser.here(), parser.word("an array's name")?);
            Ok(parser.since(start, Kind::Name(name)))
        })?;
    }
    let mut kernel = parser.word("the kernel's name")?;
    while parser.eat(":") {
        parser.expect(":")?;
        kernel = format!("{kernel}::{}", parser.word("the kernel's name")?);
    }
    while parser.eat(".") {
        kernel = format!("{kernel}.{}", parser.word("a method's name")?);
    }
    let template = if parser.eat("<") { parser.separated(">", Parser::template_argument)? } else { vec![] };
    parser.expect("(")?;
    let (arguments, named) = parser.arguments(Vec::new())?;
    parser.finish(ParsedCall { results, kernel, template, arguments, named })
}

/// Parses a launch's `for`: `NAME in VALUES`.
pub fn parse_loop(text: &str, origin: Origin) -> Result<(String, Expr)> {
    let mut parser = Parser::new(text, origin)?;
    let name = parser.word("a name, as in `stage in 0..4`")?;
    if !parser.eat("in") {
        return Err(parser.unexpected("`in`"));
    }
    let values = parser.expression()?;
    parser.finish((name, values))
}

struct Parser<'a> {
    text: &'a str,
    origin: Origin,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    at: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, origin: Origin) -> Result<Self> {
        Ok(Self { text, origin, tokens: tokenize(text, origin)?, at: 0, depth: 0 })
    }

    fn peek(&self, ahead: usize) -> &Token<'a> {
        self.tokens.get(self.at + ahead).map_or(&Token::End, |(token, _)| token)
    }

    fn sees(&self, ahead: usize, text: &str) -> bool {
        matches!(*self.peek(ahead), Token::Symbol(found) | Token::Word(found) if found == text)
    }

    fn eat(&mut self, text: &str) -> bool {
        let seen = self.sees(0, text);
        self.at += usize::from(seen);
        seen
    }

    fn here(&self) -> Span {
        self.origin.span(self.tokens[self.at].1.clone())
    }

    /// Makes an expression that began at `start` and ends with the last token taken.
    fn since(&self, start: Span, kind: Kind) -> Expr {
        Expr { kind, span: start.to(self.origin.span(self.tokens[self.at - 1].1.clone())) }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let found = match &self.text[self.tokens[self.at].1.clone()] {
            "" => "the end of the expression".into(),
            "**" => "`**`; write `pow(a, b)`".into(),
            "=" => "`=`; `==` compares".into(),
            "." => "`.`; a number starts with a digit, as in `0.5`".into(),
            ":" => "`:`; a range is written `a..b`".into(),
            found => format!("`{found}`"),
        };
        Error::new(self.here(), format!("expected {wanted}, found {found}"))
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    fn word(&mut self, wanted: &str) -> Result<String> {
        let Token::Word(word) = *self.peek(0) else { return Err(self.unexpected(wanted)) };
        self.at += 1;
        Ok(word.into())
    }

    fn finish<T>(&self, parsed: T) -> Result<T> {
        if *self.peek(0) == Token::End { Ok(parsed) } else { Err(self.unexpected("an operator")) }
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            let message = format!("this is nested past the limit of {MAX_DEPTH} levels; name its parts in [let]");
            return Err(Error::new(self.here(), message));
        }
        Ok(())
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let outer = self.depth;
        self.descend()?;
        let parsed = parse(self);
        self.depth = outer;
        parsed
    }

    fn separated<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.sees(0, close) {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn template_argument(&mut self) -> Result<TemplateArgument> {
        let (first, start) = (self.at, self.here());
        let ends_here = |parser: &Self| parser.sees(0, ",") || parser.sees(0, ">");
        // As in C++, a comparison among template arguments needs brackets.
        let expr = self.binary(COMPARISON + 1).ok().filter(|_| ends_here(self));
        if expr.is_none() {
            self.at = first;
            self.skip_type()?;
        }
        let text = self.text[self.tokens[first].1.start..self.tokens[self.at].1.start].trim().to_owned();
        Ok(TemplateArgument { expr, text: self.since(start, Kind::Literal(Literal::Text(text))) })
    }

    /// Moves past a C++ type or constant, to the comma or the `>` that ends it.
    fn skip_type(&mut self) -> Result<()> {
        let (first, mut angles, mut brackets) = (self.at, 0usize, 0usize);
        loop {
            match self.peek(0) {
                Token::End => return Err(self.unexpected("`,` or `>`")),
                Token::Symbol("(" | "[" | "{") => brackets += 1,
                Token::Symbol(")" | "]" | "}") => brackets = brackets.saturating_sub(1),
                _ if brackets > 0 => {}
                Token::Symbol("," | ">") if angles == 0 && self.at == first => return Err(self.unexpected("a value")),
                Token::Symbol("," | ">") if angles == 0 => return Ok(()),
                Token::Symbol("<") => angles += 1,
                Token::Symbol(">") => angles -= 1,
                Token::Symbol(">>") if angles == 1 => {
                    // The second half closes the whole list.
                    self.tokens[self.at].0 = Token::Symbol(">");
                    self.tokens[self.at].1.start += 1;
                    return Ok(());
                }
                Token::Symbol(">>") => angles = angles.saturating_sub(2),
                _ => {}
            }
            self.at += 1;
        }
    }

    fn expression(&mut self) -> Result<Expr> {
        let start = self.here();
        if self.eat("|") {
            let parameters = self.separated("|", |parser| parser.word("the name of an index"))?;
            let body = self.nested(Self::expression)?;
            return Ok(self.since(start, Kind::Closure(parameters, body.into())));
        }
        let sees_dots = |parser: &Self| parser.sees(0, "..") || parser.sees(0, "..=");
        let from = match sees_dots(self) {
            true => None,
            false => match self.binary(0)? {
                alone if !sees_dots(self) => return Ok(alone),
                from => Some(from.into()),
            },
        };
        let inclusive = self.sees(0, "..=");
        self.at += 1;
        let is_open = !inclusive && (self.sees(0, "]") || self.sees(0, ","));
        let to = if is_open { None } else { Some(self.binary(0)?.into()) };
        Ok(self.since(start, Kind::Range { from, to, inclusive }))
    }

    /// Parses operators that bind at least as tightly as `loosest`.
    fn binary(&mut self, loosest: u8) -> Result<Expr> {
        self.nested(|parser| {
            let start = parser.here();
            let mut left = parser.unary()?;
            let mut compared = false;
            loop {
                let kind = if loosest <= CAST && parser.eat("as") {
                    let (start, name) = (parser.here(), parser.word("a type")?);
                    Kind::Cast([left, parser.since(start, Kind::Name(name))].into())
                } else if let Some((operator, level)) = operator(parser.peek(0)).filter(|found| found.1 >= loosest) {
                    if level == COMPARISON && compared {
                        return Err(Error::new(parser.here(), "comparisons do not chain; write `a < b && b < c`"));
                    }
                    compared = level == COMPARISON;
                    parser.at += 1;
                    Kind::Binary(operator, [left, parser.binary(level + 1)?].into())
                } else {
                    return Ok(left);
                };
                left = parser.since(start, kind);
                parser.descend()?;
            }
        })
    }

    fn unary(&mut self) -> Result<Expr> {
        let start = self.here();
        for (symbol, kind) in [("-", Kind::Negate as fn(Box<Expr>) -> Kind), ("!", Kind::Not)] {
            if self.eat(symbol) {
                let inner = self.nested(Self::unary)?;
                return Ok(self.since(start, kind(inner.into())));
            }
        }
        let mut value = self.primary()?;
        loop {
            let kind = if self.eat("[") {
                Kind::Index(value.into(), self.separated("]", Self::expression)?)
            } else if self.eat(".") {
                let name = self.word("a field's name")?;
                if self.eat("(") { self.call(name, vec![value])? } else { Kind::Field(value.into(), name) }
            } else {
                return Ok(value);
            };
            value = self.since(start, kind);
            self.descend()?;
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let start = self.here();
        let token = self.peek(0).clone();
        if !matches!(token, Token::Literal(..) | Token::Word(_) | Token::Symbol("(" | "[")) {
            return Err(self.unexpected("a value"));
        }
        self.at += 1;
        let kind = match token {
            Token::Literal(literal, None) => Kind::Literal(literal),
            Token::Literal(literal, Some(suffix)) => Kind::Cast(
                [Expr::literal(literal, start), Expr { kind: Kind::Name(suffix.to_string()), span: start }].into(),
            ),
            Token::Word(word @ ("true" | "false")) => Kind::Literal(Literal::Bool(word == "true")),
            Token::Word("if") => self.conditional()?,
            Token::Word(name) if self.eat("(") => self.call(name.into(), Vec::new())?,
            Token::Word(name) if self.sees_struct() => self.struct_literal(name)?,
            Token::Word(name) => Kind::Name(name.into()),
            Token::Symbol("[") => Kind::List(self.separated("]", Self::expression)?),
            _ => self.enclosed(")")?.kind,
        };
        Ok(self.since(start, kind))
    }

    fn enclosed(&mut self, close: &str) -> Result<Expr> {
        let inner = self.expression()?;
        self.expect(close)?;
        Ok(inner)
    }

    /// Tells whether a struct follows, as in `Name { field: …` or `Name { field, …`. The block of `if c { x }` has
    /// neither colon nor comma.
    fn sees_struct(&self) -> bool {
        self.sees(0, "{") && matches!(self.peek(1), Token::Word(_)) && (self.sees(2, ":") || self.sees(2, ","))
    }

    fn struct_literal(&mut self, name: &str) -> Result<Kind> {
        self.expect("{")?;
        let fields = self.separated("}", |parser| {
            let (span, field) = (parser.here(), parser.word("a field's name")?);
            let value =
                if parser.eat(":") { parser.expression()? } else { Expr { kind: Kind::Name(field.clone()), span } };
            Ok((field, value))
        })?;
        Ok(Kind::Struct(name.into(), fields))
    }

    fn conditional(&mut self) -> Result<Kind> {
        let condition = self.binary(0)?;
        self.expect("{")?;
        let then = self.enclosed("}")?;
        self.expect("else")?;
        let otherwise = if self.sees(0, "if") {
            self.nested(Self::primary)?
        } else {
            self.expect("{")?;
            self.enclosed("}")?
        };
        Ok(Kind::If([condition, then, otherwise].into()))
    }

    fn call(&mut self, name: String, first: Vec<Expr>) -> Result<Kind> {
        let (arguments, options) = self.arguments(first)?;
        Ok(Kind::Call { name, arguments, options })
    }

    /// Parses up to the closing bracket. Returns the arguments that go by position, and those that go by name.
    fn arguments(&mut self, mut arguments: Vec<Expr>) -> Result<(Vec<Expr>, Vec<Named>)> {
        let mut options = Vec::new();
        self.separated(")", |parser| {
            if parser.sees(1, "=") {
                let option = parser.word("an option's name")?;
                parser.at += 1;
                options.push((option, parser.expression()?));
            } else {
                arguments.push(parser.expression()?);
            }
            Ok(())
        })?;
        Ok((arguments, options))
    }
}

fn operator(token: &Token) -> Option<(Operator, u8)> {
    let Token::Symbol(symbol) = token else { return None };
    let compare = |comparison| (Operator::Compare(comparison), COMPARISON);
    Some(match *symbol {
        "||" => (Operator::Or, 1),
        "&&" => (Operator::And, 2),
        "==" => compare(Comparison::Equal),
        "!=" => compare(Comparison::Unequal),
        "<" => compare(Comparison::Less),
        "<=" => compare(Comparison::AtMost),
        ">" => compare(Comparison::Greater),
        ">=" => compare(Comparison::AtLeast),
        "|" => (Operator::BitOr, 4),
        "^" => (Operator::BitXor, 5),
        "&" => (Operator::BitAnd, 6),
        "<<" => (Operator::ShiftLeft, 7),
        ">>" => (Operator::ShiftRight, 7),
        "+" => (Operator::Add, 8),
        "-" => (Operator::Subtract, 8),
        "*" => (Operator::Multiply, 9),
        "/" => (Operator::Divide, 9),
        "%" => (Operator::Remainder, 9),
        _ => return None,
    })
}
