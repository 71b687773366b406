//! Converts piglit's OpenCL program tests to specs, one for each subtest.
//! `cargo run --example piglit -- OUT DIR…`; see `docs/library.md`.

mod argument;
mod config;
mod convert;
mod spec;

use clap::Parser;
use std::path::PathBuf;
use std::process::ExitCode;

/// Converts piglit's OpenCL program tests to devmatrix specs.
#[derive(Parser)]
struct Arguments {
    /// The folder to write specs to.
    out: PathBuf,
    /// Folders that hold piglit's `.cl` and `.program_test` files.
    #[arg(required = true)]
    dirs: Vec<PathBuf>,
}

fn main() -> ExitCode {
    let Arguments { out, dirs } = Arguments::parse();
    match convert::folders(&out, &dirs) {
        Ok(summary) => {
            summary.refusals.iter().for_each(|refusal| println!("cannot convert {refusal}"));
            println!("wrote {} specs to {}, from {} files", summary.specs, out.display(), summary.files);
            if summary.specs > 0 { ExitCode::SUCCESS } else { ExitCode::from(2) }
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
