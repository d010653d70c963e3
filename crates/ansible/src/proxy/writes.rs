//! Marks and shapes what a role creates, replaces, applies or patches.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use opwright_cluster::{Body, Detail, Error, Name, Resource, read_body};
use opwright_manifest::{ObjectId, PatchType, is_built_in, text};
use serde_json::Value as Json;

use super::Response;
use super::relay::{has_parameter, learn};
use crate::children::Usage;
use crate::marks;
use crate::session::{Session, refusal};
use crate::shaping::{self, Memory};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
/// A workload's controller writes its status between our read and our write.
const ATTEMPTS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Create,
    Replace,
    Apply,
    Patch(PatchType),
}

struct Write<'a> {
    session: &'a Session,
    resource: &'a Arc<Resource>,
    name: &'a Name,
    is_dry: bool,
    has_pods: bool,
}

pub async fn write(
    session: &Session,
    resource: &Arc<Resource>,
    name: &Name,
    mut request: Request<Bytes>,
) -> Result<Response, Error> {
    let has_pods = session.kind.watch.pod_paths.kind_has_pods(&resource.group, &resource.kind);
    let write = Write { session, resource, name, has_pods, is_dry: has_parameter(&request, "dryRun") };
    // Clients that would rather have Protobuf read JSON too.
    request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static(JSON));
    let form = request.headers().get(header::CONTENT_TYPE).and_then(|form| form.to_str().ok()).unwrap_or(JSON);
    let form = form.split(';').next().unwrap_or_default().trim().to_owned();
    let verb = match (request.method(), form.as_str()) {
        (&Method::POST, _) => Verb::Create,
        (&Method::PUT, _) => Verb::Replace,
        (_, "application/json-patch+json") => Verb::Patch(PatchType::Json),
        (_, "application/strategic-merge-patch+json") => Verb::Patch(PatchType::Strategic),
        (_, MERGE_PATCH) => Verb::Patch(PatchType::Merge),
        _ => Verb::Apply,
    };
    let as_yaml =
        || opwright_yaml::to_json(str::from_utf8(request.body()).ok().filter(|_| form.ends_with("yaml"))?).ok();
    let Some(body) = serde_json::from_slice::<Json>(request.body()).ok().or_else(as_yaml) else {
        return write.opaque(request, verb).await;
    };
    if resource.kind == "Secret" {
        let sent = serde_json::json!({"kind": "Secret", "data": body["data"], "stringData": body["stringData"]});
        session.findings().secrets.add_object(&sent);
    }
    match verb {
        Verb::Patch(form) => write.patch(request, form, &body).await,
        _ => write.whole(request, verb, body).await,
    }
}

