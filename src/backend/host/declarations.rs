//! Finds functions' parameter lists in preprocessed C.

/// One parameter, as its tokens.
pub struct Declared<'a>(Vec<&'a str>);

impl Declared<'_> {
    pub fn text(&self) -> String {
        self.0.join(" ").replace("* ", "*").replace(" [ ", "[").replace(" ]", "]")
    }

    /// The same declaration with `name` in place of the parameter's own.
    pub fn renamed(&self, name: &str) -> String {
        let end = self.0.iter().position(|&token| token == "[").unwrap_or(self.0.len());
        let own = self.0[..end].iter().rposition(|token| is_word(token));
        let mut tokens: Vec<_> =
            self.0[..end].iter().enumerate().map(|(at, &token)| if Some(at) == own { name } else { token }).collect();
        tokens.retain(|&token| token != "register");
        // An array's bounds may name other parameters, so they go, and it is a pointer to its innermost items.
        format!("{}{}", tokens.join(" "), if end < self.0.len() { "[1]" } else { "" })
    }
}

fn is_word(token: &str) -> bool {
    token.starts_with(|letter: char| letter.is_alphanumeric() || letter == '_')
}

pub fn tokens(text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    for mut rest in text.lines().map(str::trim_start).filter(|line| !line.starts_with('#')) {
        while let Some(first) = rest.chars().next() {
            let len = if is_word(rest) {
                rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(rest.len())
            } else if first == '"' || first == '\'' {
                let mut escaped = false;
                let closes = |letter: char| {
                    !std::mem::replace(&mut escaped, false) && {
                        escaped = letter == '\\';
                        letter == first
                    }
                };
                rest[1..].find(closes).map_or(rest.len(), |end| end + 2)
            } else {
                first.len_utf8()
            };
            tokens.push(&rest[..len]);
            rest = rest[len..].trim_start();
        }
    }
    tokens
}

/// Each function declared at file scope, with the tokens between its brackets.
pub fn functions<'t, 'a>(tokens: &'t [&'a str]) -> Vec<(&'a str, &'t [&'a str])> {
    let (mut found, mut depth, mut opened) = (Vec::new(), 0usize, None);
    for (at, &token) in tokens.iter().enumerate() {
        match token {
            "(" | "{" => {
                if depth == 0 {
                    opened = (token == "(" && at > 0 && is_word(tokens[at - 1])).then_some(at);
                }
                depth += 1;
            }
            ")" | "}" => {
                depth = depth.saturating_sub(1);
                found.extend(opened.take_if(|_| depth == 0).map(|open| (tokens[open - 1], &tokens[open + 1..at])));
            }
            _ => {}
        }
    }
    found
}

pub fn parameters<'a>(list: &[&'a str]) -> Vec<Declared<'a>> {
    let mut depth = 0;
    let separates = |token: &&str| {
        depth += i32::from(matches!(*token, "(" | "[")) - i32::from(matches!(*token, ")" | "]"));
        depth == 0 && *token == ","
    };
    list.split(separates)
        .filter(|tokens| !matches!(tokens, [] | ["void"]))
        .map(|tokens| Declared(tokens.to_vec()))
        .collect()
}
