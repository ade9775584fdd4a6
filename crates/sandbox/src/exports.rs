//! Environment variables as lines that a POSIX shell can source.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};

/// `export` lines for `variables`, and one that puts `directories` at the front of `PATH`.
pub fn exports<V: AsRef<OsStr>>(variables: &[(&str, V)], directories: &[&Path]) -> Result<String> {
    let mut lines = String::new();
    for (name, value) in variables {
        lines += &format!("export {name}={}\n", quote(value)?);
    }
    if !directories.is_empty() {
        let joined =
            std::env::join_paths(directories).context("a directory with a colon in its name cannot be on PATH")?;
        lines += &format!("export PATH={}:\"$PATH\"\n", quote(joined)?);
    }
    Ok(lines)
}

/// One word for a shell.
pub fn quote(text: impl AsRef<OsStr>) -> Result<String> {
    let text = text.as_ref().to_str().with_context(|| format!("{} is not UTF-8", text.as_ref().display()))?;
    Ok(shlex::try_quote(text)?.into_owned())
}
