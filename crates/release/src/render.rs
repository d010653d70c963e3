//! Renders off the event loop, with lookups answered from the cluster and watched from then on.

use std::collections::BTreeSet;

use opwright_chart::{HelmVersion, Lookup, Release, Rendered, Request, Tape};
use opwright_cluster::{Detail, Name, Query, Subscription};
use opwright_manifest::{Fingerprint, ObjectId, Secrets, split_api_version};
use serde_json::{Value as Json, json};
use tokio::sync::{mpsc, oneshot};

use crate::state::Private;
use crate::{Error, Front, Pass, Values};

const MOST_LOOKUPS: usize = 1000;
const MOST_LISTED: usize = 10_000;

pub(crate) struct Render {
    pub rendered: Rendered,
    pub private: Private,
    pub capabilities: Fingerprint,
    pub looks_up: bool,
}

impl Render {
    pub fn output(&self) -> Fingerprint {
        let hooks: Vec<&str> = self.rendered.hooks.iter().map(|hook| hook.manifest.as_str()).collect();
        Fingerprint::of(&(&self.rendered.manifest, hooks))
    }

    /// The manifest and the hooks.
    pub fn text(&self) -> String {
        self.rendered.hooks.iter().fold(self.rendered.manifest.clone(), |text, hook| text + &hook.manifest + "\n")
    }
}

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
struct Findings {
    answers: Vec<(String, ObjectId, Option<Json>)>,
    subscriptions: Vec<(ObjectId, Subscription)>,
    absent: BTreeSet<ObjectId>,
    secrets: Secrets,
    has_failed: bool,
}

impl<F: Front> Pass<'_, F> {
    pub(crate) async fn render(
        &mut self,
        values: &Values,
        revision: u32,
        is_install: bool,
        mut tape: Tape,
        sight: Sight<'_>,
    ) -> Result<Render, Error> {
        let catalog = self.current_catalog(true).await?;
        let capabilities = self.releases.capabilities.of(&catalog);
        let Name { namespace, name } = self.target.release.clone();
        let release = Release { name, namespace, revision, is_upgrade: !is_install };
        let (chart, map) = (self.target.chart.clone(), values.map.clone());
        let (ask, mut questions) = mpsc::channel(1);

        let _turn = self.releases.renders.acquire().await;
        let rendering = tokio::task::spawn_blocking(move || {
            let request = Request { values: &map, release, capabilities: &capabilities, helm_version: HelmVersion::V3 };
            chart.render(&request, &mut Asker(ask), &mut tape).map(|rendered| (rendered, tape))
        });
        let mut findings = Findings { secrets: values.secrets.clone(), ..Findings::default() };
        while let Some(Question { api_version, id, answer }) = questions.recv().await {
            let found = self.look_up(api_version, id, sight, &mut findings).await;
            findings.has_failed |= found.as_ref().is_err_and(Error::may_pass);
            answer.send(found.map_err(|error| error.to_string())).ok();
        }
        let outcome = rendering.await.map_err(|_| Error::Render("the renderer stopped unexpectedly".into()))?;

        let Findings { answers, subscriptions, absent, secrets, has_failed } = findings;
        self.secrets.extend(&secrets);
        if let Sight::Live = sight {
            self.memo.lookups = Some(subscriptions);
            self.memo.capabilities = Some(catalog.fingerprint);
        }
        let (rendered, tape) = match outcome {
            Ok(outcome) => outcome,
            Err(error) if has_failed => return Err(Error::Lookup(error.to_string())),
            Err(error) => return Err(Error::Render(error.to_string())),
        };
        let private = Private { tape, absent, secrets };
        Ok(Render { rendered, private, capabilities: catalog.fingerprint, looks_up: !answers.is_empty() })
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
        if self.target.options.is_confined && id.namespace != self.target.release.namespace {
            return Err(Error::OutOfReach(Box::new(id)));
        }
        match sight {
            Sight::Hiding(hidden) if hidden.contains(&id) => return Ok(None),
            Sight::Live => {
                let subscription = releases.changes.subscribe(&resource, (&id).into(), self.waker()).await;
                findings.subscriptions.push((id.clone(), subscription));
            }
            _ => {}
        }
        if !id.name.is_empty() {
            let found =
                self.client().get(&resource, &(&id).into(), Detail::Full).await.map_err(Error::of("read", &id))?;
            if found.is_none() {
                findings.absent.insert(id);
            }
            return Ok(found);
        }
        let query = Query { resource, namespace: id.namespace, labels: String::new(), detail: Detail::Full };
        let mut items = Vec::new();
        self.client().list_each(&query, MOST_LISTED + 1, |item| items.push(item)).await?;
        if items.len() > MOST_LISTED {
            return Err(Error::Lookup(format!("there are more than {MOST_LISTED} {} objects to list", id.kind)));
        }
        let mut list = json!({"apiVersion": api_version, "kind": format!("{}List", id.kind), "metadata": {}});
        list["items"] = items.into();
        Ok(Some(list))
    }
}

/// Whether `candidate` differs from `reference` only in lines that are random, as `variant` shows them to be.
pub(crate) fn differs_only_by_chance(candidate: &str, reference: &str, variant: &str) -> bool {
    let [candidate, reference, variant] =
        [candidate, reference, variant].map(|text| text.trim().lines().collect::<Vec<_>>());
    candidate == reference
        || (candidate.len() == reference.len()
            && variant.len() == reference.len()
            && (0..reference.len()).all(|line| candidate[line] == reference[line] || variant[line] != reference[line]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_that_vary_between_renders_may_differ() {
        let (reference, variant) = ("a: 1\npassword: x", "a: 1\npassword: y");
        assert!(differs_only_by_chance("a: 1\npassword: z\n", reference, variant));
        assert!(!differs_only_by_chance("a: 2\npassword: x", reference, variant));
        assert!(!differs_only_by_chance("a: 1", reference, variant));
    }
}
