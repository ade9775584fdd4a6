//! Finds the real programs that the sandbox and the tests run, and installs those that are missing.

mod cache;
mod catalog;
mod download;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::cache::Cache;
use self::catalog::Package;
pub use self::catalog::Program;
use self::download::Release;
use crate::process::Process;

/// Needs no root and installs nothing on the system. Older distributions keep promtool in the package `prometheus`.
const UNPACK_PROMTOOL: &str = r#"
mkdir -p "$1/bin" "$1/apt/partial"; cd "$1/apt"
apt() { apt-get -o "Dir::State::Lists=$PWD" -o "Dir::Cache=$PWD" "$@"; }
apt update
apt download promtool || apt download prometheus
dpkg-deb --extract prom*.deb .
mv usr/bin/promtool ../bin; cd ..; rm -r apt
"#;

/// Programs that are ready to run.
#[derive(Clone, Debug)]
pub struct Toolbox(BTreeMap<Program, PathBuf>);

impl Toolbox {
    /// Finds or installs each of `programs`.
    pub async fn install(programs: &[Program]) -> Result<Self> {
        let mut search = path_variable("KUBEBUILDER_ASSETS");
        search.extend(path_variable("PATH"));
        let installer = Installer { search, cache: Cache::from_env()?, release: Box::new(Program::release) };

        let mut found = BTreeMap::new();
        for &program in programs {
            let given = program.variable().and_then(env::var_os).filter(|dir| !dir.is_empty());
            let path = match given {
                Some(dir) => path::absolute(dir)?,
                None => installer.provide(program).await?,
            };
            found.insert(program, path);
        }
        Ok(Self(found))
    }

    /// Where a program is.
    pub fn path(&self, program: Program) -> Result<&Path> {
        self.0.get(&program).map(PathBuf::as_path).with_context(|| format!("{} was not asked for", program.name()))
    }

    /// A command that runs `program` with the others at hand.
    pub fn command(&self, program: Program) -> Result<Command> {
        let mut command = Command::new(self.path(program)?);
        command.envs(self.variables()).env("PATH", search_path(self.directories())?);
        Ok(command)
    }

    /// The directories to put at the front of `PATH`. One where `PATH` finds its program already is left out, since
    /// moving `/usr/bin` forward would hide other programs.
    pub fn directories(&self) -> Vec<&Path> {
        let (on_path, mut directories) = (path_variable("PATH"), Vec::new());
        for (program, path) in self.0.iter().rev().filter(|(program, _)| program.variable().is_none()) {
            if find_executable(&program.name(), &on_path).as_ref() != Some(path) {
                directories.extend(path.parent().filter(|dir| !directories.contains(dir)));
            }
        }
        directories
    }

    /// The environment variables that name directories of data.
    pub fn variables(&self) -> Vec<(&'static str, &Path)> {
        self.0.iter().filter_map(|(program, path)| Some((program.variable()?, path.as_path()))).collect()
    }
}

/// The first executable file called `name` in `directories`.
pub fn find_executable(name: &str, directories: &[PathBuf]) -> Option<PathBuf> {
    let is_executable =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    directories.iter().map(|dir| dir.join(name)).find(is_executable).and_then(|path| path::absolute(path).ok())
}

/// The directories that an environment variable lists.
pub fn path_variable(name: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(name).unwrap_or_default()).filter(|dir| !dir.as_os_str().is_empty()).collect()
}

/// This process's `PATH` with `first` in front.
pub fn search_path<'a>(first: impl IntoIterator<Item = &'a Path>) -> Result<OsString> {
    Ok(env::join_paths(first.into_iter().map(Path::to_owned).chain(path_variable("PATH")))?)
}

struct Installer {
    search: Vec<PathBuf>,
    cache: Cache,
    release: Box<dyn Fn(Program) -> Option<Release> + Send + Sync>,
}

impl Installer {
    async fn provide(&self, program: Program) -> Result<PathBuf> {
        // Any recent control plane will do. Tests assert on what the other programs print, so those are always pinned.
        let any_version = Program::CONTROL_PLANE.contains(&program);
        if any_version && let Some(path) = find_executable(&program.name(), &self.search) {
            return Ok(path);
        }
        let installed = match program.package() {
            Package::PyPi(spec) => self.pip_install(spec).await,
            Package::Promtool => self.promtool().await,
            Package::Conda(spec) => match (self.release)(program) {
                Some(release) if self.prefers(&release, spec) => self.download(&release).await,
                _ => self.conda_install(spec).await,
            },
        };
        let path = installed
            .with_context(|| match program.variable() {
                Some(variable) => format!("{} is missing; if you have it, set {variable}", program.name()),
                None if any_version => {
                    format!("{} is missing; if you have it, put it on PATH or in KUBEBUILDER_ASSETS", program.name())
                }
                None => format!("{} is missing", program.name()),
            })?
            .join(program.place());
        ensure!(path.exists(), "{} is missing; remove {} to install it again", path.display(), self.cache.0.display());
        Ok(path)
    }

    /// Whether to take the upstream release and not the conda package. What is installed already wins.
    fn prefers(&self, release: &Release, spec: &str) -> bool {
        self.cache.get(&directory_name(spec)).is_none()
            && (self.cache.get(&release.id).is_some() || self.find_conda().is_none())
    }

    fn find_conda(&self) -> Option<PathBuf> {
        ["micromamba", "mamba", "conda"].into_iter().find_map(|name| find_executable(name, &self.search))
    }

    async fn download(&self, release: &Release) -> Result<PathBuf> {
        let install = |dir, progress| async move {
            fs::create_dir(&dir)?;
            release.install(Path::new(&dir), &progress).await
        };
        self.cache.ensure(&release.id, install).await
    }

    async fn conda_install(&self, spec: &str) -> Result<PathBuf> {
        if let Some(dir) = self.cache.get(&directory_name(spec)) {
            return Ok(dir);
        }
        let conda = match self.find_conda() {
            Some(conda) => conda,
            None => {
                let release = catalog::micromamba().context("install micromamba, mamba or conda")?;
                self.download(&release).await?.join("bin").join(release.file_name())
            }
        };
        let mut command = Command::new(conda);
        command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", spec, "--prefix"]);
        self.run_installer(spec, command).await
    }

    async fn pip_install(&self, spec: &str) -> Result<PathBuf> {
        if let Some(dir) = self.cache.get(&directory_name(spec)) {
            return Ok(dir);
        }
        let pip = match ["pip3", "pip"].into_iter().find_map(|name| find_executable(name, &self.search)) {
            Some(pip) => pip,
            None => self.conda_install("pip").await?.join("bin/pip"),
        };
        let mut command = Command::new(pip);
        command.args(["install", "--no-deps", "--no-compile", "--only-binary=:all:", spec, "--target"]);
        self.run_installer(spec, command).await
    }

    async fn promtool(&self) -> Result<PathBuf> {
        if find_executable("apt-get", &self.search).is_none() {
            return self
                .download(&(self.release)(Program::Promtool).context("it has no release for this machine")?)
                .await;
        }
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", UNPACK_PROMTOOL, "sh"]);
        self.run_installer("promtool", command).await
    }

    /// Runs `command` with the package's directory as its last argument.
    async fn run_installer(&self, spec: &str, mut command: Command) -> Result<PathBuf> {
        let install = |dir, progress| async move {
            let _shown_meanwhile = progress;
            Process::run(command.arg(dir), &self.cache.log()).await
        };
        self.cache.ensure(&directory_name(spec), install).await
    }
}

fn directory_name(spec: &str) -> String {
    spec.replace("==", "-").replace('=', "-")
}
