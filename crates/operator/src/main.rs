//! The `slicekeeper` command.

mod cli;
mod deadline;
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
