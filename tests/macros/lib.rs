//! A `#[test]` that registers its function with `tests/suite/harness.rs`, in place of the standard one.

use proc_macro::{TokenStream, TokenTree};

#[proc_macro_attribute]
pub fn test(_: TokenStream, function: TokenStream) -> TokenStream {
    let tokens = Vec::from_iter(function.clone());
    let keyword = tokens.iter().position(|token| token.to_string() == "fn").expect("a test is a function");
    let name = &tokens[keyword + 1];
    let is_ignore = |token: &TokenTree| token.to_string().starts_with("[ignore");
    let is_ignored = tokens[..keyword].iter().any(is_ignore);
    let registration = format!(
        "inventory::submit!(crate::harness::Test {{
            path: concat!(module_path!(), \"::{name}\"), run: {name}, is_ignored: {is_ignored}
        }});"
    );
    TokenStream::from_iter([function, registration.parse().expect("it is Rust")])
}
