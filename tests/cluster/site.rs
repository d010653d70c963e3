//! Lets one test body serve both a watch and a HelmRelease.

use std::cell::Cell;

use serde_json::{Value as Json, json};

use crate::harness::servers::Web;
use crate::harness::{Case, Operator, Resource, source_spec};

/// Makes a test for each front end from functions that take a [`Front`].
macro_rules! for_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn by_a_watch() {
                super::$test($crate::site::Front::Watch);
            }

            #[test]
            fn by_a_helm_release() {
                super::$test($crate::site::Front::HelmRelease);
            }
        }
    )*};
}
pub(crate) use for_both;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Front {
    Watch,
    HelmRelease,
}

/// A chart, and the front end that installs it as the release `web`.
pub struct Site {
    pub case: Case,
    pub web: Option<Web>,
    version: Cell<u32>,
}

impl Site {
    pub fn new(front: Front, templates: &[&str]) -> Self {
        let site =
            Self { case: Case::new(&[]), web: (front == Front::HelmRelease).then(Web::start), version: 0.into() };
        site.publish(templates);
        site.add_repository(&site.case);
        site
    }

    pub fn add_repository(&self, case: &Case) {
        if let Some(web) = &self.web {
            case.source("HelmRepository", "repo", json!({"url": web.url}));
        }
    }

    pub fn chart_version(&self) -> String {
        format!("1.{}.0", self.version.get())
    }

    pub fn publish(&self, templates: &[&str]) {
        self.version.set(self.version.get() + 1);
        let version = self.chart_version();
        self.case.write("chart/Chart.yaml", &format!("{{apiVersion: v2, name: app, version: {version}}}"));
        self.case.set_templates(templates);
        if let Some(web) = &self.web {
            web.helm(&["package", self.case.folder().join("chart").to_str().unwrap()]);
            web.helm(&["repo", "index", "."]);
        }
    }

    /// Brings a new version of the chart, as the operator's author would, and returns the operator that has it.
    #[track_caller]
    pub fn ship(&self, operator: Operator, templates: &[&str]) -> Operator {
        let next = self.latest_revision() + 1;
        drop(operator);
        self.publish(templates);
        let operator = self.start();
        if self.web.is_some() {
            self.case.flux_object("v1", "HelmRepository", "repo").reconcile();
        }
        self.wait_deployed(next);
        operator
    }

    #[track_caller]
    pub fn start(&self) -> Operator {
        if self.web.is_some() { self.case.flux().start() } else { self.case.start_ticking() }
    }

    pub fn resource_in(&self, case: &Case) -> Resource {
        if self.web.is_some() { case.flux_object("v2", "HelmRelease", "web") } else { case.resource("App", "web") }
    }

    pub fn resource(&self) -> Resource {
        self.resource_in(&self.case)
    }

    pub fn spec(&self, values: Json) -> Json {
        if self.web.is_none() {
            return values;
        }
        let chart = json!({"spec": {"chart": "app", "sourceRef": {"kind": "HelmRepository", "name": "repo"}}});
        source_spec(
            json!({"interval": "100ms", "chart": chart, "values": values, "driftDetection": {"mode": "enabled"}}),
        )
    }

    #[track_caller]
    pub fn create(&self, values: Json) -> Resource {
        self.resource().create(json!({"spec": self.spec(values)}));
        self.resource()
    }

    #[track_caller]
    pub fn install(&self, values: Json) -> Resource {
        let resource = self.create(values);
        resource.wait_ready();
        resource
    }

    #[track_caller]
    pub fn upgrade(&self, values: Json) {
        let next = self.latest_revision() + 1;
        self.resource().set(self.spec(values));
        self.wait_deployed(next);
    }

    pub fn latest_revision(&self) -> u32 {
        self.resource().history().last().map_or(0, |last| last.split(' ').next().unwrap().parse().unwrap())
    }

    #[track_caller]
    pub fn wait_deployed(&self, revision: u32) {
        self.resource().record(revision).wait_for("/metadata/labels/status", "deployed");
        self.resource().wait_ready();
    }

    /// Deletes every record of the release. The operator must be stopped.
    pub fn lose_records(&self) {
        self.case.kubectl(&["delete", "secrets", "--selector=owner=helm"]);
    }
}

/// The template, rendered only while a condition holds.
pub fn when(condition: &str, template: &str) -> String {
    format!("{{{{- if {condition} }}}}\n{template}\n{{{{- end }}}}\n")
}

/// Counts as a hook for these events.
pub fn as_hook(template: &str, annotations: &str) -> String {
    template.replacen("metadata: {", &format!("metadata: {{annotations: {{{annotations}}}, "), 1)
}
