//! Child processes and scratch directories that cannot outlive this process, however it ends.
//!
//! Each has a shell beside it that reads a pipe whose other end only this process holds. The kernel closes that end
//! even after `kill -9`, and the shell then cleans up.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, kill_process_group};

/// Forks the watcher, then becomes the program, so that the child's id and exit status are the program's own.
const KILL_GROUP_AT_EOF: &str =
    r#"exec 3<&0; (trap '' HUP; read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-"#;
/// Tries twice, since a program that is being killed at the same moment may write one more file.
const REMOVE_AT_EOF: &str = r#"read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

const START_TIMEOUT: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(50);
const TAIL_LINES: usize = 30;
const TAIL_BYTES: u64 = 16 * 1024;

/// A running program, in a process group of its own, with its output in a log file. Dropping it kills the group.
#[derive(Debug)]
pub struct Process {
    name: String,
    log: PathBuf,
    pid: Pid,
    child: Mutex<Child>,
}

impl Process {
    /// Starts the program of `command` with its arguments, environment and directory. `log` is overwritten.
    pub fn spawn(command: &Command, log: &Path) -> Result<Self> {
        let program = Path::new(command.get_program());
        let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let output = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;

        let mut shell = tethered_shell(KILL_GROUP_AT_EOF);
        shell.arg(program).args(command.get_args()).stdout(output.try_clone()?).stderr(output);
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => shell.env(key, value),
                None => shell.env_remove(key),
            };
        }
        if let Some(dir) = command.get_current_dir() {
            shell.current_dir(dir);
        }
        let child = shell.spawn().with_context(|| format!("cannot start {}", program.display()))?;
        Ok(Self { name, log: log.to_owned(), pid: Pid::from_child(&child), child: Mutex::new(child) })
    }

    /// Runs `command` to its end. The error of a failed run shows the end of its log.
    pub async fn run(command: &Command, log: &Path) -> Result<()> {
        let process = Self::spawn(command, log)?;
        let status = process.exited().await;
        if status.success() { Ok(()) } else { Err(process.failure(&format!("failed ({status})"))) }
    }

    /// The program's process id.
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// Sends a signal to the program, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        if self.exit_status().is_none() {
            // The id stays ours until the child is reaped, so this fails only if there is nothing left to signal.
            let _ = kill_process(self.pid, signal);
        }
    }

    /// How the program ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    /// Waits for the program to end. It polls, so that a process belongs to no one async runtime.
    pub async fn exited(&self) -> ExitStatus {
        loop {
            if let Some(status) = self.exit_status() {
                return status;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Waits for a program that is meant to keep running to end, and describes that.
    pub async fn died(&self) -> anyhow::Error {
        let status = self.exited().await;
        self.failure(&format!("ended unexpectedly ({status})"))
    }

    /// Waits until `is_ready` holds. Fails as soon as the program ends.
    pub async fn until_ready<F: Future<Output = bool>>(&self, is_ready: impl Fn() -> F) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        let ready = async {
            while !is_ready().await {
                tokio::time::sleep(POLL).await;
            }
        };
        tokio::select! {
            biased;
            error = self.died() => Err(error),
            outcome = tokio::time::timeout_at(deadline.into(), ready) => {
                outcome.map_err(|_| self.failure(&format!("is not ready after {} s", START_TIMEOUT.as_secs())))
            }
        }
    }

    /// All that the program has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last lines that the program has printed.
    pub fn log_tail(&self) -> String {
        let mut bytes = Vec::new();
        let read = File::open(&self.log).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            file.read_to_end(&mut bytes)
        });
        if let Err(error) = read {
            return format!("(unreadable: {error})");
        }
        let text = String::from_utf8_lossy(&bytes);
        text.lines().skip(text.lines().count().saturating_sub(TAIL_LINES)).collect::<Vec<_>>().join("\n")
    }

    fn failure(&self, what: &str) -> anyhow::Error {
        anyhow!("{} {what}. The end of {}:\n{}", self.name, self.log.display(), self.log_tail())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The watcher keeps the group alive, so its id cannot have passed to anyone else.
        let _ = kill_process_group(self.pid, Signal::KILL);
        let _ = self.child.get_mut().wait();
    }
}

