//! The folders show the architecture only as long as no import leads in a circle.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

type Graph = BTreeMap<String, BTreeSet<String>>;

fn entries(folder: &Path) -> Vec<PathBuf> {
    let is_code = |path: &PathBuf| path.is_dir() || path.extension().is_some_and(|it| it == "rs");
    let is_test = |path: &PathBuf| ["tests", "testing", "fixtures"].contains(&module(path).as_str());
    fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).filter(|it| is_code(it) && !is_test(it)).collect()
}

fn module(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into_owned()
}

/// Without comments and tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return entries(path).iter().map(|path| code(path)).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines().take_while(|line| *line != "mod tests {").filter(|line| !line.trim().starts_with("//")).collect()
}

/// What each module of a folder names after `root::`. A name that is no module's belongs to `mod.rs`.
fn imports(folder: &Path, root: &str) -> Graph {
    let (paths, names) =
        (Regex::new(&format!(r"\b{root}::(\{{[^;]*\}}|\w+)")).unwrap(), Regex::new(r"(?:^|[{,])\s*(\w+)").unwrap());
    let modules: BTreeSet<_> = entries(folder).iter().map(|path| module(path)).collect();
    let mut graph = Graph::from([("mod".to_owned(), &modules - &["mod".to_owned()].into())]);
    // In a folder further down, `super` means something else.
    for path in entries(folder).iter().filter(|path| root == "crate" || path.is_file()) {
        let (code, imported) = (code(path), graph.entry(module(path)).or_default());
        for name in paths.captures_iter(&code).flat_map(|it| names.captures_iter(it.get(1).unwrap().as_str())) {
            imported.extend(modules.get(&name[1]).cloned().or((root == "super").then(|| "mod".to_owned())));
        }
        imported.remove(&module(path));
    }
    graph
}

/// The modules that are left once all that lead into no circle are taken away.
fn circles(mut graph: Graph) -> Graph {
    while let Some(leaf) =
        graph.iter().find(|(_, to)| to.iter().all(|it| !graph.contains_key(it))).map(|it| it.0.clone())
    {
        graph.remove(&leaf);
    }
    graph
}

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates").join(path)
}

#[test]
fn no_folder_imports_one_that_imports_it_back() {
    for path in ["plan/src", "operator/src"] {
        let graph = imports(&source(path), "crate");
        assert!(graph.iter().any(|(from, to)| from != "mod" && to.len() > 2), "no imports are found in {path}");
        assert_eq!(circles(graph), Graph::new(), "{path}");
    }
}

#[test]
fn the_files_of_a_kind_import_each_other_in_no_ring() {
    let folders = ["plan/src/kinds", "plan/src/backends"].into_iter().flat_map(|path| entries(&source(path)));
    for folder in folders.filter(|path| path.is_dir()) {
        assert_eq!(circles(imports(&folder, "super")), Graph::new(), "{}", folder.display());
    }
}

#[test]
fn a_ring_is_found() {
    let graph = [("a", "b"), ("b", "a"), ("c", "d")].map(|(from, to)| (from.to_owned(), [to.to_owned()].into()));
    assert_eq!(circles(graph.into()).into_keys().collect::<Vec<_>>(), ["a", "b"]);
}
