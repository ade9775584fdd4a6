//! The cached copy of one collection, and the rules by which lists and single reads update it.

use std::collections::BTreeMap;
use std::sync::Arc;

use slicekeeper_gcp::Listing;
use slicekeeper_plan::model::Unread;
use slicekeeper_wire::{ApiError, Collection, Resource};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Gaps;
use super::trouble::Trouble;

/// The service account that a namespace acts as; `None` is the operator's own identity.
pub(crate) type Identity = Option<Arc<str>>;

/// Identities do not share what they read, since each may see different things.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PollerKey {
    pub(crate) identity: Identity,
    pub(crate) collection: Collection,
}

/// An item's parent (empty if it has none) and its name, so that a group's VMs lie side by side.
pub(super) type ItemKey = (Box<str>, Box<str>);

pub(super) struct Poller {
    items: BTreeMap<ItemKey, Arc<Resource>>,
    /// When the last list that succeeded was started.
    pub(super) listed: Option<Instant>,
    /// Of the last list that succeeded.
    pub(super) gaps: Gaps,
    /// When the last list was started, whatever came of it.
    pub(super) tried: Option<Instant>,
    /// When items were last read by themselves. An older answer does not overwrite a newer one.
    read: BTreeMap<Box<str>, Instant>,
    pub(super) trouble: Trouble,
    item_trouble: BTreeMap<Box<str>, Trouble>,
    /// When something last happened that makes a change likely.
    pub(super) last_change: Instant,
    /// Something that this collection follows has changed since it was listed.
    pub(super) behind: bool,
    pub(super) signal: Arc<Notify>,
    /// One list at a time, so that those who ask meanwhile share the next.
    pub(super) turn: Arc<tokio::sync::Mutex<()>>,
}

/// What an update changed.
#[derive(Default)]
pub(super) struct Changes {
    /// The collection arrived, failed or recovered.
    pub(super) whole: bool,
    pub(super) items: Vec<ItemKey>,
    /// Names that have to be read by themselves: the list lacks them, or their last read failed.
    pub(super) doubtful: Vec<Box<str>>,
}

impl Poller {
    pub(super) fn new() -> Self {
        Self {
            items: BTreeMap::new(),
            listed: None,
            gaps: Gaps::default(),
            tried: None,
            read: BTreeMap::new(),
            trouble: Trouble::default(),
            item_trouble: BTreeMap::new(),
            last_change: Instant::now(),
            behind: false,
            signal: Arc::default(),
            turn: Arc::default(),
        }
    }

    pub(super) fn poll_soon(&mut self) {
        self.last_change = Instant::now();
        self.signal.notify_one();
    }

    pub(super) fn is_troubled(&self) -> bool {
        self.troubles().any(|trouble| trouble.error().is_some())
    }

    pub(super) fn begin_read(&mut self, name: &str) {
        self.item_trouble.entry(name.into()).or_default().begin();
    }

