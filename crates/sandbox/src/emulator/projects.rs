//! Project ids and numbers. Every project exists, and its number follows from its id.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

/// The ids that have been seen, so that their numbers lead back to them.
#[derive(Default)]
pub struct Projects {
    numbers: HashMap<String, String>,
    ids: HashMap<String, String>,
}

impl Projects {
    /// The id of a project that is given by id or number. A number never seen before serves as its own id.
    pub fn id(&mut self, project: &str) -> String {
        self.number(project);
        self.known_id(project).to_owned()
    }

    /// Like [`Projects::id`], without remembering the project.
    pub fn known_id<'a>(&'a self, project: &'a str) -> &'a str {
        self.ids.get(project).map_or(project, String::as_str)
    }

    /// The number of a project that is given by id or number.
    pub fn number(&mut self, project: &str) -> String {
        if let Some(known) = self.numbers.get(project) {
            return known.clone();
        }
        let number = number(project);
        if number != project {
            self.numbers.insert(project.to_owned(), number.clone());
            self.ids.insert(number.clone(), project.to_owned());
        }
        number
    }

    /// The same `projects/P/...` path with the project's id in it.
    pub fn with_id(&mut self, path: &str) -> String {
        match path.strip_prefix("projects/") {
            Some(rest) => {
                let (project, tail) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                format!("projects/{}{tail}", self.id(project))
            }
            None => path.to_owned(),
        }
    }
}

/// The twelve-digit number of a project, the same in every run. A number maps to itself.
pub fn number(project: &str) -> String {
    if project.bytes().all(|byte| byte.is_ascii_digit()) {
        return project.to_owned();
    }
    (100_000_000_000 + digest(project) % 900_000_000_000).to_string()
}

/// A number that stands for `text` in every run.
pub fn digest(text: &str) -> u64 {
    Sha256::digest(text).iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}
