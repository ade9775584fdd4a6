//! The life of an asynchronous operation, which all APIs share. Each API keeps and renders its own record of it.

use jiff::SignedDuration;

use super::{Error, Result, World};

/// What an injected fault does to an operation.
pub(crate) enum Sabotage {
    Fail(Error),
    Forget,
}

/// How an operation ended.
pub struct Ending {
    pub result: Result<()>,
    /// The record is to be dropped, so that asking for the operation answers 404.
    pub forgotten: bool,
}

impl World {
    /// Runs `work` once an operation's time has passed, then hands its outcome to `finish`.
    ///
    /// An injected failure skips `work`, so `finish` is the place to undo whatever the call did up front.
    pub fn operate(
        &mut self,
        work: impl FnOnce(&mut World) -> Result<()> + Send + 'static,
        finish: impl FnOnce(&mut World, Ending) + Send + 'static,
    ) {
        self.operate_for(self.settings.operation_time(), work, finish);
    }

    /// Like [`World::operate`], for an operation that takes its own time.
    pub fn operate_for(
        &mut self,
        duration: SignedDuration,
        work: impl FnOnce(&mut World) -> Result<()> + Send + 'static,
        finish: impl FnOnce(&mut World, Ending) + Send + 'static,
    ) {
        let sabotage = self.sabotage.take();
        self.after(duration, move |world| {
            let ending = match sabotage {
                Some(Sabotage::Fail(error)) => Ending { result: Err(error), forgotten: false },
                Some(Sabotage::Forget) => Ending { result: work(world), forgotten: true },
                None => Ending { result: work(world), forgotten: false },
            };
            finish(world, ending);
        });
    }
}