    /// When the next read has gone without success for too long.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.troubles().filter_map(Trouble::deadline).min()
    }

    /// Lets readers know of the reads that have.
    pub(super) fn expire(&mut self, silence: &ApiError) -> Changes {
        let items = self.item_trouble.iter_mut().filter_map(|(name, it)| it.expire(silence).then(|| name.clone()));
        let names: Vec<_> = items.collect();
        let items = names.into_iter().map(|name| self.key_of(&name).unwrap_or(("".into(), name))).collect();
        Changes { whole: self.trouble.expire(silence), items, ..Changes::default() }
    }

    fn troubles(&self) -> impl Iterator<Item = &Trouble> {
        self.item_trouble.values().chain([&self.trouble])
    }

    pub(super) fn get(&self, name: &str) -> Result<Option<Arc<Resource>>, Unread> {
        self.check()?;
        match self.item_trouble.get(name).filter(|trouble| trouble.error().is_some()) {
            Some(trouble) => Err(trouble.report().cloned().map_or(Unread::NotYet, Unread::Failed)),
            None => Ok(self.key_of(name).and_then(|key| self.items.get(&key)).cloned()),
        }
    }

    pub(super) fn list(&self) -> Result<Vec<Arc<Resource>>, Unread> {
        self.check().map(|()| self.items.values().cloned().collect())
    }

    pub(super) fn children(&self, parent: &str) -> Result<Vec<Arc<Resource>>, Unread> {
        let family = self.items.range((parent.into(), "".into())..).take_while(|(key, _)| *key.0 == *parent);
        self.check().map(|()| family.map(|(_, item)| item.clone()).collect())
    }

    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    /// The cached copy of an item, if it is the same.
    pub(super) fn copy_of(&self, collection: &Collection, item: &Resource) -> Option<Arc<Resource>> {
        self.items.get(&item_key(collection, item)).filter(|cached| ***cached == *item).cloned()
    }

    pub(super) fn check(&self) -> Result<(), Unread> {
        match self.trouble.report() {
            Some(error) => Err(Unread::Failed(error.clone())),
            None => self.listed.map(drop).ok_or(Unread::NotYet),
        }
    }

    fn key_of(&self, name: &str) -> Option<ItemKey> {
        let plain = ("".into(), name.into());
        if self.items.contains_key(&plain) {
            return Some(plain);
        }
        let with_parents = self.items.range(("\0".into(), "".into())..);
        with_parents.map(|(key, _)| key).find(|key| *key.1 == *name).cloned()
    }

    /// Takes in a list that was started at `started`. An item that someone `watches` by name is not dropped on a list's
    /// word alone.
    pub(super) fn apply_list(
        &mut self,
        collection: &Collection,
        started: Instant,
        listing: Result<Listing<Arc<Resource>>, ApiError>,
        watches: impl Fn(&str) -> bool,
    ) -> Changes {
        let before = (self.check(), self.gaps.clone());
        self.tried = Some(started);
        let mut changes = Changes::default();
        let is_patient = self.trouble.is_patient();
        match listing {
            // A search of a whole project waits a little for a zone that is away, and then does without it.
            Ok(listing) if !listing.complete && collection.is_everywhere() && self.listed.is_none() && is_patient => {
                self.trouble.end(Some(ApiError::transport("Google could not reach every zone")));
            }
            Err(error) => self.trouble.end(Some(error)),
            Ok(mut listing) => {
                self.trouble.end(None);
                let unreadable = listing.unreadable.first().map(|item| item.name().to_owned());
                self.gaps = Gaps { partial: !listing.complete, unreachable: listing.unreachable, unreadable };
                self.listed = Some(started);
                // A search asks only where a resource is and whose, which even an unreadable one says.
                if collection.is_everywhere() {
                    listing.items.extend(listing.unreadable.into_iter().map(Arc::new));
                }
                self.read.retain(|_, time| *time > started);
                self.item_trouble.retain(|name, trouble| watches(name) || trouble.is_under_way());
                changes.doubtful.extend(self.item_trouble.keys().cloned());
                let mut old = std::mem::take(&mut self.items);
                for item in listing.items {
                    let key = item_key(collection, &item);
                    if !self.read.contains_key(&key.1) {
                        let is_same = old.remove(&key).is_some_and(|old| Arc::ptr_eq(&old, &item) || old == item);
                        changes.items.extend((!is_same).then(|| key.clone()));
                        self.items.insert(key, item);
                    }
                }
                for (key, item) in old {
                    let newer = self.read.contains_key(&key.1);
                    let doubtful = !newer && watches(&key.1);
                    changes.doubtful.extend(doubtful.then(|| key.1.clone()));
                    if newer || doubtful || !listing.complete {
                        self.items.insert(key, item);
                    } else {
                        changes.items.push(key);
                    }
                }
            }
        }
        changes.doubtful.retain(|name| !self.item_trouble.get(name).is_some_and(Trouble::is_under_way));
        changes.whole = (self.check(), self.gaps.clone()) != before;
        changes
    }

    /// Takes in the answer to a read of one item that was started at `started`.
    pub(super) fn apply_read(
        &mut self,
        collection: &Collection,
        name: &str,
        started: Instant,
        answer: Result<Option<Resource>, ApiError>,
    ) -> Changes {
        let is_outdated = self.read.get(name).is_some_and(|newer| *newer > started);
        let before = self.get(name);
        let mut key = self.key_of(name);
        let mut trouble = self.item_trouble.remove(name).unwrap_or_default();
        match &answer {
            _ if is_outdated => trouble.end(trouble.error().cloned()),
            answer => trouble.end(answer.as_ref().err().cloned()),
        }
        if trouble.is_under_way() || trouble.error().is_some() {
            self.item_trouble.insert(name.into(), trouble);
        }
        if let Some(item) = answer.ok().filter(|_| !is_outdated) {
            self.read.insert(name.into(), started);
            key.iter().for_each(|key| _ = self.items.remove(key));
            if let Some(item) = item {
                let key = key.insert(item_key(collection, &item));
                self.items.insert(key.clone(), Arc::new(item));
            }
        }
        let changed = (self.get(name) != before).then(|| key.unwrap_or_else(|| ("".into(), name.into())));
        Changes { items: changed.into_iter().collect(), ..Changes::default() }
    }
}

