//! List, then watch, for as long as anybody is interested.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use http_body_util::BodyExt;
use opwright_manifest::text;
use serde::Deserialize;
use serde_json::Value as Json;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use crate::link::BrokenWatch;
use crate::resource::Escaped;
use crate::{Client, Detail, Error, Resource};

/// The server ends each watch after this time. That end is the only sign of life that no proxy gives in its place.
pub(crate) const WATCH_SECONDS: u64 = 40;
/// A watch that says nothing for this long past its end has lost its connection.
const GRACE: Duration = Duration::from_secs(5);
const OPENING_TIMEOUT: Duration = Duration::from_secs(20);
/// A server that was away for longer may have been restored from a backup.
const LONGEST_GAP: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const FIRST_PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(2);
/// A CRD that was deleted is often about to be made again.
const LONGEST_PAUSE_WHEN_MISSING: Duration = Duration::from_secs(3);
/// Rights are seldom added, and asking for them is not free.
const LONGEST_PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(300);

/// A set of objects to list or watch.
#[derive(Clone, Debug)]
pub struct Query {
    pub resource: Arc<Resource>,
    /// Empty for all.
    pub namespace: String,
    pub labels: String,
    pub detail: Detail,
}

impl Query {
    pub(crate) fn path(&self, parameters: &[(&str, &str)]) -> String {
        let given = parameters.iter().copied().chain([("labelSelector", self.labels.as_str())]);
        let pairs: Vec<String> = given
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| format!("{key}={}", Escaped(value)))
            .collect();
        format!("{}?{}", self.resource.collection_path(&self.namespace), pairs.join("&"))
    }

    /// Lists leave the kind out of their items, and metadata comes under a kind of its own.
    pub(crate) fn typed(&self, mut object: Json) -> Json {
        if let Some(fields) = object.as_object_mut() {
            fields.insert("apiVersion".into(), self.resource.api_version().into());
            fields.insert("kind".into(), self.resource.kind.as_str().into());
        }
        object
    }
}

/// What a watch tells its consumer.
pub(crate) enum Update {
    /// The watch lost its place or never had one; every object follows as `Listed`.
    Relisting,
    Listed(Json),
    /// The list is complete as of this resource version.
    Relisted(u64),
    Changed(Json),
    Deleted(Json),
    /// The watch may not run, so what it told can no longer be trusted.
    Refused,
}

/// Resource versions of one kind are ordered numbers. A server that has others gets 0, which orders nothing.
pub(crate) fn version_of(object: &Json) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or(0)
}

/// A running watch, which ends when dropped.
pub(crate) struct Follower {
    task: tokio::task::AbortHandle,
    /// None during the first attempt to list, and during the first after the watch lost its place.
    standing: watch::Receiver<Option<Result<(), Error>>>,
}

impl Follower {
    /// Lists at most about `most` objects first: a consumer that wants only changes needs just the list's version.
    pub fn start(client: Client, query: Query, most: usize, consume: impl FnMut(Update) + Send + 'static) -> Self {
        let (report, standing) = watch::channel(None);
        let task = Task { client, query, most, consume, report, version: String::new(), was_cut: false, broken: None };
        Self { task: tokio::spawn(task.run()).abort_handle(), standing }
    }

    /// Waits for a list that is under way, and says whether the watch is running.
    pub async fn running(&self) -> Result<(), Error> {
        let mut standing = self.standing.clone();
        let outcome = standing.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or_else(|| Err(Error::Transport("the watch has ended".into())))
    }

    /// Waits for as long as the server or the way to it is at fault.
    pub async fn outlast_outage(&self) {
        let is_over = |outcome: &Result<(), Error>| !outcome.as_ref().is_err_and(Error::is_transient);
        self.standing.clone().wait_for(|standing| standing.as_ref().is_some_and(is_over)).await.ok();
    }

