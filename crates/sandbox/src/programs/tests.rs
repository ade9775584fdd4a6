//! The order in which programs are looked for, and installation from a loopback server and a stand-in for conda.

use std::sync::Arc;

use axum::http::{StatusCode, Uri};
use parking_lot::Mutex;
use sha2::{Digest, Sha256, Sha512};
use tempfile::TempDir;

use super::download::Checksum;
use super::*;

const SCHEDULER: &[u8] = b"a scheduler";

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn archive() -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for name in ["etcd", "kubectl"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        tar.append_data(&mut header, format!("controller-tools/envtest/{name}"), name.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

/// A machine with nothing installed, and a server of releases.
struct Machine {
    dir: TempDir,
    origin: String,
    files: Arc<Mutex<BTreeMap<&'static str, Vec<u8>>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Machine {
    async fn new() -> Self {
        let files = Arc::new(Mutex::new(BTreeMap::from([
            ("/envtest.tar.gz", archive()),
            ("/kube-scheduler", SCHEDULER.to_vec()),
            (
                "/kube-scheduler.sha256",
                format!("00  old-kube-scheduler\n{}  kube-scheduler\n", hex(&Sha256::digest(SCHEDULER))).into_bytes(),
            ),
        ])));
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (served, seen) = (files.clone(), requests.clone());
        let router = axum::Router::new().fallback(move |uri: Uri| async move {
            seen.lock().push(uri.path().to_owned());
            served.lock().get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { dir: TempDir::with_prefix("with space").unwrap(), origin, files, requests }
    }

    async fn provide(&self, program: Program) -> Result<PathBuf> {
        let origin = self.origin.clone();
        let release = move |program| {
            let (id, checksum) = match program {
                Program::Etcd | Program::Kubectl => {
                    ("envtest.tar.gz", Checksum::Sha512(hex(&Sha512::digest(archive()))))
                }
                _ => ("kube-scheduler", Checksum::Sha256At(format!("{origin}/kube-scheduler.sha256"))),
            };
            Some(Release { id: id.to_owned(), url: format!("{origin}/{id}"), checksum })
        };
        let search = vec![self.dir.path().join("assets"), self.dir.path().join("path")];
        Installer { search, cache: Cache(self.dir.path().join("cache")), release: Box::new(release) }
            .provide(program)
            .await
    }

    /// Another process writes the script: a file that this one holds open while it forks cannot be run.
    fn add_script(&self, place: &str, body: &str) -> PathBuf {
        let path = self.dir.path().join(place);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let write = r#"printf '#!/bin/sh\n%s\n' "$2" > "$1" && chmod +x "$1""#;
        assert!(Command::new("sh").args(["-c", write, "sh"]).arg(&path).arg(body).status().unwrap().success());
        path
    }

    /// A conda that installs programs whose content is its own arguments.
    fn add_conda(&self) {
        let install = r#"for p; do :; done; mkdir -p "$p/bin"; echo "$@" | tee "$p/bin/etcd" > "$p/bin/helm""#;
        self.add_script("path/mamba", install);
    }
}

#[tokio::test]
async fn kubebuilder_assets_win_over_path_and_nothing_is_installed() {
    let machine = Machine::new().await;
    let etcd = machine.add_script("assets/etcd", "");
    machine.add_script("path/etcd", "");
    let kubectl = machine.add_script("path/kubectl", "");
    fs::write(machine.dir.path().join("assets/kubectl"), "not executable").unwrap();

    assert_eq!(machine.provide(Program::Etcd).await.unwrap(), etcd);
    assert_eq!(machine.provide(Program::Kubectl).await.unwrap(), kubectl);
    assert!(!machine.dir.path().join("cache").exists());
}

#[tokio::test]
async fn conda_forge_is_preferred_to_upstream_and_the_version_is_pinned() {
    let machine = Machine::new().await;
    machine.add_conda();

    let arguments = fs::read_to_string(machine.provide(Program::Etcd).await.unwrap()).unwrap();

    assert!(arguments.contains("--override-channels --channel conda-forge etcd=3.4.16"), "{arguments}");
    assert!(machine.requests.lock().is_empty());
}

#[tokio::test]
async fn a_test_program_on_path_does_not_replace_the_pinned_one() {
    let machine = Machine::new().await;
    machine.add_conda();
    machine.add_script("path/helm", "");

    assert!(machine.provide(Program::Helm).await.unwrap().ends_with("cache/kubernetes-helm-4.2.0/bin/helm"));
}

#[tokio::test]
async fn a_failed_installer_is_quoted_and_its_leftovers_are_not_used() {
    let machine = Machine::new().await;
    machine
        .add_script("path/mamba", r#"for p; do :; done; mkdir -p "$p/bin"; : > "$p/bin/etcd"; echo disk full; exit 1"#);
    let error = format!("{:#}", machine.provide(Program::Etcd).await.unwrap_err());
    assert!(error.contains("KUBEBUILDER_ASSETS") && error.ends_with("disk full"), "{error}");

    machine.add_conda();
    assert!(fs::read_to_string(machine.provide(Program::Etcd).await.unwrap()).unwrap().starts_with("create"));
}

#[tokio::test]
async fn without_conda_each_release_is_downloaded_once_however_many_ask() {
    let machine = Machine::new().await;
    let wanted = [Program::Etcd, Program::Kubectl, Program::Etcd, Program::KubeScheduler, Program::KubeScheduler];

    let paths = futures::future::try_join_all(wanted.map(|program| machine.provide(program))).await.unwrap();

    let contents: Vec<_> = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    assert_eq!(contents, ["etcd", "kubectl", "etcd", "a scheduler", "a scheduler"]);
    assert!(paths.iter().all(|path| fs::metadata(path).unwrap().permissions().mode() & 0o100 != 0));
    assert_eq!(*machine.requests.lock(), ["/envtest.tar.gz", "/kube-scheduler.sha256", "/kube-scheduler"]);
}

#[tokio::test]
async fn a_release_with_the_wrong_checksum_is_never_installed() {
    for (program, file) in [(Program::Etcd, "/envtest.tar.gz"), (Program::KubeScheduler, "/kube-scheduler")] {
        let machine = Machine::new().await;
        let genuine = machine.files.lock().insert(file, b"something else".to_vec()).unwrap();

        let error = format!("{:#}", machine.provide(program).await.unwrap_err());

        assert!(error.contains("has the checksum"), "{error}");
        assert!(!machine.dir.path().join(format!("cache{file}/bin")).exists());
        machine.files.lock().insert(file, genuine);
        assert!(machine.provide(program).await.unwrap().exists());
    }
}

#[tokio::test]
async fn a_release_with_no_published_checksum_is_refused() {
    let machine = Machine::new().await;
    machine.files.lock().remove("/kube-scheduler.sha256");

    let error = format!("{:#}", machine.provide(Program::KubeScheduler).await.unwrap_err());

    assert!(error.contains("404") && error.contains("kube-scheduler.sha256"), "{error}");
}
