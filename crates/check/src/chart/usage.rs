//! What a chart makes and asks for, over all its trials.

use std::collections::BTreeMap;
use std::sync::Arc;

use opwright_explore::{MADE_UP, Object, Setting, Trial};
use opwright_manifest::{ObjectId, PodPaths, text};

use super::Served;
use crate::{Json, object};

/// Each entry holds a resource that shows it.
#[derive(Default)]
pub(crate) struct Usage {
    /// By group, kind and how the object is made.
    pub kinds: BTreeMap<(String, String, Making), Json>,
    /// By API version and kind.
    pub lookups: BTreeMap<(String, String), Json>,
    /// The roles that it makes, by their rules.
    pub roles: BTreeMap<String, (Json, Json)>,
    /// The plural of each kind that it defines, by group and kind.
    pub plurals: BTreeMap<(String, String), String>,
    /// Those of the first trial that renders any.
    pub first_objects: Vec<Arc<Object>>,
    pub makes_pods: bool,
    /// Some field of the resource reaches the tolerations or the affinity of a pod.
    pub places_pods: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Making {
    Template,
    Hook,
    CrdFolder,
}

impl Usage {
    /// `object` is one that the trial's last setting made or changed.
    pub(super) fn note(&mut self, served: &Served, trial: &Trial, object: &Object) {
        let (id, json) = (ObjectId::of(&object.json), &object.json);
        let is_made_up = id.group.contains(MADE_UP) || id.kind.contains(MADE_UP);
        if is_made_up || id.kind.is_empty() || !object::is_served(text(&json["apiVersion"]), &id.kind) {
            return;
        }
        let resource = || served.resource(trial.case.spec.clone());
        let making = match object {
            Object { is_crd_file: true, .. } => Making::CrdFolder,
            Object { hook_events, .. } if !hook_events.is_empty() => Making::Hook,
            _ => Making::Template,
        };
        if id.is_crd() {
            let names = &json["spec"]["names"];
            let defined = (text(&json["spec"]["group"]).to_owned(), text(&names["kind"]).to_owned());
            self.plurals.insert(defined, text(&names["plural"]).to_owned());
        }
        let is_guessed = trial.case.settings.iter().any(|setting| setting.is_guess);
        if ["Role", "ClusterRole"].contains(&id.kind.as_str()) && !is_guessed {
            self.roles.entry(json["rules"].to_string()).or_insert_with(|| (json.clone(), resource()));
        }
        if PodPaths::default().has_pods(json) {
            let is_placing = |setting: &Setting| {
                let name = setting.path.to_string().to_lowercase();
                name.contains("toleration") || name.contains("affinity")
            };
            self.makes_pods = true;
            self.places_pods |= trial.case.settings.last().is_some_and(is_placing);
        }
        self.kinds.entry((id.group, id.kind, making)).or_insert_with(resource);
    }
}
