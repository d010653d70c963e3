//! A sample under test, and the places in its project that findings point at.

use std::cell::{Cell, OnceCell};

use opwright_chart::{Step, ValuePath};
use opwright_check::{Finding, Place, Rule};
use opwright_explore::schema::{Slot, slot};
use opwright_explore::{Case, Extras, Trial};
use opwright_manifest::{ObjectId, items};
use opwright_project::Document;
use opwright_watches::{AnsibleWatch, Watch};
use serde_json::{Map, Value as Json, json};

use super::bench::Bench;
use super::faults::{is_render_error, rule_for};
use crate::local::project::Project;

pub struct Subject<'a> {
    pub project: &'a Project,
    pub sample: &'a Document,
    /// `None` where Ansible serves it.
    pub watch: Option<&'a Watch>,
    extras: Extras,
    trial: OnceCell<Option<Trial>>,
    keeps_any_status: Cell<bool>,
}

impl<'a> Subject<'a> {
    pub fn new(project: &'a Project, sample: &'a Document) -> Self {
        let watch = opwright_operator::preview::watch_for(&project.files.watches, &sample.object).ok();
        let mut extras = watch.map(|watch| project.files.extras_of(watch)).unwrap_or_default();
        // The status changes no object, so it is left out of the many renders.
        extras.status_template = None;
        Self { project, sample, watch, extras, trial: OnceCell::new(), keeps_any_status: Cell::new(false) }
    }

    pub fn spec(&self) -> Map<String, Json> {
        self.sample.object["spec"].as_object().cloned().unwrap_or_default()
    }

    /// Its chart, ready to be rendered without a cluster.
    pub fn chart<'s>(&'s self, samples: &'s [Map<String, Json>]) -> Option<opwright_explore::Subject<'s>> {
        let watch = self.watch?;
        let (schema, overrides) = (self.project.files.spec_schema_of(watch), &watch.override_values);
        Some(opwright_explore::Subject { chart: &watch.chart, samples, schema, overrides, extras: &self.extras })
    }

    /// What the chart makes of the sample.
    pub fn trial(&self) -> Option<&Trial> {
        let render = || Some(self.chart(&[])?.run(Case { spec: self.spec(), ..Case::default() }, None));
        self.trial.get_or_init(render).as_ref()
    }

    /// Whether its conditions say which generation they describe. If not, only an operator at rest has had its say.
    pub fn tracks_generations(&self) -> bool {
        let is_unmanaged = |it: &AnsibleWatch| it.selection.kind == self.sample.kind() && !it.manages_status;
        let keeps_them = |version: &Json| {
            let path = ValuePath::of_keys("status.conditions").then(Step::Item).key("observedGeneration");
            let is_pruned = matches!(slot(&version["schema"]["openAPIV3Schema"], &path), Slot::Pruned(_));
            version["subresources"]["status"].is_object() && (self.keeps_any_status.get() || !is_pruned)
        };
        let versions = self.crd().into_iter().flat_map(|crd| items(&crd.object["spec"]["versions"]));
        !self.project.files.ansible.iter().any(is_unmanaged)
            && versions.filter(|version| version["served"] == true).map(keeps_them).min() == Some(true)
    }

    /// Has the CRD store the whole status from now on, so that many resources can be followed at once.
    pub async fn have_generations_kept(&self, bench: &Bench<'_>) -> anyhow::Result<()> {
        let Some(mut crd) = self.crd().filter(|_| !self.tracks_generations()).cloned() else { return Ok(()) };
        for version in crd.object["spec"]["versions"].as_array_mut().into_iter().flatten() {
            version["schema"]["openAPIV3Schema"]["properties"]["status"] =
                json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        }
        self.keeps_any_status.set(true);
        bench.installer("").install_crds(&[crd]).await
    }

    fn crd(&self) -> Option<&Document> {
        let (group, kind) = (self.sample.group(), self.sample.kind());
        self.project
            .crds
            .iter()
            .find(|crd| crd.object["spec"]["group"] == group && crd.object["spec"]["names"]["kind"] == kind)
    }

    /// The resource that a finding shows.
    pub fn shown(&self, name: &str, spec: &Map<String, Json>) -> Json {
        let (api_version, kind) = (self.sample.api_version(), self.sample.kind());
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
    }

    /// The template that makes an object of this kind and name in a trial, at the field with these keys. Otherwise the sample.
    pub fn place(&self, trial: Option<&Trial>, id: &ObjectId, keys: &[String]) -> Place {
        let name = id.name.replace(self.sample.name(), opwright_explore::RELEASE_NAME);
        let of_kind = trial.into_iter().flat_map(|trial| &trial.objects).filter(|it| it.json["kind"] == *id.kind);
        let is_named = |json: &Json| json["metadata"]["name"] == *id.name || json["metadata"]["name"] == *name;
        let made = of_kind.min_by_key(|object| !is_named(&object.json)).zip(self.watch);
        made.and_then(|(object, watch)| Place::in_template(&watch.chart, object, keys))
            .unwrap_or_else(|| Place::of(self.sample, "metadata.name"))
    }

    /// The same for the object and the field that a failure names.
    pub fn place_of_failure(&self, trial: Option<&Trial>, message: &str) -> Place {
        if let Some(line) = self.project.quote_template(message).filter(|_| is_render_error(message)) {
            let source = std::fs::read_to_string(&line.file).unwrap_or_default();
            return Place::of_line(&line.file, &source, line.line);
        }
        self.place(trial, &named_in(trial, message).unwrap_or_default(), &field_named_in(message))
    }

    /// `what` says what the sample does not do, such as `become ready`.
    pub fn failure(&self, what: &str, message: &str) -> Finding {
        let (rule, help) = rule_for(message);
        // An exec's failure quotes the whole handshake.
        let message = message.split(" -+-+- ").next().unwrap_or(message);
        let finding = rule.error(
            self.place_of_failure(self.trial(), message),
            format!("{} does not {what}: {message}", self.sample),
            help,
        );
        self.with_sample(finding)
    }

    pub fn finding(&self, rule: Rule, id: &ObjectId, message: String, help: &str) -> Finding {
        self.with_sample(rule.error(self.place(self.trial(), id, &[]), message, help))
    }

    pub fn with_sample(&self, finding: Finding) -> Finding {
        Finding { resource: Some(self.shown(self.sample.name(), &self.spec())), ..finding }
    }
}

/// The first object that a message names as `Kind namespace/name`, if the trial has one of its kind.
pub fn named_in(trial: Option<&Trial>, message: &str) -> Option<ObjectId> {
    let words: Vec<_> = message.split_whitespace().collect();
    let pair =
        words.windows(2).find(|pair| trial.is_some_and(|it| it.objects.iter().any(|it| it.json["kind"] == pair[0])))?;
    let name = pair[1].trim_end_matches([':', ',']).rsplit('/').next()?;
    Some(ObjectId { kind: pair[0].to_owned(), name: name.to_owned(), ..ObjectId::default() })
}

/// The keys of the first field that the API server's answer names, down to the first list.
pub fn field_named_in(message: &str) -> Vec<String> {
    let paths = message.split_whitespace().filter_map(|word| word.trim_start_matches(['[', '.']).strip_suffix(':'));
    let mut keys = paths.map(|path| path.split('[').next().unwrap_or_default().split('.').map(str::to_owned).collect());
    keys.find(|keys: &Vec<String>| ["spec", "metadata", "data", "roleRef", "type"].contains(&keys[0].as_str()))
        .unwrap_or_default()
}
