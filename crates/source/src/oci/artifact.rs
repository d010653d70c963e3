//! Pulls an artifact: a manifest, and one of its layers.

use std::collections::BTreeMap;
use std::io::{self, Write};

use opwright_manifest::{items, text};
use opwright_template::Pattern;
use reqwest::StatusCode;
use reqwest::header::LINK;

use super::Session;
use super::session::{json_of, parse_json};
use crate::digest::{is_digest, verify};
use crate::http::{body, retry_after};
use crate::limits::{MAX_RECORD_BYTES, too_large};
use crate::versions::Range;
use crate::{Digesting, Error, Fault, Json, TagSyntax, digest_of};

const MOST_PAGES_OF_TAGS: usize = 1_000;
const MOST_NESTED_INDEXES: usize = 4;

pub struct Manifest {
    pub digest: String,
    content: Json,
}

#[derive(Clone, serde::Serialize)]
pub struct Layer {
    pub digest: String,
    size: u64,
}

impl Manifest {
    pub fn annotations(&self) -> BTreeMap<String, String> {
        let all = self.content["annotations"].as_object().into_iter().flatten();
        all.map(|(key, value)| (key.clone(), text(value).to_owned())).collect()
    }

    /// An image's, lowest first.
    pub fn layers(&self) -> Result<Vec<Layer>, Error> {
        items(&self.content["layers"]).iter().map(Layer::of).collect()
    }

    /// The first of that media type, or the first of all where none is given.
    pub fn layer(&self, media_type: &str) -> Result<Layer, Error> {
        let found = items(&self.content["layers"])
            .iter()
            .find(|layer| media_type.is_empty() || layer["mediaType"] == media_type);
        let found = found.ok_or_else(|| match media_type {
            "" => Fault::Content.because("the artifact has no layers"),
            _ => Fault::Content.because(format_args!("the artifact has no layer of the type {media_type}")),
        })?;
        Layer::of(found)
    }
}

impl Layer {
    pub(crate) fn of(descriptor: &Json) -> Result<Self, Error> {
        let digest = Some(text(&descriptor["digest"])).filter(|digest| is_digest(digest));
        let digest = digest.ok_or_else(|| Fault::Content.because("the layer has no SHA-256 digest"))?.to_owned();
        Ok(Self { digest, size: descriptor["size"].as_u64().unwrap_or(0) })
    }
}

fn manifest_path(version: &str) -> Result<String, Error> {
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let is_tag = version.starts_with(is_word) && version.chars().all(|letter| is_word(letter) || ".-".contains(letter));
    if !is_tag && !is_digest(version) {
        return Err(Fault::Reference.because("neither a tag nor a SHA-256 digest"));
    }
    Ok(format!("manifests/{version}"))
}

impl Session {
    fn name(&self) -> String {
        format!("oci://{}/{}", self.place.registry, self.place.repository)
    }

    fn name_of(&self, version: &str) -> String {
        format!("{}{}{version}", self.name(), if version.contains(':') { '@' } else { ':' })
    }

    /// By a tag or a digest. Of an index it is, under the index's digest, that of the first entry for linux/amd64 or for
    /// no platform. That is Flux's choice on every machine.
    pub fn manifest(&mut self, version: &str) -> Result<Manifest, Error> {
        self.manifest_where(version, |platform| {
            platform.is_null() || (platform["os"] == "linux" && platform["architecture"] == "amd64")
        })
    }

    /// For an image whose files of interest are the same on every platform.
    pub fn manifest_of_any_platform(&mut self, version: &str) -> Result<Manifest, Error> {
        self.manifest_where(version, |_| true)
    }

    fn manifest_where(&mut self, version: &str, suits: fn(&Json) -> bool) -> Result<Manifest, Error> {
        let mut read = || {
            let mut manifest = self.verified_manifest(&version.replace('+', "_"))?;
            for _ in 0..=MOST_NESTED_INDEXES {
                let Some(entries) = manifest.content["manifests"].as_array() else { return Ok(manifest) };
                let entry = entries.iter().find(|entry| suits(&entry["platform"]));
                let entry = entry.ok_or_else(|| Fault::Content.because("the index has no entry for linux/amd64"))?;
                manifest.content = self.verified_manifest(&Layer::of(entry)?.digest)?.content;
            }
            Err(Fault::Content.because("the indexes nest too deeply"))
        };
        read().map_err(|error: Error| error.about(self.name_of(version)))
    }

