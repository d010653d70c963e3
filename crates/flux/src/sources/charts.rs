//! Compiled charts, shared by all releases that use the same bytes. A large one takes many megabytes and is needed only
//! to make a revision, so releases hold its outline instead.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use opwright_chart::Chart;
use opwright_chart::limits::MAX_CHART_BYTES;
use opwright_cluster::lock;
use opwright_manifest::{Fingerprint, objects_of};
use opwright_source::helm::with_metadata;
use opwright_template::semver::Version;
use serde_json::{Map, Value as Json, json};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;

use super::{Artifact, Sources};

const VALUES_FILE: &str = "values.yaml";
/// The latest charts stay compiled, up to this sum of their archives' sizes.
const RECENT_BYTES: u64 = 1 << 20;
/// A chart with a larger archive waits for its turn.
const LARGE_BYTES: u64 = 256 << 10;
/// A pass that takes longer is waiting for something, such as a silent webhook, and must not hold up the others.
const LONGEST_TURN: Duration = Duration::from_secs(5);

pub(super) struct Charts {
    /// Held while a chart compiles, so that one does at a time and none does twice.
    compiled: Mutex<Compiled>,
    outlines: std::sync::Mutex<HashMap<Key, Weak<Chart>>>,
    turns: Arc<Semaphore>,
}

impl Default for Charts {
    fn default() -> Self {
        Self { compiled: Mutex::default(), outlines: Default::default(), turns: Arc::new(Semaphore::new(1)) }
    }
}

impl Charts {
    /// The turn ends when the result is dropped, or when its time is up.
    async fn turn(&self) -> JoinSet<()> {
        let (permit, mut timer) = (self.turns.clone().acquire_owned().await, JoinSet::new());
        timer.spawn(async move {
            tokio::time::sleep(LONGEST_TURN).await;
            drop(permit);
        });
        timer
    }
}

#[derive(Default)]
struct Compiled {
    charts: HashMap<Key, Weak<Chart>>,
    /// Each with the size of its archive, the newest first.
    recent: VecDeque<(u64, Arc<Chart>)>,
}

#[derive(Debug)]
pub enum ChartError {
    Unreadable(String),
    /// An OCIRepository's tag is not its chart's version.
    WrongTag(String),
}

impl fmt::Display for ChartError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unreadable(cause) | Self::WrongTag(cause)) = self;
        out.write_str(cause)
    }
}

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

    /// As a HelmRelease's status gives that digest: with the tag, unless the tag is the chart's version.
    pub fn reported_digest(&self) -> Option<&str> {
        self.oci_digest().map(|digest| if tagged_version(&self.revision).is_some() { digest } else { &self.revision })
    }
}

impl Key {
    fn new(artifact: &Artifact, skips_schemas: bool, defaults: &Defaults) -> Self {
        let oci_revision = artifact.oci_digest().map(|_| artifact.revision.clone());
        let defaults = defaults.as_ref().map(Fingerprint::of);
        Self { digest: artifact.digest.clone(), oci_revision, skips_schemas, defaults }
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
        self.compiled(artifact, skips_schemas, defaults).await.map_err(|error| error.to_string())
    }

    /// To be held for as long as the chart is. It keeps large charts from being in memory together.
    pub async fn turn_for(&self, artifact: &Artifact) -> Option<JoinSet<()>> {
        if artifact.blob.size > LARGE_BYTES { Some(self.charts.turn().await) } else { None }
    }

    /// The [outline] of the chart in an artifact.
    pub async fn outline(&self, artifact: &Arc<Artifact>, skips_schemas: bool) -> Result<Arc<Chart>, ChartError> {
        let key = Key::new(artifact, false, &None);
        let known = || lock(&self.charts.outlines).get(&key).and_then(Weak::upgrade);
        if let Some(outline) = known() {
            return Ok(outline);
        }
        let _turn = self.turn_for(artifact).await;
        let chart = self.compiled(artifact, skips_schemas, None).await?;
        if let Some(outline) = known() {
            return Ok(outline);
        }
        let outlined = move || outline(chart.name(), chart.version(), chart.reads_capabilities(), &crds_of(&chart));
        let outlined = tokio::task::spawn_blocking(outlined).await.map_err(unreadable)?.map_err(unreadable)?;
        let outlined = known().unwrap_or(outlined);
        let mut outlines = lock(&self.charts.outlines);
        outlines.retain(|_, outline| outline.strong_count() > 0);
        outlines.insert(key, Arc::downgrade(&outlined));
        Ok(outlined)
    }