fn item_key(collection: &Collection, item: &Resource) -> ItemKey {
    // Names repeat from zone to zone.
    let id = item.id().filter(|_| collection.is_everywhere());
    let name = id.map_or_else(|| item.name().into(), |id| id.to_string().into());
    (item.maker_in(collection).unwrap_or_default().into(), name)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use slicekeeper_wire::compute::InstanceGroupManager;

    use super::*;

    fn groups() -> Collection {
        Collection::groups(&"demo-project".parse().unwrap(), "us-east5-b".parse::<slicekeeper_wire::Zone>().unwrap())
    }

    fn group(size: u32) -> Resource {
        InstanceGroupManager { name: "a".into(), target_size: Some(size), ..Default::default() }.into()
    }

    fn listing(items: impl IntoIterator<Item = Resource>) -> Result<Listing<Arc<Resource>>, ApiError> {
        Ok(Listing::whole(items.into_iter().map(Arc::new).collect()))
    }

    fn feed_with_a_group() -> Poller {
        let mut poller = Poller::new();
        assert!(poller.apply_list(&groups(), Instant::now(), listing([group(4)]), |_| true).whole);
        poller
    }

    #[test]
    fn a_list_alone_does_not_remove_a_watched_item() {
        let mut poller = feed_with_a_group();
        let changes = poller.apply_list(&groups(), Instant::now(), listing([]), |_| true);
        assert_eq!((changes.doubtful, poller.get("a")), (vec!["a".into()], Ok(Some(Arc::new(group(4))))));
        poller.apply_read(&groups(), "a", Instant::now(), Ok(None));
        assert_eq!(poller.get("a"), Ok(None));
    }

    #[test]
    fn a_list_that_started_before_a_read_does_not_undo_it() {
        let (mut poller, start) = (feed_with_a_group(), Instant::now());
        poller.apply_read(&groups(), "a", start + Duration::from_secs(1), Ok(Some(group(0))));
        assert!(poller.apply_list(&groups(), start, listing([group(4)]), |_| true).items.is_empty());
        assert_eq!(poller.get("a"), Ok(Some(Arc::new(group(0)))));
    }

    #[tokio::test(start_paused = true)]
    async fn a_fault_or_a_silence_shows_ten_seconds_after_the_first_call_began() {
        let (silence, reset) = (ApiError::transport("no answer"), ApiError::transport("reset"));
        let (mut failing, mut silent, mut paging) = (feed_with_a_group(), feed_with_a_group(), feed_with_a_group());
        failing.trouble.begin();
        silent.begin_read("a");
        paging.trouble.begin();

        tokio::time::advance(Duration::from_secs(9)).await;
        failing.apply_list(&groups(), Instant::now(), Err(reset.clone()), |_| true);
        paging.trouble.progress();
        for poller in [&mut failing, &mut silent, &mut paging] {
            poller.expire(&silence);
            assert!(poller.get("a").is_ok());
        }

        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(silent.deadline(), Some(Instant::now()));
        assert!(failing.expire(&silence).whole && !paging.expire(&silence).whole);
        assert_eq!(silent.expire(&silence).items.len(), 1);
        assert_eq!((failing.get("a"), silent.get("a")), (Err(Unread::Failed(reset)), Err(Unread::Failed(silence))));
    }

    #[test]
    fn a_passing_fault_is_hidden_and_a_refusal_is_not() {
        let mut poller = feed_with_a_group();
        assert!(!poller.apply_list(&groups(), Instant::now(), Err(ApiError::transport("reset")), |_| true).whole);
        let refusal = ApiError { http_status: Some(403), ..ApiError::with_code("forbidden", "no") };
        assert!(poller.apply_list(&groups(), Instant::now(), Err(refusal.clone()), |_| true).whole);
        assert_eq!(poller.get("a"), Err(Unread::Failed(refusal)));
    }
}
