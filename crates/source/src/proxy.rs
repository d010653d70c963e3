//! A proxy that one source names. It takes the place of those in the environment.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

use crate::{Error, Fault, Login, login_of_url, parse_url};

const SOCKS: &str = "socks5";
const SOCKS_PORT: u16 = 1080;

#[derive(Clone, Serialize)]
pub struct Proxy {
    scheme: String,
    /// The host and the port.
    address: String,
    login: Option<(String, String)>,
}

impl Proxy {
    /// A login in the URL counts if no user is given.
    pub fn new(url: &str, user: Option<String>, password: Option<String>) -> Result<Self, Error> {
        let parsed = parse_url(url, &["https", "http", SOCKS])?;
        let (user, password) = if user.is_some() { (user, password) } else { login_of_url(url) };
        let (host, port) =
            (parsed.host_str().unwrap_or_default(), parsed.port_or_known_default().unwrap_or(SOCKS_PORT));
        let login = user.map(|user| (user, password.unwrap_or_default()));
        Ok(Self { scheme: parsed.scheme().to_owned(), address: format!("{host}:{port}"), login })
    }

    pub(crate) fn login(&self) -> Option<Login> {
        self.login.clone().map(|(user, password)| Login::Password { user, password })
    }

    pub(crate) fn for_http(&self) -> Result<reqwest::Proxy, Error> {
        // As in Go, a SOCKS proxy looks up the server's name.
        let scheme = if self.scheme == SOCKS { "socks5h" } else { &self.scheme };
        let login = self.login.as_ref().map(|(user, password)| {
            let [user, password] = [user, password].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
            format!("{user}:{password}@")
        });
        Ok(reqwest::Proxy::all(format!("{scheme}://{}{}", login.unwrap_or_default(), self.address))?)
    }

    /// For SSH.
    pub(crate) async fn connect(&self, server: (&str, u16)) -> Result<TcpStream, Error> {
        if self.scheme != SOCKS {
            return Err(Fault::Login.because("SSH can only go through a socks5:// proxy"));
        }
        let connected = match &self.login {
            Some((user, password)) => Socks5Stream::connect_with_password(&*self.address, server, user, password).await,
            None => Socks5Stream::connect(&*self.address, server).await,
        };
        let failed = |error| Fault::Transfer.because(format_args!("the proxy {}: {error}", self.address));
        connected.map(Socks5Stream::into_inner).map_err(failed)
    }
}
