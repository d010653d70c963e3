//! Carries requests to the server over a pool of connections, with credentials that are kept current.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper_rustls::{DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, ResolveServerName};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tower::BoxError;
use tower::util::BoxCloneSyncService;

use super::Settings;
use super::credentials::{Credentials, Identity};
use super::route::{Route, Stream};
use super::tls::{KeyPair, Trust};
use crate::{Error, lock};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Shorter than load balancers keep an idle connection, as some drop it without a word.
const IDLE_TIMEOUT: Duration = Duration::from_secs(25);
/// A connection keeps the largest buffer that it has needed, which hyper would let grow to 400 KiB.
const LARGEST_BUFFER: usize = 32 << 10;
/// Long enough for somebody to log in through a browser.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(300);

/// The body of an answer, which may still be arriving.
pub type Body = UnsyncBoxBody<Bytes, BoxError>;

type Pool = Client<HttpsConnector<BoxCloneSyncService<Uri, Stream, BoxError>>, Full<Bytes>>;

/// The way to one cluster.
pub(crate) enum Transport {
    Network(Arc<Network>),
    #[cfg(any(test, feature = "fake"))]
    Fake(crate::fake::FakeServer),
}

pub(crate) struct Network {
    server: String,
    route: Route,
    /// None for a server without TLS.
    trust: Option<Trust>,
    impersonation: http::HeaderMap,
    /// Held while they are renewed, so that callers share one renewal.
    credentials: tokio::sync::Mutex<Credentials>,
    current: Mutex<(Arc<Identity>, Pool)>,
}

impl Transport {
    pub(super) async fn open(settings: Settings) -> Result<Self, String> {
        let Settings { server, route, trust, mut credentials, impersonation, .. } = settings;
        let trust = server.starts_with("https").then_some(trust);
        let identity = credentials.fetch(None).await?;
        let pool = pool(&route, trust.as_ref(), identity.pair.as_ref())?;
        let (credentials, current) = (credentials.into(), (Arc::new(identity), pool).into());
        Ok(Self::Network(Arc::new(Network { server, route, trust, impersonation, credentials, current })))
    }

    /// `may_send` is asked just before each attempt, since credentials can take long to renew.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        may_send: &(dyn Fn() -> Result<(), Error> + Sync),
    ) -> Result<Response<Body>, Error> {
        match self {
            // The box keeps this future's size out of every pass.
            Self::Network(network) => {
                let sending: Pin<Box<dyn Future<Output = _> + Send>> = Box::pin(network.send(request, may_send));
                sending.await
            }
            #[cfg(any(test, feature = "fake"))]
            Self::Fake(server) => may_send().map(|()| server.answer(&request)),
        }
    }

    /// Later requests get new connections. Those under way keep theirs.
    pub fn drop_idle_connections(&self) {
        match self {
            Self::Network(network) => network.drop_idle_connections(),
            #[cfg(any(test, feature = "fake"))]
            Self::Fake(_) => {}
        }
    }
}

impl Network {
    async fn send(
        self: &Arc<Self>,
        request: Request<Bytes>,
        may_send: &(dyn Fn() -> Result<(), Error> + Sync),
    ) -> Result<Response<Body>, Error> {
        let mut identity = lock(&self.current).0.clone();
        if identity.has_expired() {
            identity = self.renew(identity).await?;
        }
        may_send()?;
        let response = self.send_as(&identity, &request).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        // The server has done nothing with a request that it could not authenticate, so a write may be repeated too.
        let renewed = self.renew(identity.clone()).await?;
        if renewed.is_same_as(&identity) {
            return Ok(response);
        }
        may_send()?;
        self.send_as(&renewed, &request).await
    }

    async fn send_as(&self, identity: &Identity, request: &Request<Bytes>) -> Result<Response<Body>, Error> {
        let mut request = request.clone().map(Full::new);
        let url = format!("{}{}", self.server, request.uri().path_and_query().map_or("/", |path| path.as_str()));
        *request.uri_mut() = url.parse().map_err(|error| Error::transport(&error))?;
        let headers = request.headers_mut();
        headers.insert(header::USER_AGENT, HeaderValue::from_static(concat!("opwright/", env!("CARGO_PKG_VERSION"))));
        headers.extend(identity.authorization.clone().map(|value| (header::AUTHORIZATION, value)));
        // The kubeconfig's groups must not add to the rights of a user whom the request names itself.
        if !headers.contains_key("impersonate-user") {
            headers.extend(self.impersonation.clone());
        }
        let answering = lock(&self.current).1.request(request);
        let response = answering.await.map_err(|error| Error::transport(&error))?;
        Ok(response.map(|body| body.map_err(BoxError::from).boxed_unsync()))
    }

    /// Runs as a task of its own: a caller that gives up must not cut a login short, or lose a new refresh token.
    async fn renew(self: &Arc<Self>, stale: Arc<Identity>) -> Result<Arc<Identity>, Error> {
        let network = self.clone();
        let renewal = tokio::spawn(async move {
            let mut credentials = network.credentials.lock().await;
            let current = lock(&network.current).0.clone();
            if !Arc::ptr_eq(&current, &stale) {
                return Ok(current);
            }
            let fetching = tokio::time::timeout(LOGIN_TIMEOUT, credentials.fetch(Some(&stale)));
            let identity = Arc::new(fetching.await.map_err(|_| "it takes too long")??);
            if identity.pair != stale.pair {
                lock(&network.current).1 = pool(&network.route, network.trust.as_ref(), identity.pair.as_ref())?;
            }
            lock(&network.current).0 = identity.clone();
            Ok(identity)
        });
        let renewed: Result<_, String> = renewal.await.unwrap_or_else(|error| Err(error.to_string()));
        renewed.map_err(|cause| Error::Transport(format!("cannot renew the credentials: {cause}")))
    }

    fn drop_idle_connections(&self) {
        let (identity, connections) = &mut *lock(&self.current);
        match pool(&self.route, self.trust.as_ref(), identity.pair.as_ref()) {
            Ok(new) => *connections = new,
            Err(error) => tracing::warn!(%error, "cannot replace the connections to the API server"),
        }
    }
}

/// Speaks HTTP/1.1, so that a watch has a connection to itself and an exec can take one over.
pub(super) fn pool(route: &Route, trust: Option<&Trust>, pair: Option<&KeyPair>) -> Result<Pool, String> {
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_nodelay(true);
    direct.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let nobody = Trust::nobody();
    let config = Arc::new(trust.unwrap_or(&nobody).config(pair)?);
    // A proxy with TLS is trusted as the server is, which is client-go's rule.
    let to_proxy = HttpsConnector::from((direct.clone(), config.clone()));
    let route = route.clone();
    let dial = tower::service_fn(move |server| route.clone().dial(direct.clone(), to_proxy.clone(), server));
    let names: Arc<dyn ResolveServerName + Send + Sync> = match trust.and_then(|trust| trust.server_name.clone()) {
        Some(name) => Arc::new(FixedServerNameResolver::new(name)),
        None => Arc::new(DefaultServerNameResolver::default()),
    };
    let connector = HttpsConnector::new(BoxCloneSyncService::new(dial), config, false, names);
    let mut builder = Client::builder(TokioExecutor::new());
    builder.http1_max_buf_size(LARGEST_BUFFER);
    Ok(builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).build(connector))
}
