//! Accepts HTTP connections, bounded in number and in age.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::ServeError;
use super::tls::Tls;

pub(super) const MAX_CONNECTIONS: usize = 128;
/// After this a connection takes no further request, and after twice this it is cut.
const CONNECTION_AGE: Duration = Duration::from_secs(10);
const AGE_FOR_DOWNLOADS: Duration = Duration::from_secs(300);
const MAX_HEADER_BYTES: usize = 64 * 1024;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub(super) struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    age: Duration,
}

/// Serves plain HTTP, with time for large answers. Returns where, unless `address` turns it off.
pub async fn serve_downloads<A, F, B>(
    what: &'static str,
    address: &str,
    answer: A,
) -> Result<Option<SocketAddr>, ServeError>
where
    A: Fn(Parts) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let listener = Listener::bind(what, address).await?;
    Ok(listener.map(|listener| Listener { age: AGE_FOR_DOWNLOADS, ..listener }.spawn(None, false, answer)))
}

impl Listener {
    pub(super) async fn bind(what: &'static str, address: &str) -> Result<Option<Self>, ServeError> {
        if matches!(address, "" | "0") {
            return Ok(None);
        }
        let bound = bind_socket(address)
            .await
            .and_then(|socket| Ok(Self { address: socket.local_addr()?, socket, age: CONNECTION_AGE }));
        let listener = bound.map_err(|source| ServeError::Bind { what, address: address.to_owned(), source })?;
        tracing::info!(address = %listener.address, "serving {what}");
        Ok(Some(listener))
    }

    pub(super) fn spawn<A, F, B>(self, mut tls: Option<Tls>, http2: bool, answer: A) -> SocketAddr
    where
        A: Fn(Parts) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        tokio::spawn(async move {
            let mut open = VecDeque::new();
            loop {
                let Ok((stream, _)) = self.socket.accept().await else {
                    sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                    continue;
                };
                make_room(&mut open);
                let (acceptor, answer) = (tls.as_mut().map(Tls::acceptor), answer.clone());
                open.push_back(tokio::spawn(timeout(self.age * 2, async move {
                    match acceptor {
                        Some(acceptor) => converse(acceptor.accept(stream).await?, http2, self.age, answer).await,
                        None => converse(stream, http2, self.age, answer).await,
                    }
                })));
            }
        });
        self.address
    }
}

async fn bind_socket(address: &str) -> io::Result<TcpListener> {
    let Some(port) = address.strip_prefix(':').and_then(|port| port.parse().ok()) else {
        return TcpListener::bind(address).await;
    };
    // The IPv6 wildcard takes IPv4 too, but a host may have no IPv6.
    let wildcards = [SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)), SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))];
    TcpListener::bind(&wildcards[..]).await
}

/// The oldest connection gives way, so that idle clients cannot lock the kubelet's probe out.
fn make_room<T>(open: &mut VecDeque<JoinHandle<T>>) {
    open.retain(|connection| !connection.is_finished());
    if open.len() >= MAX_CONNECTIONS
        && let Some(oldest) = open.pop_front()
    {
        oldest.abort();
    }
}

async fn converse<F, B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    http2: bool,
    age: Duration,
    answer: impl Fn(Parts) -> F,
) -> io::Result<()>
where
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let service = service_fn(move |request: Request<Incoming>| {
        let response = answer(request.into_parts().0);
        async { Ok::<_, Infallible>(response.await) }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(MAX_HEADER_BYTES);
    builder.http2().max_concurrent_streams(4);
    let builder = if http2 { builder } else { builder.http1_only() };
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if let Ok(ended) = timeout(age, &mut connection).await {
        return ended.map_err(io::Error::other);
    }
    connection.as_mut().graceful_shutdown();
    connection.await.map_err(io::Error::other)
}
