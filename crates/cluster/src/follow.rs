//! List, then watch, for as long as anybody is interested.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use http_body_util::BodyExt;
use opwright_manifest::text;
use serde::Deserialize;
use serde_json::Value as Json;
use tokio::sync::watch;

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
            return Err(Error::Refused { code, message: text(&object["message"]).to_owned() });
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