    async fn compiled(
        &self,
        artifact: &Arc<Artifact>,
        skips_schemas: bool,
        defaults: Defaults,
    ) -> Result<Arc<Chart>, ChartError> {
        let (key, size) = (Key::new(artifact, skips_schemas, &defaults), artifact.blob.size);
        let Compiled { charts, recent } = &mut *self.charts.compiled.lock().await;
        if let Some(chart) = charts.get(&key).and_then(Weak::upgrade) {
            return Ok(chart);
        }
        let mut total = size;
        recent.retain(|(size, _)| {
            total += size;
            total <= RECENT_BYTES
        });
        let (artifact, tracks_digests) = (artifact.clone(), self.tracks_digests);
        let compiled =
            tokio::task::spawn_blocking(move || compile(&artifact, skips_schemas, tracks_digests, defaults)).await;
        let chart = Arc::new(compiled.map_err(unreadable)??);
        charts.retain(|_, chart| chart.strong_count() > 0);
        charts.insert(key, Arc::downgrade(&chart));
        recent.push_front((size, chart.clone()));
        Ok(chart)
    }
}

/// What stands in for a chart wherever no revision is made. Were it ever rendered, it would fail rather than give an
/// empty release. `crds` are the documents of its `crds/` folder, of which only the names matter.
pub fn outline(
    name: &str,
    version: &str,
    reads_capabilities: bool,
    crds: &str,
) -> Result<Arc<Chart>, opwright_chart::Error> {
    let description = json!({"apiVersion": "v2", "name": name, "version": version}).to_string();
    let template =
        format!(r#"{{{{ fail "there is no chart" }}}}{}"#, if reads_capabilities { "Capabilities" } else { "" });
    let files = [("Chart.yaml", &*description), ("templates/none.yaml", &template), ("crds/names.yaml", crds)];
    Chart::from_files("chart", files.into_iter().map(|(path, text)| (path, text.as_bytes()))).map(Arc::new)
}

fn crds_of(chart: &Chart) -> String {
    let files = chart.parts().into_iter().filter(|part| part.path.starts_with("crds/"));
    let named = |crd: Json| json!({"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": {"name": crd["metadata"]["name"]}});
    let crds = files.flat_map(|part| objects_of(&part.text()).unwrap_or_default()).map(named);
    crds.map(|crd| crd.to_string()).collect::<Vec<_>>().join("\n---\n")
}

fn unreadable(cause: impl fmt::Display) -> ChartError {
    ChartError::Unreadable(cause.to_string())
}

/// The version that an OCIRepository's tag stands for, if it stands for one.
fn tagged_version(revision: &str) -> Option<(String, Version)> {
    let tag = revision.split_once('@')?.0.replace('_', "+");
    let version = Version::parse(&tag).ok().filter(|_| tag.split('.').count() >= 3)?;
    Some((tag, version))
}

/// The digest joins the version, so that a tag that is pushed again makes an upgrade.
fn version_in_registry(version: &str, revision: &str, digest: &str) -> Result<String, ChartError> {
    match tagged_version(revision) {
        Some((tag, tagged)) if Version::parse(version).ok().as_ref() != Some(&tagged) => {
            Err(ChartError::WrongTag(format!("the tag {tag} holds a chart of the version {version}")))
        }
        _ => Ok(with_metadata(version, &digest["sha256:".len()..][..12])),
    }
}

fn compile(
    artifact: &Artifact,
    skips_schemas: bool,
    tracks_digests: bool,
    defaults: Defaults,
) -> Result<Chart, ChartError> {
    if artifact.blob.size > MAX_CHART_BYTES as u64 {
        return Err(unreadable(format!("over the chart size limit: a chart may be {} MiB", MAX_CHART_BYTES >> 20)));
    }
    let archive = std::fs::read(artifact.blob.path())
        .map_err(|error| unreadable(format!("cannot read the artifact: {error}")))?;
    let chart = match defaults {
        None => Chart::from_archive("chart", &archive),
        Some(defaults) => opwright_chart::read_archive("chart", &archive[..]).and_then(|files| {
            let values = opwright_yaml::from_json(&json!(defaults));
            let others = files.iter().map(|(path, content)| (path.as_str(), &content[..]));
            let others = others.filter(|(path, _)| *path != VALUES_FILE);
            Chart::from_files("chart", others.chain([(VALUES_FILE, values.as_bytes())]))
        }),
    };
    let mut chart = chart.map_err(unreadable)?;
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

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_next_turn_comes_when_one_ends_or_has_lasted_too_long() {
        let (charts, began) = (Charts::default(), Instant::now());
        drop(charts.turn().await);
        let _stuck = charts.turn().await;
        assert_eq!(began.elapsed(), Duration::ZERO);
        charts.turn().await;
        assert_eq!(began.elapsed(), LONGEST_TURN);
    }
}
