//! A loopback proxy between one operator process and the real API server. It records every request, and can
//! make a chosen write go wrong or wait, and delay or expire the open watches.

use std::error::Error;
use std::fmt;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http::{Method, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value as Json, json};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use super::{control_plane, text, wait_until};

type Failure = Box<dyn Error + Send + Sync>;
type Chunks = mpsc::UnboundedReceiver<(Instant, Bytes)>;
type Body = UnsyncBoxBody<Bytes, Failure>;

/// What happens to a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The server never gets it, nor any later request.
    CutBefore,
    /// The server carries it out, but neither its answer nor any later request gets through.
    CutAfter,
    /// The server never gets it, and the operator is given this status code.
    Refuse(u16),
    /// As `Refuse`, and the operator is asked to try again after a second.
    Defer(u16),
    /// The server carries it out, but the operator is given this status code.
    Misreport(u16),
    /// It goes through, just after every open watch was told that it is too old.
    ExpireWatches,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub method: Method,
    /// With the query.
    pub path: String,
    /// The real server's answer, once it has given one.
    pub code: Option<u16>,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=true") || self.path.contains("watch=1")
    }

    pub fn is_lease(&self) -> bool {
        self.path.starts_with("/apis/coordination.k8s.io/")
    }

    pub fn is_discovery(&self) -> bool {
        let depth = self.path.trim_end_matches('/').matches('/').count();
        depth <= if self.path.starts_with("/apis") { 3 } else { 2 }
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET && !self.is_lease() && !self.path.contains("dryRun=")
    }
}

impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {} -> {:?}", self.method, self.path, self.code)
    }
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    sent: Vec<Json>,
    /// By UID, the image of each Job that a write has left free to run.
    started_jobs: Vec<(String, String)>,
    /// A fault, and how many writes go through before it.
    planned: Option<(Fault, usize)>,
    struck: bool,
    cut_off: bool,
    /// How many writes of a status go through before one is held.
    status_writes_until_hold: Option<usize>,
    watch_delay: Duration,
    is_silent: watch::Sender<bool>,
    /// The resource whose watches lose their events.
    unheard: Option<String>,
    /// A watch would end if its sender were dropped.
    silenced: Vec<watch::Sender<bool>>,
    /// Part of a path, and the status code for the requests that have it. Without a code they get no answer.
    blocked: Option<(String, Option<u16>)>,
}

impl State {
    fn is_hold_due(&mut self) -> bool {
        let left = self.status_writes_until_hold.take();
        self.status_writes_until_hold = left.and_then(|left| left.checked_sub(1));
        left == Some(0)
    }

    fn due_fault(&mut self) -> Option<Fault> {
        let (fault, writes_left) = self.planned.take()?;
        if writes_left > 0 {
            self.planned = Some((fault, writes_left - 1));
            return None;
        }
        self.cut_off = matches!(fault, Fault::CutBefore | Fault::CutAfter);
        Some(fault)
    }
}

struct Shared {
    upstream: reqwest::Client,
    upstream_url: &'static str,
    state: Mutex<State>,
    expiry: watch::Sender<()>,
    is_holding: watch::Sender<bool>,
}

pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

