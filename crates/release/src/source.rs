//! What a revision is rendered from.

use std::sync::Arc;

use opwright_chart::{Chart, HelmVersion, Rendered};
use opwright_manifest::{Fingerprint, Secrets};
use serde_json::{Map, Value as Json};

/// A chart, and how it is rendered.
#[derive(Clone)]
pub struct ChartSource {
    /// The loaded chart.
    pub chart: Arc<Chart>,
    /// When another chart counts as the same.
    pub identity: ChartIdentity,
    /// The Helm whose output is matched.
    pub helm_version: HelmVersion,
    /// Changes each render before it is stored.
    pub post_renderer: Option<Arc<dyn PostRenderer>>,
}

/// What must change about a chart for a new revision to be due.
#[derive(Clone, Copy, Debug)]
pub enum ChartIdentity {
    /// Any of its files.
    Content,
    /// Its name or version, or this digest of whatever else changes its output.
    Version(Fingerprint),
}

/// Helm's post-renderer, which runs off the event loop.
pub trait PostRenderer: Send + Sync {
    /// The error says what is wrong with the owner's settings.
    fn post_render(&self, rendered: &mut Rendered) -> Result<(), String>;
}

/// The values that a resource gives its chart.
#[derive(Clone, Default)]
pub struct Values {
    /// Without the chart's defaults.
    pub map: Arc<Map<String, Json>>,
    /// Those among them that are known to be secret.
    pub secrets: Secrets,
}

impl ChartSource {
    /// A chart that is rendered as Operator SDK's runtime does.
    pub fn new(chart: Arc<Chart>) -> Self {
        Self { chart, identity: ChartIdentity::Content, helm_version: HelmVersion::V3, post_renderer: None }
    }

    /// The digest by which a revision is known to be of this chart and these values.
    pub(crate) fn inputs(&self, values: &Values) -> Fingerprint {
        let (chart, values) = (&self.chart, &*values.map);
        match self.identity {
            ChartIdentity::Content => Fingerprint::of(&(chart.digest(), values)),
            ChartIdentity::Version(further) => Fingerprint::of(&(chart.name(), chart.version(), values, further)),
        }
    }
}
