//! The keys, tokens and configuration files of one control plane.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use uuid::Uuid;

/// Says that a directory may be replaced.
const MARK: &str = ".sandbox";

/// Records who asked for what, and the answer's code, for service accounts alone.
const AUDIT_POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
- {level: Metadata, userGroups: ['system:serviceaccounts']}
";

/// A directory that only this user can read, since it holds the keys to the cluster.
#[derive(Debug)]
pub(super) struct Files {
    dir: PathBuf,
    pub admin_token: String,
}

impl Files {
    /// Replaces `dir` with new credentials. The keys are elliptic: the RSA keys that the API server would make for
    /// itself take it up to a second.
    pub(super) fn create(dir: PathBuf) -> Result<Self> {
        if fs::read_dir(&dir).is_ok_and(|mut entries| entries.next().is_some()) {
            ensure!(
                dir.join(MARK).exists(),
                "{} was not made by a sandbox; move it or choose another place",
                dir.display()
            );
            fs::remove_dir_all(&dir).with_context(|| format!("cannot remove {}", dir.display()))?;
        }
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&dir)
            .with_context(|| format!("cannot make {}", dir.display()))?;
        let files = Self { dir, admin_token: Uuid::new_v4().to_string() };

        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        let accounts = rcgen::KeyPair::generate()?;
        for (name, content) in [
            (MARK, String::new()),
            ("serving.crt", serving.cert.pem()),
            ("serving.key", serving.signing_key.serialize_pem()),
            ("accounts.key", accounts.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            ("tokens.csv", format!("{},admin,admin,system:masters\n", files.admin_token)),
            ("audit-policy.yaml", AUDIT_POLICY.to_owned()),
        ] {
            fs::write(files.path(name), content)?;
        }
        Ok(files)
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub(super) fn write_kubeconfig(&self, name: &str, port: u16, token: &str, namespace: &str) -> Result<PathBuf> {
        let cluster = json!({
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority": self.path("serving.crt").to_str().context("the directory's name is not UTF-8")?,
        });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}}],
        });
        // A temporary file is private, and helm warns about a kubeconfig that is not.
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        writeln!(file, "{config:#}")?;
        file.persist(self.path(name))?;
        Ok(self.path(name))
    }
}
