//! HTTP requests whose credentials stay with the host that they are meant for.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use opwright_tls::{KeyPair, Trust, is_loopback};
use percent_encoding::percent_decode_str;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Method, StatusCode, Url};
use serde::Serialize;

use crate::limits::{Limited, too_large};
use crate::{Access, Error, Fault, Login, digest_of};

pub(crate) const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// Docker Hub counts pulls over this long. A longer `Retry-After` is more likely a mistake than a request.
const LONGEST_PAUSE: Duration = Duration::from_secs(6 * 3600);
const MOST_REDIRECTS: usize = 10;
/// Each has a thread, and a copy of the system's roots.
const MOST_CLIENTS: usize = 8;

/// The error does not quote the text, which may hold a password.
pub fn parse_url(text: &str, schemes: &[&str]) -> Result<Url, Error> {
    let url = Url::parse(text.trim()).map_err(|error| Fault::Address.because(format_args!("invalid URL: {error}")))?;
    if !schemes.contains(&url.scheme()) || url.host_str().is_none_or(str::is_empty) {
        return Err(
            Fault::Address.because(format_args!("the URL must start with {}:// and a host", schemes.join(":// or ")))
        );
    }
    Ok(url)
}

/// Without the user, password and query.
pub(crate) fn shown(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}{}", url.scheme(), url.host_str().unwrap_or_default(), url.path())
}

pub(crate) fn decoded(part: &str) -> String {
    percent_decode_str(part).decode_utf8_lossy().into_owned()
}

/// The user and the password that a URL holds.
pub fn login_of_url(url: &str) -> (Option<String>, Option<String>) {
    let Ok(url) = Url::parse(url.trim()) else { return (None, None) };
    (Some(decoded(url.username())).filter(|user| !user.is_empty()), url.password().map(decoded))
}

/// `url` with more at the end of its path.
pub(crate) fn below(url: &Url, path: &str) -> Url {
    let mut below = url.clone();
    below.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
    below
}

/// Whether what is meant for `home` may go to `url`: the same server, or its move from port 80 to TLS.
pub(crate) fn is_same_server(home: &Url, url: &Url) -> bool {
    let is_upgrade = (home.scheme(), home.port(), url.scheme(), url.port()) == ("http", None, "https", None);
    home.host_str() == url.host_str() && (is_upgrade || (home.scheme(), home.port()) == (url.scheme(), url.port()))
}

#[derive(Clone)]
pub(crate) struct Http {
    /// Whom the credentials are for.
    pub home: Url,
    pub access: Access,
}

impl Http {
    /// A login in the URL counts if `access` has none.
    pub fn new(url: &Url, access: &Access) -> Self {
        let mut access = access.clone();
        if access.login.is_none() && (!url.username().is_empty() || url.password().is_some()) {
            let (user, password) = (decoded(url.username()), decoded(url.password().unwrap_or_default()));
            access.login = Some(Login::Password { user, password });
        }
        Self { home: without_login(url), access }
    }

    pub fn get(&self, url: &Url) -> Result<Response, Error> {
        accepted(self.send(Method::GET, url, |request| request)?)
    }

    /// Follows redirects, which reqwest would do with the client's certificate and from TLS to plain HTTP.
    pub fn send(
        &self,
        method: Method,
        url: &Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let mut url = without_login(url);
        for _ in 0..=MOST_REDIRECTS {
            let answer = self.send_once(method.clone(), &url, &fill)?;
            let location = answer.headers().get(LOCATION).and_then(|location| url.join(location.to_str().ok()?).ok());
            let Some(next) = location.filter(|_| answer.status().is_redirection()) else { return Ok(answer) };
            if next.scheme() != "https" && (next.scheme(), url.scheme()) != ("http", "http") {
                return Err(Fault::Transfer.because("the server redirects to a less secure address"));
            }
            url = without_login(&next);
        }
        Err(Fault::Transfer.because(format_args!("the server redirects more than {MOST_REDIRECTS} times")))
    }

    pub fn send_once(
        &self,
        method: Method,
        url: &Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let anonymous = self.access.anonymous();
        let access = if is_same_server(&self.home, url) { &self.access } else { &anonymous };
        let is_direct = url.host_str().is_some_and(is_loopback);
        let mut request = fill(client(access, is_direct)?.request(method, url.clone()));
        if let Some(login) = &access.login {
            let unusable = |_| Fault::Login.because("the token holds a character that HTTP does not allow");
            let mut header = HeaderValue::try_from(login.header()).map_err(unusable)?;
            header.set_sensitive(true);
            request = request.header(AUTHORIZATION, header);
        }
        if let Some(left) = access.time_left()? {
            request = request.timeout(left);
        }
        Ok(request.send()?)
    }
}

