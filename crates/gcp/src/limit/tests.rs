//! The limits, on tokio's paused clock.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

fn limits(writes: u32) -> Arc<Limits> {
    Arc::new(Limits::new(writes.try_into().unwrap()))
}

fn project(id: &str) -> Project {
    id.parse().unwrap()
}

async fn call(mut slot: Slot) {
    slot.spend();
    sleep(Duration::from_millis(20)).await;
}

async fn write_slot(limits: &Limits) -> Slot {
    limits.write(&project("lab"), Quota::ComputeWrite).await
}

/// When each of `count` writes that are asked for at once is let through, in the order of asking.
async fn write_times(limits: &Arc<Limits>, count: usize, with_reads: bool) -> Vec<Duration> {
    let (start, mut writes) = (Instant::now(), JoinSet::new());
    for index in 0..count {
        let limits = limits.clone();
        writes.spawn(async move {
            let read = async |quota| {
                if with_reads {
                    call(limits.read(&project("lab"), quota).await).await;
                }
            };
            read(Quota::ComputeGet).await;
            let slot = write_slot(&limits).await;
            let admitted = start.elapsed();
            call(slot).await;
            read(Quota::ComputePoll).await;
            read(Quota::ComputeGet).await;
            (index, admitted)
        });
    }
    let mut times = writes.join_all().await;
    times.sort();
    times.into_iter().map(|(_, admitted)| admitted).collect()
}

#[tokio::test(start_paused = true)]
async fn no_minute_holds_more_than_the_limit_and_callers_are_served_in_order() {
    let times = write_times(&limits(1500), 4000, false).await;
    assert!(times.is_sorted());
    assert!(times.windows(1501).all(|run| run[1500] - run[0] >= MINUTE));
}

#[tokio::test(start_paused = true)]
async fn a_first_batch_does_not_wait_and_a_long_run_uses_the_whole_quota() {
    let times = write_times(&limits(1500), 3000, true).await;
    assert!(times[299] < Duration::from_secs(1), "{:?}", times[299]);
    assert!(times[2999] < MINUTE.mul_f64(1.1), "{:?}", times[2999]);
}

#[tokio::test(start_paused = true)]
async fn an_unused_slot_goes_to_the_next_caller() {
    let limits = limits(1);
    let unused = write_slot(&limits).await;
    let ((), next) = tokio::join!(
        async move {
            sleep(Duration::from_secs(3)).await;
            drop(unused);
        },
        write_slot(&limits)
    );
    assert_eq!(next.waited, Duration::from_secs(3));
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_gives_up_does_not_hold_the_line() {
    let limits = limits(1);
    write_slot(&limits).await.spend();
    assert!(timeout(Duration::from_secs(10), write_slot(&limits)).await.is_err());
    assert_eq!(write_slot(&limits).await.waited, Duration::from_secs(50));
}

#[tokio::test(start_paused = true)]
async fn projects_and_quotas_do_not_wait_for_each_other() {
    let limits = limits(1);
    write_slot(&limits).await.pause(Some(MINUTE));
    assert!(limits.write(&project("other"), Quota::ComputeWrite).await.waited.is_zero());
    assert!(limits.read(&project("lab"), Quota::ComputeList).await.waited.is_zero());
}

#[tokio::test(start_paused = true)]
async fn pauses_double_up_to_a_minute_until_a_call_succeeds() {
    let (limits, mut waits) = (limits(100), Vec::new());
    for _ in 0..9 {
        let (slot, beside) = (write_slot(&limits).await, write_slot(&limits).await);
        waits.push(slot.waited.as_secs());
        slot.pause(None);
        beside.pause(None);
    }
    assert_eq!(waits, [0, 1, 2, 4, 8, 16, 32, 60, 60]);
    let slot = write_slot(&limits).await;
    slot.succeeded();
    slot.pause(None);
    assert_eq!(write_slot(&limits).await.waited.as_secs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_back_callers_that_were_only_waiting_for_a_connection() {
    let (limits, mut busy) = (limits(1500), Vec::new());
    for _ in 0..WRITE_CONNECTIONS {
        busy.push(write_slot(&limits).await);
    }
    let (next, ()) = tokio::join!(write_slot(&limits), async {
        sleep(Duration::from_secs(1)).await;
        busy.pop().unwrap().pause(Some(Duration::from_secs(7)));
    });
    assert_eq!(next.waited, Duration::from_secs(8));
}

#[tokio::test(start_paused = true)]
async fn long_polls_leave_connections_for_reads_and_writes() {
    let (limits, mut polls) = (limits(1500), Vec::new());
    while let Some(poll) = limits.long_poll(&project("lab")).await {
        polls.push(poll);
    }
    assert_eq!(polls.len(), LONG_POLLS);
    assert!(limits.read(&project("lab"), Quota::ComputePoll).await.waited.is_zero());
    assert!(write_slot(&limits).await.waited.is_zero());
}

#[tokio::test(start_paused = true)]
async fn the_largest_limit_is_usable() {
    assert!(limits(u32::MAX).read(&project("lab"), Quota::GkeRead).await.waited.is_zero());
}

#[test]
fn listing_a_groups_instances_or_errors_counts_as_a_write() {
    let group = "projects/lab/zones/us-east5-b/instanceGroupManagers/g".parse().unwrap();
    assert_eq!(Quota::of_list(&Collection::managed_instances(&group)), Quota::ComputeWrite);
    assert_eq!(Quota::of_list(&Collection::group_errors(&group)), Quota::ComputeWrite);
    assert_eq!(Quota::of_list(group.collection()), Quota::ComputeList);
}
