//! What a cluster tells the others of its installation. Google cannot change a description, so each new word is a new
//! resource, and Google's time of its creation says when the cluster last spoke.

use jiff::Timestamp;
use slicekeeper_wire::compute::ResourcePolicy;
use slicekeeper_wire::{Collection, Resource, ResourceId, Typed, Write};

use super::settings::Installation;
use crate::ownership::{digest, note};

const PREFIX: &str = "slicekeeper-installation-";
const INSTALLATION: &str = "slicekeeper.dev/installation=";

/// This cluster.
#[derive(Clone, Debug)]
pub struct Member {
    pub installation: Installation,
    /// The UID of `kube-system`.
    pub cluster: String,
    pub take_over: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Announcement {
    pub id: ResourceId,
    pub(super) cluster: String,
    /// What people call the cluster.
    pub(super) label: String,
    /// Counts handovers. Only the clusters of the highest term have a say.
    pub(super) term: u32,
    /// Counts the cluster's announcements.
    pub(super) serial: u64,
    /// When the cluster entered its term.
    pub(super) since: Timestamp,
    pub(super) at: Timestamp,
    pub(super) says: Says,
}

/// What changes from one of a cluster's announcements to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Says {
    /// It has objects that are not deleted.
    pub(super) has_objects: bool,
    /// It takes those that have said nothing after this time for dead.
    pub(super) outlived: Option<Timestamp>,
}

impl Member {
    /// It has those of other installations too.
    pub fn announcements(&self) -> Collection {
        Collection::policies_named(&self.installation.project, PREFIX)
    }

    /// `None` for anything but an announcement of this installation.
    pub fn read(&self, resource: &Resource) -> Option<Announcement> {
        let policy = ResourcePolicy::of(resource)?;
        let value = |key| note::value(&policy.description, key);
        (value(INSTALLATION)? == self.installation.name).then_some(())?;
        let (region, at) = (resource.id()?.scope().region()?, policy.creation_timestamp?);
        Some(Announcement {
            id: Collection::policies(&self.installation.project, &region).id(&policy.name),
            cluster: value("cluster=")?.to_owned(),
            label: value("name=").or(value("cluster="))?.to_owned(),
            term: value("term=")?.parse().ok()?,
            serial: policy.name.rsplit('-').next()?.parse().ok()?,
            since: value("since=").and_then(|since| since.parse().ok()).unwrap_or(at),
            at,
            says: Says {
                has_objects: value("objects=") != Some("none"),
                outlived: value("outlived=").and_then(|time| time.parse().ok()),
            },
        })
    }

    /// The announcement that follows `last`. Without `since`, the cluster's time in its term starts now.
    pub(super) fn announce(
        &self,
        last: Option<&Announcement>,
        term: u32,
        since: Option<Timestamp>,
        says: Says,
    ) -> Option<Write> {
        let Self { installation, cluster, .. } = self;
        let serial = last.map_or(0, |last| last.serial).saturating_add(1);
        let name = format!("{PREFIX}{}-{serial}", digest(&(&installation.name, cluster), 16));
        let mut description = format!("{INSTALLATION}{} cluster={cluster} term={term}", installation.name);
        description.extend(installation.cluster.as_ref().map(|it| format!(" name={}/{}", it.scope(), it.name())));
        description.extend(since.map(|since| format!(" since={since}")));
        description.extend(says.outlived.map(|time| format!(" outlived={time}")));
        description.extend((!says.has_objects).then_some(" objects=none"));
        Some(note::insert(&installation.notes(&installation.project)?.id(name), description))
    }
}
