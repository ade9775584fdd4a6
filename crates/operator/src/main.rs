//! The `slicekeeper` command.

mod cli;
mod driver;
mod kinds;
mod leadership;
mod manifests;
mod observe;
mod telemetry;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::main()
}
