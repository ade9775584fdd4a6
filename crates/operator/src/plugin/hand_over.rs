//! Replaces this process with `slicekeeper`.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// Runs the `slicekeeper` beside this program, or else the one on `PATH`, with `first` before our own arguments.
pub(crate) fn to_slicekeeper(first: &[&str]) -> ExitCode {
    let beside = env::current_exe().ok().map(|this| this.with_file_name("slicekeeper")).filter(|path| path.is_file());
    let program = beside.unwrap_or_else(|| "slicekeeper".into());
    let error = Command::new(program).arg0("kubectl slicekeeper").args(first).args(env::args_os().skip(1)).exec();
    eprintln!("error: cannot run slicekeeper, which belongs beside this plugin or on PATH: {error}");
    ExitCode::FAILURE
}
