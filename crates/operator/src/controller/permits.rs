//! Waiting for the rate limit without holding up other objects, and without acting on an old decision afterwards.
//!
//! A step that cannot go at once is dropped, and its object waits in line in the background. When its turn comes the
//! object has a new reconcile, which uses the permit if it still wants the same write.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use slicekeeper_gcp::Permit;
use slicekeeper_plan::model::{ObjectKey, Step};
use slicekeeper_wire::{ResourceId, Verb};
use tokio::time::{Instant, timeout_at};

use super::Controller;
use crate::observe::Identity;

/// Long enough for a connection to come free, and too short to keep other reconciles waiting.
const PATIENCE: Duration = Duration::from_millis(100);
/// A permit holds a connection, so one that its object does not pick up is given back.
const SHELF_LIFE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) enum Turn {
    #[default]
    None,
    Awaited,
    Come((ResourceId, Verb), Permit),
}

/// The steps that may be sent now, each with its permit.
pub(super) async fn take(
    controller: &Arc<Controller>,
    object: &ObjectKey,
    identity: &Identity,
    steps: Vec<Step>,
) -> Vec<(Step, Permit)> {
    let mut held = {
        let turn = &mut controller.object_state(object).turn;
        match std::mem::take(turn) {
            Turn::None => None,
            Turn::Come(write, permit) => Some((write, permit)),
            Turn::Awaited => {
                *turn = Turn::Awaited;
                return Vec::new();
            }
        }
    };
    let (mut permitted, mut others) = (Vec::new(), Vec::new());
    for step in steps {
        match held.take_if(|(write, _)| *write == (step.write.target.clone(), step.write.verb)) {
            Some((_, permit)) => permitted.push((step, permit)),
            None => others.push(step),
        }
    }
    drop(held);

    let deadline = Instant::now() + PATIENCE;
    for step in others {
        let (google, write) = (controller.observer.google(identity), step.write.clone());
        let mut permit = async move { google.permit(&write).await }.boxed();
        match timeout_at(deadline, &mut permit).await {
            Ok(permit) => permitted.push((step, permit)),
            Err(_) => {
                controller.object_state(object).turn = Turn::Awaited;
                controller.spawn(await_turn(
                    controller.clone(),
                    object.clone(),
                    (step.write.target, step.write.verb),
                    permit,
                ));
                break;
            }
        }
    }
    permitted
}

async fn await_turn(
    controller: Arc<Controller>,
    object: ObjectKey,
    write: (ResourceId, Verb),
    permit: impl Future<Output = Permit>,
) {
    let permit = permit.await;
    controller.update_object_state(&object, |object_state| object_state.turn = Turn::Come(write, permit));
    tokio::time::sleep(SHELF_LIFE).await;
    if let Some(object_state) = controller
        .object_states
        .lock()
        .get_mut(&object)
        .filter(|object_state| matches!(object_state.turn, Turn::Come(..)))
    {
        object_state.turn = Turn::None;
    }
}
