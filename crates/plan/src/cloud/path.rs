//! The name of a reservation as a VM or a node pool gives it. The zone is not part of it.

use std::fmt;
use std::str::FromStr;

use slicekeeper_wire::compute::{ConsumeReservationType, ReservationAffinity};
use slicekeeper_wire::{Collection, Project, ResourceId, Zone};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ReservationPath {
    /// `None` is the consumer's own project.
    pub owner: Option<Project>,
    pub name: String,
    pub block: Option<String>,
    /// Only with `block`.
    pub sub_block: Option<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "write NAME or projects/OWNER/reservations/NAME, optionally followed by /reservationBlocks/BLOCK and \
     /reservationSubBlocks/SUB_BLOCK"
)]
pub(crate) struct InvalidPath;

impl ReservationPath {
    pub(crate) fn named(owner: Option<Project>, name: impl Into<String>) -> Self {
        Self { owner, name: name.into(), block: None, sub_block: None }
    }

    /// The reservation that a live template, VM or pool names.
    pub(crate) fn in_affinity(affinity: Option<&ReservationAffinity>) -> Option<Self> {
        let specific = affinity.filter(|it| it.consume_reservation_type == ConsumeReservationType::SpecificReservation);
        specific?.values.first()?.parse().ok()
    }

    pub(crate) fn affinity(&self) -> ReservationAffinity {
        ReservationAffinity::specific(self.to_string())
    }

    /// The shortest spelling for a consumer in `project`, so that two spellings of one reservation compare equal.
    pub(crate) fn seen_from(self, project: &Project) -> Self {
        Self { owner: self.owner.filter(|owner| owner != project), ..self }
    }

    pub(crate) fn owner_or<'a>(&'a self, project: &'a Project) -> &'a Project {
        self.owner.as_ref().unwrap_or(project)
    }

    pub(crate) fn id(&self, project: &Project, zone: &Zone) -> ResourceId {
        Collection::reservations(self.owner_or(project), zone).id(&self.name)
    }

    /// `projects/OWNER/reservations/NAME`, as statuses and policies write it.
    pub(crate) fn whole(&self, project: &Project) -> String {
        Self::named(Some(self.owner_or(project).clone()), &self.name).to_string()
    }
}

impl FromStr for ReservationPath {
    type Err = InvalidPath;

    fn from_str(text: &str) -> Result<Self, InvalidPath> {
        let segments: Vec<_> = text.trim().split('/').take(12).collect();
        let (owner, name, rest) = match segments.as_slice() {
            ["projects", owner, "reservations", name, rest @ ..] => {
                (Some(owner.parse().map_err(|_| InvalidPath)?), name, rest)
            }
            [name, rest @ ..] => (None, name, rest),
            [] => return Err(InvalidPath),
        };
        let (block, sub_block) = match rest {
            [] => (None, None),
            ["reservationBlocks", block] => (Some(block), None),
            ["reservationBlocks", block, "reservationSubBlocks", sub_block] => (Some(block), Some(sub_block)),
            _ => return Err(InvalidPath),
        };
        let checked = |name: &&str| {
            let plain = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
            if plain && !name.is_empty() { Ok((*name).to_owned()) } else { Err(InvalidPath) }
        };
        Ok(Self {
            owner,
            name: checked(name)?,
            block: block.map(checked).transpose()?,
            sub_block: sub_block.map(checked).transpose()?,
        })
    }
}

impl fmt::Display for ReservationPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.owner.iter().try_for_each(|owner| write!(f, "projects/{owner}/reservations/"))?;
        f.write_str(&self.name)?;
        self.block.iter().try_for_each(|block| write!(f, "/reservationBlocks/{block}"))?;
        self.sub_block.iter().try_for_each(|sub_block| write!(f, "/reservationSubBlocks/{sub_block}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn what_is_not_a_path_is_refused() {
        for text in ["", "a/b", "projects/p/zones/z/reservations/r", "r/reservationSubBlocks/s", "r?x=1", "R", "r/"] {
            assert_eq!(text.parse::<ReservationPath>(), Err(InvalidPath), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_form_reads_back(text in "(projects/[a-z]{6}/reservations/)?[a-z0-9-]{1,9}(/reservationBlocks/b[0-9](/reservationSubBlocks/s[0-9])?)?") {
            prop_assert_eq!(text.parse::<ReservationPath>().map(|path| path.to_string()), Ok(text));
        }

        #[test]
        fn whatever_is_accepted_is_printed_as_it_was_written(text in "(projects|reservations|reservationBlocks|/|\\PC{0,3}){0,9}") {
            if let Ok(path) = text.parse::<ReservationPath>() {
                prop_assert_eq!(path.to_string(), text.trim());
            }
        }
    }
}