/// A private temporary directory that is removed when it is dropped or this process ends.
#[derive(Debug)]
pub struct ScratchDir {
    path: PathBuf,
    remover: Child,
}

impl ScratchDir {
    /// Makes the directory.
    pub fn new() -> Result<Self> {
        let dir =
            tempfile::Builder::new().prefix("slicekeeper-").tempdir().context("cannot make a temporary directory")?;
        let remover =
            tethered_shell(REMOVE_AT_EOF).arg(dir.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { path: dir.keep(), remover })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.remover.wait();
    }
}

/// A shell that a terminal's Ctrl-C does not reach, reading from a pipe that closes when this process ends.
fn tethered_shell(script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script, "sh"]).stdin(Stdio::piped()).process_group(0);
    shell
}

/// A loopback port that is free now. It lies below the range that the kernel gives to outgoing connections, so that it
/// is likely to be free still when a program binds it, or binds it again after a restart.
pub fn free_port() -> Result<u16> {
    // Its program may not have bound the port yet, so one is not given out again for a long while.
    static GIVEN: parking_lot::Mutex<VecDeque<u16>> = parking_lot::Mutex::new(VecDeque::new());
    let mut given = GIVEN.lock();
    given.truncate(2000);
    std::iter::repeat_with(|| fastrand::u16(15_000..32_000))
        .take(1000)
        .find(|port| !given.contains(port) && TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .inspect(|port| given.push_front(*port))
        .context("no loopback port is free")
}

/// Repeats `start`, which picks new ports each time, while it fails because someone else took one meanwhile.
pub async fn retry_taken_ports<T, F: Future<Output = Result<T>>>(mut start: impl FnMut() -> F) -> Result<T> {
    for _ in 0..4 {
        match start().await {
            Err(error) if format!("{error:#}").to_lowercase().contains("address already in use") => {}
            outcome => return outcome,
        }
    }
    start().await
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[tokio::test]
    async fn a_program_that_fails_to_start_shows_the_end_of_its_log() {
        let dir = ScratchDir::new().unwrap();
        let process =
            Process::spawn(&shell("seq 1000 2000; echo bad flag >&2; exit 3"), &dir.path().join("log")).unwrap();

        let error = process.until_ready(|| async { false }).await.unwrap_err().to_string();

        assert!(error.starts_with("sh ended unexpectedly (exit status: 3)"), "{error}");
        assert!(error.ends_with("2000\nbad flag") && !error.contains("\n1900\n"), "{error}");
    }

    #[tokio::test]
    async fn closing_the_pipe_kills_even_a_stopped_program() {
        let dir = ScratchDir::new().unwrap();
        let process = Process::spawn(&shell("echo up; exec sleep 1000"), &dir.path().join("log")).unwrap();
        process.until_ready(|| async { process.log() == "up\n" }).await.unwrap();
        process.signal(Signal::STOP);

        process.child.lock().stdin.take();

        assert_eq!(process.exited().await.code(), None);
    }

    #[test]
    fn a_scratch_directory_goes_with_its_contents() {
        let dir = ScratchDir::new().unwrap();
        let path = dir.path().to_owned();
        fs::write(path.join("file"), "x").unwrap();
        drop(dir);
        assert!(!path.exists());
    }

    #[tokio::test]
    async fn only_a_taken_port_is_tried_again() {
        for (message, expected) in [("bind: address already in use", 5), ("unknown flag", 1)] {
            let mut attempts = 0;
            let outcome: Result<()> = retry_taken_ports(|| {
                attempts += 1;
                async move { Err(anyhow!(message)) }
            })
            .await;
            assert_eq!((outcome.unwrap_err().to_string().as_str(), attempts), (message, expected));
        }
    }
}
