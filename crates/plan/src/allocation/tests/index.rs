//! One allocation serves all who read the same entries.

use std::sync::Arc;

use jiff::SignedDuration;

use super::capacity;
use crate::allocation::{Allocations, ClaimIndex, ClaimPhase, Entries, Entry, Overlay, Topic};
use crate::capacity::fixtures::{claim, group, id, waiting};
use crate::model::ObjectKey;
use crate::testing::now;

struct Index(Entries, Allocations);

impl ClaimIndex for Index {
    fn read(&self, _: &Topic) -> Entries {
        self.0.clone()
    }

    fn own(&self) -> Vec<Entry> {
        Vec::new()
    }

    fn may_name(&self, _: &ObjectKey) -> bool {
        true
    }

    fn allocations(&self) -> Option<&Allocations> {
        Some(&self.1)
    }
}

#[test]
fn an_allocation_is_reused_until_the_entries_the_figures_or_the_order_change() {
    let entries = [claim("runs", 16, ClaimPhase::Bound), waiting("large", 32, 0, 9), waiting("small", 4, 0, 1)];
    let index = Index(Arc::new(entries.iter().cloned().map(Arc::new).collect()), Allocations::default());
    let ask = |index: &dyn ClaimIndex, used, minutes| {
        index.allocation(&id("reservations/v6e"), capacity(32, used), now() + SignedDuration::from_mins(minutes))
    };
    let as_small = |entries| Overlay { base: &index, by: index.0[2].by.clone(), entries };
    let first = ask(&index, 16, 0);
    assert!(Arc::ptr_eq(&first, &ask(&as_small(std::slice::from_ref(&entries[2].entry)), 16, 0)));

    let small_waits =
        |index: &dyn ClaimIndex, used, minutes| ask(index, used, minutes).waiting(&group("small")).is_some();
    let larger = [waiting("small", 32, 0, 1).entry];
    for (changed, used, minutes) in [(&index as &dyn ClaimIndex, 32, 0), (&as_small(&larger), 16, 0), (&index, 16, 1)] {
        assert!(!small_waits(&index, 16, 0));
        assert!(small_waits(changed, used, minutes));
    }
}