impl Proxy {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let authority = reqwest::Certificate::from_pem_bundle(control_plane().ca_pem().as_bytes()).unwrap();
        let upstream = reqwest::Client::builder().no_proxy().tls_certs_only(authority).build().unwrap();
        let shared = Arc::new(Shared {
            upstream,
            upstream_url: control_plane().url(),
            state: Mutex::default(),
            expiry: watch::Sender::new(()),
            is_holding: watch::Sender::new(false),
        });
        let (stop, stopped) = oneshot::channel();
        let serving = Arc::clone(&shared).serve(listener);
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.spawn(serving);
            runtime.block_on(stopped).ok();
        });
        Self { address, shared, _stop: stop }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.state().requests.clone()
    }

    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }

    /// The objects that were created or applied, apart from dry runs.
    pub fn sent(&self) -> Vec<Json> {
        self.shared.state().sent.clone()
    }

    /// The UID and the image of each Job that a write has left free to run, in order and with repeats.
    pub fn started_jobs(&self) -> Vec<(String, String)> {
        self.shared.state().started_jobs.clone()
    }

    /// Lets `skip` more writes through, and has the next one meet `fault`.
    pub fn plan(&self, fault: Fault, skip: usize) {
        let mut state = self.shared.state();
        state.planned = Some((fault, skip));
        state.struck &= state.cut_off;
    }

    /// Withdraws the planned fault, and tells whether it is too late for that.
    pub fn cancel_plan(&self) -> bool {
        self.shared.state().planned.take().is_none()
    }

    /// Whether a cut has been carried out.
    pub fn is_cut_off(&self) -> bool {
        let state = self.shared.state();
        state.cut_off && state.struck
    }

    pub fn has_struck(&self) -> bool {
        self.shared.state().struck
    }

    /// Calls `cause`, lets `skip` writes of a status through, and holds the next one back while `meanwhile` runs.
    #[track_caller]
    pub fn hold_status_write(&self, skip: usize, cause: impl FnOnce(), meanwhile: impl FnOnce()) {
        self.shared.state().status_writes_until_hold = Some(skip);
        cause();
        wait_until("a write of the status", || *self.shared.is_holding.borrow());
        meanwhile();
        self.shared.is_holding.send_replace(false);
    }

    /// From now on, each event of a watch arrives this much late.
    pub fn delay_watches(&self, delay: Duration) {
        self.shared.state().watch_delay = delay;
    }

    /// From now on, watches stay open and deliver nothing.
    pub fn silence_watches(&self) {
        self.shared.state().is_silent.send_replace(true);
    }

    /// From now on, the watches of one resource, such as `secrets`, lose their events.
    pub fn silence_watches_of(&self, resource: &str) {
        self.shared.state().unheard = Some(format!("/{resource}"));
    }

    /// From now on, requests with `part` in their path are given this status code or, without one, never an answer.
    pub fn block(&self, part: &str, code: Option<u16>) {
        self.shared.state().blocked = Some((part.into(), code));
    }

    /// The watches that are open stay so, and deliver nothing. New ones work.
    pub fn silence_open_watches(&self) {
        let before = std::mem::replace(&mut self.shared.state().is_silent, watch::Sender::new(false));
        before.send_replace(true);
        self.shared.state().silenced.push(before);
    }

    /// Ends the delay, the silence and the block.
    pub fn heal(&self) {
        let mut state = self.shared.state();
        (state.watch_delay, state.blocked) = (Duration::ZERO, None);
        state.is_silent.send_replace(false);
    }

    pub fn expire_watches(&self) {
        self.shared.expiry.send_replace(());
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        while let Ok((connection, _)) = listener.accept().await {
            connection.set_nodelay(true).ok();
            let shared = Arc::clone(&self);
            let service = service_fn(move |request| Arc::clone(&shared).answer(request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), service).with_upgrades());
        }
    }

    /// An error drops the connection with no answer.
    async fn answer(self: Arc<Self>, request: http::Request<Incoming>) -> Result<Response<Body>, Failure> {
        if request.headers().contains_key(header::UPGRADE) {
            return echo(request);
        }
        let record = Request { method: request.method().clone(), path: request.uri().to_string(), code: None };
        if record.is_write() && request.uri().path().ends_with("/status") && self.state().is_hold_due() {
            self.is_holding.send_replace(true);
            self.is_holding.subscribe().wait_for(|is_holding| !is_holding).await?;
        }
        let (index, fault, blocked) = {
            let mut state = self.state();
            if state.cut_off {
                return Err("cut off".into());
            }
            let fault = if record.is_write() { state.due_fault() } else { None };
            let blocked = state.blocked.clone().filter(|(part, _)| record.path.contains(part));
            state.requests.push(record);
            (state.requests.len() - 1, fault, blocked)
        };
        let fault = match blocked {
            Some((_, None)) => std::future::pending().await,
            Some((_, Some(code))) => fault.or(Some(Fault::Refuse(code))),
            None => fault,
        };
        let Some(fault) = fault else { return self.forward(request, index).await };
        let answer = match fault {
            Fault::CutBefore => Err("cut off".into()),
            Fault::CutAfter => self.forward(request, index).await.and(Err("cut off".into())),
            Fault::Refuse(code) => request.collect().await.map(|_| refusal(code)).map_err(Failure::from),
            Fault::Defer(code) => request.collect().await.map(|_| deferral(code)).map_err(Failure::from),
            Fault::Misreport(code) => self.forward(request, index).await.map(|_| refusal(code)),
            Fault::ExpireWatches => {
                self.expiry.send_replace(());
                self.forward(request, index).await
            }
        };
        self.state().struck = true;
        answer
    }

    async fn forward(
        self: &Arc<Self>,
        request: http::Request<Incoming>,
        index: usize,
    ) -> Result<Response<Body>, Failure> {
        let (expiry, is_silent) = (self.expiry.subscribe(), self.state().is_silent.subscribe());
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        head.headers.remove(header::ACCEPT_ENCODING);
        let url = format!("{}{}", self.upstream_url, head.uri);
        let body = body.collect().await?.to_bytes();
        let is_apply = head.headers.get(header::CONTENT_TYPE).is_some_and(|it| it == "application/apply-patch+yaml");
        let is_dry_run = head.uri.query().is_some_and(|query| query.contains("dryRun="));
        if (is_apply || head.method == Method::POST) && !is_dry_run {
            self.state().sent.extend(serde_json::from_slice::<Json>(&body).ok());
        }
        let writes_job = head.method != Method::GET && !is_dry_run && head.uri.path().contains("/jobs");
        let answer = self.upstream.request(head.method, url).headers(head.headers).body(body).send().await?;

        let is_watch = {
            let record = &mut self.state().requests[index];
            record.code = Some(answer.status().as_u16());
            record.is_watch()
        };
        let mut response = Response::builder().status(answer.status());
        for (name, value) in answer.headers().iter().filter(|(name, _)| *name != header::TRANSFER_ENCODING) {
            response = response.header(name, value);
        }
        let streams = is_watch && answer.status().is_success();
        if streams {
            return Ok(response.body(events(self.delayed(answer), expiry, is_silent))?);
        }
        let answer = answer.bytes().await?;
        let job = writes_job.then(|| serde_json::from_slice::<Json>(&answer).ok()).flatten();
        if let Some(job) = job.filter(|job| job["spec"]["suspend"] == false) {
            let image = &job["spec"]["template"]["spec"]["containers"][0]["image"];
            self.state().started_jobs.push((text(&job["metadata"]["uid"]).into(), text(image).into()));
        }
        Ok(response.body(whole(answer))?)
    }

    /// Reads a watch as fast as it comes, and gives each chunk the time at which it may be passed on.
    fn delayed(self: &Arc<Self>, mut answer: reqwest::Response) -> Chunks {
        let (shared, (sender, chunks)) = (Arc::clone(self), mpsc::unbounded_channel());
        tokio::spawn(async move {
            let read = async {
                while let Ok(Some(chunk)) = answer.chunk().await {
                    if shared.state().unheard.as_ref().is_some_and(|resource| answer.url().path().ends_with(resource)) {
                        continue;
                    }
                    sender.send((Instant::now() + shared.state().watch_delay, chunk)).ok();
                }
            };
            tokio::select! { () = read => {}, () = sender.closed() => {} }
        });
        chunks
    }
}

