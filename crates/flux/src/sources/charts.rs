//! Compiled charts, shared by all releases that use the same bytes.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use opwright_chart::Chart;
use opwright_chart::limits::MAX_CHART_BYTES;
use opwright_manifest::Fingerprint;
use opwright_source::helm::with_metadata;
use opwright_template::semver::Version;
use serde_json::{Map, Value as Json, json};
use tokio::sync::Mutex;

use super::{Artifact, Sources};

const VALUES_FILE: &str = "values.yaml";

/// Held while a chart compiles, so that one does at a time and none does twice.
#[derive(Default)]
pub(super) struct Charts(Mutex<HashMap<Key, Weak<Chart>>>);

#[derive(PartialEq, Eq, Hash)]
struct Key {
    digest: String,
    oci_revision: Option<String>,
    skips_schemas: bool,
    defaults: Option<Fingerprint>,
}

type Defaults = Option<Arc<Map<String, Json>>>;

impl Artifact {
    /// The digest of the manifest that an OCIRepository's artifact came from.
    pub fn oci_digest(&self) -> Option<&str> {
        self.revision.rsplit('@').next().filter(|digest| digest.starts_with("sha256:"))
    }
}

impl Sources {
    /// The chart in a HelmChart's or OCIRepository's artifact. It stays compiled for as long as anybody holds it.
    /// `defaults` take the place of its `values.yaml`.
    pub async fn chart(
        &self,
        artifact: &Arc<Artifact>,
        skips_schemas: bool,
        defaults: Defaults,
    ) -> Result<Arc<Chart>, String> {
        let oci_revision = artifact.oci_digest().map(|_| artifact.revision.clone());
        let key = Key {
            digest: artifact.digest.clone(),
            oci_revision,
            skips_schemas,
            defaults: defaults.as_ref().map(Fingerprint::of),
        };
        let mut charts = self.charts.0.lock().await;
        if let Some(chart) = charts.get(&key).and_then(Weak::upgrade) {
            return Ok(chart);
        }
        let (artifact, tracks_digests) = (artifact.clone(), self.tracks_digests);
        let compiled =
            tokio::task::spawn_blocking(move || compile(&artifact, skips_schemas, tracks_digests, defaults)).await;
        let chart = Arc::new(compiled.map_err(|error| error.to_string())??);
        charts.retain(|_, chart| chart.strong_count() > 0);
        charts.insert(key, Arc::downgrade(&chart));
        Ok(chart)
    }
}

/// The digest joins the version, so that a tag that is pushed again makes an upgrade.
fn version_in_registry(version: &str, revision: &str, digest: &str) -> Result<String, String> {
    let tag = revision.split_once('@').map(|(tag, _)| tag.replace('_', "+")).unwrap_or_default();
    if tag.split('.').count() >= 3
        && Version::parse(&tag).is_ok_and(|tagged| Version::parse(version).ok() != Some(tagged))
    {
        return Err(format!("the tag {tag} holds a chart of the version {version}"));
    }
    Ok(with_metadata(version, &digest["sha256:".len()..][..12]))
}

fn compile(
    artifact: &Artifact,
    skips_schemas: bool,
    tracks_digests: bool,
    defaults: Defaults,
) -> Result<Chart, String> {
    if artifact.blob.size > MAX_CHART_BYTES as u64 {
        return Err(format!("over the chart size limit: a chart may be {} MiB", MAX_CHART_BYTES >> 20));
    }
    let archive = std::fs::read(artifact.blob.path()).map_err(|error| format!("cannot read the artifact: {error}"))?;
    let chart = match defaults {
        None => Chart::from_archive("chart", &archive),
        Some(defaults) => opwright_chart::read_archive("chart", &archive[..]).and_then(|files| {
            let values = opwright_yaml::from_json(&json!(defaults));
            let others = files.iter().map(|(path, content)| (path.as_str(), &content[..]));
            let others = others.filter(|(path, _)| *path != VALUES_FILE);
            Chart::from_files("chart", others.chain([(VALUES_FILE, values.as_bytes())]))
        }),
    };
    let mut chart = chart.map_err(|error| error.to_string())?;
    if let Some(digest) = artifact.oci_digest() {
        let version = version_in_registry(chart.version(), &artifact.revision, digest)?;
        if tracks_digests {
            chart.set_version(version);
        }
    }
    if skips_schemas {
        chart.drop_schemas();
    }
    Ok(chart)
}
