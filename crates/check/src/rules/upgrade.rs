//! `crd-upgrade`: changes to a CRD that would refuse or lose the objects that a cluster already stores.

use opwright_chart::Chart;
use opwright_explore::schema::{keeps_unknown, member, properties, required};
use opwright_manifest::items;
use opwright_project::Document;

use crate::crd::{Crd, Version};
use crate::input::{Layout, Unit};
use crate::{Json, Place, Report, Rule, listed};

const LOWER_BOUNDS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];

pub fn check(previous: &[Unit], current: &[Unit], report: &mut Report) {
    let (old_documents, new_documents) = (crd_documents(previous), crd_documents(current));
    let mut seen = std::collections::HashSet::new();
    for old in old_documents.iter().filter_map(Crd::of).filter(|old| seen.insert(old.name())) {
        match new_documents.iter().filter_map(Crd::of).find(|new| new.name() == old.name()) {
            Some(new) => compare(old, new, report),
            None => {
                let message =
                    format!("{} is no longer shipped, so its objects would be left without an operator", old.name());
                report.add(Rule::CrdUpgrade.warning(
                    old.place(),
                    message,
                    "keep it for a release, and tell users how to move their objects",
                ));
            }
        }
    }
}

fn crd_documents(units: &[Unit]) -> Vec<Document> {
    let of_unit = |unit: &Unit| match unit.layout {
        Layout::Chart => Chart::open(&unit.root).map(|chart| crate::chart::crd_documents(&chart)).unwrap_or_default(),
        _ => unit.crds().into_iter().map(|crd| crd.document.clone()).collect(),
    };
    units.iter().flat_map(of_unit).collect()
}

pub(crate) fn compare(old: Crd, new: Crd, report: &mut Report) {
    let mut fail = |field: &str, message: String, help: &str| {
        report.add(Rule::CrdUpgrade.error(Place::of(new.document, field), message, help));
    };
    if old.is_namespaced() != new.is_namespaced() {
        fail(
            "spec.scope",
            format!("the scope of {} changes, which Kubernetes refuses", new.name()),
            "keep the scope, or make a new CRD",
        );
    }
    if old.kind() != new.kind() {
        fail(
            "spec.names.kind",
            format!("the kind of {} changes, which Kubernetes refuses", new.name()),
            "keep the kind, or make a new CRD",
        );
    }
    let once_stored = items(&old.document.object["status"]["storedVersions"]);
    for before in old.versions() {
        let is_stored = before.is_stored || once_stored.iter().any(|name| name == before.name);
        let subject = format!("version {} of {}", before.name, new.name());
        let place = Place::of(new.document, "spec.versions");
        match new.version(before.name) {
            None if is_stored => {
                let help = "keep the version until every object has been rewritten in a newer one";
                report.add(Rule::CrdUpgrade.error(
                    place,
                    format!("{subject} is dropped, although objects are stored in it"),
                    help,
                ));
            }
            Some(after) if after.is_served || !before.is_served => {
                let mut change = Change { version: &after, subject, prunes: new.prunes(), keys: Vec::new(), report };
                change.compare(before.schema, after.schema);
            }
            _ if before.is_served => {
                let help = "clients and manifests that use it will fail, so deprecate it for a release first";
                report.add(Rule::CrdUpgrade.warning(place, format!("{subject} is no longer served"), help));
            }
            _ => {}
        }
    }
    compare_storage(old, new, report);
}

/// Without a webhook, an object is stored in a new version by pruning it to that version's schema.
fn compare_storage(old: Crd, new: Crd, report: &mut Report) {
    let stored = |crd| Crd::versions(crd).into_iter().find(|version| version.is_stored);
    let strategy = |crd| Crd::spec(crd)["conversion"]["strategy"].as_str();
    let Some((before, after)) = stored(old).zip(stored(new)) else { return };
    if strategy(old) == Some("Webhook") && strategy(new) == Some("None") {
        let message = format!("{} loses its conversion webhook, so fields that it converts may be lost", new.name());
        report.add(Rule::CrdUpgrade.warning(Place::of(new.document, "spec.conversion"), message, "keep the webhook"));
    }
    // Kustomize often adds the webhook, so the old CRD's counts unless the new one says otherwise.
    if before.name != after.name && strategy(new).or(strategy(old)) != Some("Webhook") {
        let subject = format!("{}, now stored as {} and not as {}", new.name(), after.name, before.name);
        let mut change = Change { version: &after, subject, prunes: new.prunes(), keys: Vec::new(), report };
        change.compare(before.schema, after.schema);
    }
}

/// A walk through the old and new schema of one version.
struct Change<'a> {
    version: &'a Version<'a>,
    subject: String,
    prunes: bool,
    keys: Vec<&'a str>,
    report: &'a mut Report,
}

impl<'a> Change<'a> {
    /// A status is the operator's to rewrite, so what happens to one is a warning.
    fn tell(&mut self, key: Option<&str>, what: &str, help: &str, is_certain: bool) {
        let keys: Vec<_> = self.keys.iter().copied().chain(key).collect();
        let field = if keys.is_empty() { "the object".to_owned() } else { keys.join(".") };
        let finding = Rule::CrdUpgrade.error(
            self.version.place(keys.iter().copied()),
            format!("in {}, {field} {what}", self.subject),
            help,
        );
        self.report.add(finding.error_if(is_certain && keys.first() != Some(&"status")));
    }

