//! Pushes and pulls by the OCI distribution protocol.

use std::collections::HashMap;
use std::error::Error as _;
use std::io::Read;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_manifest::{items, text};
use regex::Regex;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Method, StatusCode, Url};

use super::credentials::{self, Login};
use super::reference::DOCKER_HUB;
use super::{Blob, Image, MAX_IMAGE_BYTES, Reference, digest_of};
use crate::{Error, Json};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
const MAX_JSON_BYTES: u64 = 4 << 20;
const BRIEF: Duration = Duration::from_secs(30);
const TRANSFER: Duration = Duration::from_secs(30 * 60);

static PARAMETER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(\w+)="([^"]*)""#).expect("the pattern is valid"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    /// As in Docker, a registry on loopback may do without.
    Tls,
    PlainHttp,
}

/// One image's place in a registry.
pub struct Registry {
    image: Reference,
    transport: Transport,
    pub(super) docker_config: Option<PathBuf>,
}

impl Registry {
    pub fn new(image: &Reference, transport: Transport) -> Self {
        Self { image: image.clone(), transport, docker_config: credentials::config_file() }
    }

    /// Returns the image's name with its digest.
    pub fn push(&self, image: &Image) -> Result<Reference, Error> {
        let manifest = image.manifest();
        let push = || {
            let mut session = Session::open(self, "pull,push")?;
            image.layers.iter().chain([&image.config()]).try_for_each(|blob| session.upload(blob))?;
            let url = session.url(&format!("manifests/{}", self.image.version()))?;
            let with_manifest = |request: RequestBuilder| {
                request.header(CONTENT_TYPE, &manifest.media_type).body(manifest.content.clone())
            };
            accepted(session.send(Method::PUT, &url, with_manifest)?)
        };
        push().map_err(|cause| Error::Registry { action: "push", image: self.image.to_string(), cause })?;
        Ok(self.image.with_digest(&manifest.digest))
    }

    pub fn pull(&self, architecture: &str) -> Result<Image, Error> {
        let pull = || {
            let mut session = Session::open(self, "pull")?;
            let root = session.download(self.image.version(), true)?;
            if self.image.digest.as_ref().is_some_and(|digest| *digest != digest_of(&root)) {
                return Err("the registry sent another image".to_owned());
            }
            Image::assemble(&root, architecture, &mut |digest, is_manifest| session.download(digest, is_manifest))
        };
        pull().map_err(|cause| Error::Registry { action: "pull", image: self.image.to_string(), cause })
    }
}

struct Session<'a> {
    registry: &'a Registry,
    client: Client,
    /// Ends in `/v2/`.
    root: Url,
    actions: &'static str,
    authorization: Option<String>,
}

impl<'a> Session<'a> {
    fn open(registry: &'a Registry, actions: &'static str) -> Result<Self, String> {
        let host =
            if registry.image.registry == DOCKER_HUB { "registry-1.docker.io" } else { &registry.image.registry };
        let root_by = |scheme| Url::parse(&format!("{scheme}://{host}/v2/")).map_err(|error| error.to_string());
        let mut root = root_by(if registry.transport == Transport::Tls { "https" } else { "http" })?;
        let builder = Client::builder().user_agent(concat!("opwright/", env!("CARGO_PKG_VERSION"))).timeout(BRIEF);
        let client = if is_loopback(&root) { builder.no_proxy() } else { builder }.build().map_err(describe)?;
        if is_loopback(&root) && client.get(root.clone()).send().is_err() {
            let plain = root_by("http")?;
            // A server with TLS answers 400 here, and then the trouble with its certificate is what to report.
            if client.get(plain.clone()).send().is_ok_and(|answer| answer.status() != StatusCode::BAD_REQUEST) {
                root = plain;
            }
        }
        Ok(Self { registry, client, root, actions, authorization: None })
    }

    fn url(&self, path: &str) -> Result<Url, String> {
        self.root.join(&format!("./{}/{path}", self.registry.image.repository)).map_err(|error| error.to_string())
    }

    fn download(&mut self, version: &str, is_manifest: bool) -> Result<Vec<u8>, String> {
        let (folder, limit) = if is_manifest { ("manifests", MAX_JSON_BYTES) } else { ("blobs", MAX_IMAGE_BYTES) };
        let url = self.url(&format!("{folder}/{version}"))?;
        let answer = self.send(Method::GET, &url, |request| request.header(ACCEPT, MANIFEST_TYPES))?;
        body_of(accepted(answer)?, limit)
    }