impl Write<'_> {
    async fn send(&self, request: Request<Bytes>) -> Result<Response, Error> {
        let usage = if self.is_dry { Usage::Unused } else { Usage::Written };
        learn(self.session, self.resource, self.session.client().relay(request).await?, usage).await
    }

    async fn live(&self) -> Result<Option<Json>, Error> {
        self.session.client().get(self.resource, self.name, Detail::Full).await
    }

    fn may_own(&self) -> bool {
        self.session.kind.shared.settings.injects_owner && marks::can_be_owned(&self.resource.kind)
    }

    fn mark(&self, object: &mut Json, id: &ObjectId, verb: Verb) {
        let Session { owner, anchor, .. } = self.session;
        // ansible-operator marks only what is posted, so roles count on an applied claim and its password to stay.
        let is_applied_data = verb != Verb::Create && marks::is_claim_or_secret(id);
        if is_applied_data || marks::outlives_any_owner(id) {
            marks::add_without_reference(object, id, owner);
        } else {
            marks::add(object, id, owner, anchor.as_ref());
        }
    }

    async fn whole(&self, mut request: Request<Bytes>, verb: Verb, mut object: Json) -> Result<Response, Error> {
        // The API server says best what is wrong with it.
        if !object["metadata"].is_object() {
            return self.send(request).await;
        }
        let Self { session, resource, .. } = *self;
        let id = ObjectId {
            group: resource.group.clone(),
            kind: resource.kind.clone(),
            namespace: self.name.namespace.clone(),
            name: text(&object["metadata"]["name"]).to_owned(),
        };
        let live = if verb == Verb::Create { None } else { self.live().await? };
        match &live {
            Some(live) => marks::carry_over(live, &mut object, &session.owner),
            None if self.may_own() => self.mark(&mut object, &id, verb),
            None => {}
        }
        if self.has_pods {
            // The path may have said these instead, and the shape step goes by them.
            object["metadata"]["namespace"] = id.namespace.as_str().into();
            (object["apiVersion"], object["kind"]) = (resource.api_version().into(), resource.kind.as_str().into());
            let memory = if verb == Verb::Apply { Memory::Needless } else { Memory::Noted };
            session.shape(&mut object, live.as_ref(), memory).await?;
        }
        if live.is_none() && self.may_own() && !self.is_dry {
            session.announce(&id).await?;
        }
        // JSON is YAML too, so the type of the content still holds.
        *request.body_mut() = object.to_string().into();
        self.send(request).await
    }

    /// A patch does not show whole pods, so it is applied here, and what the shape step makes of that is sent.
    async fn patch(&self, request: Request<Bytes>, form: PatchType, patch: &Json) -> Result<Response, Error> {
        // The API server refuses a strategic patch of a custom kind, and the client then sends another.
        if !self.has_pods || (form == PatchType::Strategic && !is_built_in(&self.resource.group)) {
            return self.send(request).await;
        }
        let mut attempt = 1;
        loop {
            let Some(live) = self.live().await? else { return self.send(request).await };
            let mut patched = live.clone();
            let outcome = form.apply(&mut patched, patch);
            if outcome.is_err() || !patched["metadata"].is_object() {
                self.refuse_if_shaped(&live, "the patch does not fit the object").await?;
                return self.send(request).await;
            }
            let mut shaped = patched.clone();
            self.session.shape(&mut shaped, Some(&live), Memory::Noted).await?;
            if shaped == patched {
                return self.send(request).await;
            }
            let mut difference = opwright_manifest::difference(&live, &shaped);
            let version = &live["metadata"]["resourceVersion"];
            let is_stale = patched["metadata"].get("resourceVersion").is_some_and(|given| given != version);
            if !is_stale {
                difference["metadata"]["resourceVersion"] = version.clone();
            }
            let mut rewritten = request.clone();
            rewritten.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(MERGE_PATCH));
            *rewritten.body_mut() = difference.to_string().into();
            let response = self.send(rewritten).await?;
            if response.status() != StatusCode::CONFLICT || is_stale || attempt == ATTEMPTS {
                return Ok(response);
            }
            attempt += 1;
        }
    }

    /// A body that we cannot read, such as Protobuf. What it creates is marked afterwards.
    async fn opaque(&self, request: Request<Bytes>, verb: Verb) -> Result<Response, Error> {
        if self.has_pods {
            self.refuse_if_shaped(&Json::Null, "the request is neither JSON nor YAML").await?;
        }
        if verb != Verb::Create || self.is_dry || !self.may_own() {
            return self.send(request).await;
        }
        let (head, body) = self.session.client().relay(request).await?.into_parts();
        let body = read_body(body).await?;
        let created: Json = serde_json::from_slice(&body).unwrap_or_default();
        if created["kind"] == *self.resource.kind {
            let mut marked = created.clone();
            self.mark(&mut marked, &ObjectId::of(&created), verb);
            let (path, patch) =
                (self.resource.path(&Name::of(&created)), opwright_manifest::difference(&created, &marked));
            let marked = self.session.client().merge(&path, &patch, Detail::Full).await?;
            self.session.saw(self.resource, &marked, Usage::Written).await;
        }
        let body = Body::new(Full::new(body).map_err(Into::into));
        learn(self.session, self.resource, http::Response::from_parts(head, body), Usage::Unused).await
    }

    /// A write that cannot be shaped must not get around an override or a policy.
    async fn refuse_if_shaped(&self, live: &Json, why: &str) -> Result<(), Error> {
        let governing = self.session.kind.governing(&self.name.namespace).await.map_err(|cause| refusal(503, cause))?;
        let is_ungoverned = governing.values().flatten().all(|policy| policy.is_unread());
        if is_ungoverned && self.session.overrides.is_empty() && !shaping::was_shaped(live) {
            return Ok(());
        }
        Err(refusal(422, format!("pod overrides and policies cannot be applied: {why}")))
    }
}
