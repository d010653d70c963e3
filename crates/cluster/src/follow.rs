//! List, then watch, for as long as anybody is interested.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use http_body_util::BodyExt;
use opwright_manifest::text;
use serde::Deserialize;
use serde_json::Value as Json;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::resource::Escaped;
use crate::{Client, Detail, Error, Resource};

const WATCH_SECONDS: u64 = 480;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// Rights and kinds are seldom added, and asking for them is not free.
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
    standing: watch::Receiver<Option<Result<(), Error>>>,
}

impl Follower {
    /// Lists at most about `most` objects first: a consumer that wants only changes needs just the list's version.
    pub fn start(client: Client, query: Query, most: usize, consume: impl FnMut(Update) + Send + 'static) -> Self {
        let (report, standing) = watch::channel(None);
        let task = tokio::spawn(Task { client, query, most, consume, report, version: String::new() }.run());
        Self { task: task.abort_handle(), standing }
    }

    /// Waits for the first attempt to end, and says whether the watch is running.
    pub async fn running(&self) -> Result<(), Error> {
        let mut standing = self.standing.clone();
        let outcome = standing.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or_else(|| Err(Error::Transport("the watch has ended".into())))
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
}

impl<F: FnMut(Update) + Send> Task<F> {
    async fn run(mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let mut longest = LONGEST_PAUSE;
            match self.list_and_watch().await {
                Ok(()) => {}
                Err(Error::Refused { code: 410, .. }) => self.version.clear(),
                Err(error) => {
                    let was_running = matches!(*self.report.borrow(), Some(Ok(())));
                    let refused = matches!(error.code(), Some(403..=405));
                    tracing::debug!(kind = self.query.resource.kind, %error, "a watch broke");
                    // The server is behind the version that we know, as after a restore from backup.
                    if refused || error.code() == Some(504) {
                        self.version.clear();
                    }
                    if refused {
                        longest = LONGEST_PAUSE_WHEN_REFUSED;
                        pause = pause.max(Duration::from_secs(2));
                    }
                    if refused || !was_running {
                        self.report.send_replace(Some(Err(error)));
                    }
                    if refused && was_running {
                        (self.consume)(Update::Refused);
                    }
                }
            }
            if began.elapsed() > Duration::from_secs(1) && longest == LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(longest);
        }
    }

    async fn list_and_watch(&mut self) -> Result<(), Error> {
        if self.version.is_empty() {
            (self.consume)(Update::Relisting);
            let consume = &mut self.consume;
            self.version = self.client.list_each(&self.query, self.most, |item| consume(Update::Listed(item))).await?;
            (self.consume)(Update::Relisted(self.version.parse().unwrap_or(0)));
        }
        // A connection can die silently; the server's own timeout bounds how long that goes unnoticed.
        let deadline = Duration::from_secs(WATCH_SECONDS + 15);
        tokio::time::timeout(deadline, self.watch()).await.unwrap_or(Ok(()))
    }

    async fn watch(&mut self) -> Result<(), Error> {
        let path = self.query.path(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &self.version),
            ("timeoutSeconds", &WATCH_SECONDS.to_string()),
        ]);
        let mut body = self.client.open(Method::GET, &path, self.query.detail.accept(), None).await?.into_body();
        self.report.send_replace(Some(Ok(())));
        let mut partial = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(|error| Error::transport(&error))?.into_data() else { continue };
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
        Ok(())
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
    async fn a_watch_that_ends_resumes_where_it_was_without_a_list() {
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
    async fn a_silent_connection_is_replaced_soon_after_the_servers_own_timeout() {
        let server = FakeServer::default();
        let _following = follow(&server);
        sleep(600 * SECOND).await;
        assert_eq!(pauses_in_ms(&server, Verb::Watch), [495_100]);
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
    async fn an_outage_leaves_what_was_told_in_force() {
        let server = FakeServer::default();
        let (follower, updates) = follow(&server);
        follower.running().await.unwrap();
        server.refuse(Verb::Watch, 503, 100);
        server.end_watches(None);
        sleep(60 * SECOND).await;
        assert!(follower.is_running());
        assert_eq!(updates(), ["relisting", "relisted at 0"]);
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
