//! The `trainmark` command line with the toy benchmark. In a crate of your own, this is
//! `src/main.rs`.

use trainmark_harness::Entry;
use trainmark_toy::Toy;

fn main() -> std::process::ExitCode {
    trainmark::main_with(&[Entry::of::<Toy>()])
}
