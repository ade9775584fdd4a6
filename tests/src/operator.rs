//! One running `slicekeeper run` process.

use std::net::SocketAddr;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use slicekeeper_sandbox::process::{Process, Signal};

use crate::wait::{deadline, poll};

/// A handle on an operator. The process ends with its [`crate::World`].
#[derive(Clone)]
pub struct Operator {
    pub(crate) process: Arc<Process>,
    address: SocketAddr,
    may_end: Arc<AtomicBool>,
}

impl Operator {
    pub(crate) fn new((process, address): (Process, SocketAddr)) -> Self {
        Self { process: Arc::new(process), address, may_end: Arc::default() }
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn stop(&self) -> ExitStatus {
        self.end_with(Signal::TERM).await
    }

    /// Sends SIGKILL and waits for the end.
    pub async fn kill(&self) {
        self.end_with(Signal::KILL).await;
    }

    async fn end_with(&self, signal: Signal) -> ExitStatus {
        self.may_end();
        self.process.signal(signal);
        self.exited().await
    }

    /// Sends SIGSTOP.
    pub fn pause(&self) {
        self.process.signal(Signal::STOP);
    }

    /// Sends SIGCONT.
    pub fn resume(&self) {
        self.process.signal(Signal::CONT);
    }

    /// Declares that the operator may end by itself, which otherwise fails the test.
    pub fn may_end(&self) {
        self.may_end.store(true, Ordering::Relaxed);
    }

    /// Waits for the operator to end by itself.
    pub async fn exited(&self) -> ExitStatus {
        self.may_end();
        tokio::time::timeout(deadline(), self.process.exited()).await.expect("the operator ends")
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// The status and body of a page at its metrics address, once it listens.
    pub async fn http_get(&self, path: &str) -> (u16, String) {
        let http = reqwest::Client::builder().no_proxy().timeout(deadline()).build().unwrap();
        let url = format!("http://{}{path}", self.address);
        let response = poll(|| async { http.get(&url).send().await.ok() }).await.expect("the operator listens");
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// Its metrics, in Prometheus's text format.
    pub async fn metrics(&self) -> String {
        let (status, body) = self.http_get("/metrics").await;
        assert_eq!(status, 200, "{body}");
        body
    }

    pub(crate) fn unexpected_end(&self) -> Option<String> {
        let status = self.process.exit_status().filter(|_| !self.may_end.load(Ordering::Relaxed))?;
        Some(format!("the operator ended by itself ({status})"))
    }
}
