//! Compute Engine's paths and links, and the members that every resource of it has.

use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::Value;

use crate::emulator::hardware::region_of;
use crate::emulator::names::is_name;
use crate::emulator::{Error, Json, Result, World};

/// The link to a path. Google answers with this origin, whichever one the call went to.
pub fn link(path: &str) -> String {
    format!("https://www.googleapis.com/compute/v1/{path}")
}

/// The path in a full or partial link that is given in `project`.
pub(super) fn path_in(project: &str, link: &str) -> String {
    match link.find("projects/") {
        Some(start) => link.split_at(start).1.to_owned(),
        None => format!("projects/{project}/{}", link.trim_start_matches('/')),
    }
}

pub(super) fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

pub(super) fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

pub(super) fn project_of(path: &str) -> &str {
    path.split('/').nth(1).unwrap_or_default()
}

/// Where a resource lives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope<'a> {
    Global,
    Region(&'a str),
    Zone(&'a str),
}

impl<'a> Scope<'a> {
    pub(super) fn of(path: &'a str) -> Self {
        let mut segments = path.split('/').skip(2);
        match (segments.next(), segments.next()) {
            (Some("zones"), Some(zone)) => Self::Zone(zone),
            (Some("regions"), Some(region)) => Self::Region(region),
            _ => Self::Global,
        }
    }

    pub(super) fn zone(self) -> &'a str {
        if let Self::Zone(zone) = self { zone } else { "" }
    }

    pub(super) fn region(self) -> &'a str {
        match self {
            Self::Global => "",
            Self::Region(region) => region,
            Self::Zone(zone) => region_of(zone),
        }
    }

    pub(super) fn path(self, project: &str) -> String {
        match self {
            Self::Global => format!("projects/{project}/global"),
            Self::Region(region) => format!("projects/{project}/regions/{region}"),
            Self::Zone(zone) => format!("projects/{project}/zones/{zone}"),
        }
    }
}

/// A time as Compute Engine stamps it: in Pacific time, with milliseconds.
pub(super) fn stamp(time: Timestamp) -> String {
    format!("{:.3}", time.display_with_offset(Offset::constant(-8)))
}

/// Sets what says where a resource is.
pub(super) fn locate(resource: &mut Value, kind: &str, path: &str) {
    resource.set("kind", format!("compute#{kind}"));
    resource.set("name", name_of(path));
    resource.set("selfLink", link(path));
    let scope = Scope::of(path);
    for (key, applies) in [("zone", matches!(scope, Scope::Zone(_))), ("region", matches!(scope, Scope::Region(_)))] {
        resource.unset(key);
        resource.set_some(key, applies.then(|| link(&scope.path(project_of(path)))));
    }
}

/// A resource's numeric id.
pub(super) fn id_of(resource: &Value) -> u64 {
    resource.text("id").parse().unwrap_or_default()
}

impl World {
    /// Gives a resource its place, and an id and a creation time unless it comes with them.
    pub(super) fn identify(&mut self, resource: &mut Value, kind: &str, path: &str) -> u64 {
        locate(resource, kind, path);
        if id_of(resource) == 0 {
            let id = resource.at("id").as_u64().unwrap_or_else(|| self.new_id());
            resource.set("id", id.to_string());
        }
        resource.fill("creationTimestamp", stamp(self.now()));
        let id = id_of(resource);
        self.compute.paths_by_id.insert(id, path.to_owned());
        id
    }

    /// The path that a link stands for, with project and resource by name even where the link has their numbers.
    pub(super) fn resolve(&mut self, project: &str, link: &str) -> String {
        let path = self.projects.with_id(&path_in(project, link));
        let named = name_of(&path).parse().ok().and_then(|id| self.compute.paths_by_id.get(&id));
        named.filter(|named| parent_of(named) == parent_of(&path)).cloned().unwrap_or(path)
    }
}

pub(super) fn check_name(field: &str, name: &str, longest: usize) -> Result<()> {
    let why = || format!("Must be a match of regex '(?:[a-z](?:[-a-z0-9]{{0,{}}}[a-z0-9])?)'", longest - 2);
    if is_name(name, longest) { Ok(()) } else { Err(Error::invalid(field, name, why())) }
}
