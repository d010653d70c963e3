//! Answers a template's lookups from the cluster, and watches them from then on.

use std::collections::BTreeSet;

use opwright_chart::Lookup;
use opwright_cluster::{Detail, Name, Query, Subscription};
use opwright_manifest::{ObjectId, Secrets, Wanted, list_of, split_api_version};
use serde_json::Value as Json;
use tokio::sync::{mpsc, oneshot};

use crate::{Access, Error, Front, Pass};

const MOST_LOOKUPS: usize = 1000;
const MOST_LISTED: usize = 10_000;

/// What lookups find.
#[derive(Clone, Copy)]
pub(crate) enum Sight<'a> {
    /// The cluster as it is. These lookups become the ones that the release watches.
    Live,
    /// The cluster without certain objects.
    Hiding(&'a BTreeSet<ObjectId>),
    Nothing,
}

type Answer = Result<Option<Json>, String>;

struct Question {
    api_version: String,
    id: ObjectId,
    answer: oneshot::Sender<Answer>,
}

/// The render thread's end of the line.
struct Asker(mpsc::Sender<Question>);

impl Lookup for Asker {
    fn lookup(&mut self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Answer {
        let group = split_api_version(api_version).0.to_owned();
        let id = ObjectId { group, kind: kind.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() };
        let (answer, answered) = oneshot::channel();
        self.0.blocking_send(Question { api_version: api_version.to_owned(), id, answer }).ok();
        answered.blocking_recv().unwrap_or_else(|_| Err("the operator is stopping".into()))
    }
}

/// What one render has been told. Asking twice gives the same answer.
#[derive(Default)]
pub(crate) struct Findings {
    pub answers: Vec<(String, ObjectId, Option<Json>)>,
    pub subscriptions: Vec<(ObjectId, Subscription)>,
    pub absent: BTreeSet<ObjectId>,
    pub secrets: Secrets,
}

impl<F: Front> Pass<'_, F> {
    /// Runs templates off the event loop.
    pub(crate) async fn with_lookups<T: Send + 'static>(
        &mut self,
        sight: Sight<'_>,
        findings: &mut Findings,
        work: impl FnOnce(&mut dyn Lookup) -> Result<T, opwright_chart::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (ask, mut questions) = mpsc::channel(1);
        let _turn = self.releases.renders.acquire().await;
        let rendering = tokio::task::spawn_blocking(move || work(&mut Asker(ask)));
        let mut has_failed = false;
        while let Some(Question { api_version, id, answer }) = questions.recv().await {
            let found = self.look_up(api_version, id, sight, findings).await;
            has_failed |= found.as_ref().is_err_and(Error::may_pass);
            answer.send(found.map_err(|error| error.to_string())).ok();
        }
        self.secrets.extend(&findings.secrets);
        match rendering.await {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(error)) if has_failed => Err(Error::Lookup(error.to_string())),
            Ok(Err(error)) => Err(Error::Render(error.to_string())),
            Err(_) => Err(Error::Render("the renderer stopped unexpectedly".into())),
        }
    }

    async fn look_up(
        &mut self,
        api_version: String,
        id: ObjectId,
        sight: Sight<'_>,
        findings: &mut Findings,
    ) -> Result<Option<Json>, Error> {
        if let Some((.., found)) =
            findings.answers.iter().find(|(version, asked, _)| *version == api_version && *asked == id)
        {
            return Ok(found.clone());
        }
        if findings.answers.len() >= MOST_LOOKUPS {
            return Err(Error::Render(format!("more than {MOST_LOOKUPS} different lookups")));
        }
        let found = match sight {
            Sight::Nothing => None,
            _ => self.fetch(&api_version, id.clone(), sight, findings).await?,
        };
        found.iter().for_each(|object| findings.secrets.add_object(object));
        findings.answers.push((api_version, id, found.clone()));
        Ok(found)
    }

    async fn fetch(
        &mut self,
        api_version: &str,
        mut id: ObjectId,
        sight: Sight<'_>,
        findings: &mut Findings,
    ) -> Result<Option<Json>, Error> {
        let releases = self.releases;
        let resource = match releases.discovery.resolve(api_version, &id.kind).await {
            Ok(resource) => resource,
            // Helm finds nothing in an API that the cluster lacks, and charts probe for optional ones so.
            Err(opwright_cluster::Error::UnknownKind { .. }) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        if !resource.namespaced {
            id.namespace.clear();
        }
        if !self.target.rules.reaches(&id, &self.target.release.namespace, Access::Read) {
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
                let subscription = releases.changes.subscribe(&resource, watched.clone(), self.waker()).await;
                findings.subscriptions.push((ObjectId { name: watched.name, ..id.clone() }, subscription));
            }
            _ => {}
        }
        let Some(selector) = selector else {
            let found =
                self.client().get(&resource, &(&id).into(), Detail::Full).await.map_err(Error::of("read", &id))?;
            if found.is_none() {
                findings.absent.insert(id);
            }
            return Ok(found);
        };
        let query = Query { resource, namespace: id.namespace, labels: selector.to_string(), detail: Detail::Full };
        let mut items = Vec::new();
        self.client().list_each(&query, MOST_LISTED + 1, |item| items.push(item)).await?;
        if items.len() > MOST_LISTED {
            return Err(Error::Lookup(format!("there are more than {MOST_LISTED} {} objects to list", id.kind)));
        }
        if let Some((_, subscription)) = findings.subscriptions.last().filter(|_| !selector.is_empty()) {
            subscription.narrow(selector, items.iter().map(Name::of));
        }
        Ok(Some(list_of(api_version, &id.kind, items)))
    }
}
