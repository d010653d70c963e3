//! Answers a template's lookups from the cluster, and watches them from then on.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use opwright_apply::{Identity, OWNER_LABEL, RECORD_LABEL, now};
use opwright_chart::FieldLog;
use opwright_cluster::{Detail, Name, Query, Subscription};
use opwright_manifest::{Access, ObjectId, Secrets, Wanted, list_of};
use serde_json::Value as Json;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout};

use crate::relevance::Relevance;
use crate::{Error, Release};

const MOST_LOOKUPS: usize = 1000;
const MOST_LISTED: usize = 10_000;

/// Two at a time, so that a runaway template stalls nothing else while its budget lasts, and memory stays bounded.
static RENDERS: Semaphore = Semaphore::const_new(2);
/// A render that makes keys takes one of these turns instead, as each uses every core.
static KEY_MAKERS: Semaphore = Semaphore::const_new(2);
/// A render that has waited this long for its lookups lets others take its turn while it waits for more.
const LONGEST_WAIT_IN_TURN: Duration = Duration::from_millis(250);

/// What lookups find.
#[derive(Clone, Copy)]
pub(crate) enum Sight<'a> {
    /// The cluster as it is. These lookups become the ones that the release watches.
    Live,
    /// The cluster without certain objects.
    Hiding(&'a BTreeSet<ObjectId>),
    Nothing,
}

pub(crate) type Answer = Result<Option<Json>, String>;

struct Question {
    api_version: String,
    id: ObjectId,
    /// False where the engine asks about one of the release's own objects.
    is_lookup: bool,
    answer: oneshot::Sender<Answer>,
}

enum Message {
    Question(Question),
    /// The render gives up its turn, and waits for one of these.
    ChangeTurn(&'static Semaphore, oneshot::Sender<()>),
}

/// The API version and the object or list that a lookup asks for.
pub(crate) type Key = (String, ObjectId);

/// The render thread's end of the line. Asking twice gives the same answer.
pub(crate) struct Asker {
    messages: mpsc::Sender<Message>,
    pub answers: BTreeMap<Key, Option<Json>>,
    /// What any run of the templates has read of each answer.
    pub logs: BTreeMap<Key, FieldLog>,
    /// The Unix time for every run of the templates.
    pub now: i64,
    /// The first time that the templates have asked about, and that is still to come.
    pub awaited_time: Option<i64>,
}

impl Asker {
    pub fn has_passed(&mut self, time: i64) -> bool {
        if time > self.now {
            self.awaited_time = Some(self.awaited_time.map_or(time, |earlier| earlier.min(time)));
        }
        time <= self.now
    }

    pub fn look_up(&mut self, api_version: &str, id: &ObjectId) -> Answer {
        let key = (api_version.to_owned(), id.clone());
        if let Some(found) = self.answers.get(&key) {
            return Ok(found.clone());
        }
        if self.answers.len() >= MOST_LOOKUPS {
            return Err(format!("more than {MOST_LOOKUPS} different lookups"));
        }
        let found = self.ask(api_version, id, true)?;
        self.answers.insert(key, found.clone());
        Ok(found)
    }

    /// Reads an object that the chart renders. That is no lookup, so it is not watched.
    pub fn read(&self, api_version: &str, id: &ObjectId) -> Answer {
        self.ask(api_version, id, false)
    }

    /// Lets other renders go ahead while this one does `work`.
    pub fn run_aside(&self, work: &dyn Fn()) {
        let change_turn = |turns| {
            let (grant, granted) = oneshot::channel();
            self.messages.blocking_send(Message::ChangeTurn(turns, grant)).ok();
            granted.blocking_recv().ok();
        };
        change_turn(&KEY_MAKERS);
        work();
        change_turn(&RENDERS);
    }

