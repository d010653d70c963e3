//! A first install, as far as it goes without a cluster.

use std::collections::BTreeSet;

use opwright_chart::{Capabilities, Chart, HelmVersion, Lookup, Release, Request, Tape};
use opwright_cluster::{Catalog, Name, Resource};
use opwright_manifest::{ObjectId, Shape, built_in_kinds, look_up_among, objects_of, text};
use serde_json::Value as Json;

use super::{Part, parts_of};
use crate::history::check_name;
use crate::plan::Plan;
use crate::record::Record;
use crate::{Error, Rules, Values};

/// Rendered, and not yet shaped: which policies apply depends on its namespaces.
pub struct Draft {
    plan: Plan,
    crds: Vec<Json>,
    namespace: String,
}

pub struct Sketch {
    /// The chart's `crds/` folder.
    pub crds: Vec<Json>,
    /// Objects in the order of installation, then hooks.
    pub parts: Vec<Part>,
    pub notices: Vec<String>,
}

struct Among<'a>(&'a [Json]);

impl Lookup for Among<'_> {
    fn lookup(&mut self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Option<Json>, String> {
        look_up_among(self.0, api_version, kind, namespace, name)
    }
}

impl Draft {
    /// Lookups find what is `known`. A custom kind is taken to have a namespace, unless a CRD there or in the chart
    /// says no.
    pub fn render(
        chart: &Chart,
        release: &Name,
        values: &Values,
        capabilities: &Capabilities,
        known: &[Json],
    ) -> Result<Self, Error> {
        check_name(release)?;
        let Name { namespace, name } = release.clone();
        let request = Request {
            values: &values.map,
            release: Release { name, namespace, revision: 1, is_upgrade: false },
            capabilities,
            helm_version: HelmVersion::V3,
        };
        let rendered = chart
            .render(&request, &mut Among(known), &mut Tape::default())
            .map_err(|error| Error::Render(error.to_string()))?;
        let mut crds = Vec::new();
        for file in &rendered.crds {
            crds.extend(objects_of(&file.text).map_err(|error| Error::Render(format!("{}: {error}", file.path)))?);
        }
        let templated = objects_of(&rendered.manifest).unwrap_or_default();
        let catalog = cluster_scoped_kinds(known.iter().chain(&crds).chain(&templated));
        let plan = Plan::read(&Record::unsaved(release, 1, rendered), &catalog)?;
        Ok(Self { plan, crds, namespace: release.namespace.clone() })
    }

    pub fn namespaces(&self) -> BTreeSet<String> {
        self.plan.namespaces()
    }

    pub fn finish(mut self, shape: &Shape, rules: &Rules) -> Result<Sketch, Error> {
        self.plan.check_reach(rules, &self.namespace)?;
        self.plan.shape(shape)?;
        let notices = std::mem::take(&mut self.plan.notices);
        Ok(Sketch { crds: self.crds, parts: parts_of(self.plan), notices })
    }
}

fn cluster_scoped_kinds<'a>(objects: impl Iterator<Item = &'a Json>) -> Catalog {
    let built_in = built_in_kinds().filter(|known| !known.namespaced).map(|known| (known.group, known.kind));
    let definitions = objects.filter(|object| ObjectId::of(object).is_crd() && object["spec"]["scope"] == "Cluster");
    let defined = definitions.map(|crd| (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"])));
    defined
        .chain(built_in)
        .map(|(group, kind)| Resource { group: group.to_owned(), ..Resource::built_in("v1", kind, false) })
        .collect()
}
