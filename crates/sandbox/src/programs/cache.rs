//! A directory into which each package is installed once, even when several processes ask at the same time.

use std::env;
use std::fs::{self, File, TryLockError};
use std::path::{self, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Written last. Conda's packages cannot be moved once installed, so renaming the directory cannot be the commit.
const COMPLETE: &str = ".complete";

#[derive(Debug)]
pub(super) struct Cache(pub PathBuf);

impl Cache {
    pub(super) fn from_env() -> Result<Self> {
        let dir = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let root = dir("SLICEKEEPER_CACHE_DIR")
            .or_else(|| Some(dir("XDG_CACHE_HOME")?.join("slicekeeper")))
            .or_else(|| Some(env::home_dir()?.join(".cache/slicekeeper")))
            .context("there is no home directory for the cache of programs; set SLICEKEEPER_CACHE_DIR")?;
        Ok(Self(path::absolute(root)?))
    }

    /// The directory of `id`, if it is installed.
    pub(super) fn get(&self, id: &str) -> Option<PathBuf> {
        Some(self.0.join(id)).filter(|dir| dir.join(COMPLETE).exists())
    }

    /// The directory of `id`. If need be, `install` fills it first; it is given a path where nothing is.
    pub(super) async fn ensure<F>(&self, id: &str, install: impl FnOnce(PathBuf, ProgressBar) -> F) -> Result<PathBuf>
    where
        F: Future<Output = Result<()>>,
    {
        if let Some(dir) = self.get(id) {
            return Ok(dir);
        }
        let _lock = self.lock().await.with_context(|| {
            format!("cannot use {} as the cache of programs; SLICEKEEPER_CACHE_DIR moves it", self.0.display())
        })?;
        if let Some(dir) = self.get(id) {
            return Ok(dir);
        }

        let dir = self.0.join(id);
        if dir.exists() {
            fs::remove_dir_all(&dir).with_context(|| format!("cannot remove the unfinished {}", dir.display()))?;
        }
        eprintln!("Installing {id} into {}", self.0.display());
        let progress = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{spinner} {elapsed}")?)
            .with_finish(ProgressFinish::AndClear);
        progress.enable_steady_tick(Duration::from_millis(100));
        install(dir.clone(), progress).await.with_context(|| format!("cannot install {id}"))?;
        File::create(dir.join(COMPLETE))?;
        Ok(dir)
    }

    /// Where an installer's output goes.
    pub(super) fn log(&self) -> PathBuf {
        self.0.join("install.log")
    }

    /// One lock for all packages, since conda's own download cache is shared. It polls so that a signal can end the wait.
    async fn lock(&self) -> Result<File> {
        fs::create_dir_all(&self.0)?;
        let file = File::create(self.0.join("lock"))?;
        let mut announced = false;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) if announced => tokio::time::sleep(Duration::from_millis(100)).await,
                Err(TryLockError::WouldBlock) => {
                    eprintln!("Waiting for another installation into {}", self.0.display());
                    announced = true;
                }
            }
        }
    }
}
