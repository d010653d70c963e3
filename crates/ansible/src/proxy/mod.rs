//! The API server as Ansible sees it: plain HTTP on loopback, open to a run for as long as the run lasts.

mod jobs;
mod relay;
mod route;
mod writes;

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode, header};
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use opwright_cluster::{Body, Error, lock};
use serde_json::{Value as Json, json};
use tokio::net::TcpListener;

use crate::session::{Session, refusal};
use crate::util;

/// The API server takes no more than 3 MiB itself.
const MAX_BODY_BYTES: usize = 8 << 20;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const IDLE_CONNECTION: Duration = Duration::from_secs(600);

type Response = http::Response<Either<Full<Bytes>, Body>>;

pub(crate) struct Proxy {
    pub address: SocketAddr,
    /// By token.
    sessions: Mutex<HashMap<String, Arc<Session>>>,
}

/// A run's credential, which is void once this is dropped.
pub(crate) struct Admission<'a> {
    pub proxy: &'a Proxy,
    pub token: String,
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        lock(&self.proxy.sessions).remove(&self.token);
    }
}

impl Admission<'_> {
    pub fn kubeconfig(&self, namespace: &str) -> Json {
        // Go's client sends a user's token only over TLS, but does send the password in a URL.
        let server = format!("http://run:{}@{}", self.token, self.proxy.address);
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "opwright",
            "clusters": [{"name": "opwright", "cluster": {"server": server}}],
            "users": [{"name": "opwright", "user": {"token": self.token}}],
            "contexts": [{"name": "opwright", "context": {"cluster": "opwright", "user": "opwright", "namespace": namespace}}],
        })
    }
}

impl Proxy {
    pub async fn start(port: u16) -> io::Result<Arc<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let proxy = Arc::new(Self { address: listener.local_addr()?, sessions: Mutex::default() });
        tracing::info!(address = %proxy.address, "serving the proxy for Ansible");
        tokio::spawn(proxy.clone().accept(listener));
        Ok(proxy)
    }

    pub fn admit(&self, session: Arc<Session>) -> io::Result<Admission<'_>> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let token = format!("{:032x}", u128::from_be_bytes(random));
        session.findings().secrets.add(&token);
        lock(&self.sessions).insert(token.clone(), session);
        Ok(Admission { proxy: self, token })
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            };
            stream.set_nodelay(true).ok();
            let proxy = self.clone();
            let service = service_fn(move |request| {
                let proxy = proxy.clone();
                async move { Ok::<_, Infallible>(proxy.answer(request).await.unwrap_or_else(|error| failure(&error))) }
            });
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).header_read_timeout(IDLE_CONNECTION);
            tokio::spawn(server.serve_connection(TokioIo::new(stream), service).with_upgrades());
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response, Error> {
        let session = token_in(request.headers()).and_then(|token| lock(&self.sessions).get(&token).cloned());
        let session = session.ok_or_else(|| refusal(401, "only a run that is under way may use this proxy"))?;
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(|error| refusal(413, error))?.to_bytes();
        match head.uri.path().strip_prefix("/opwright/") {
            Some(subject) => Ok(reply(StatusCode::OK, &util::serve(&session, subject, &body).await?)),
            None => relay::relay(&session, Request::from_parts(head, body)).await,
        }
    }
}

fn token_in(headers: &HeaderMap) -> Option<String> {
    match headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')? {
        ("Basic", encoded) => {
            Some(String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?.split_once(':')?.1.to_owned())
        }
        (_, token) => Some(token.to_owned()),
    }
}

fn reply(code: StatusCode, body: &Json) -> Response {
    let mut response = Response::new(Either::Left(body.to_string().into()));
    *response.status_mut() = code;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    response
}

fn failure(error: &Error) -> Response {
    let code = error.code().and_then(|code| StatusCode::from_u16(code).ok()).unwrap_or(StatusCode::BAD_GATEWAY);
    let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code.as_u16(), "reason": reason, "message": error.to_string(),
    });
    reply(code, &status)
}
