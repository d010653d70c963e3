//! The health probe and metrics servers.

mod access;
mod listener;
#[cfg(test)]
mod tests;
mod tls;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use http_body_util::Full;

use crate::Metrics;
use access::Gate;
pub use access::{METRICS_PATH, Review, Reviewer};
use listener::Listener;
pub use listener::serve_downloads;
use tls::Tls;

pub const PROBE_PORT: u16 = 8081;
pub const LIVENESS_PATH: &str = "/healthz";
pub const READINESS_PATH: &str = "/readyz";

/// Addresses are written as in Go: `host:port`, or `:port` for every interface. `0` turns a server off.
#[derive(Clone, Debug)]
pub struct ServerSettings {
    pub probe_address: String,
    pub metrics_address: String,
    pub metrics_secure: bool,
    pub metrics_require_rbac: bool,
    /// Holds `tls.crt` and `tls.key`. While it does not, a self-signed certificate is served.
    pub metrics_cert_dir: Option<PathBuf>,
    pub enable_http2: bool,
}

/// Both servers are off.
impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            probe_address: "0".into(),
            metrics_address: "0".into(),
            metrics_secure: false,
            metrics_require_rbac: false,
            metrics_cert_dir: None,
            enable_http2: false,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot serve {what} on `{address}`: {source}")]
    Bind { what: &'static str, address: String, source: io::Error },
    #[error("cannot set up the certificate for metrics: {0}")]
    Certificate(String),
}

type Response = http::Response<Full<Bytes>>;

/// Binds both servers and leaves them running as tasks of the current runtime.
pub async fn serve(
    settings: &ServerSettings,
    metrics: Arc<Metrics>,
    reviewer: Arc<dyn Reviewer>,
) -> Result<(), ServeError> {
    serve_probes(settings).await?;
    serve_metrics(settings, metrics, reviewer).await?;
    Ok(())
}

async fn serve_probes(settings: &ServerSettings) -> Result<Option<SocketAddr>, ServeError> {
    let Some(listener) = Listener::bind("health probes", &settings.probe_address).await? else { return Ok(None) };
    Ok(Some(listener.spawn(None, false, |request| std::future::ready(answer_probe(&request)))))
}

async fn serve_metrics(
    settings: &ServerSettings,
    metrics: Arc<Metrics>,
    reviewer: Arc<dyn Reviewer>,
) -> Result<Option<SocketAddr>, ServeError> {
    let Some(listener) = Listener::bind("metrics", &settings.metrics_address).await? else { return Ok(None) };
    let tls = settings.metrics_secure.then(|| Tls::new(settings)).transpose()?;
    let gate = settings.metrics_require_rbac.then(|| Arc::new(Gate::new(reviewer)));
    let answer = move |request| answer_scrape(request, metrics.clone(), gate.clone());
    Ok(Some(listener.spawn(tls, settings.enable_http2, answer)))
}

/// Both probes pass whenever the process answers: some projects use `/readyz` as their liveness probe.
fn answer_probe(request: &Parts) -> Response {
    let verbose = request.uri.query().unwrap_or_default().split('&').any(|p| p.split('=').next() == Some("verbose"));
    let path = request.uri.path().trim_matches('/');
    let (probe, check) = path.split_once('/').unwrap_or((path, ""));
    let is_served = [LIVENESS_PATH, READINESS_PATH].iter().any(|served| served[1..] == *probe);
    match check {
        "" if is_served && verbose => plain(StatusCode::OK, format!("[+]{probe} ok\n{probe} check passed\n")),
        _ if is_served && ["", "ping", probe].contains(&check) => plain(StatusCode::OK, "ok"),
        _ => refusal(StatusCode::NOT_FOUND),
    }
}

async fn answer_scrape(request: Parts, metrics: Arc<Metrics>, gate: Option<Arc<Gate>>) -> Response {
    if request.uri.path() != METRICS_PATH {
        return refusal(StatusCode::NOT_FOUND);
    }
    if let Some(gate) = gate
        && let Err(status) = gate.admit(request.headers.get(AUTHORIZATION)).await
    {
        return refusal(status);
    }
    respond(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", metrics.encode())
}

fn refusal(status: StatusCode) -> Response {
    plain(status, format!("{status}\n"))
}

fn plain(status: StatusCode, body: impl Into<Bytes>) -> Response {
    respond(status, "text/plain; charset=utf-8", body)
}

fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
