//! A first install, as far as it goes without a cluster.

use std::collections::BTreeSet;

use opwright_chart::{Capabilities, Lookup, Release, Rendered, Request, Tape};
use opwright_cluster::{Catalog, Name, NameParts, Resource};
use opwright_manifest::{ObjectId, Rules, Shape, built_in_kinds, look_up_among, objects_of, text};
use serde_json::{Map, Value as Json};

use super::{Part, parts_of};
use crate::history::check_name;
use crate::plan::Plan;
use crate::reach::{Asked, Bounds, Footprint};
use crate::record::Record;
use crate::renderer::hooks_of;
use crate::{ChartSource, Error, Values};

/// Rendered, and not yet shaped: which policies apply depends on its namespaces.
pub struct Draft {
    plan: Plan,
    crds: Vec<Json>,
    namespace: String,
}

/// What a first install would apply.
pub struct Sketch {
    /// The chart's `crds/` folder.
    pub crds: Vec<Json>,
    /// Objects in the order of installation, then hooks.
    pub parts: Vec<Part>,
    /// What the resource's status would remark on.
    pub notices: Vec<String>,
}

struct Among<'a> {
    known: &'a [Json],
    tpl_text: Option<Box<[u8]>>,
    asked: BTreeSet<Asked>,
}

impl Lookup for Among<'_> {
    fn lookup(&mut self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Option<Json>, String> {
        self.asked.insert(Asked::new(api_version, kind, namespace, name, self.tpl_text.take()));
        look_up_among(self.known, api_version, kind, namespace, name)
    }

    fn set_tpl_text(&mut self, text: Option<&[u8]>) {
        self.tpl_text = text.map(Into::into);
    }
}

impl Draft {
    /// Lookups find what is `known`. A custom kind is taken to have a namespace, unless a CRD there or in the chart
    /// says no. A seed decides what the chart draws.
    pub fn render(
        (source, rules): (&ChartSource, &Rules),
        resource: &ObjectId,
        values: &Values,
        (capabilities, seed): (&Capabilities, Option<u64>),
        known: &[Json],
    ) -> Result<Self, Error> {
        let (chart, release) = (&*source.chart, &Name::from(resource));
        check_name(release)?;
        let NameParts { namespace, name } = release.clone().into_parts();
        let request = Request {
            values: &values.map,
            release: Release { name, namespace, revision: 1, is_upgrade: false },
            capabilities,
            helm_version: source.helm_version,
        };
        let among = || Among { known, tpl_text: None, asked: BTreeSet::new() };
        let (mut lookups, mut tape) = (among(), Tape::with_seed(seed));
        let mut rendered =
            chart.render(&request, &mut lookups, &mut tape).map_err(|error| Error::Render(error.to_string()))?;
        if let Some(post_renderer) = &source.post_renderer {
            post_renderer.post_render(&mut rendered).map_err(Error::Input)?;
        }
        let mut crds = Vec::new();
        for file in &rendered.crds {
            crds.extend(objects_of(&file.text).map_err(|error| Error::Render(format!("{}: {error}", file.path)))?);
        }
        let templated = objects_of(&rendered.manifest).unwrap_or_default();
        let catalog = known_kinds(known.iter().chain(&crds).chain(&templated));
        let is_namespaced = catalog.preferred(&resource.group, &resource.kind).is_none_or(|kind| kind.namespaced);
        if rules.confines_values && is_namespaced {
            let footprint = |rendered: &Rendered, lookups: Among| {
                Footprint::new(
                    Plan::leniently(&rendered.manifest, &hooks_of(rendered), release, 1, &catalog),
                    lookups.asked,
                )
            };
            let bounds = Bounds { chart, rules, home: &release.namespace, catalog: &catalog };
            let mut probe = |values: &Map<String, Json>| {
                let mut lookups = among();
                let trace = chart.probe(&Request { values, ..request.clone() }, &mut lookups, &tape);
                Footprint { failures: trace.errors.len(), ..footprint(&trace.rendered, lookups) }
            };
            let steered =
                bounds.steered_objects(&values.map, footprint(&rendered, lookups), &mut probe, &|id, _| {
                    id.namespace == release.namespace
                })?;
            if let Some(outside) = steered.into_iter().find(|id| id.namespace != release.namespace) {
                return Err(Error::Steered(Box::new(outside)));
            }
        }
        let mut plan = Plan::read(&Record::unsaved(release, 1, rendered), &catalog)?;
        if seed.is_some() && !tape.is_empty() {
            plan.notices.push("the seed has decided its random values and keys, so they are no secret".to_owned());
        }
        Ok(Self { plan, crds, namespace: release.namespace.clone() })
    }

    /// The namespaces for which policies are to be chosen.
    pub fn namespaces(&self) -> BTreeSet<String> {
        self.plan.namespaces()
    }

    /// Applies patches, pod overrides and policy.
    pub fn finish(mut self, shape: &Shape, rules: &Rules) -> Result<Sketch, Error> {
        self.plan.check_reach(rules, &self.namespace)?;
        self.plan.arrange(rules)?;
        self.plan.shape(shape)?;
        let notices = std::mem::take(&mut self.plan.notices);
        Ok(Sketch { crds: self.crds, parts: parts_of(self.plan), notices })
    }
}

/// Kubernetes' own kinds, and those of the CRDs among these objects.
pub fn known_kinds<'a>(objects: impl Iterator<Item = &'a Json>) -> Catalog {
    let built_in = built_in_kinds().map(|known| (known.group, known.kind, known.namespaced));
    let definitions = objects.filter(|object| ObjectId::of(object).is_crd()).map(|crd| &crd["spec"]);
    let defined =
        definitions.map(|spec| (text(&spec["group"]), text(&spec["names"]["kind"]), spec["scope"] != "Cluster"));
    let resource = |(group, kind, namespaced): (&str, &str, bool)| Resource {
        group: group.to_owned(),
        ..Resource::built_in("v1", kind, namespaced)
    };
    defined.chain(built_in).map(resource).collect()
}
