//! Finds functions' parameter lists in preprocessed C.

use crate::job::Tokens;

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

/// Each function declared at file scope, with the place of its opening bracket.
pub fn functions<'a>(tokens: &Tokens<'a>) -> Vec<(&'a str, usize)> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < tokens.places.len() {
        if is_word(tokens.get(at)) && tokens.closer(at + 1, "(").is_some() {
            found.push((tokens.get(at), at + 1));
        }
        at = tokens.closer(at, "(").or(tokens.closer(at, "{")).unwrap_or(at) + 1;
    }
    found
}

pub fn parameters<'a>(tokens: &Tokens<'a>, opening: usize) -> Vec<Declared<'a>> {
    let (mut parameters, mut end) = (Vec::new(), opening);
    while end == opening || tokens.get(end) == "," {
        let start = end + 1;
        end = tokens.end_of_item(start);
        parameters.push(Declared((start..end).map(|at| tokens.get(at)).collect()));
    }
    parameters.retain(|parameter| !matches!(parameter.0[..], [] | ["void"]));
    parameters
}
