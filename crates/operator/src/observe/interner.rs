//! One copy of a resource that two lists have: its zone's, and that of a search of the whole project.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

use slicekeeper_wire::Resource;

#[derive(Default)]
pub(super) struct Interner {
    /// By a hash of the name. Two that collide are simply not shared.
    known: HashMap<u64, Weak<Resource>>,
}

impl Interner {
    pub(super) fn share(&mut self, item: Arc<Resource>) -> Arc<Resource> {
        if self.known.len() == self.known.capacity() {
            self.known.retain(|_, it| it.strong_count() > 0);
            self.known.reserve(self.known.len());
        }
        let key = self.known.hasher().hash_one(item.name());
        let known = self.known.entry(key).or_default();
        known.upgrade().filter(|known| *known == item).unwrap_or_else(|| {
            *known = Arc::downgrade(&item);
            item
        })
    }
}

#[cfg(test)]
mod tests {
    use slicekeeper_wire::compute::InstanceTemplate;

    use super::*;

    fn template(name: &str, description: &str) -> Arc<Resource> {
        Arc::new(InstanceTemplate { name: name.into(), description: description.into(), ..Default::default() }.into())
    }

    #[test]
    fn only_equal_resources_are_shared_and_none_is_kept() {
        let mut interner = Interner::default();
        let first = interner.share(template("a", "old"));
        assert!(Arc::ptr_eq(&first, &interner.share(template("a", "old"))));
        assert_eq!(interner.share(template("a", "new")), template("a", "new"));

        (0..1000).for_each(|index| drop(interner.share(template(&index.to_string(), ""))));
        assert!(interner.known.len() < 10);
    }
}
