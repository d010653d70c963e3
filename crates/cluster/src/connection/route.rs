//! The server's address, and the proxy on the way there, if any.

use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use opwright_tls::is_loopback;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

use crate::error::innermost;

/// A connection to the server or, through a proxy, to a tunnel that ends there.
pub(super) type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

#[derive(Clone)]
pub(super) enum Route {
    Direct,
    Proxy(Intercept),
}

impl Route {
    /// By `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. This machine itself is never behind a proxy.
    pub fn from_environment(server: &Uri) -> Result<Self, String> {
        let variable = |name: &str| {
            let mut values = [name.to_uppercase(), name.to_owned()].into_iter().flat_map(std::env::var);
            values.find(|value| !value.is_empty()).unwrap_or_default()
        };
        let name = format!("{}_proxy", server.scheme_str().unwrap_or_default());
        let (url, exceptions) = (variable(&name), variable("no_proxy"));
        if url.is_empty() || server.host().is_some_and(is_loopback) || is_excepted(server, &exceptions) {
            return Ok(Self::Direct);
        }
        Self::through(&url).map_err(|cause| format!("{} {cause}", name.to_uppercase()))
    }

    pub fn through(url: &str) -> Result<Self, String> {
        let proxy = Matcher::builder().all(url).build().intercept(&Uri::from_static("https://server"));
        let proxy = proxy.filter(|it| matches!(it.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h")));
        proxy.map(Self::Proxy).ok_or_else(|| "must be a URL that starts with http://, https:// or socks5://".into())
    }

    /// `to_proxy` reaches a proxy, which may have TLS of its own.
    pub async fn dial(
        self,
        direct: HttpConnector,
        to_proxy: HttpsConnector<HttpConnector>,
        server: Uri,
    ) -> Result<Stream, BoxError> {
        let Self::Proxy(proxy) = self else { return Ok(MaybeHttpsStream::Http(direct.oneshot(server).await?)) };
        let server = with_port(&server, if server.scheme_str() == Some("http") { 80 } else { 443 })?;
        let failed = |error: &dyn std::error::Error| format!("the proxy {} fails: {}", proxy.uri(), innermost(error));
        if matches!(proxy.uri().scheme_str(), Some("http" | "https")) {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            return Ok(tunnel.oneshot(server).await.map_err(|error| failed(&error))?);
        }
        let mut socks = SocksV5::new(with_port(proxy.uri(), 1080)?, direct);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.to_owned(), password.to_owned());
        }
        Ok(MaybeHttpsStream::Http(socks.oneshot(server).await.map_err(|error| failed(&error))?))
    }
}

fn with_port(uri: &Uri, default: u16) -> Result<Uri, http::uri::InvalidUri> {
    format!("http://{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(default)).parse()
}

/// An exception may name a port, and a domain may start with `*.`, which the matcher does not know.
fn is_excepted(server: &Uri, exceptions: &str) -> bool {
    let port = format!(":{}", server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 }));
    let hosts = exceptions.split(',').map(str::trim).map(|entry| {
        let host = entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['[', ']']);
        host.strip_prefix("*.").unwrap_or(host)
    });
    let hosts: Vec<&str> = hosts.collect();
    hosts.contains(&"*") || Matcher::builder().all("proxy").no(hosts.join(",")).build().intercept(server).is_none()
}

/// The text that each request's path is appended to, and the same as a URI. Without a scheme, `wants_tls` picks one.
pub(super) fn parse_server(text: &str, wants_tls: bool) -> Result<(String, Uri), String> {
    let scheme = if wants_tls { "https" } else { "http" };
    let url = if text.contains("://") { text.to_owned() } else { format!("{scheme}://{text}") };
    let parts = url.parse::<Uri>().ok().and_then(|uri| {
        let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
        let address = uri.authority()?.as_str().rsplit('@').next()?;
        let is_whole = uri.host().is_some_and(|host| !host.is_empty() && (host == address || uri.port().is_some()));
        is_whole.then_some((format!("{scheme}://{address}{}", uri.path().trim_end_matches('/')), uri.clone()))
    });
    parts.ok_or_else(|| "must be a URL such as https://host:6443, or a host and port".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_gets_a_scheme_and_keeps_its_path() {
        let parsed = |text, wants_tls| parse_server(text, wants_tls).ok().map(|(base, _)| base);
        assert_eq!(parsed("host:6443", true).unwrap(), "https://host:6443");
        assert_eq!(parsed("[::1]:8080", false).unwrap(), "http://[::1]:8080");
        assert_eq!(parsed("HTTPS://me:secret@host/k8s/c-1/", false).unwrap(), "https://host/k8s/c-1");
        for broken in ["", "https://", "ftp://host", "https://host:port", "https://host:99999", "a b", "/path"] {
            assert_eq!(parsed(broken, true), None, "{broken}");
        }
    }

    #[test]
    fn exceptions_are_read_as_go_reads_them() {
        let excepts = |server: &str, list| is_excepted(&server.parse().unwrap(), list);
        for list in ["*", "example.com", ".example.com", "*.example.com", "a, api.example.com:6443"] {
            assert!(excepts("https://api.example.com:6443", list), "{list}");
        }
        for list in ["", "ample.com", "api.example.com:443"] {
            assert!(!excepts("https://api.example.com:6443", list), "{list}");
        }
        for list in ["*", "192.0.2.0/24", "192.0.2.1:443"] {
            assert!(excepts("https://192.0.2.1", list), "{list}");
        }
    }
}
