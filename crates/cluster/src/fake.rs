//! An API server in memory, for unit tests. It uses no socket, so a test may pause the clock.
//!
//! It serves one kind, the Widgets of the namespace `test`, and takes Events.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::{Method, Request, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use opwright_manifest::{PatchType, items, text};
use serde_json::{Value as Json, json};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::connection::Transport;
use crate::follow::WATCH_SECONDS;
use crate::{Body, Client, Detail, Name, Query, Resource, lock};

const NAMESPACE: &str = "test";

/// Lets every other task run until it waits. The clock must be paused.
pub async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// The name of a Widget.
pub fn name(name: &str) -> Name {
    Name::new(NAMESPACE, name)
}

/// The query for all Widgets.
pub fn widgets() -> Query {
    let resource = Resource { has_status: true, ..Resource::built_in("example.com/v1", "Widget", true) };
    Query { resource: Arc::new(resource), namespace: String::new(), labels: String::new(), detail: Detail::Full }
}

/// What a request about Widgets asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    List,
    Watch,
    Get,
    Patch,
}

/// A handle to the server. Its methods act as somebody else than the code under test.
#[derive(Clone, Default)]
pub struct FakeServer(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    objects: BTreeMap<String, Json>,
    /// Each change as a watch tells it. The resource version of one is its position, counted from 1.
    history: Vec<Json>,
    watches: Vec<mpsc::UnboundedSender<Bytes>>,
    /// What the watches have yet to be told, while they are held.
    held: Option<Vec<Json>>,
    /// Whether watches outlast their timeout, as on a dead connection.
    is_silent: Arc<AtomicBool>,
    refusals: VecDeque<(Verb, u16)>,
    retry_after: Option<u64>,
    pruned_status_field: Option<&'static str>,
    requests: Vec<(Verb, Instant)>,
    events: Vec<Json>,
}

type Chunks = BoxStream<'static, Bytes>;

impl FakeServer {
    /// A client whose requests come here.
    pub fn client(&self) -> Client {
        Client::over(Transport::Fake(self.clone()), NAMESPACE, None)
    }

    pub(crate) fn answer(&self, request: &Request<Bytes>) -> Response<Body> {
        let (body, mut state) = (serde_json::from_slice(request.body()).unwrap_or_default(), lock(&self.0));
        let answer = state.answer(request.method(), request.uri(), body);
        let (code, chunks) = answer.map_or_else(|code| (code, whole(&json!({"code": code}))), |it| (200, it));
        let mut response = Response::builder().status(code);
        if let Some(seconds) = state.retry_after.filter(|_| code != 200) {
            response = response.header(http::header::RETRY_AFTER, seconds);
        }
        let frames = chunks.map(|chunk| Ok(Frame::data(chunk)));
        response.body(Body::new(StreamBody::new(frames))).expect("the status code is valid")
    }

    /// Creates a Widget or merges `patch` into it, and returns the result.
    pub fn put(&self, name: &str, patch: Json) -> Json {
        let mut state = lock(&self.0);
        let uid = format!("uid-{}", state.history.len());
        let new = || json!({"metadata": {"namespace": NAMESPACE, "name": name, "uid": uid}});
        let mut object = state.objects.get(name).cloned().unwrap_or_else(new);
        PatchType::Merge.apply(&mut object, &patch).expect("the patch is a map");
        state.store(object)
    }

    /// Deletes a Widget, which stays for as long as it has finalizers.
    pub fn delete(&self, name: &str) {
        self.put(name, json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}}));
    }

    /// The Widget as it is stored.
    pub fn get(&self, name: &str) -> Option<Json> {
        lock(&self.0).objects.get(name).cloned()
    }

    /// From now on, open watches hear nothing.
    pub fn hold_watches(&self) {
        lock(&self.0).held.get_or_insert_default();
    }

    /// From now on, open watches hear nothing, not even that they have ended.
    pub fn silence_watches(&self) {
        self.hold_watches();
        lock(&self.0).is_silent.store(true, Ordering::Relaxed);
    }

    /// Tells the watches what they have missed, and lets them go on.
    pub fn release_watches(&self) {
        let mut state = lock(&self.0);
        state.held.take().into_iter().flatten().for_each(|event| state.broadcast(event));
    }

    /// Ends the open watches, after an error event if there is a code. What they were not told is lost to them.
    pub fn end_watches(&self, code: Option<u16>) {
        let mut state = lock(&self.0);
        state.held = None;
        code.into_iter().for_each(|code| state.broadcast(json!({"type": "ERROR", "object": {"code": code}})));
        state.watches.clear();
    }

    /// Answers the next `times` requests of this verb with the status code.
    pub fn refuse(&self, verb: Verb, code: u16, times: usize) {
        lock(&self.0).refusals.extend(std::iter::repeat_n((verb, code), times));
    }

    /// From now on, each refusal says after how many seconds to try again.
    pub fn ask_for_retries_after(&self, seconds: u64) {
        lock(&self.0).retry_after = Some(seconds);
    }

    /// Goes back to the state after so many changes, as a restore of etcd does. Open watches end.
    pub fn restore(&self, version: usize) {
        let mut state = lock(&self.0);
        state.watches.clear();
        state.objects.clear();
        for event in std::mem::take(&mut state.history).into_iter().take(version) {
            state.store(event["object"].clone());
        }
    }

    /// Drops this field from each status that is written, as a CRD's schema may.
    pub fn prune_from_status(&self, field: &'static str) {
        lock(&self.0).pruned_status_field = Some(field);
    }

    /// When each request of this verb came.
    pub fn requests(&self, verb: Verb) -> Vec<Instant> {
        lock(&self.0).requests.iter().filter(|(asked, _)| *asked == verb).map(|(_, at)| *at).collect()
    }

    /// The Events that were created.
    pub fn events(&self) -> Vec<Json> {
        lock(&self.0).events.clone()
    }
}

