//! A watched set of objects, held as small summaries.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value as Json;
use tokio::sync::watch;

use crate::follow::{Follower, Update, version_of};
use crate::{Client, Error, Name, Query, Urgency, lock};

/// A list of more objects than this is not worth waiting for, if a few reads will do instead.
const LONGEST_SHORT_LIST: usize = 200;

/// Reduces objects to what matters about them, and hears when that changes.
pub trait Summarizer: Send + Sync + 'static {
    type Summary: PartialEq + Send + Sync + 'static;

    fn summarize(&self, object: &Json) -> Self::Summary;

    /// Called with the summary before and the one after, as far as they exist. It must not use the cache.
    fn changed(&self, name: &Name, summary: &Self::Summary);

    /// Called when a list shows that the object may have another past than the one that the cache followed, as after a
    /// restore from backup. What was concluded from its earlier versions no longer holds.
    fn diverged(&self, _name: &Name, _summary: &Self::Summary) {}
}

/// The summaries of the objects that a query selects. Its watch ends when it is dropped.
pub struct Cache<S: Summarizer> {
    store: Arc<Store<S>>,
    follower: Follower,
}

impl<S: Summarizer> Cache<S> {
    /// Starts to list and watch. Await [`Self::filled`] before the first read.
    pub fn start(client: Client, query: Query, summarizer: Arc<S>) -> Self {
        let contents = Contents { entries: BTreeMap::new(), heard: 0, list: 0, listed: 0, has_gone_back: false };
        let store =
            Arc::new(Store { summarizer, contents: Mutex::new(contents), is_list_long: watch::Sender::new(false) });
        let consumer = store.clone();
        Self { store, follower: Follower::start(client, query, usize::MAX, move |update| consumer.update(update)) }
    }

    /// Waits until the cache is filled. While this fails, the cache says nothing about the cluster.
    pub async fn filled(&self) -> Result<(), Error> {
        self.follower.running().await
    }

    /// As [`Self::filled`], but gives none instead of waiting for the end of a long list once that is urgent.
    pub async fn filled_unless(&self, urgency: &Urgency) -> Option<Result<(), Error>> {
        let impatience = async {
            self.store.is_list_long.subscribe().wait_for(|is_long| *is_long).await.ok();
            urgency.arisen().await;
        };
        tokio::select! {
            biased;
            filled = self.filled() => Some(filled),
            () = impatience => None,
        }
    }

    /// Whether the cache is filled at this moment.
    pub fn is_filled(&self) -> bool {
        self.follower.is_running()
    }

    /// Waits until the cache is filled, or the server has refused to fill it.
    pub async fn outlast_outage(&self) {
        self.follower.outlast_outage().await;
    }

    /// The latest summary that is known, which may lag behind the cluster.
    pub fn get(&self, name: &Name) -> Option<Arc<S::Summary>> {
        self.get_versioned(name).map(|(summary, _)| summary)
    }

    /// As [`Self::get`], with the resource version that the summary is of.
    pub fn get_versioned(&self, name: &Name) -> Option<(Arc<S::Summary>, u64)> {
        lock(&self.store.contents).entries.get(&Key::of(name)).map(|entry| (entry.summary.clone(), entry.version))
    }

    /// The objects of a namespace whose names start with `prefix.name`.
    pub fn starting_with(&self, prefix: &Name) -> Vec<Arc<S::Summary>> {
        let (contents, prefix) = (lock(&self.store.contents), Key::of(prefix));
        let range = contents.entries.range(&prefix..).take_while(|(key, _)| key.0.starts_with(&*prefix.0));
        range.map(|(_, entry)| entry.summary.clone()).collect()
    }

    /// Every object, in the order of the names.
    pub fn all(&self) -> Vec<(Name, Arc<S::Summary>)> {
        lock(&self.store.contents).entries.iter().map(|(key, entry)| (key.name(), entry.summary.clone())).collect()
    }

    /// The names of the objects that `is_wanted` holds of, in their order.
    pub fn select(&self, is_wanted: impl Fn(&S::Summary) -> bool) -> Vec<Name> {
        let contents = lock(&self.store.contents);
        contents.entries.iter().filter(|(_, entry)| is_wanted(&entry.summary)).map(|(key, _)| key.name()).collect()
    }

    /// Takes in the answer to a write of ours, so that the next read sees it without waiting for the watch.
    ///
    /// The summarizer hears neither of this version nor, later, of those before it. Unless the write had a resource
    /// version as its precondition, the answer may hold somebody else's change, and the caller must act on that.
    pub fn wrote(&self, object: &Json) -> Arc<S::Summary> {
        self.store.put_ahead(object, |_, _| {})
    }

