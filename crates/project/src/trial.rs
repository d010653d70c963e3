//! Renders a chart once, with no cluster, to see what it would make and look up in one.

use opwright_chart::{Capabilities, Chart, HelmVersion, Lookup, Release, Rendered, Request, Tape};
use opwright_explore::with_render_stack;
use opwright_manifest::{ObjectId, objects_of, split_api_version};
use opwright_watches::Watch;

use crate::{Document, Json, Map};

/// Unlike any name that a chart would spell out, so that names made from them can be told.
pub(crate) const RELEASE_NAME: &str = "trial0release";
pub(crate) const RELEASE_NAMESPACE: &str = "trial0namespace";

pub(crate) struct Trial {
    /// Hooks too, except tests, which an operator never runs.
    pub objects: Vec<Json>,
    /// Those of `crds/`.
    pub crds: Vec<Json>,
    pub lookups: Vec<ObjectId>,
}

#[derive(Default)]
struct Lookups(Vec<ObjectId>);

impl Lookup for Lookups {
    fn lookup(&mut self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Option<Json>, String> {
        let group = split_api_version(api_version).0.to_owned();
        self.0.push(ObjectId { group, kind: kind.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() });
        Ok(None)
    }
}

/// Trials that share a tape draw the same random values.
pub(crate) fn render(chart: &Chart, values: &Map, tape: &mut Tape) -> Result<Trial, opwright_chart::Error> {
    let (capabilities, mut lookups) = (Capabilities::offline(HelmVersion::V3), Lookups::default());
    let release =
        Release { name: RELEASE_NAME.into(), namespace: RELEASE_NAMESPACE.into(), revision: 1, is_upgrade: false };
    let request = Request { values, release, capabilities: &capabilities, helm_version: HelmVersion::V3 };
    let rendered = with_render_stack(|| chart.render(&request, &mut lookups, tape))?;
    let crds = rendered.crds.iter().flat_map(|file| objects_of(&file.text).unwrap_or_default()).collect();
    Ok(Trial { objects: objects_in(&rendered).collect(), crds, lookups: lookups.0 })
}

fn objects_in(rendered: &Rendered) -> impl Iterator<Item = Json> {
    let hooks = rendered.hooks.iter().filter(|hook| !hook.events.iter().all(|event| event.starts_with("test")));
    let manifests = hooks.map(|hook| &hook.manifest).chain([&rendered.manifest]);
    manifests.flat_map(|manifest| objects_of(manifest).unwrap_or_default())
}

/// What the chart gets for a resource, or for one with no spec.
pub(crate) fn values_of(watch: &Watch, resource: Option<&Document>) -> Map {
    let spec = resource.map(|resource| resource.object["spec"].clone()).filter(Json::is_object).unwrap_or_default();
    opwright_operator::values_of_spec(spec, watch)
}