impl State {
    fn answer(&mut self, method: &Method, uri: &http::Uri, body: Json) -> Result<Chunks, u16> {
        let Some((_, rest)) = uri.path().split_once("/widgets") else {
            return match uri.path() {
                "/version" | "/api" | "/apis" => Ok(whole(&json!({"items": []}))),
                path if path.ends_with("/events") => Ok(whole(self.events.push_mut(body))),
                _ => Err(404),
            };
        };
        let name = rest.split('/').nth(1).unwrap_or_default();
        let mut parameters = uri.query().unwrap_or_default().split('&');
        let since = parameters.find_map(|pair| pair.strip_prefix("resourceVersion=")?.parse::<usize>().ok());
        let verb = match (name, since) {
            _ if method == Method::PATCH => Verb::Patch,
            ("", Some(_)) => Verb::Watch,
            ("", None) => Verb::List,
            _ => Verb::Get,
        };
        self.requests.push((verb, Instant::now()));
        if let Some((_, code)) = self.refusals.pop_front_if(|(refused, _)| *refused == verb) {
            return Err(code);
        }
        match verb {
            Verb::List => {
                let (version, objects) = (self.history.len().to_string(), Vec::from_iter(self.objects.values()));
                Ok(whole(&json!({"metadata": {"resourceVersion": version}, "items": objects})))
            }
            Verb::Watch => Ok(self.watch(since.unwrap_or_default())),
            Verb::Get => self.objects.get(name).map(whole).ok_or(404),
            Verb::Patch => self.patch(name, &body).map(|object| whole(&object)),
        }
    }

    fn watch(&mut self, since: usize) -> Chunks {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let missed: Vec<Bytes> = self.history.iter().skip(since).map(line).collect();
        self.watches.push(sender);
        let (is_silent, timeout) = (self.is_silent.clone(), Duration::from_secs(WATCH_SECONDS));
        let timed_out = async move {
            tokio::time::sleep(timeout).await;
            if is_silent.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        let events = stream::iter(missed).chain(stream::poll_fn(move |context| receiver.poll_recv(context)));
        events.take_until(timed_out).boxed()
    }

    fn patch(&mut self, name: &str, patch: &Json) -> Result<Json, u16> {
        let stored = self.objects.get(name).ok_or(404_u16)?;
        let mut object = stored.clone();
        let kind = if patch.is_array() { PatchType::Json } else { PatchType::Merge };
        kind.apply(&mut object, patch).map_err(|_| 422_u16)?;
        if object["metadata"]["resourceVersion"] != stored["metadata"]["resourceVersion"] {
            return Err(409);
        }
        if let (Some(field), Some(Json::Object(status))) = (self.pruned_status_field, object.get_mut("status")) {
            status.remove(field);
        }
        Ok(if object == *stored { object } else { self.store(object) })
    }

    fn store(&mut self, mut object: Json) -> Json {
        object["metadata"]["resourceVersion"] = (self.history.len() + 1).to_string().into();
        let (metadata, name) = (&object["metadata"], text(&object["metadata"]["name"]).to_owned());
        let change = if metadata["deletionTimestamp"].is_string() && items(&metadata["finalizers"]).is_empty() {
            self.objects.remove(&name);
            "DELETED"
        } else {
            self.objects.insert(name, object.clone()).map_or("ADDED", |_| "MODIFIED")
        };
        let event = json!({"type": change, "object": object});
        self.history.push(event.clone());
        self.broadcast(event);
        object
    }

    fn broadcast(&mut self, event: Json) {
        if let Some(held) = &mut self.held {
            return held.push(event);
        }
        // A line comes in two pieces, as it may over a real connection.
        let mut first = line(&event);
        let second = first.split_off(first.len() / 2);
        self.watches.retain(|watch| watch.send(first.clone()).and_then(|()| watch.send(second.clone())).is_ok());
    }
}

fn line(value: &Json) -> Bytes {
    format!("{value}\n").into()
}

fn whole(value: &Json) -> Chunks {
    stream::iter([line(value)]).boxed()
}