/// Stands in for a kubelet's end of an exec, which the simulated node lacks.
fn echo(request: http::Request<Incoming>) -> Result<Response<Body>, Failure> {
    let response = Response::builder().status(101).header(header::CONNECTION, "Upgrade");
    let response = response.header(header::UPGRADE, &request.headers()[header::UPGRADE]).body(whole(Bytes::new()))?;
    tokio::spawn(async {
        let (mut heard, mut said) = tokio::io::split(TokioIo::new(hyper::upgrade::on(request).await.ok()?));
        tokio::io::copy(&mut heard, &mut said).await.ok()
    });
    Ok(response)
}

/// Relays a watch in whole lines, so that an expiry can follow any of them.
fn events(chunks: Chunks, expiry: watch::Receiver<()>, is_silent: watch::Receiver<bool>) -> Body {
    let frames = stream::unfold(Some((chunks, expiry, is_silent, Vec::new())), |open| async move {
        let (mut chunks, mut expiry, mut is_silent, mut pending) = open?;
        loop {
            tokio::select! {
                biased;
                _ = expiry.changed() => {
                    let event = format!("{}\n", json!({"type": "ERROR", "object": status(410)}));
                    return Some((Ok(Frame::data(event.into())), None));
                }
                chunk = chunks.recv() => {
                    is_silent.wait_for(|is_silent| !is_silent).await.ok()?;
                    let (due, chunk) = chunk?;
                    tokio::time::sleep_until(due).await;
                    pending.extend_from_slice(&chunk);
                }
            }
            if let Some(end) = pending.iter().rposition(|&byte| byte == b'\n') {
                let rest = pending.split_off(end + 1);
                return Some((Ok(Frame::data(pending.into())), Some((chunks, expiry, is_silent, rest))));
            }
        }
    });
    StreamBody::new(frames).boxed_unsync()
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(Failure::from).boxed_unsync()
}

fn refusal(code: u16) -> Response<Body> {
    let response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    response.body(whole(status(code).to_string().into())).unwrap()
}

fn deferral(code: u16) -> Response<Body> {
    let mut response = refusal(code);
    response.headers_mut().insert(header::RETRY_AFTER, 1.into());
    response
}

fn status(code: u16) -> Json {
    let reason = match code {
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        _ => "InternalError",
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {},
        "status": "Failure", "code": code, "reason": reason, "message": "injected by the test",
    })
}
