//! What must hold in every history. A breach is a panic whose message starts with the invariant's name and a colon.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use super::history::{Front, Mistake, Part};
use super::world::World;
use crate::harness::{Case, Request, control_plane, text};

const NAMESPACED: [&str; 6] = ["ConfigMap", "Secret", "Service", "Deployment", "StatefulSet", "PersistentVolumeClaim"];
const CLUSTER_SCOPED: [&str; 2] = ["ClusterRole", "CustomResourceDefinition"];
const OUTSIDE_PASSWORD: &str = "kept-outside-the-release";

type Id = (&'static str, String);
type Selection = Box<dyn Fn(&str, &str) -> bool>;

/// Every object with data that has been seen, as it was then.
pub struct Ledger {
    held: BTreeMap<Id, Json>,
    /// By kind and name, the objects that somebody is deleting or changing on purpose.
    released: Option<Selection>,
    passwords: BTreeSet<String>,
}

impl Ledger {
    /// Gives both namespaces the objects that are not the release's.
    pub fn new(cases: [&Case; 2]) -> Self {
        for case in cases {
            case.secret("outside", json!({"password": OUTSIDE_PASSWORD}));
            case.object("ConfigMap", "outside").create(json!({"data": {"text": "looked up"}}));
            case.object("ConfigMap", "bystander").create(json!({"data": {"greeting": "untouched"}}));
        }
        Self { held: BTreeMap::new(), released: None, passwords: [OUTSIDE_PASSWORD.into()].into() }
    }

    pub fn release(&mut self, selection: impl Fn(&str, &str) -> bool + 'static) {
        self.held.retain(|(kind, name), _| !selection(kind, name));
        self.released = Some(Box::new(selection));
    }

    pub fn resume(&mut self) {
        self.released = None;
    }

    pub fn accept_new_uids_of_secrets(&mut self) {
        self.held.iter_mut().filter(|((kind, _), _)| *kind == "Secret").for_each(|(_, held)| held["uid"] = Json::Null);
    }

    fn check(&mut self, present: &BTreeMap<Id, Json>) {
        let hook = ("Secret", Part::PasswordHook.name());
        for (id, held) in &self.held {
            // A hook is deleted and made again at each of its events.
            let Some(object) = present.get(id) else {
                assert!(*id == hook, "data: {id:?} is gone");
                continue;
            };
            let metadata = &object["metadata"];
            assert!(metadata["deletionTimestamp"].is_null(), "data: {id:?} is being deleted");
            assert!(
                *id == hook || held["uid"].is_null() || held["uid"] == metadata["uid"],
                "data: {id:?} was replaced"
            );
            assert!(held["data"] == object["data"], "password: that of {id:?} has changed");
        }
        for (id @ (kind, name), object) in present {
            self.passwords.extend(object["data"]["password"].as_str().map(decode));
            if !self.released.as_ref().is_some_and(|is_released| is_released(kind, name)) {
                self.held.insert(id.clone(), json!({"uid": object["metadata"]["uid"], "data": object["data"]}));
            }
        }
    }

    fn check_for_secrets(&self, place: &str, content: &str) {
        for password in &self.passwords {
            let is_shown = content.contains(password) || content.contains(&BASE64_STANDARD.encode(password));
            assert!(!is_shown, "secrecy: {place} shows a password");
        }
    }
}

impl World {
    pub fn check_data(&mut self) {
        let mut present = objects(self.case(), &["Secret", "StatefulSet", "PersistentVolumeClaim"], "role=data");
        present.extend(self.table().map(|table| (("Table", "people".into()), table)));
        self.ledger.check(&present);
    }

    fn table(&self) -> Option<Json> {
        control_plane().api().find(&format!("{}/people", self.tables())).unwrap()
    }

    fn tables(&self) -> String {
        format!("/apis/{0}.example.org/v1/namespaces/{0}/tables", self.case().namespace)
    }

    /// People make an instance of the chart's CRD once the release has settled.
    pub fn use_definition(&self) {
        if self.is_rendered(Part::Definition) {
            let api_version = format!("{}.example.org/v1", self.case().namespace);
            let table = json!({"apiVersion": api_version, "kind": "Table", "metadata": {"name": "people"}});
            control_plane().api().create(&self.tables(), &table).ok();
        }
    }

    /// What an operator has written and said. It is called before each one ends.
    pub fn inspect_operator(&self) {
        let home = &self.case().namespace;
        for write in self.operator().proxy.writes() {
            let path = write.path.split('?').next().unwrap();
            let is_home = path.contains(&format!("/namespaces/{home}/")) && !path.ends_with("/bystander");
            let is_own = ["clusterroles", "customresourcedefinitions"]
                .iter()
                .any(|plural| path.split_once(plural).is_some_and(|(_, name)| name.is_empty() || name.contains(home)));
            assert!(is_home || is_own || path.ends_with("reviews"), "reach: {write}");
        }
        assert_eq!(self.needless_deletions(), [], "pruning: a child that the source has was deleted");
        self.ledger.check_for_secrets("the log", &self.operator().log());
        self.ledger.check_for_secrets("an Event", &json!(self.case().list("Event", "")).to_string());
    }

    /// A Kustomization would make such a child again at once, so only the request shows the mistake.
    pub fn needless_deletions(&self) -> Vec<Request> {
        let Some(earlier) = self.earlier_writes.filter(|_| self.front == Front::Kustomization) else { return vec![] };
        let is_needless = |write: &Request| {
            let path = write.path.split('?').next().unwrap();
            write.method == http::Method::DELETE && self.lasting.iter().any(|name| path.ends_with(name))
        };
        self.operator().proxy.writes().into_iter().skip(earlier).filter(is_needless).collect()
    }

    /// Whatever the faults, a resource that is ready in its present generation has had that generation applied.
    pub fn check_ready_is_true(&self) {
        let Some(resource) = self.resource().get() else { return };
        self.ledger.check_for_secrets("the status", &resource["status"].to_string());
        if !is_ready(&resource) || !resource["metadata"]["deletionTimestamp"].is_null() {
            return;
        }
        // Whether the chart has the claim depends on the chart's version too, which may be on its way.
        let mistake = self.intent.mistake.filter(|&mistake| mistake != Mistake::Immutable);
        assert_eq!(mistake, None, "readiness: a spec with a mistake is ready");
        if !self.intent.has_meddled {
            assert_eq!(self.greeting(), self.intent.greeting(), "readiness: the spec has not been applied");
        }
    }

    fn greeting(&self) -> Json {
        self.case().object("ConfigMap", "web-settings").get().unwrap_or_default()["data"]["greeting"].take()
    }

    pub fn is_as_intended(&self) -> Result<(), String> {
        let (resource, case) = (self.resource().read(), self.case());
        let copy = case.object("ConfigMap", &Part::Copy.name()).get().map(|mut copy| copy["data"].take());
        let looked_up = self.is_rendered(Part::Copy).then(|| case.object("ConfigMap", "outside").at("/data"));
        let chart = &resource["status"]["history"][0]["chartVersion"];
        let has_last_chart = self.site.web.is_none() || *chart == self.site.chart_version();
        let records = self.resource().history();
        let is_deployed = match &self.repository {
            Some(repository) => resource["status"]["lastAppliedRevision"] == repository.revision(),
            None => records.last().is_some_and(|record| record.ends_with(" deployed")),
        };
        if is_ready(&resource)
            && is_deployed
            && has_last_chart
            && self.greeting() == self.intent.greeting()
            && (copy == looked_up || (looked_up.is_none() && self.trail.may_have_strays()))
        {
            return Ok(());
        }
        Err(format!("{} and {copy:?} in {records:?}, with {}", self.greeting(), resource["status"]["conditions"]))
    }

    pub fn has_no_children(&self) -> Result<(), String> {
        let mut left = objects(self.case(), &[&NAMESPACED[..], &CLUSTER_SCOPED].concat(), "role=child");
        left.retain(|(kind, _), _| *kind != "CustomResourceDefinition" || self.table().is_none());
        if left.is_empty() { Ok(()) } else { Err(format!("{:?}", left.keys())) }
    }

    pub fn has_nothing_dying(&self) -> Result<(), String> {
        let present = objects(self.case(), &["StatefulSet", "PersistentVolumeClaim"], "role");
        let fragile = Part::FragileDatabase.name();
        let is_ownerless =
            |name: &str| name.contains(&fragile) && !present.contains_key(&("StatefulSet", fragile.clone()));
        let is_dying = |((_, name), object): &(&Id, &Json)| {
            let metadata = &object["metadata"];
            !metadata["deletionTimestamp"].is_null() || (is_ownerless(name) && metadata["ownerReferences"].is_array())
        };
        present.iter().find(is_dying).map_or(Ok(()), |(id, _)| Err(format!("{id:?}")))
    }

    /// A new process makes a pass over everything.
    pub fn check_rest(&mut self) {
        self.restart_operator();
        self.wait_for("a pass", |world| {
            let passes = world.operator().metric("controller_runtime_reconcile_total");
            if passes > 0.0 { Ok(()) } else { Err("none".into()) }
        });
        self.wait_for_lull(|request| !request.is_watch() && !request.is_lease(), true);
        // Kubernetes' own controllers may still be changing a child, which the status rightly follows.
        let mut writes = self.operator().proxy.writes();
        writes.retain(|write| !write.path.contains("/status") && !write.path.contains("/events"));
        assert_eq!(writes, [], "rest: a settled release is written to");
    }

    pub fn check_against_fresh_install(&mut self) {
        self.inspect_operator();
        self.runs.end();
        self.site.add_repository(&self.neighbour);
        self.repository.iter().for_each(|repository| repository.add_to(&self.neighbour));
        self.create_in(&self.neighbour);
        self.resource_in(&self.neighbour).wait_ready();
        let fresh = contents(&self.neighbour);
        self.wait_for("convergence: the objects of a fresh install", |world| {
            let mut settled = contents(world.case());
            let is_kept = |(kind, _): &Id, object: &Json| {
                object["labels"]["role"] == "data" || (*kind == "CustomResourceDefinition" && world.table().is_some())
            };
            settled
                .retain(|id, object| fresh.contains_key(id) || !(is_kept(id, object) || world.trail.may_have_strays()));
            let differs = |id: &&Id| settled.get(id) != fresh.get(id);
            let first = settled.keys().chain(fresh.keys()).find(differs);
            first
                .map_or(Ok(()), |id| Err(format!("{id:?} is {}, not {}", json!(settled.get(id)), json!(fresh.get(id)))))
        });
        let greeting = self.case().object("ConfigMap", "bystander").at("/data/greeting");
        assert_eq!(greeting, "untouched", "reach: somebody else's object was changed");
    }
}

fn is_ready(resource: &Json) -> bool {
    let mut conditions = opwright_manifest::items(&resource["status"]["conditions"]).iter();
    let ready = conditions.find(|condition| condition["type"] == "Ready");
    ready.is_some_and(|ready| {
        ready["status"] == "True" && ready["observedGeneration"] == resource["metadata"]["generation"]
    })
}

fn objects(case: &Case, kinds: &[&'static str], selector: &str) -> BTreeMap<Id, Json> {
    let of_kind = |&kind: &&'static str| {
        let home = if CLUSTER_SCOPED.contains(&kind) { format!(",home={}", case.namespace) } else { String::new() };
        let listed = case.list(kind, &format!("{selector}{home}")).into_iter();
        listed.map(move |object| ((kind, text(&object["metadata"]["name"]).to_owned()), object))
    };
    kinds.iter().flat_map(of_kind).collect()
}

/// What two installs of one spec have in common. Hooks are left out, since they stay when the chart drops them, and so
/// are the claims that a StatefulSet makes in its own time.
fn contents(case: &Case) -> BTreeMap<Id, Json> {
    let mut all = objects(case, &[&NAMESPACED[..], &CLUSTER_SCOPED].concat(), "role");
    all.retain(|(_, name), _| !name.ends_with("hook") && !name.starts_with("volume-"));
    let content = |((kind, name), object): (Id, Json)| {
        let mut shown = object.to_string().replace(&case.namespace, "HOME");
        // The URL must hold the password that is beside it.
        let password = object["data"]["password"].as_str().filter(|_| kind == "Secret");
        if let Some(password) = password {
            let url = BASE64_STANDARD.encode(format!("db://{}@host", decode(password)));
            shown = shown.replace(&url, "URL").replace(password, "PASSWORD");
        }
        let mut object: Json = shown.parse().unwrap();
        if let Some(spec) = object["spec"].as_object_mut() {
            spec.retain(|key, _| !key.starts_with("clusterIP") && key != "volumeName");
        }
        let labels = json!({"role": object["metadata"]["labels"]["role"]});
        let content =
            json!({"labels": labels, "data": object["data"], "spec": object["spec"], "rules": object["rules"]});
        ((kind, name.replace(&case.namespace, "HOME")), content)
    };
    all.into_iter().map(content).collect()
}

fn decode(encoded: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
}
