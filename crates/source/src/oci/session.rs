//! Requests about one repository of a registry, logged in as it demands.

use std::time::{Duration, Instant};

use opwright_manifest::{items, text};
use opwright_tls::is_loopback;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, StatusCode, Url};

use super::challenge::{Challenge, challenges};
use super::reference::DOCKER_HUB;
use super::{Reference, credentials};
use crate::http::{Http, body, fault_of, retry_after};
use crate::limits::MAX_RECORD_BYTES;
use crate::{Access, Error, Fault, Json, Login};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// A server without TLS may take our greeting for the start of a request, and wait for the rest.
const LONGEST_PROBE: Duration = Duration::from_secs(5);

pub struct Session {
    pub(super) place: Reference,
    /// Its home ends in `/v2/`, and its login is the answer to the last challenge.
    http: Http,
    given: Access,
    actions: &'static str,
}

impl Session {
    /// `actions` is `pull` or `pull,push`. As in Docker, a registry on loopback may do without TLS.
    pub fn open(place: &Reference, access: &Access, actions: &'static str) -> Result<Self, Error> {
        let host = if place.registry == DOCKER_HUB { "registry-1.docker.io" } else { &place.registry };
        let by = |scheme| {
            let home = Url::parse(&format!("{scheme}://{host}/v2/")).map_err(|error| Fault::Address.because(error))?;
            Ok::<_, Error>(Http { home, access: Access { login: None, ..access.clone() } })
        };
        let probe = |http: &Http| {
            let mut http = http.clone();
            http.access.deadline = access.deadline.into_iter().chain([Instant::now() + LONGEST_PROBE]).min();
            http.send_once(Method::GET, &http.home, |request| request)
        };
        let mut http = by(if access.plain_http { "http" } else { "https" })?;
        // The way to a proxy may cross a network, whatever the registry's address.
        let is_local = http.home.host_str().is_some_and(is_loopback) && access.proxy.is_none();
        if !access.plain_http && (access.may_fall_back || is_local) && probe(&http).is_err() {
            let plain = by("http")?;
            // A server with TLS answers 400 here, and then the trouble with its certificate is what to report.
            if probe(&plain).is_ok_and(|answer| answer.status() != StatusCode::BAD_REQUEST) {
                http = plain;
            }
        }
        Ok(Self { place: place.clone(), http, given: access.clone(), actions })
    }

    /// `path` is below the repository, such as `tags/list`.
    pub fn url(&self, path: &str) -> Result<Url, Error> {
        self.http
            .home
            .join(&format!("./{}/{path}", self.place.repository))
            .map_err(|error| Fault::Address.because(error))
    }

    pub(super) fn get(&mut self, url: &Url) -> Result<Response, Error> {
        let answer = self.send(Method::GET, url, |request| request.header(ACCEPT, MANIFEST_TYPES))?;
        self.accepted(answer)
    }

    pub(super) fn head(&mut self, url: &Url) -> Result<Response, Error> {
        self.send(Method::HEAD, url, |request| request.header(ACCEPT, MANIFEST_TYPES))
    }

    /// What is at `path`, unverified.
    pub fn download(&mut self, path: &str, limit: u64) -> Result<Vec<u8>, Error> {
        body(self.get(&self.url(path)?)?, "an answer", limit)?.whole()
    }

    /// The JSON at `path`, unverified; none if the registry has no such thing, or no such API.
    pub(crate) fn find(&mut self, path: &str) -> Result<Option<Json>, Error> {
        let answer = self.send(Method::GET, &self.url(path)?, |request| request.header(ACCEPT, MANIFEST_TYPES))?;
        match answer.status() {
            StatusCode::NOT_FOUND
            | StatusCode::BAD_REQUEST
            | StatusCode::METHOD_NOT_ALLOWED
            | StatusCode::NOT_ACCEPTABLE => Ok(None),
            // Some registries answer with a web page for a path that they do not know.
            _ => Ok(parse_json(&body(self.accepted(answer)?, "an answer", MAX_RECORD_BYTES)?.whole()?).ok()),
        }
    }

