//! Builds OCI images with no container engine. The same inputs give the same digest.

mod ansible;
mod archive;
mod contents;
mod layer;
mod program;
mod registry;
mod roles;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use opwright_manifest::{items, text};
pub(crate) use opwright_source::digest_of;
use serde_json::json;

pub use ansible::REAPER;
use layer::{Entry, Layer};
pub use opwright_source::oci::{BadReference, Reference};
use program::Program;
pub use registry::{Registry, Transport};

use crate::{Error, Json, Project};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_TYPE: &str = "application/vnd.oci.image.config.v1+json";
/// Images are held in memory.
const MAX_IMAGE_BYTES: u64 = 2 << 30;

#[derive(Clone)]
struct Blob {
    media_type: String,
    digest: String,
    content: Vec<u8>,
}

impl Blob {
    fn new(media_type: &str, content: Vec<u8>) -> Self {
        Self { media_type: media_type.to_owned(), digest: digest_of(&content), content }
    }

    fn descriptor(&self) -> Json {
        json!({"mediaType": self.media_type, "digest": self.digest, "size": self.content.len()})
    }
}

pub struct Image {
    config: Json,
    layers: Vec<Blob>,
}

impl Image {
    /// A base image: the program, the libraries that it needs, and CA roots.
    pub fn of_program(file: &Path) -> Result<Self, Error> {
        let (layer, config) = contents::runtime(Program::read(file)?)?;
        Self { config, layers: Vec::new() }.with(&layer, "the program")
    }

    /// An image that is never run.
    pub(crate) fn of_texts(files: &BTreeMap<String, String>, labels: &BTreeMap<String, String>) -> Result<Self, Error> {
        let mut layer = Layer::default();
        files.iter().try_for_each(|(path, content)| layer.add(path, Entry::File(content.as_str().into())))?;
        let config = json!({"architecture": "amd64", "os": "linux", "config": {"Labels": labels}});
        Self { config, layers: Vec::new() }.with(&layer, "files")
    }

    /// Adds the project in the image's working folder. Built-ins are in the program, and need only be asked for.
    /// The warnings name the private files that were found.
    pub fn with_project(mut self, project: &Project) -> Result<(Self, Vec<String>), Error> {
        if items(&self.config["config"]["Entrypoint"]).is_empty() {
            return Err(Error::unusable(Path::new("the base"), "it has no entry point, so it cannot run an operator"));
        }
        if !project.builtins.is_empty() {
            self.config["config"]["Cmd"] = project.builtin_flags().into();
        }
        if !project.is_on_disk() {
            return Ok((self, Vec::new()));
        }
        let (layer, warnings) = contents::project(project, &self.config["config"])?;
        Ok((self.with(&layer, "the project")?, warnings))
    }

    /// Adds a platform's payload at the root, and has the image run the built-in that serves it.
    pub fn with_payload(
        mut self,
        folders: &[&str],
        files: Vec<(String, Vec<u8>)>,
        builtin: &str,
    ) -> Result<Self, Error> {
        const WHAT: &str = "the payload";
        // The files that this release drops would show through.
        if items(&self.config["history"]).iter().any(|step| text(&step["created_by"]).ends_with(WHAT)) {
            return Err(Error::unusable(Path::new("--base"), "the image has a payload already"));
        }
        let mut layer = Layer::default();
        folders.iter().try_for_each(|folder| layer.add(folder, Entry::Folder { mode: 0o755 }))?;
        files.into_iter().try_for_each(|(path, content)| layer.add(path, Entry::File(content)))?;
        self.config["config"]["Cmd"] = json!([format!("--builtin={builtin}")]);
        self.with(&layer, WHAT)
    }

    pub fn digest(&self) -> String {
        self.manifest().digest
    }

    /// What a node downloads.
    pub fn compressed_size(&self) -> usize {
        self.layers.iter().map(|layer| layer.content.len()).sum()
    }

    fn with(mut self, layer: &Layer, what: &str) -> Result<Self, Error> {
        let (blob, plain_digest) = layer.pack()?;
        let appended = |list: &Json, item: Json| items(list).iter().cloned().chain([item]).collect::<Json>();
        // A history must have an entry for each layer, or none.
        if self.layers.is_empty() || self.config["history"].is_array() {
            self.config["history"] =
                appended(&self.config["history"], json!({"created_by": format!("opwright: {what}")}));
        }
        let plain_digests = appended(&self.config["rootfs"]["diff_ids"], plain_digest.into());
        self.config["rootfs"] = json!({"type": "layers", "diff_ids": plain_digests});
        self.config["created"] = "1970-01-01T00:00:00Z".into();
        self.layers.push(blob);
        Ok(self)
    }

    fn config(&self) -> Blob {
        Blob::new(CONFIG_TYPE, self.config.to_string().into())
    }

    fn manifest(&self) -> Blob {
        let layers: Vec<_> = self.layers.iter().map(Blob::descriptor).collect();
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": self.config().descriptor(), "layers": layers});
        Blob::new(MANIFEST_TYPE, manifest.to_string().into())
    }

    /// Reads an image from its index or manifest. `fetch` is given a digest, and whether it is a manifest's.
    fn assemble(root: &[u8], architecture: &str, fetch: &mut Fetch) -> Result<Self, String> {
        const MOST_NESTED_INDEXES: usize = 4;
        let parse =
            |content: &[u8]| serde_json::from_slice::<Json>(content).map_err(|error| format!("bad JSON: {error}"));
        let mut checked = |descriptor: &Json, is_manifest| {
            let digest = text(&descriptor["digest"]);
            if !digest.strip_prefix("sha256:").is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit())) {
                return Err("it is not an OCI or Docker image with SHA-256 digests".to_owned());
            }
            let content = fetch(digest, is_manifest)?;
            if digest_of(&content) == digest { Ok(content) } else { Err(format!("the content of {digest} is damaged")) }
        };
        let mut manifest = parse(root)?;
        for _ in 0..MOST_NESTED_INDEXES {
            let Some(choices) = manifest["manifests"].as_array() else { break };
            let fits = |platform: &Json| {
                platform.is_null() || (platform["os"] == "linux" && platform["architecture"] == architecture)
            };
            let chosen = choices.iter().find(|choice| fits(&choice["platform"]));
            manifest = parse(&checked(chosen.ok_or(format!("it has no image for linux/{architecture}"))?, true)?)?;
        }
        let descriptors = items(&manifest["layers"]);
        if descriptors.iter().filter_map(|layer| layer["size"].as_u64()).fold(0, u64::saturating_add) > MAX_IMAGE_BYTES
        {
            return Err(format!("it is larger than {} GiB", MAX_IMAGE_BYTES >> 30));
        }
        let config = parse(&checked(&manifest["config"], false)?)?;
        if !config.is_object() {
            return Err("its configuration is not a map".to_owned());
        }
        let mut layers = Vec::new();
        for descriptor in descriptors {
            let media_type = text(&descriptor["mediaType"])
                .replace("docker.image.rootfs.diff.tar.gzip", "oci.image.layer.v1.tar+gzip");
            layers.push(Blob::new(&media_type, checked(descriptor, false)?));
        }
        Ok(Self { config, layers })
    }
}

type Fetch<'a> = dyn FnMut(&str, bool) -> Result<Vec<u8>, String> + 'a;