    pub fn is_running(&self) -> bool {
        matches!(*self.standing.borrow(), Some(Ok(())))
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Task<F> {
    client: Client,
    query: Query,
    most: usize,
    consume: F,
    report: watch::Sender<Option<Result<(), Error>>>,
    /// Where to resume; empty when a list is due.
    version: String,
    /// Whether the last watch ended before its time.
    was_cut: bool,
    broken: Option<BrokenWatch>,
}

impl<F: FnMut(Update) + Send> Task<F> {
    async fn run(mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let error = self.list_and_watch().await.err();
            let (shortest, longest) = match error.as_ref().and_then(Error::code) {
                Some(404) => (FIRST_PAUSE_WHEN_REFUSED, LONGEST_PAUSE_WHEN_MISSING),
                Some(403 | 405) => (FIRST_PAUSE_WHEN_REFUSED, LONGEST_PAUSE_WHEN_REFUSED),
                _ => (FIRST_PAUSE, LONGEST_PAUSE),
            };
            if began.elapsed() > Duration::from_secs(1) && shortest == FIRST_PAUSE {
                pause = FIRST_PAUSE;
            }
            pause = pause.clamp(shortest, longest);
            error.into_iter().for_each(|error| self.fail(error));
            tokio::time::sleep(pause).await;
            pause *= 2;
        }
    }

    /// After any failure the watch lists again. Were it to resume, a server that was restored from a backup in the
    /// meantime would accept its version and then say nothing until it had caught up with it.
    fn fail(&mut self, error: Error) {
        self.version.clear();
        let kind = &self.query.resource.kind;
        let before = self.report.borrow().clone();
        let is_refused = |error: &Error| matches!(error.code(), Some(403..=405));
        if error.is_not_found() {
            self.client.link.miss_kind();
        }
        if error.code() != Some(410) && matches!(before, Some(Ok(()))) {
            tracing::warn!(kind, %error, "a watch broke");
            self.broken = Some(self.client.link.count_broken_watch());
        } else {
            tracing::debug!(kind, %error, "a watch has to list");
        }
        let is_news = is_refused(&error) && !matches!(&before, Some(Err(earlier)) if is_refused(earlier));
        let is_first_failure = matches!(before, Some(Ok(()))) && !is_refused(&error);
        self.report.send_replace((!is_first_failure).then_some(Err(error)));
        if is_news {
            (self.consume)(Update::Refused);
        }
    }

    async fn list_and_watch(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.was_cut) && !self.version.is_empty() && !self.may_resume().await? {
            self.version.clear();
            self.report.send_replace(None);
        }
        if self.version.is_empty() {
            (self.consume)(Update::Relisting);
            let consume = &mut self.consume;
            self.version = self.client.list_each(&self.query, self.most, |item| consume(Update::Listed(item))).await?;
            (self.consume)(Update::Relisted(self.version.parse().unwrap_or(0)));
        }
        self.watch().await
    }

    /// Whether the server is there at once, and has not gone back in time. A list of one object shows both.
    async fn may_resume(&mut self) -> Result<bool, Error> {
        let query = Query { labels: String::new(), detail: Detail::Metadata, ..self.query.clone() };
        let Ok(current) = timeout(LONGEST_GAP, self.client.list_each(&query, 1, drop)).await else { return Ok(false) };
        Ok(current?.parse::<u64>().ok() >= self.version.parse().ok())
    }

