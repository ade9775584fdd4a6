//! After a second rename, or once its annotation is removed, a manifest no longer leads to its hardware's name. A note
//! in Google Cloud then does, so that a cluster that is rebuilt from Git buys nothing twice.

use slicekeeper_wire::compute::ResourcePolicy;
use slicekeeper_wire::{Collection, ResourceId, ResourceKind, Write};

use super::naming::{Naming, is_new};
use crate::model::{Halt, Purpose, Step};
use crate::ownership::{Mark, digest, note};
use crate::reconcile::{Context, Input, Own, Reconciler};

const PREFIX: &str = "slicekeeper-moved-";
const NAME: &str = "name=";

/// Looks for the note of an object that has only its manifest.
pub(in crate::reconcile) fn follow<K: Reconciler>(input: &Input<K>, ctx: &Context) -> Result<(), Halt> {
    if !is_new(input.object) || input.object.cloud().is_none() || input.object.stated_name().is_some() {
        return Ok(());
    }
    let all = Collection::everywhere(&input.project, ResourceKind::ResourcePolicy);
    let found = match Halt::tolerate(ctx.children::<ResourcePolicy>(&all, &address(input)))? {
        Ok(found) => found,
        Err(blocker) if blocker.is_passing() => return Err(Halt::Unobserved(blocker)),
        // Without leave to list them, none was made.
        Err(_) => Vec::new(),
    };
    for ResourcePolicy { description, .. } in &found {
        let mark = Mark::in_description(description).filter(|mark| mark.is_sibling_of(&input.mark()));
        if let Some((mark, name)) = mark.zip(note::value(description, NAME)) {
            ctx.suggest(Naming { marked_as: mark.name, resource_name: name.to_owned() });
        }
    }
    Ok(())
}

/// The writes that make the object's note, and remove its predecessor's.
pub(in crate::reconcile) fn steps<K: Reconciler>(input: &Input<K>, ctx: &Context) -> Result<Vec<Step>, Halt> {
    let is_needed = input.naming.resource_name != Naming::by_manifest(input.object).resource_name;
    if !is_needed && !input.stored.resources.iter().any(is_note) {
        return Ok(Vec::new());
    }
    let name = format!("{PREFIX}{}", digest(&address(input), 16));
    let recorded = input.stored.resources.iter().filter(|id| is_note(id) && *id.project() == input.project);
    let (ours, stale): (Vec<_>, Vec<_>) = recorded.cloned().partition(|id| id.name() == name);
    let wanted = ours.into_iter().next().or_else(|| Some(input.installation.notes(&input.project)?.id(&name)));
    let mut steps = Vec::new();
    for id in stale {
        let is_there = Halt::tolerate(ctx.owns_part(&id))?.unwrap_or(false);
        steps.extend(is_there.then(|| Step::new(Purpose::Release, Write::delete(&id), format!("deleting {id}"))));
    }
    if let Some(id) = wanted.filter(|_| is_needed)
        && let Ok(Own::Absent) = Halt::tolerate(ctx.own_part::<ResourcePolicy>(&id))?
    {
        let description =
            format!("{} {} {NAME}{}", address(input), input.mark().description(), input.naming.resource_name);
        steps.push(Step::new(
            Purpose::Prepare,
            note::insert(&id, description),
            format!("noting its earlier name in {id}"),
        ));
    }
    Ok(steps)
}

fn is_note(id: &ResourceId) -> bool {
    id.kind() == ResourceKind::ResourcePolicy && id.name().strip_prefix(PREFIX).is_some_and(|rest| !rest.contains('-'))
}

/// The first word of the note, by which it is found.
fn address<K: Reconciler>(input: &Input<K>) -> String {
    let key = &input.key;
    format!("slicekeeper.dev/successor={}/{}/{}/{}", input.installation.name, key.kind, key.namespace, key.name)
}
