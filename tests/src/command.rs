//! Runs a command-line program to its end.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use futures::FutureExt;
use futures::future::BoxFuture;
use slicekeeper_sandbox::programs::{Program, Toolbox};
use tokio::io::AsyncWriteExt;

use crate::wait::deadline;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A program of this workspace, from the build that made this test.
pub fn built(name: &str) -> PathBuf {
    let path = env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{} is missing: run `make test`, or `cargo build --workspace` first", path.display());
    path
}

/// `slicekeeper`, for the commands that need no cluster.
pub fn slicekeeper(args: &[&str]) -> Run {
    Run::new(Command::new(built("slicekeeper"))).env("KUBECONFIG", "/dev/null").args(args)
}

/// A pinned program such as helm, installed if need be.
pub async fn tool(program: Program) -> Run {
    Run::new(Toolbox::install(&[program]).await.and_then(|toolbox| toolbox.command(program)).unwrap())
}

/// A command. Awaiting it asserts that it succeeds and gives what it printed; [`Run::output`] allows failure.
#[must_use]
pub struct Run {
    pub(crate) command: Command,
    stdin: String,
}

/// How a command ended.
#[derive(Debug)]
pub struct Output {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// It runs in the root of the checkout unless `command` says otherwise.
    pub fn new(mut command: Command) -> Self {
        if command.get_current_dir().is_none() {
            command.current_dir(repository());
        }
        Self { command, stdin: String::new() }
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, text: &str) -> Self {
        text.clone_into(&mut self.stdin);
        self
    }

    fn describe(&self) -> String {
        format!("{} {:?}", self.command.get_program().display(), self.command.get_args().collect::<Vec<_>>())
    }

    pub async fn output(self) -> Output {
        let description = self.describe();
        let mut command = tokio::process::Command::from(self.command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot start {description}: {error}"));
        let mut pipe = child.stdin.take().unwrap();
        // A program is free to end without reading its input.
        let feed = async move { drop(pipe.write_all(self.stdin.as_bytes()).await) };
        let ended = tokio::time::timeout(deadline() * 2, futures::future::join(feed, child.wait_with_output())).await;
        let output = ended.unwrap_or_else(|_| panic!("{description} does not end")).1.unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl IntoFuture for Run {
    type Output = String;
    type IntoFuture = BoxFuture<'static, String>;

    fn into_future(self) -> Self::IntoFuture {
        let description = self.describe();
        let succeed = move |Output { code, stdout, stderr }| {
            assert!(code == Some(0), "{description} ended with {code:?}:\n{stdout}{stderr}");
            stdout
        };
        self.output().map(succeed).boxed()
    }
}
