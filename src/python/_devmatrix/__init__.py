"""The Python side of devmatrix. It wraps memory and calls the user's code; all that is judged is judged in Rust."""