    /// Logs in when challenged, which also renews a token that has expired.
    pub fn send(
        &mut self,
        method: Method,
        url: &Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let answer = self.http.send(method.clone(), url, &fill)?;
        let is_ours = answer.status() == StatusCode::UNAUTHORIZED && answer.url().origin() == self.http.home.origin();
        let challenges = if is_ours { challenges(answer.headers()) } else { Vec::new() };
        if challenges.is_empty() {
            return Ok(answer);
        }
        self.http.access.login = Some(self.log_in(&challenges)?);
        self.http.send(method, url, fill)
    }

    fn log_in(&mut self, challenges: &[Challenge]) -> Result<Login, Error> {
        for file in &self.given.docker_configs {
            if self.given.login.is_none() {
                self.given.login = credentials::find(file, &self.place).map_err(|cause| Fault::Login.because(cause))?;
            }
        }
        let can_answer = |challenge: &&Challenge| **challenge != Challenge::Basic || self.given.login.is_some();
        let parameters = match (challenges.iter().find(can_answer), &self.given.login) {
            (Some(Challenge::Basic), Some(login)) | (_, Some(login @ Login::RegistryToken(_))) => {
                return Ok(login.clone());
            }
            (Some(Challenge::Bearer(parameters)), _) => parameters,
            _ => return Err(Fault::Login.because("the registry wants a login")),
        };
        let realm = parameters.get("realm").and_then(|realm| Url::parse(realm).ok());
        // The login may go to another host only where TLS vouches for both the registry's word and that host.
        let home = &self.http.home;
        let is_safe = |realm: &Url| match home.scheme() {
            "https" => realm.scheme() == "https",
            _ => realm.host() == home.host() || self.given.login.is_none(),
        };
        let realm = realm.filter(is_safe);
        let realm =
            realm.ok_or_else(|| Fault::Login.because("the registry names no secure place to get a token from"))?;
        let mut asking = realm.clone();
        // A mirror may know the repository by another name, and some services read only the first scope.
        let ours = format!("repository:{}:{}", self.place.repository, self.actions);
        let theirs = parameters.get("scope").into_iter().flat_map(|scopes| scopes.split_whitespace());
        let scopes = Vec::from_iter(theirs.filter(|scope| *scope != ours).chain([ours.as_str()]));
        asking.query_pairs_mut().extend_pairs(parameters.get("service").map(|service| ("service", service)));
        let mut service = Http { home: realm.clone(), access: self.given.clone() };
        let answer = match &self.given.login {
            Some(Login::RefreshToken(token)) => {
                let scope = scopes.join(" ");
                let grant = [
                    ("scope", &*scope),
                    ("grant_type", "refresh_token"),
                    ("client_id", "opwright"),
                    ("refresh_token", token),
                ];
                let form = asking.query_pairs_mut().extend_pairs(grant).finish().query().unwrap_or_default().to_owned();
                service.access.login = None;
                // The token is in the body, which a redirect would take along.
                service.send_once(Method::POST, &realm, |request| {
                    request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.clone())
                })
            }
            _ => {
                asking.query_pairs_mut().extend_pairs(scopes.iter().map(|scope| ("scope", scope)));
                service.send(Method::GET, &asking, |request| request)
            }
        };
        let answer = json_of(self.accepted(answer?)?).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        Ok(Login::Bearer(
            token.ok_or_else(|| Fault::Login.because("the registry's login service sent no token"))?.into(),
        ))
    }

    /// Turns a refusal into an error, in the registry's words.
    pub fn accepted(&self, answer: Response) -> Result<Response, Error> {
        let status = answer.status();
        if status.is_success() {
            return Ok(answer);
        }
        let pause = retry_after(answer.headers());
        let body = json_of(answer).unwrap_or_default();
        let said: String =
            items(&body["errors"]).iter().map(|error| format!(": {}", text(&error["message"]))).collect();
        let said = self.given.quote(&self.http.access.quote(&said));
        Err(fault_of(status).because(format_args!("the registry answered {status}{said}")).with_retry_after(pause))
    }
}

pub(super) fn json_of(answer: Response) -> Result<Json, Error> {
    parse_json(&body(answer, "an answer", MAX_RECORD_BYTES)?.whole()?)
}

pub(super) fn parse_json(bytes: &[u8]) -> Result<Json, Error> {
    serde_json::from_slice(bytes).map_err(|_| Fault::Content.because("the registry's answer is not JSON"))
}