    /// Takes in an object ahead of the watch, and tells the summarizer as the watch would have.
    pub fn observe(&self, object: &Json) -> Arc<S::Summary> {
        self.store.put_ahead(object, |before, after| self.store.notify(&Name::of(object), before, after))
    }
}

struct Store<S: Summarizer> {
    summarizer: Arc<S>,
    contents: Mutex<Contents<S::Summary>>,
    is_list_long: watch::Sender<bool>,
}

/// A [`Name`] in a third of the memory, and in the same order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key(Box<str>);

impl Key {
    fn of(name: &Name) -> Self {
        Self([&name.namespace, "\0", &name.name].concat().into())
    }

    fn name(&self) -> Name {
        let (namespace, name) = self.0.split_once('\0').unwrap_or_default();
        Name::new(namespace, name)
    }
}

struct Contents<T> {
    entries: BTreeMap<Key, Entry<T>>,
    /// The resource version that the watch has reached.
    heard: u64,
    /// Counts lists, so that entries which the latest one lacked can be told apart.
    list: u32,
    /// How many objects the latest list has shown.
    listed: usize,
    /// Whether the list under way has shown an older version of an object than the cache had.
    has_gone_back: bool,
}

struct Entry<T> {
    summary: Arc<T>,
    version: u64,
    list: u32,
    /// False while only the answer to a request of ours vouches for it.
    is_heard: bool,
}

impl<S: Summarizer> Store<S> {
    fn update(&self, update: Update) {
        let mut contents = lock(&self.contents);
        match update {
            Update::Relisting => {
                (contents.list, contents.listed) = (contents.list + 1, 0);
                self.is_list_long.send_replace(false);
            }
            Update::Listed(object) => {
                self.put(&mut contents, &object, true);
                contents.listed += 1;
                if contents.listed == LONGEST_SHORT_LIST + 1 {
                    self.is_list_long.send_replace(true);
                }
            }
            Update::Relisted(version) => {
                let has_gone_back = std::mem::take(&mut contents.has_gone_back) || version < contents.heard;
                contents.heard = version;
                let list = contents.list;
                contents.entries.retain(|key, entry| {
                    let exists = entry.list == list && (entry.is_heard || entry.version > version);
                    if !exists {
                        self.summarizer.changed(&key.name(), &entry.summary);
                    } else if has_gone_back {
                        self.summarizer.diverged(&key.name(), &entry.summary);
                    }
                    exists
                });
            }
            Update::Changed(object) => {
                contents.heard = version_of(&object);
                self.put(&mut contents, &object, false);
            }
            Update::Deleted(object) => {
                let (name, version) = (Name::of(&object), version_of(&object));
                contents.heard = version;
                let key = Key::of(&name);
                if contents.entries.get(&key).is_some_and(|entry| entry.version <= version)
                    && let Some(entry) = contents.entries.remove(&key)
                {
                    self.summarizer.changed(&name, &entry.summary);
                }
            }
            Update::Refused => {
                for (key, entry) in std::mem::take(&mut contents.entries) {
                    self.summarizer.changed(&key.name(), &entry.summary);
                }
            }
        }
    }

    fn put(&self, contents: &mut Contents<S::Summary>, object: &Json, listed: bool) {
        let (name, version, list) = (Name::of(object), version_of(object), contents.list);
        let key = Key::of(&name);
        // A write of ours may be ahead of the watch. A list, though, overrules what was known before it began.
        if let Some(entry) = contents.entries.get_mut(&key)
            && (version != 0 && entry.version >= version)
            && (!listed || entry.list == list)
        {
            entry.is_heard = true;
            return;
        }
        let summary = Arc::new(self.summarizer.summarize(object));
        let before = contents.entries.insert(key, Entry { summary: summary.clone(), version, list, is_heard: true });
        if let Some(before) = before.as_ref().filter(|before| listed && before.version != version) {
            contents.has_gone_back |= version < before.version;
            self.summarizer.diverged(&name, &summary);
        }
        self.notify(&name, before, &summary);
    }

    fn put_ahead(
        &self,
        object: &Json,
        on_insert: impl FnOnce(Option<Entry<S::Summary>>, &S::Summary),
    ) -> Arc<S::Summary> {
        let summary = Arc::new(self.summarizer.summarize(object));
        let (key, version) = (Key::of(&Name::of(object)), version_of(object));
        let mut contents = lock(&self.contents);
        // Once the watch is past this version it knows better: the object may be gone again.
        if version > contents.heard && contents.entries.get(&key).is_none_or(|entry| entry.version < version) {
            let entry = Entry { summary: summary.clone(), version, list: contents.list, is_heard: false };
            on_insert(contents.entries.insert(key, entry), &summary);
        }
        summary
    }

