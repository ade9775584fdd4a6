//! Fetches an upstream release, checks it, and puts its programs in a `bin` directory.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256, Sha512};

const PATIENCE: Duration = Duration::from_secs(60);

/// One program, or a `.tar.gz` of programs, as its makers publish it.
#[derive(Clone, Debug)]
pub(super) struct Release {
    /// Its directory in the cache.
    pub id: String,
    pub url: String,
    pub checksum: Checksum,
}

#[derive(Clone, Debug)]
pub(super) enum Checksum {
    Sha512(String),
    /// The address of a digest, or of a list of them in the form that `sha256sum` prints.
    Sha256At(String),
}

impl Release {
    /// A release with its digest in a `.sha256` file beside it.
    pub(super) fn with_sha256_file(id: String, url: String) -> Self {
        Self { checksum: Checksum::Sha256At(format!("{url}.sha256")), id, url }
    }

    pub(super) fn file_name(&self) -> &str {
        self.url.rsplit('/').next().unwrap_or_default()
    }

    pub(super) async fn install(&self, dir: &Path, progress: &ProgressBar) -> Result<()> {
        crate::use_ring();
        let http = reqwest::Client::builder().connect_timeout(PATIENCE).read_timeout(PATIENCE).build()?;
        let mut file = tempfile::tempfile_in(dir)?;
        let (expected, actual) = match &self.checksum {
            Checksum::Sha512(expected) => (expected.clone(), self.fetch::<Sha512>(&http, &mut file, progress).await?),
            Checksum::Sha256At(url) => {
                let published = http.get(url).send().await?.error_for_status()?.text().await?;
                let expected =
                    self.digest_in(&published).with_context(|| format!("{url} lacks {}", self.file_name()))?;
                (expected, self.fetch::<Sha256>(&http, &mut file, progress).await?)
            }
        };
        ensure!(actual == expected, "{} has the checksum {actual}, not {expected:.128}", self.url);

        file.rewind()?;
        let bin = dir.join("bin");
        fs::create_dir(&bin)?;
        if self.url.ends_with(".tar.gz") {
            unpack(file, &bin)
        } else {
            write_program(file, &bin.join(self.file_name()))
        }
    }

    fn digest_in(&self, published: &str) -> Option<String> {
        let is_only = published.trim().lines().count() == 1;
        let line =
            published.trim().lines().find(|line| is_only || line.ends_with(&format!(" {}", self.file_name())))?;
        line.split_whitespace().next().map(str::to_lowercase)
    }

    /// Saves the release in `file` and returns its digest.
    async fn fetch<D: Digest>(
        &self,
        http: &reqwest::Client,
        file: &mut File,
        progress: &ProgressBar,
    ) -> Result<String> {
        let mut response = http.get(&self.url).send().await?.error_for_status()?;
        if let Some(length) = response.content_length() {
            progress.set_style(ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes} {eta}")?);
            progress.set_length(length);
        }
        let mut digest = D::new();
        while let Some(chunk) = response.chunk().await? {
            digest.update(&chunk);
            file.write_all(&chunk)?;
            progress.inc(chunk.len() as u64);
        }
        Ok(digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

/// Takes the archive's files and leaves its directories and links.
fn unpack(archive: File, bin: &Path) -> Result<()> {
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let entry = entry?;
        if entry.header().entry_type().is_file() {
            let target = bin.join(entry.path()?.file_name().context("the archive holds a file with no name")?);
            write_program(entry, &target)?;
        }
    }
    Ok(())
}

fn write_program(mut content: impl Read, path: &Path) -> Result<()> {
    io::copy(&mut content, &mut OpenOptions::new().write(true).create_new(true).mode(0o755).open(path)?)?;
    Ok(())
}