    fn compare(&mut self, old: &'a Json, new: &'a Json) {
        const NEW_VERSION: &str = "make this change in a new version of the API";
        if old == new || new.is_null() {
            return;
        }
        let is_widened = new["type"].is_null() || old["type"] == "integer" && new["type"] == "number";
        if !old["type"].is_null() && old["type"] != new["type"] && !is_widened {
            let what = format!("changes from {} to {}, so stored values would be refused", old["type"], new["type"]);
            return self.tell(None, &what, NEW_VERSION, true);
        }
        for (what, is_certain) in tightenings(old, new) {
            self.tell(None, &format!("{what}, so stored values may be refused"), NEW_VERSION, is_certain);
        }
        for key in required(new).filter(|key| required(old).all(|known| known != *key)) {
            if [old, new].iter().all(|schema| schema["properties"][key].get("default").is_none()) {
                self.tell(
                    Some(key),
                    "is now required, so stored objects that lack it would be refused",
                    "make it optional, or give it a default",
                    true,
                );
            }
        }
        let drops_unknown = self.prunes && !keeps_unknown(new) && !new["additionalProperties"].is_object();
        if drops_unknown && (keeps_unknown(old) || old["additionalProperties"].is_object()) && new["type"] == "object" {
            self.tell(None, "no longer keeps unknown fields, so stored ones would be lost", NEW_VERSION, true);
        }
        for (key, before) in properties(old) {
            match member(new, key) {
                Some(after) => self.descend(key, before, after),
                None if drops_unknown && !self.is_standard(key) => {
                    self.tell(
                        Some(key),
                        "is removed, so its stored values would be lost",
                        "keep the field, and mark it as deprecated",
                        true,
                    );
                }
                None => {}
            }
        }
        let is_new = |(key, _): &(&String, &Json)| old["properties"].get(key).is_none();
        for (key, after) in properties(new).filter(is_new) {
            if let Some(before) = member(old, key) {
                self.descend(key, before, after);
            } else if self.prunes && keeps_unknown(old) && !self.is_standard(key) && closes_a_map(after) {
                let what = "now drops the fields that it does not list, so stored ones may be lost";
                self.tell(Some(key), what, "let it keep unknown fields", false);
            }
        }
        for inner in ["items", "additionalProperties"].into_iter().filter(|inner| old[inner].is_object()) {
            self.descend("*", &old[inner], &new[inner]);
        }
    }

    /// Kubernetes keeps these whatever the schema says.
    fn is_standard(&self, key: &str) -> bool {
        self.keys.is_empty() && ["apiVersion", "kind", "metadata"].contains(&key)
    }

    fn descend(&mut self, key: &'a str, old: &'a Json, new: &'a Json) {
        self.keys.push(key);
        self.compare(old, new);
        self.keys.pop();
    }
}

/// Whether the schema, or one within it, prunes unknown fields.
fn closes_a_map(schema: &Json) -> bool {
    let is_closed = schema["type"] == "object" && !keeps_unknown(schema) && !schema["additionalProperties"].is_object();
    let mut inner =
        properties(schema).map(|(_, inner)| inner).chain([&schema["items"], &schema["additionalProperties"]]);
    is_closed || inner.any(|inner| inner.is_object() && closes_a_map(inner))
}

/// How the new schema allows less than the old, each with whether that is certain.
fn tightenings(old: &Json, new: &Json) -> Vec<(String, bool)> {
    let mut found = Vec::new();
    let (before, after) = (items(&old["enum"]), items(&new["enum"]));
    let lost: Vec<_> = before.iter().filter(|value| !after.contains(value)).collect();
    if !after.is_empty() && before.is_empty() {
        found.push((format!("now allows only {}", listed(after)), true));
    } else if !after.is_empty() && !lost.is_empty() {
        found.push((format!("no longer allows {}", listed(lost)), true));
    }
    for (bounds, sign) in [(LOWER_BOUNDS, 1.0), (UPPER_BOUNDS, -1.0)] {
        for bound in bounds {
            let no_bound = if bound.starts_with("min") && bound != "minimum" { 0.0 } else { -sign * f64::INFINITY };
            if new[bound].as_f64().is_some_and(|limit| sign * limit > sign * old[bound].as_f64().unwrap_or(no_bound)) {
                found.push((format!("gets the tighter {bound} {}", new[bound]), true));
            }
        }
    }
    if new["pattern"].is_string() && new["pattern"] != old["pattern"] {
        found.push(("gets a new pattern".to_owned(), old["pattern"].is_null()));
    }
    if old["nullable"] == true && new["nullable"] != true && new["type"].is_string() {
        found.push(("may no longer be null".to_owned(), false));
    }
    let is_known =
        |rule: &Json| items(&old["x-kubernetes-validations"]).iter().any(|known| known["rule"] == rule["rule"]);
    if !items(&new["x-kubernetes-validations"]).iter().all(is_known) {
        found.push(("gets a new validation rule".to_owned(), false));
    }
    found
}