    fn upload(&mut self, blob: &Blob) -> Result<(), String> {
        if self
            .send(Method::HEAD, &self.url(&format!("blobs/{}", blob.digest))?, |request| request)?
            .status()
            .is_success()
        {
            return Ok(());
        }
        let start = self.url("blobs/uploads/")?;
        let started = accepted(self.send(Method::POST, &start, |request| request.header(CONTENT_LENGTH, 0))?)?;
        let location = started.headers().get(LOCATION).and_then(|location| start.join(location.to_str().ok()?).ok());
        let mut location = location.ok_or("the registry named no place for the upload")?;
        location.query_pairs_mut().append_pair("digest", &blob.digest);
        let with_blob = |request: RequestBuilder| {
            request.header(CONTENT_TYPE, "application/octet-stream").body(blob.content.clone()).timeout(TRANSFER)
        };
        accepted(self.send(Method::PUT, &location, with_blob)?).map(drop)
    }

    /// Logs in when challenged, which also renews a token that has expired.
    fn send(
        &mut self,
        method: Method,
        url: &Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, String> {
        // An upload may be sent on to a store elsewhere, which must not see the login.
        let is_registry = url.origin() == self.root.origin();
        let attempt = |session: &Self| {
            let request = fill(session.client.request(method.clone(), url.clone()));
            let login = session.authorization.iter().filter(|_| is_registry);
            login.fold(request, |request, login| request.header(AUTHORIZATION, login)).send().map_err(describe)
        };
        let answer = attempt(self)?;
        let challenge = answer.headers().get(WWW_AUTHENTICATE).and_then(|challenge| challenge.to_str().ok());
        match challenge
            .filter(|_| answer.status() == StatusCode::UNAUTHORIZED && answer.url().origin() == self.root.origin())
        {
            Some(challenge) => self.authorization = Some(self.log_in(challenge)?),
            None => return Ok(answer),
        }
        attempt(self)
    }

    fn log_in(&self, challenge: &str) -> Result<String, String> {
        let Registry { image, docker_config, .. } = self.registry;
        let login = docker_config.as_ref().map(|file| credentials::find(file, &image.registry)).transpose()?.flatten();
        if !challenge.to_ascii_lowercase().starts_with("bearer") {
            let Some(Login::Password { user, password }) = login else {
                return Err(format!("the registry wants a login, such as `docker login {}` stores", image.registry));
            };
            return Ok(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
        }
        let parameters: HashMap<_, _> =
            PARAMETER.captures_iter(challenge).map(|found| found.extract().1.into()).collect();
        let realm = parameters.get("realm").and_then(|realm| Url::parse(realm).ok());
        let realm = realm.filter(|realm| realm.scheme() == "https" || self.root.scheme() == "http");
        let realm = realm.ok_or("the registry names no secure place to get a token from")?;
        let mut asking = realm.clone();
        asking.query_pairs_mut().append_pair("scope", &format!("repository:{}:{}", image.repository, self.actions));
        asking.query_pairs_mut().extend_pairs(parameters.get("service").map(|service| ("service", service)));
        let request = match login {
            None => self.client.get(asking),
            Some(Login::Password { user, password }) => self.client.get(asking).basic_auth(user, Some(password)),
            Some(Login::RefreshToken(token)) => {
                let grant = [("grant_type", "refresh_token"), ("client_id", "opwright"), ("refresh_token", &token)];
                let form = asking.query_pairs_mut().extend_pairs(grant).finish().query().unwrap_or_default().to_owned();
                self.client.post(realm).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
            }
        };
        let answer = json_of(accepted(request.send().map_err(describe)?)?);
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        Ok(format!("Bearer {}", token.ok_or("the registry's login service sent no token")?))
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn accepted(answer: Response) -> Result<Response, String> {
    let status = answer.status();
    if status.is_success() {
        return Ok(answer);
    }
    let body = json_of(answer);
    let said = items(&body["errors"]).iter().map(|error| format!(": {}", text(&error["message"])));
    let said: String = said.collect::<String>().chars().filter(|letter| !letter.is_control()).take(300).collect();
    let is_refusal = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status);
    Err(format!("the registry answered {status}{said}{}", if is_refusal { "; check your `docker login`" } else { "" }))
}

fn body_of(answer: Response, limit: u64) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    let size = answer.take(limit + 1).read_to_end(&mut body).map_err(|error| error.to_string())?;
    if size as u64 > limit { Err(format!("an answer is larger than {} MiB", limit >> 20)) } else { Ok(body) }
}

fn json_of(answer: Response) -> Json {
    body_of(answer, MAX_JSON_BYTES).ok().and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default()
}

/// The innermost cause. The address is left out, as an upload's holds a signature.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(error.source(), |&cause| cause.source())
        .last()
        .map_or_else(|| error.to_string(), ToString::to_string)
}