    /// The digest of a tag's manifest. It asks with HEAD, which registries do not count as a pull.
    pub fn resolve(&mut self, tag: &str) -> Result<String, Error> {
        let mut ask = || {
            let answer = self.head(&self.url(&manifest_path(tag)?)?)?;
            let named = answer.headers().get("docker-content-digest").and_then(|digest| digest.to_str().ok());
            if let Some(digest) = named.filter(|digest| answer.status().is_success() && is_digest(digest)) {
                return Ok(digest.to_owned());
            }
            if answer.status() == StatusCode::TOO_MANY_REQUESTS || retry_after(answer.headers()).is_some() {
                self.accepted(answer)?;
            }
            // Not every registry answers HEAD, and only the answer to GET says why a tag is refused.
            Ok(self.verified_manifest(tag)?.digest)
        };
        ask().map_err(|error: Error| error.about(self.name_of(tag)))
    }

    fn verified_manifest(&mut self, version: &str) -> Result<Manifest, Error> {
        let bytes = self.download(&manifest_path(version)?, MAX_RECORD_BYTES)?;
        let digest = digest_of(&bytes);
        if is_digest(version) {
            verify(&digest, version)?;
        }
        Ok(Manifest { digest, content: parse_json(&bytes)? })
    }

    /// The highest tag in a range of versions, among those that a regular expression finds. Of equals, the first listed.
    pub fn highest_tag(&mut self, range: &str, filter: &str, syntax: TagSyntax) -> Result<String, Error> {
        self.search_tags(range, filter, syntax).map_err(|error| error.about(self.name()))
    }

    fn search_tags(&mut self, range_text: &str, filter: &str, syntax: TagSyntax) -> Result<String, Error> {
        let range = Range::parse(range_text)?;
        let filter =
            Pattern::new(filter).map_err(|_| Fault::Reference.because("the filter is not a regular expression"))?;
        let (mut page, mut best) = (self.url("tags/list")?, None);
        for _ in 0..MOST_PAGES_OF_TAGS {
            let answer = self.get(&page)?;
            let link =
                answer.headers().get(LINK).and_then(|link| link.to_str().ok()).filter(|link| link.contains("next"));
            let next = link.and_then(|link| page.join(link.split_once('<')?.1.split_once('>')?.0).ok());
            for tag in items(&json_of(answer)?["tags"]).iter().map(text) {
                let is_wanted =
                    filter.is_match(tag).map_err(|_| Fault::Reference.because("the filter takes too long"))?;
                let version = syntax.admit(&range, tag).filter(|_| is_wanted);
                if version.as_ref() > best.as_ref().map(|(best, _)| best) {
                    best = version.map(|version| (version, tag.to_owned()));
                }
            }
            match (next, &best) {
                (Some(next), _) => page = next,
                (None, Some((_, tag))) => return Ok(tag.clone()),
                (None, None) => {
                    return Err(Fault::Reference.because(format_args!("no tag is in the range {range_text:?}")));
                }
            }
        }
        Err(Fault::Content.because(format_args!("over the limit of {MOST_PAGES_OF_TAGS} pages of tags")))
    }

    /// If this fails, what was written must not be used.
    pub fn copy_layer(&mut self, layer: &Layer, limit: u64, out: impl Write) -> Result<(), Error> {
        let copy = || {
            if layer.size > limit {
                return Err(too_large("the layer", limit));
            }
            let (answer, mut out) = (self.get(&self.url(&format!("blobs/{}", layer.digest))?)?, Digesting::new(out));
            io::copy(&mut body(answer, "the layer", limit)?, &mut out)?;
            verify(&out.finish()?, &layer.digest)
        };
        copy().map_err(|error| error.about(self.name()))
    }
}
