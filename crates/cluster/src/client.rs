//! Requests to the API server, as JSON.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use opwright_manifest::{managed::MANAGER, text};
use serde::Deserialize;
use serde_json::{Value as Json, json, value::RawValue};

use crate::connection::Transport;
use crate::link::Link;
use crate::{Body, Connection, Error, Name, Query, Resource, lock};

/// The API server gives up on a request after a minute itself.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
/// As in client-go.
const RETRIES_WHEN_ASKED: u32 = 10;
const RETRIES_WHEN_THROTTLED: u32 = 4;
/// A server that asks for a longer pause gets this one.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
pub(crate) const JSON: &str = "application/json";

/// Hears of each request: its method, and its status if it got an answer.
pub type RequestObserver = Arc<dyn Fn(&str, Option<u16>) + Send + Sync>;

/// How much of an object an answer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Metadata,
    Full,
}

impl Detail {
    pub(crate) fn accept(self) -> &'static str {
        match self {
            Self::Metadata => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
            Self::Full => JSON,
        }
    }

    fn accept_list(self) -> &'static str {
        match self {
            Self::Metadata => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
            Self::Full => JSON,
        }
    }
}

/// What becomes of a deleted object's dependents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

impl Propagation {
    /// What an object's finalizers say. The garbage collector removes its own as soon as it has done its part.
    pub fn of(finalizers: &[String]) -> Self {
        let named = finalizers.iter().find_map(|finalizer| match finalizer.as_str() {
            "orphan" => Some(Self::Orphan),
            "foregroundDeletion" => Some(Self::Foreground),
            _ => None,
        });
        named.unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Client {
    pub(crate) link: Arc<Link>,
    observer: Option<RequestObserver>,
    /// Until when we may write; no limit without leader election.
    write_deadline: Arc<Mutex<Option<Instant>>>,
    pub(crate) manager: Arc<str>,
    pub(crate) is_dry_run: bool,
    impersonated: Option<Arc<str>>,
    /// For the start of each answer, and again for its body.
    timeout: Duration,
}

impl Client {
    pub async fn connect(connection: &Connection, observer: Option<RequestObserver>) -> Result<Self, Error> {
        let (transport, namespace) = connection.open().await?;
        Ok(Self::over(transport, &namespace, observer))
    }

    pub(crate) fn over(transport: Transport, namespace: &str, observer: Option<RequestObserver>) -> Self {
        let (write_deadline, is_dry_run, impersonated) = Default::default();
        let link = Arc::new(Link::new(transport, namespace));
        Self {
            link,
            observer,
            write_deadline,
            manager: MANAGER.into(),
            is_dry_run,
            impersonated,
            timeout: REQUEST_TIMEOUT,
        }
    }

    pub fn default_namespace(&self) -> &str {
        &self.link.namespace
    }

    /// How many watches have broken, and are not yet running again.
    pub fn broken_watches(&self) -> usize {
        self.link.broken_watches()
    }

    /// A client for the same cluster whose writes do not depend on the lease.
    pub fn unfenced(&self) -> Self {
        Self { write_deadline: Arc::default(), ..self.clone() }
    }

    /// A client whose writes are another field manager's. The name must need no escaping in a URL.
    pub fn as_manager(&self, manager: &str) -> Self {
        Self { manager: manager.into(), ..self.clone() }
    }

    /// A client whose writes are checked and answered as usual, but change nothing.
    pub fn dry_run(&self) -> Self {
        Self { is_dry_run: true, ..self.clone() }
    }

    /// A client with this user's rights instead of our own.
    pub fn impersonating(&self, user: &str) -> Self {
        Self { impersonated: Some(user.into()), ..self.clone() }
    }

    /// A client that gives up sooner on a connection which may be dead.
    pub(crate) fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub(crate) fn allow_writes_until(&self, deadline: Instant) {
        *lock(&self.write_deadline) = Some(deadline);
    }

    pub async fn get(&self, resource: &Resource, name: &Name, detail: Detail) -> Result<Option<Json>, Error> {
        match self.read(&resource.path(name), detail.accept()).await {
            Ok(answer) => Ok(Some(serde_json::from_slice(&answer)?)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn list(&self, query: &Query) -> Result<Vec<Json>, Error> {
        let mut objects = Vec::new();
        self.list_each(query, usize::MAX, |object| objects.push(object)).await?;
        Ok(objects)
    }

    /// Visits about `most` objects, a page at a time, and returns the list's resource version.
    pub async fn list_each(&self, query: &Query, most: usize, mut visit: impl FnMut(Json)) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Json,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let page_size = most.min(if query.detail == Detail::Full { 100 } else { 250 }).to_string();
        let (mut next, mut count) = (String::new(), 0);
        loop {
            let path = query.path(&[("limit", &page_size), ("continue", &next)]);
            let answer = self.read(&path, query.detail.accept_list()).await?;
            let page: Page = serde_json::from_slice(&answer)?;
            for item in page.items.unwrap_or_default() {
                visit(query.typed(serde_json::from_str(item.get())?));
                count += 1;
            }
            next = text(&page.metadata["continue"]).to_owned();
            if next.is_empty() || count >= most {
                return Ok(text(&page.metadata["resourceVersion"]).to_owned());
            }
        }
    }

    /// The OpenAPI document of one version of a group, which any user may read.
    pub async fn open_api(&self, group: &str, version: &str) -> Result<Json, Error> {
        Ok(serde_json::from_slice(&self.read(&format!("/openapi/v3/apis/{group}/{version}"), JSON).await?)?)
    }

    /// The Events of type Warning about an object.
    pub async fn warnings_about(&self, object: &Json) -> Result<Vec<Json>, Error> {
        let resource = Arc::new(Resource::built_in("v1", "Event", true));
        let query = Query {
            resource,
            namespace: Name::of(object).into_parts().namespace,
            labels: String::new(),
            detail: Detail::Full,
        };
        let fields = format!("type=Warning,involvedObject.uid={}", text(&object["metadata"]["uid"]));
        let list: Json = serde_json::from_slice(&self.read(&query.path(&[("fieldSelector", &fields)]), JSON).await?)?;
        Ok(opwright_manifest::items(&list["items"]).to_vec())
    }

    pub async fn create(&self, resource: &Resource, object: &Json, detail: Detail) -> Result<Json, Error> {
        let path = resource.collection_path(text(&object["metadata"]["namespace"]));
        self.write(Method::POST, &path, JSON, object, detail).await
    }

    /// Posts a question, such as a TokenReview, and returns the answer.
    pub async fn post(&self, path: &str, body: &Json) -> Result<Json, Error> {
        self.write(Method::POST, path, JSON, body, Detail::Full).await
    }

    /// Sends a JSON merge patch. A `metadata.resourceVersion` in it is a precondition.
    pub async fn merge(&self, path: &str, patch: &Json, detail: Detail) -> Result<Json, Error> {
        self.write(Method::PATCH, path, MERGE_PATCH, patch, detail).await
    }

    /// Deletes the object if it still is the one with that UID. Its dependents go in the background.
    pub async fn delete(&self, resource: &Resource, name: &Name, uid: &str) -> Result<(), Error> {
        self.delete_with(resource, name, uid, Propagation::Background).await
    }

    pub async fn delete_with(
        &self,
        resource: &Resource,
        name: &Name,
        uid: &str,
        how: Propagation,
    ) -> Result<(), Error> {
        match self.delete_if(resource, name, json!({"uid": uid}), how).await {
            Err(Error::Refused { code: 404, .. }) => Ok(()),
            Err(Error::Refused { code: 409, message, .. }) if message.contains("UID") => Ok(()),
            result => result,
        }
    }

    /// Deletes the object if it has the `uid` and the `resourceVersion` that `preconditions` names, and fails if not.
    pub async fn delete_if(
        &self,
        resource: &Resource,
        name: &Name,
        preconditions: Json,
        how: Propagation,
    ) -> Result<(), Error> {
        let dry_run = self.is_dry_run.then_some(["All"]);
        let options = json!({"propagationPolicy": how, "preconditions": preconditions, "dryRun": dry_run});
        let (path, accept) = (resource.path(name), Detail::Metadata.accept());
        self.call(Method::DELETE, &path, accept, Some((JSON, &options))).await.map(drop)
    }

    pub(crate) async fn read(&self, path: &str, accept: &str) -> Result<Bytes, Error> {
        self.call(Method::GET, path, accept, None).await
    }

    pub(crate) async fn write(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Json,
        detail: Detail,
    ) -> Result<Json, Error> {
        let force = if content_type == APPLY_PATCH { "&force=true" } else { "" };
        let dry_run = if self.is_dry_run { "&dryRun=All" } else { "" };
        let path = format!("{path}?fieldManager={}&fieldValidation=Ignore{force}{dry_run}", self.manager);
        let answer = self.call(method, &path, detail.accept(), Some((content_type, body))).await?;
        Ok(serde_json::from_slice(&answer)?)
    }

    pub(crate) async fn call(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<(&str, &Json)>,
    ) -> Result<Bytes, Error> {
        let response = self.open(method, path, accept, body).await?;
        self.link.within(self.timeout, read_body(response.into_body())).await
    }

    /// Sends a request as it is, with our credentials, and returns whatever the answer is.
    pub async fn relay(&self, request: Request<Bytes>) -> Result<Response<Body>, Error> {
        let method = request.method().clone();
        // An upgraded connection can run commands in a pod.
        let is_read = method == Method::GET && !request.headers().contains_key(header::UPGRADE);
        let may_send = || match *lock(&self.write_deadline) {
            Some(end) if !is_read && Instant::now() >= end => Err(Error::NotLeading),
            _ => Ok(()),
        };
        may_send()?;
        let response = self.link.within(self.timeout, self.link.transport.send(request, &may_send)).await;
        if let Some(observe) = &self.observer {
            observe(method.as_str(), response.as_ref().ok().map(|response| response.status().as_u16()));
        }
        response
    }

    /// Sends a request and returns a successful response before its body has arrived.
    pub(crate) async fn open(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<(&str, &Json)>,
    ) -> Result<Response<Body>, Error> {
        let bytes = body.map(|(_, json)| serde_json::to_vec(json)).transpose()?.map_or(Bytes::new(), Bytes::from);
        let mut retries = 0;
        loop {
            let mut request = Request::builder().method(&method).uri(path).header(header::ACCEPT, accept);
            if let Some(user) = &self.impersonated {
                request = request.header("Impersonate-User", &**user);
            }
            if let Some((content_type, _)) = body {
                request = request.header(header::CONTENT_TYPE, content_type);
            }
            let response = self.relay(request.body(bytes.clone()).map_err(|error| Error::transport(&error))?).await?;
            let code = response.status().as_u16();
            if response.status().is_success() {
                return Ok(response);
            }
            let asked = response.headers().get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
            let answer = self.link.within(self.timeout, read_body(response.into_body())).await.unwrap_or_default();
            retries += 1;
            let pause = match (code, asked) {
                (429 | 500.., Some(seconds)) if retries <= RETRIES_WHEN_ASKED => Duration::from_secs(seconds),
                (429, None) if retries <= RETRIES_WHEN_THROTTLED => Duration::from_millis(100) * retries,
                _ => return Err(Error::from_answer(code, &answer)),
            };
            tokio::time::sleep(pause.min(LONGEST_RETRY_AFTER)).await;
        }
    }
}

/// Waits for the whole of an answer's body.
pub async fn read_body(body: Body) -> Result<Bytes, Error> {
    Ok(body.collect().await.map_err(|error| Error::transport(&*error))?.to_bytes())
}

pub(crate) const APPLY_PATCH: &str = "application/apply-patch+yaml";
pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake::{FakeServer, Verb, name, widgets};

    /// The seconds between the attempts at a write that is refused `times` times, and whether it got through.
    async fn attempts(code: u16, retry_after: Option<u64>, times: usize) -> (Vec<u64>, bool) {
        let server = FakeServer::default();
        server.put("a", json!({}));
        server.refuse(Verb::Patch, code, times);
        retry_after.inspect(|seconds| server.ask_for_retries_after(*seconds));
        let written = server.client().merge(&widgets().resource.path(&name("a")), &json!({}), Detail::Full).await;
        (server.requests(Verb::Patch).windows(2).map(|pair| (pair[1] - pair[0]).as_secs()).collect(), written.is_ok())
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_is_honoured_ten_times_for_a_server_that_is_busy_or_failing() {
        for code in [429, 500, 503, 504] {
            assert_eq!(attempts(code, Some(20), 10).await, (vec![20; 10], true), "{code}");
            assert_eq!(attempts(code, Some(1), 11).await, (vec![1; 10], false), "{code}");
        }
        assert_eq!(attempts(503, Some(u64::MAX), 1).await, (vec![60], true));
    }

    #[tokio::test(start_paused = true)]
    async fn any_other_refusal_is_final() {
        assert_eq!(attempts(503, None, 1).await, (vec![], false));
        assert_eq!(attempts(403, Some(1), 1).await, (vec![], false));
    }
}