    async fn watch(&mut self) -> Result<(), Error> {
        let path = self.query.path(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &self.version),
            ("timeoutSeconds", &WATCH_SECONDS.to_string()),
        ]);
        let (client, accept) = (self.client.with_timeout(OPENING_TIMEOUT), self.query.detail.accept());
        let mut body = client.open(Method::GET, &path, accept, None).await?.into_body();
        let (end, connections) = (Instant::now() + Duration::from_secs(WATCH_SECONDS), client.link.generation());
        self.report.send_replace(Some(Ok(())));
        if self.broken.take().is_some() {
            tracing::info!(kind = self.query.resource.kind, "a watch is running again");
        }
        let mut partial = Vec::new();
        loop {
            let Ok(next) = timeout_at(end.max(Instant::now()) + GRACE, body.frame()).await else {
                client.link.abandon_connections(connections);
                return Err(Error::Transport("the connection fell silent".into()));
            };
            let Some(Ok(frame)) = next else {
                self.was_cut = next.is_some() || Instant::now() + GRACE < end;
                return Ok(());
            };
            let Ok(chunk) = frame.into_data() else { continue };
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                if !piece.ends_with(b"\n") {
                    partial.extend_from_slice(piece);
                } else if partial.is_empty() {
                    self.handle(piece)?;
                } else {
                    partial.extend_from_slice(piece);
                    self.handle(&std::mem::take(&mut partial))?;
                }
            }
        }
    }

    fn handle(&mut self, line: &[u8]) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            object: Json,
        }
        let Event { r#type, object } = serde_json::from_slice(line)?;
        if r#type == "ERROR" {
            let code = object["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
            return Err(Error::refused(code, text(&object["message"])));
        }
        text(&object["metadata"]["resourceVersion"]).clone_into(&mut self.version);
        match r#type {
            "BOOKMARK" => {}
            "DELETED" => (self.consume)(Update::Deleted(object)),
            _ => (self.consume)(Update::Changed(self.query.typed(object))),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use serde_json::json;
    use tokio::time::sleep;

    use super::*;
    use crate::fake::{FakeServer, Verb, widgets};
    use crate::{Name, lock};

    const SECOND: Duration = Duration::from_secs(1);

    /// A watch of the Widgets, and a function that takes the updates so far.
    fn follow(server: &FakeServer) -> (Follower, impl Fn() -> Vec<String> + use<>) {
        let updates = Arc::<Mutex<Vec<String>>>::default();
        let noted = updates.clone();
        let follower = Follower::start(server.client(), widgets(), usize::MAX, move |update| {
            lock(&noted).push(match update {
                Update::Relisting => "relisting".into(),
                Update::Listed(object) => format!("listed {}", Name::of(&object).name),
                Update::Relisted(version) => format!("relisted at {version}"),
                Update::Changed(object) => format!("changed {}", Name::of(&object).name),
                Update::Deleted(object) => format!("deleted {}", Name::of(&object).name),
                Update::Refused => "refused".into(),
            });
        });
        (follower, move || std::mem::take(&mut *lock(&updates)))
    }

    fn pauses_in_ms(server: &FakeServer, verb: Verb) -> Vec<u128> {
        server.requests(verb).windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_is_cut_resumes_where_it_was() {
        let server = FakeServer::default();
        server.put("a", json!({}));
        let (follower, updates) = follow(&server);
        follower.running().await.unwrap();
        server.put("b", json!({}));
        server.end_watches(None);
        server.delete("a");
        sleep(SECOND).await;
        assert_eq!(updates(), ["relisting", "listed a", "relisted at 1", "changed b", "deleted a"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_version_that_the_server_does_not_have_leads_to_a_new_list() {
        for code in [410, 504] {
            let server = FakeServer::default();
            let (follower, updates) = follow(&server);
            follower.running().await.unwrap();
            server.end_watches(Some(code));
            server.put("a", json!({}));
            sleep(SECOND).await;
            assert_eq!(updates()[2..], ["relisting", "listed a", "relisted at 1"], "{code}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_quiet_watch_is_renewed_and_asks_for_nothing_else() {
        let server = FakeServer::default();
        let _following = follow(&server);
        sleep(100 * SECOND).await;
        assert_eq!(pauses_in_ms(&server, Verb::Watch), [40_100, 40_100]);
        assert_eq!(server.requests(Verb::List).len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_connection_is_replaced_within_a_minute() {
        let server = FakeServer::default();
        let (follower, updates) = follow(&server);
        follower.running().await.unwrap();
        server.silence_watches();
        server.put("a", json!({}));
        sleep(46 * SECOND).await;
        assert_eq!(updates()[2..], ["relisting", "listed a", "relisted at 1"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_has_gone_back_in_time_is_listed_again() {
        let server = FakeServer::default();
        ["a", "b"].into_iter().for_each(|name| drop(server.put(name, json!({}))));
        let (follower, updates) = follow(&server);
        follower.running().await.unwrap();
        server.restore(1);
        sleep(SECOND).await;
        assert_eq!(updates()[4..], ["relisting", "listed a", "relisted at 1"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_kind_that_is_missing_is_followed_within_seconds_of_its_return() {
        let server = FakeServer::default();
        server.refuse(Verb::List, 404, 4);
        let _following = follow(&server);
        sleep(20 * SECOND).await;
        assert_eq!(pauses_in_ms(&server, Verb::List), [2000, 3000, 3000, 3000]);
    }

    #[tokio::test(start_paused = true)]
    async fn failures_are_retried_with_pauses_that_double_to_fifteen_seconds() {
        let server = FakeServer::default();
        server.refuse(Verb::List, 503, 10);
        let (follower, _) = follow(&server);
        assert_eq!(follower.running().await.unwrap_err().code(), Some(503));
        sleep(60 * SECOND).await;
        assert_eq!(pauses_in_ms(&server, Verb::List), [100, 200, 400, 800, 1600, 3200, 6400, 12_800, 15_000, 15_000]);
        assert!(follower.is_running());
    }

    #[tokio::test(start_paused = true)]
    async fn a_right_that_is_lacking_is_asked_for_ever_more_seldom() {
        let server = FakeServer::default();
        server.refuse(Verb::List, 403, 10);
        let _following = follow(&server);
        sleep(1200 * SECOND).await;
        let seconds = [2, 4, 8, 16, 32, 64, 128, 256, 300, 300];
        assert_eq!(pauses_in_ms(&server, Verb::List), seconds.map(|seconds| seconds * 1000));
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_counts_as_broken_during_an_outage_and_lists_after_it() {
        let server = FakeServer::default();
        let client = server.client();
        let follower = Follower::start(client.clone(), widgets(), usize::MAX, drop);
        follower.running().await.unwrap();
        server.refuse(Verb::List, 503, 6);
        server.end_watches(None);
        sleep(SECOND).await;
        assert_eq!(follower.running().await.unwrap_err().code(), Some(503));
        assert_eq!(client.broken_watches(), 1);

        follower.outlast_outage().await;
        assert!(follower.is_running());
        assert_eq!((client.broken_watches(), server.requests(Verb::List).len()), (0, 8));
    }

    #[tokio::test(start_paused = true)]
    async fn a_dropped_watch_asks_nothing_more() {
        let server = FakeServer::default();
        let (follower, _) = follow(&server);
        follower.running().await.unwrap();
        drop(follower);
        server.end_watches(None);
        sleep(600 * SECOND).await;
        assert_eq!(server.requests(Verb::Watch).len(), 1);
    }
}
