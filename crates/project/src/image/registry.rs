//! Pushes and pulls whole images.

use std::path::PathBuf;
use std::time::Duration;

use opwright_source::limits::MAX_RECORD_BYTES;
use opwright_source::oci::{self, Session};
use opwright_source::{Access, Fault};
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};

use super::{Blob, Image, MAX_IMAGE_BYTES, Reference, digest_of};
use crate::Error;

const TRANSFER: Duration = Duration::from_secs(30 * 60);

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
        Self { image: image.clone(), transport, docker_config: oci::config_file() }
    }

    fn open(&self, actions: &'static str) -> Result<Session, opwright_source::Error> {
        let docker_configs = self.docker_config.iter().cloned().collect();
        let access = Access { docker_configs, plain_http: self.transport == Transport::PlainHttp, ..Access::default() };
        Session::open(&self.image, &access, actions)
    }

    /// Returns the image's name with its digest.
    pub fn push(&self, image: &Image) -> Result<Reference, Error> {
        let manifest = image.manifest();
        let push = || {
            let mut session = self.open("pull,push")?;
            image.layers.iter().chain([&image.config()]).try_for_each(|blob| upload(&mut session, blob))?;
            let url = session.url(&format!("manifests/{}", self.image.version()))?;
            let with_manifest = |request: RequestBuilder| {
                request.header(CONTENT_TYPE, &manifest.media_type).body(manifest.content.clone())
            };
            let answer = session.send(Method::PUT, &url, with_manifest)?;
            session.accepted(answer)
        };
        push().map_err(|error| Error::Registry {
            action: "push",
            image: self.image.to_string(),
            cause: advised(error),
        })?;
        Ok(self.image.with_digest(&manifest.digest))
    }

    pub fn pull(&self, architecture: &str) -> Result<Image, Error> {
        let pull = || {
            let mut session = self.open("pull").map_err(advised)?;
            let mut download = |version: &str, is_manifest| {
                let (folder, limit) =
                    if is_manifest { ("manifests", MAX_RECORD_BYTES) } else { ("blobs", MAX_IMAGE_BYTES) };
                session.download(&format!("{folder}/{version}"), limit).map_err(advised)
            };
            let root = download(self.image.version(), true)?;
            if self.image.digest.as_ref().is_some_and(|digest| *digest != digest_of(&root)) {
                return Err("the registry sent another image".to_owned());
            }
            Image::assemble(&root, architecture, &mut download)
        };
        pull().map_err(|cause| Error::Registry { action: "pull", image: self.image.to_string(), cause })
    }
}

fn upload(session: &mut Session, blob: &Blob) -> Result<(), opwright_source::Error> {
    let place = session.url(&format!("blobs/{}", blob.digest))?;
    if session.send(Method::HEAD, &place, |request| request)?.status().is_success() {
        return Ok(());
    }
    let start = session.url("blobs/uploads/")?;
    let started = session.send(Method::POST, &start, |request| request.header(CONTENT_LENGTH, 0))?;
    let started = session.accepted(started)?;
    let location = started.headers().get(LOCATION).and_then(|location| start.join(location.to_str().ok()?).ok());
    let mut location = location.ok_or_else(|| Fault::Transfer.because("the registry named no place for the upload"))?;
    location.query_pairs_mut().append_pair("digest", &blob.digest);
    let with_blob = |request: RequestBuilder| {
        request.header(CONTENT_TYPE, "application/octet-stream").body(blob.content.clone()).timeout(TRANSFER)
    };
    let answer = session.send(Method::PUT, &location, with_blob)?;
    session.accepted(answer).map(drop)
}

fn advised(error: opwright_source::Error) -> String {
    if error.fault == Fault::Login { format!("{error}; check your `docker login`") } else { error.to_string() }
}
