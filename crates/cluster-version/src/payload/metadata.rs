//! The two files that describe a release.

use std::collections::{BTreeMap, BTreeSet};

use opwright_manifest::{items, text};
use opwright_template::semver::Version;
use serde_json::Value as Json;

use super::archive::{Archive, IMAGE_REFERENCES, METADATA};
use super::terms;

const KIND: &str = "cincinnati-metadata-v0";
const CHANNELS: &str = "io.openshift.upgrades.graph.release.channels";
const CAPABILITIES: &str = "opwright.dev/capabilities";
const CAPABILITY_SET: &str = "opwright.dev/capability-set.";

#[derive(Default)]
pub struct Metadata {
    /// As written.
    pub version: String,
    pub(crate) semver: Version,
    pub(crate) url: String,
    pub(crate) channels: BTreeSet<String>,
    /// None where the manifests' annotations are left to say which there are.
    pub(crate) capabilities: Option<BTreeSet<String>>,
    pub(crate) capability_sets: BTreeMap<String, BTreeSet<String>>,
    /// By component.
    pub(crate) images: BTreeMap<String, String>,
}

impl Metadata {
    pub fn of(archive: &Archive) -> Result<Self, String> {
        let mut metadata = Self::default();
        archive.each(|path, content| match path {
            METADATA => metadata.read_release(&document(path, &content)?).map_err(|cause| format!("{path}: {cause}")),
            IMAGE_REFERENCES => {
                metadata.read_images(&document(path, &content)?).map_err(|cause| format!("{path}: {cause}"))
            }
            _ => Ok(()),
        })?;
        Ok(metadata)
    }

    fn read_release(&mut self, release: &Json) -> Result<(), String> {
        if release["kind"] != KIND {
            return Err(format!("`kind` must be {KIND}"));
        }
        self.version = text(&release["version"]).to_owned();
        // Helm's parser would also take `v1.2`.
        let strict = Version::parse(&self.version).ok().filter(|parsed| parsed.to_string() == self.version);
        self.semver =
            strict.ok_or_else(|| format!("`version` must be like \"1.2.0\", and is {}", release["version"]))?;
        let names = |list: &Json| terms(text(list), ',').map(str::to_owned).collect();
        for (key, value) in release["metadata"].as_object().into_iter().flatten() {
            if key.starts_with("opwright.dev/") && !value.is_string() {
                return Err(format!("`{key}` must be text: names joined by commas"));
            }
            match (key.as_str(), key.strip_prefix(CAPABILITY_SET)) {
                ("url", _) => self.url = text(value).to_owned(),
                (CHANNELS, _) => self.channels = names(value),
                (CAPABILITIES, _) => self.capabilities = Some(names(value)),
                (_, Some(set)) => drop(self.capability_sets.insert(set.to_owned(), names(value))),
                _ => {}
            }
        }
        Ok(())
    }

    fn read_images(&mut self, stream: &Json) -> Result<(), String> {
        if stream["kind"] != "ImageStream" {
            return Err("`kind` must be ImageStream".into());
        }
        if stream["metadata"]["name"] != *self.version {
            return Err(format!("`metadata.name` must be the release's version, {:?}", self.version));
        }
        let image = |tag: &Json| (text(&tag["name"]).to_owned(), text(&tag["from"]["name"]).to_owned());
        self.images = items(&stream["spec"]["tags"]).iter().map(image).collect();
        Ok(())
    }
}

fn document(path: &str, content: &[u8]) -> Result<Json, String> {
    let parsed = opwright_yaml::decode(content).and_then(|text| opwright_yaml::to_json(&text));
    parsed.map_err(|error| super::misread(path, &error))
}