    fn into_relevance(self, identity: &Arc<Identity>) -> BTreeMap<Key, Relevance> {
        let of = |(key, log): (Key, FieldLog)| {
            let relevance = Relevance::new(&key.1, self.answers.get(&key)?.as_ref()?, log.fields(), identity.clone());
            Some((key, relevance))
        };
        self.logs.into_iter().filter_map(of).collect()
    }

    fn ask(&self, api_version: &str, id: &ObjectId, is_lookup: bool) -> Answer {
        let (answer, answered) = oneshot::channel();
        let question = Question { api_version: api_version.to_owned(), id: id.clone(), is_lookup, answer };
        self.messages.blocking_send(Message::Question(question)).ok();
        answered.blocking_recv().unwrap_or_else(|_| Err("the operator is stopping".into()))
    }
}

/// What comes of the lookups of one render, besides their answers.
#[derive(Default)]
pub(crate) struct Findings {
    pub subscriptions: Vec<(ObjectId, Subscription)>,
    /// A list is here too, with no name, as any object may have been missing from it.
    pub absent: BTreeSet<ObjectId>,
    pub secrets: Secrets,
}

/// The event loop's end of the line.
pub(crate) struct Lookups<'r, 'a> {
    pub release: &'r mut Release<'a>,
    pub sight: Sight<'r>,
    pub findings: &'r mut Findings,
}

impl Lookups<'_, '_> {
    /// Runs templates off the event loop.
    pub async fn serve<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Asker) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, mut messages) = mpsc::channel(1);
        let (mut turn, mut patience) = (RENDERS.acquire().await, LONGEST_WAIT_IN_TURN);
        let identity = Arc::new(self.release.objects.identity.clone());
        let rendering = tokio::task::spawn_blocking(move || {
            let (answers, logs) = Default::default();
            let mut asker = Asker { messages: sender, answers, logs, now: now(), awaited_time: None };
            (work(&mut asker), asker.into_relevance(&identity))
        });
        let (mut has_failed, mut unavailable, mut subscribed) = (false, None, Vec::new());
        while let Some(message) = messages.recv().await {
            let Question { api_version, id, is_lookup, answer } = match message {
                Message::Question(question) => question,
                Message::ChangeTurn(turns, grant) => {
                    drop(turn);
                    turn = turns.acquire().await;
                    grant.send(()).ok();
                    continue;
                }
            };
            let position = self.findings.subscriptions.len();
            let found = {
                let (mut finding, asked) = (pin!(self.find(&api_version, id.clone(), is_lookup)), Instant::now());
                let found = match timeout(patience, finding.as_mut()).await {
                    Ok(found) => found,
                    Err(_) => {
                        drop(turn);
                        let found = finding.await;
                        turn = RENDERS.acquire().await;
                        found
                    }
                };
                patience = patience.saturating_sub(asked.elapsed());
                found
            };
            match &found {
                Ok(found) => found.iter().for_each(|object| self.findings.secrets.add_object(object)),
                Err(error) => has_failed |= error.is_retryable(),
            }
            if let Some(opwright_cluster::Error::Unavailable(api)) = found.as_ref().err().and_then(Error::cluster_cause)
            {
                unavailable = Some(api.clone());
            }
            if found.is_ok() && self.findings.subscriptions.len() > position {
                subscribed.push(((api_version, id), position));
            }
            answer.send(found.map_err(|error| error.to_string())).ok();
        }
        self.release.objects.reader.secrets.extend(&self.findings.secrets);
        let stopped = |_| Error::Render("the renderer stopped unexpectedly".into());
        let (outcome, mut relevance) = rendering.await.map_err(stopped)?;
        for (key, position) in subscribed {
            relevance.remove(&key).into_iter().for_each(|it| it.narrow(&self.findings.subscriptions[position].1));
        }
        match (outcome, unavailable) {
            (Err(Error::Render(_)), Some(api)) => Err(awaiting(&api)),
            (Err(Error::Render(cause)), None) if has_failed => Err(Error::Lookup(cause)),
            (outcome, _) => outcome,
        }
    }

    async fn find(&mut self, api_version: &str, id: ObjectId, is_lookup: bool) -> Result<Option<Json>, Error> {
        match self.sight {
            _ if !is_lookup => self.read_rendered(&id, api_version).await,
            Sight::Nothing => Ok(None),
            _ => self.fetch(api_version, id).await,
        }
    }

    async fn read_rendered(&mut self, id: &ObjectId, api_version: &str) -> Result<Option<Json>, Error> {
        if !self.release.target.rules.reaches(id, &self.release.target.release.namespace, Access::Write) {
            return Ok(None);
        }
        Ok(Some(self.release.objects.reader.read_whole(id, api_version).await?).filter(|live| !live.is_null()))
    }

    async fn fetch(&mut self, api_version: &str, mut id: ObjectId) -> Result<Option<Json>, Error> {
        let (informers, sight, findings) = (&self.release.releases.informers, self.sight, &mut *self.findings);
        let resource = match informers.discovery.resolve(api_version, &id.kind).await {
            Ok(resource) => resource,
            // Helm finds nothing in an API that the cluster lacks, and charts probe for optional ones so.
            Err(opwright_cluster::Error::UnknownKind { .. }) => {
                if let Sight::Live = sight {
                    let (discovery, waker) = (&informers.discovery, self.release.waker.clone());
                    let arrival = informers.changes.subscribe_to_kind(discovery, api_version, &id.kind, waker).await;
                    findings.subscriptions.push((id, arrival));
                }
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        };
        if !resource.namespaced {
            id.namespace.clear();
        }
        if !self.release.target.rules.reaches(&id, &self.release.target.release.namespace, Access::Read) {
            return Err(Error::OutOfReach(Box::new(id)));
        }
        let selector = match Wanted::of(&id.name).map_err(Error::Render)? {
            Wanted::Named(_) => None,
            Wanted::Matching(selector) => Some(selector),
        };
        let watched = Name::new(&id.namespace, if selector.is_some() { "" } else { &id.name });
        match sight {
            Sight::Hiding(hidden) if hidden.contains(&id) => return Ok(None),
            Sight::Live => {
                let subscription =
                    informers.changes.subscribe(&resource, watched.clone(), self.release.waker.clone()).await;
                findings.subscriptions.push((ObjectId { name: watched.into_parts().name, ..id.clone() }, subscription));
            }
            _ => {}
        }
        let Some(selector) = selector else {
            let found = self
                .release
                .target
                .client
                .get(&resource, &(&id).into(), Detail::Full)
                .await
                .map_err(Error::of("read", &id))?;
            if found.is_none() {
                findings.absent.insert(id);
            }
            return Ok(found);
        };
        findings.absent.insert(ObjectId { name: String::new(), ..id.clone() });
        let query = Query { resource, namespace: id.namespace, labels: selector.to_string(), detail: Detail::Full };
        let mut items = Vec::new();
        self.release.target.client.list_each(&query, MOST_LISTED + 1, |item| items.push(item)).await?;
        if items.len() > MOST_LISTED {
            return Err(Error::Lookup(format!("there are more than {MOST_LISTED} {} objects to list", id.kind)));
        }
        if let Some((_, subscription)) = findings.subscriptions.last().filter(|_| !selector.is_empty()) {
            subscription.narrow(selector, items.iter().map(Name::of));
        }
        // Its own records change with every revision, and each would hold those before it.
        items.retain(|item| {
            let labels = &item["metadata"]["labels"];
            labels[RECORD_LABEL].is_null() || labels[OWNER_LABEL] != self.release.target.owner.uid
        });
        if let Sight::Hiding(hidden) = sight {
            items.retain(|item| !hidden.contains(&ObjectId::of(item)));
        }
        Ok(Some(list_of(api_version, &id.kind, items)))
    }
}

/// For a chart that asks about an API which does not answer.
pub(crate) fn awaiting(api: &str) -> Error {
    Error::Waiting(format!("the chart asks about the API {api}, which is registered but unavailable"))
}