    fn notify(&self, name: &Name, before: Option<Entry<S::Summary>>, after: &S::Summary) {
        if before.as_ref().is_none_or(|before| *before.summary != *after) {
            if let Some(before) = before {
                self.summarizer.changed(name, &before.summary);
            }
            self.summarizer.changed(name, after);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::fake::{FakeServer, Verb, name, settle, widgets};

    /// Keeps each Widget's size, and notes each call as `name=size`.
    #[derive(Default)]
    struct Sizes(Mutex<Vec<String>>);

    impl Summarizer for Sizes {
        type Summary = u64;

        fn summarize(&self, object: &Json) -> u64 {
            object["size"].as_u64().unwrap()
        }

        fn changed(&self, name: &Name, size: &u64) {
            lock(&self.0).push(format!("{}={size}", name.name));
        }
    }

    /// A filled cache of the Widget `a`, whose size is 1.
    async fn start() -> (FakeServer, Cache<Sizes>) {
        let server = FakeServer::default();
        server.put("a", json!({"size": 1}));
        let cache = Cache::start(server.client(), widgets(), Arc::default());
        cache.filled().await.unwrap();
        assert_eq!(heard(&cache).await, ["a=1"]);
        (server, cache)
    }

    async fn heard(cache: &Cache<Sizes>) -> Vec<String> {
        settle().await;
        std::mem::take(&mut lock(&cache.store.summarizer.0))
    }

    fn size(cache: &Cache<Sizes>, of: &str) -> Option<u64> {
        cache.get(&name(of)).map(|size| *size)
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_change_of_the_summary_is_reported() {
        let (server, cache) = start().await;
        server.put("a", json!({"colour": "red"}));
        assert!(heard(&cache).await.is_empty());
        server.put("a", json!({"size": 2}));
        assert_eq!(heard(&cache).await, ["a=1", "a=2"]);
        server.delete("a");
        assert_eq!(heard(&cache).await, ["a=2"]);
        assert_eq!(size(&cache, "a"), None);
    }

    #[tokio::test(start_paused = true)]
    async fn our_write_is_read_at_once_and_a_late_watch_neither_undoes_nor_reports_it() {
        let (server, cache) = start().await;
        server.hold_watches();
        server.put("a", json!({"size": 2}));
        cache.wrote(&server.put("a", json!({"size": 3})));
        assert_eq!(size(&cache, "a"), Some(3));
        server.release_watches();
        assert!(heard(&cache).await.is_empty());
        assert_eq!(size(&cache, "a"), Some(3));
    }

    #[tokio::test(start_paused = true)]
    async fn what_is_observed_ahead_of_the_watch_is_reported_once() {
        let (server, cache) = start().await;
        server.hold_watches();
        cache.observe(&server.put("a", json!({"size": 2})));
        assert_eq!(heard(&cache).await, ["a=1", "a=2"]);
        server.release_watches();
        assert!(heard(&cache).await.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_answer_does_not_bring_back_a_deleted_object() {
        let (server, cache) = start().await;
        let answer = server.put("a", json!({"size": 2}));
        server.delete("a");
        settle().await;
        cache.wrote(&answer);
        cache.observe(&answer);
        assert_eq!(size(&cache, "a"), None);
    }

    #[tokio::test(start_paused = true)]
    async fn the_late_deletion_of_an_earlier_object_leaves_the_one_that_we_made() {
        let (server, cache) = start().await;
        server.hold_watches();
        server.delete("a");
        cache.wrote(&server.put("a", json!({"size": 2})));
        server.release_watches();
        assert!(heard(&cache).await.is_empty());
        assert_eq!(size(&cache, "a"), Some(2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_list_reports_what_came_and_went_while_the_watch_was_lost() {
        let (server, cache) = start().await;
        server.hold_watches();
        server.delete("a");
        server.put("b", json!({"size": 2}));
        cache.wrote(&server.put("ours", json!({"size": 3})));
        server.delete("ours");
        server.end_watches(Some(410));
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(heard(&cache).await, ["b=2", "a=1", "ours=3"]);
        assert_eq!(cache.all(), [(name("b"), Arc::new(2))]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_cache_that_may_no_longer_watch_says_so_and_holds_nothing() {
        let (server, cache) = start().await;
        server.refuse(Verb::Watch, 403, 1);
        server.end_watches(None);
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(cache.filled().await.is_err_and(|error| error.is_forbidden()));
        assert_eq!(size(&cache, "a"), None);

        tokio::time::sleep(Duration::from_secs(2)).await;
        assert!(cache.filled().await.is_ok());
        assert_eq!(size(&cache, "a"), Some(1));
    }
}
