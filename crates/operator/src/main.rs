//! The `slicekeeper` command.

mod cli;
#[cfg_attr(not(test), expect(dead_code, reason = "no command reads manifests"))]
mod manifests;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::main()
}
