//! A release's payload: its files, and the objects that they hold. Only getting the files does any I/O.

mod archive;
mod filter;
mod manifest;
mod metadata;
mod pull;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use opwright_template::{Field, HelmVersion, Offline, Renderer, Struct, StructType, Tape, Template, Templates, Value};
use serde_json::json;

pub use archive::{Archive, FOLDERS};
pub(crate) use filter::Capabilities;
pub use filter::Filter;
pub(crate) use manifest::{Content, Expectation, Manifest};
pub use metadata::Metadata;
pub use pull::by_digest;

/// Their inventory must fit one Secret.
const MOST_OBJECTS: usize = 10_000;

/// A struct, so that a field which only a later operator offers fails instead of printing nothing.
static TEMPLATE_DATA: StructType = StructType::plain(
    "payload.Release",
    &[Field::new("ReleaseImage"), Field::new("ClusterProfile"), Field::new("Images")],
);

/// A kind's group and name.
pub(crate) type GroupKind = (String, String);

pub struct Payload {
    pub archive: Arc<Archive>,
    pub metadata: Metadata,
    pub image: String,
    /// In order; those that the filter lets through, whatever their capabilities.
    pub(crate) manifests: Vec<Manifest>,
    pub(crate) known_capabilities: Capabilities,
    /// Each kind of its objects; for those that it defines itself, whether they have a namespace.
    pub(crate) kinds: BTreeMap<GroupKind, Option<bool>>,
    /// Why each file whose template failed is left out.
    pub skipped: Vec<String>,
}

impl Payload {
    /// Templates run here, so it needs the stack of a thread that renders.
    pub fn load(archive: Arc<Archive>, image: &str, filter: &Filter) -> Result<Self, String> {
        let mut payload = Self::read(archive, image, &filter.profile)?;
        payload.manifests = filter.select(payload.manifests, payload.metadata.semver.major)?;
        payload.kinds = kinds_of(&payload.manifests);
        Ok(payload)
    }

    /// Finds the mistakes that no filter would hide, before the payload has an image.
    pub fn check(archive: Arc<Archive>) -> Result<Self, String> {
        let payload = Self::read(archive, "localhost/release", Filter::PROFILE)?;
        payload.manifests.iter().try_for_each(|manifest| filter::fits_major(manifest, 0).map(drop))?;
        Ok(payload)
    }

    fn read(archive: Arc<Archive>, image: &str, profile: &str) -> Result<Self, String> {
        let metadata = Metadata::of(&archive)?;
        let (mut manifests, mut skipped) = (Vec::new(), Vec::new());
        archive.each(|path, content| {
            if [archive::METADATA, archive::IMAGE_REFERENCES].contains(&path) {
                return Ok(());
            }
            let source = opwright_yaml::decode(&content).map_err(|error| misread(path, &error))?;
            if !path.starts_with(archive::OWN_FOLDER) {
                return Manifest::read_all(path, &source, &mut manifests);
            }
            let fields = [json!(image), json!(profile), json!(metadata.images)];
            let data = Struct::new(&TEMPLATE_DATA, fields.iter().map(Value::from_json).collect());
            match expand(path, &source, &Value::Struct(data))? {
                Ok(expanded) => Manifest::read_all(path, &expanded, &mut manifests)?,
                Err(failure) => skipped.push(format!("{path} is skipped: {failure}")),
            }
            Ok(())
        })?;
        let named = || manifests.iter().flat_map(Manifest::capabilities).map(str::to_owned).collect();
        let known_capabilities = metadata.capabilities.clone().unwrap_or_else(named);
        Ok(Self {
            kinds: BTreeMap::new(),
            archive,
            metadata,
            image: image.to_owned(),
            manifests,
            known_capabilities,
            skipped,
        })
    }

    pub fn version(&self) -> &str {
        &self.metadata.version
    }

    /// The manifests that count while these capabilities are on, each with its position.
    pub(crate) fn enabled(&self, enabled: &Capabilities) -> impl Iterator<Item = (usize, &Manifest)> {
        let is_on = |name: &str| enabled.contains(name) && self.known_capabilities.contains(name);
        self.manifests.iter().enumerate().filter(move |(_, manifest)| manifest.capabilities().all(is_on))
    }

    /// The capabilities of a baseline, if there is one of that name.
    pub(crate) fn baseline(&self, name: &str) -> Option<Capabilities> {
        match name {
            "None" => Some(BTreeSet::new()),
            "" | "vCurrent" => {
                Some(self.metadata.capability_sets.get("vCurrent").unwrap_or(&self.known_capabilities).clone())
            }
            _ => self.metadata.capability_sets.get(name).cloned(),
        }
    }
}

/// The outer error refuses the payload. The inner one is that of a template which a later operator may be able to run.
fn expand(path: &str, source: &str, data: &Value) -> Result<Result<String, String>, String> {
    let template = Template::compile(path, source).map_err(|error| error.to_string())?;
    let (mut templates, mut lookup, mut tape) = (Templates::default(), Offline, Tape::default());
    templates.add(path, &template);
    let renderer = Renderer::new(&templates, HelmVersion::V3, &mut lookup, &mut tape);
    let output = renderer.and_then(|mut renderer| renderer.render(path, data));
    if !tape.is_empty() {
        return Err(format!("{path}: its template draws on chance or the clock, so it would change at each start"));
    }
    Ok(output.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).map_err(|error| error.to_string()))
}

fn kinds_of(manifests: &[Manifest]) -> BTreeMap<GroupKind, Option<bool>> {
    let mut kinds: BTreeMap<_, _> =
        manifests.iter().map(|each| ((each.id.group.clone(), each.id.kind.clone()), None)).collect();
    for manifest in manifests.iter().filter(|manifest| !manifest.is_tombstone()) {
        if let Content::Definition { group, kind, is_namespaced } = &manifest.content {
            kinds.entry((group.clone(), kind.clone())).and_modify(|scope| *scope = Some(*is_namespaced));
        }
    }
    kinds
}

fn misread(path: &str, error: &opwright_yaml::Error) -> String {
    format!("{path}:{}: {}", error.line(), error.cause())
}

/// The parts of a list in an annotation.
fn terms(list: &str, separator: char) -> impl Iterator<Item = &str> {
    list.split(separator).map(str::trim).filter(|term| !term.is_empty())
}