/// Posts `body` once, and returns the status of the answer, which is not read.
pub fn post_json(url: &Url, body: &impl Serialize, timeout: Duration) -> Result<u16, Error> {
    let http = Http::new(url, &Access::default());
    let answer = http.send_once(Method::POST, &http.home, |request| request.json(body).timeout(timeout))?;
    Ok(answer.status().as_u16())
}

fn without_login(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only for a URL that cannot hold a login.
    let _ = (url.set_username(""), url.set_password(None));
    url
}

pub(crate) fn fault_of(status: StatusCode) -> Fault {
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) { Fault::Login } else { Fault::Transfer }
}

pub(crate) fn accepted(answer: Response) -> Result<Response, Error> {
    match answer.status() {
        status if status.is_success() => Ok(answer),
        status => {
            let error = fault_of(status).because(format_args!("the server answered {status}"));
            Err(error.with_retry_after(retry_after(answer.headers())))
        }
    }
}

/// The header gives either seconds or a date.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        Duration::try_from(date.duration_since(jiff::Timestamp::now())).ok()
    };
    Some(text.parse().ok().map(Duration::from_secs).or_else(until_date)?.min(LONGEST_PAUSE))
}

pub(crate) fn body(answer: Response, what: &'static str, limit: u64) -> Result<Limited<Response>, Error> {
    match answer.content_length() {
        Some(length) if length > limit => Err(too_large(what, limit)),
        _ => Ok(Limited::new(answer, what, limit)),
    }
}

/// One for each set of TLS and proxy settings, so that connections are used again.
fn client(access: &Access, is_direct: bool) -> Result<Client, Error> {
    static CLIENTS: Mutex<VecDeque<(String, Client)>> = Mutex::new(VecDeque::new());
    let settings = (is_direct, &access.authorities, &access.identity, access.skips_verification, &access.proxy);
    let key = digest_of(&serde_json::to_vec(&settings).unwrap_or_default());
    let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
    let known = clients.iter().position(|(known, _)| *known == key).and_then(|position| clients.remove(position));
    let client = known.map_or_else(|| new_client(access, is_direct), |(_, client)| Ok(client))?;
    clients.push_front((key, client.clone()));
    clients.truncate(MOST_CLIENTS);
    Ok(client)
}

fn new_client(access: &Access, is_direct: bool) -> Result<Client, Error> {
    let trust =
        if access.skips_verification { Trust::Anybody } else { Trust::PublicAnd(access.authorities.as_bytes()) };
    // Each half is picked out of the one text.
    let pair = Some(access.identity.as_bytes()).filter(|pem| !pem.is_empty());
    let pair = pair.map(|pem| KeyPair { certificate: pem.into(), key: pem.into() });
    let mut tls = opwright_tls::client_config(trust, pair.as_ref()).map_err(|cause| Fault::Login.because(cause))?;
    tls.alpn_protocols = vec![b"http/1.1".into()];
    let builder = Client::builder()
        .user_agent(concat!("opwright/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .timeout(LONGEST_SILENCE)
        .pool_idle_timeout(Duration::from_secs(4))
        .tls_backend_preconfigured(tls);
    let builder = match &access.proxy {
        Some(proxy) => builder.proxy(proxy.for_http()?),
        None if is_direct => builder.no_proxy(),
        None => builder,
    };
    builder.build().map_err(|error| Fault::Login.because(format_args!("cannot set up TLS: {}", Error::from(error))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_given_in_seconds_or_as_a_date_and_is_bounded() {
        let pause = |text| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, HeaderValue::from_static(text))]));
        assert_eq!(pause("120"), Some(Duration::from_secs(120)));
        assert_eq!([pause("18446744073709551615"), pause("Tue, 31 Dec 2999 23:59:59 GMT")], [Some(LONGEST_PAUSE); 2]);
        assert_eq!([pause("Sun, 06 Nov 1994 08:49:37 GMT"), pause("-1"), pause("soon")], [None; 3]);
    }

    #[test]
    fn another_host_port_or_a_lesser_scheme_is_another_server() {
        let is_same = |home: &str, url: &str| is_same_server(&home.parse().unwrap(), &url.parse().unwrap());
        assert!(is_same("https://a.test/x", "https://A.test:443/y") && is_same("http://a.test", "https://a.test"));
        for url in ["http://a.test", "https://a.test:8443", "https://b.a.test", "https://a.test@b.test"] {
            assert!(!is_same("https://a.test", url), "{url}");
        }
    }
}
