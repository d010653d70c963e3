//! Changes to a CRD that would refuse or lose the objects that a cluster already stores.

use serde_json::Value as Json;

use super::{Version, keeps_unknown, member, properties, prunes, required, versions};
use crate::{items, listed, text};

const LOWER_BOUNDS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];

/// One way in which a new CRD may harm the objects of the old one.
#[derive(Debug)]
pub struct BreakingChange<'a> {
    pub location: Location<'a>,
    /// Names the CRD, the field and the harm.
    pub message: String,
    /// What the CRD's author can do instead.
    pub help: &'static str,
    /// False where the harm depends on the data, or touches only a status.
    pub is_certain: bool,
    /// The schema would prune stored fields outside the status.
    is_loss: bool,
}

/// A place in the new CRD.
#[derive(Debug)]
pub enum Location<'a> {
    /// The dotted path of a field of the CRD itself.
    Field(&'static str),
    /// The keys that lead to a field in a version's schema. `*` is any item or member.
    Schema { version: &'a str, keys: Vec<&'a str> },
}

/// What could be refused or lost if `new` took the place of `old`. A live CRD's `storedVersions` count as stored.
pub fn breaking_changes<'a>(old: &'a Json, new: &'a Json) -> Vec<BreakingChange<'a>> {
    let mut comparison = Comparison { old, new, name: text(&new["metadata"]["name"]), found: Vec::new() };
    comparison.identity();
    comparison.versions();
    comparison.storage();
    comparison.found
}

/// Tells of what the API server would prune from objects of one version of a CRD, were they stored in another.
pub fn losses(crd: &Json, from: &str, to: &str) -> Vec<String> {
    let mut comparison = Comparison { old: crd, new: crd, name: text(&crd["metadata"]["name"]), found: Vec::new() };
    let named = |name: &str| versions(crd).into_iter().find(|version| version.name == name);
    if let Some((before, after)) = named(from).zip(named(to)) {
        comparison.schemas(&before, &after, format!("{to} as against {from}"));
    }
    comparison.found.into_iter().filter(|change| change.is_loss).map(|change| change.message).collect()
}

struct Comparison<'a> {
    old: &'a Json,
    new: &'a Json,
    name: &'a str,
    found: Vec<BreakingChange<'a>>,
}

impl<'a> Comparison<'a> {
    fn add(&mut self, field: &'static str, message: String, help: &'static str, is_certain: bool) {
        self.found.push(BreakingChange { location: Location::Field(field), message, help, is_certain, is_loss: false });
    }

    fn identity(&mut self) {
        let (old, new, name) = (&self.old["spec"], &self.new["spec"], self.name);
        if (old["scope"] == "Cluster") != (new["scope"] == "Cluster") {
            let message = format!("the scope of {name} changes, which Kubernetes refuses");
            self.add("spec.scope", message, "keep the scope, or make a new CRD", true);
        }
        if old["names"]["kind"] != new["names"]["kind"] {
            let message = format!("the kind of {name} changes, which Kubernetes refuses");
            self.add("spec.names.kind", message, "keep the kind, or make a new CRD", true);
        }
    }

    fn versions(&mut self) {
        let once_stored = items(&self.old["status"]["storedVersions"]);
        let new_versions = versions(self.new);
        for before in versions(self.old) {
            let is_stored = before.is_stored || once_stored.iter().any(|name| name == before.name);
            let subject = format!("version {} of {}", before.name, self.name);
            match new_versions.iter().find(|after| after.name == before.name) {
                None if is_stored => {
                    let message = format!("{subject} is dropped, although objects are stored in it");
                    let help = "keep the version for a release that stores a newer one, in which the operator rewrites every object";
                    self.add("spec.versions", message, help, true);
                }
                Some(after) if after.is_served || !before.is_served => self.schemas(&before, after, subject),
                _ if before.is_served => {
                    let help = "clients and manifests that use it will fail, so deprecate it for a release first";
                    self.add("spec.versions", format!("{subject} is no longer served"), help, false);
                }
                _ => {}
            }
        }
    }

    /// Without a webhook, an object is stored in a new version by pruning it to that version's schema.
    fn storage(&mut self) {
        let stored = |crd| versions(crd).into_iter().find(|version| version.is_stored);
        let Some((before, after)) = stored(self.old).zip(stored(self.new)) else { return };
        let [old, new] = [self.old, self.new].map(|crd| crd["spec"]["conversion"]["strategy"].as_str());
        if old == Some("Webhook") && new == Some("None") {
            let message = format!("{} loses its conversion webhook, so fields that it converts may be lost", self.name);
            self.add("spec.conversion", message, "keep the webhook", false);
        }
        // Kustomize often adds the webhook, so the old CRD's counts unless the new one says otherwise.
        if before.name != after.name && new.or(old) != Some("Webhook") {
            let subject = format!("{}, now stored as {} and not as {}", self.name, after.name, before.name);
            self.schemas(&before, &after, subject);
        }
    }

    fn schemas(&mut self, before: &Version<'a>, after: &Version<'a>, subject: String) {
        let (version, prunes) = (after.name, prunes(self.new));
        let mut walk = SchemaWalk { version, subject, prunes, keys: Vec::new(), found: &mut self.found };
        walk.compare(before.schema, after.schema);
    }
}

/// A walk through the old and new schema of one version.
struct SchemaWalk<'a, 'f> {
    version: &'a str,
    subject: String,
    prunes: bool,
    keys: Vec<&'a str>,
    found: &'f mut Vec<BreakingChange<'a>>,
}

impl<'a> SchemaWalk<'a, '_> {
    /// A status is the operator's to rewrite, so harm to one is never certain.
    fn tell(&mut self, key: Option<&'a str>, what: &str, help: &'static str, is_certain: bool) {
        let keys: Vec<_> = self.keys.iter().copied().chain(key).collect();
        let field = if keys.is_empty() { "the object".to_owned() } else { keys.join(".") };
        self.found.push(BreakingChange {
            message: format!("in {}, {field} {what}", self.subject),
            help,
            is_certain: is_certain && keys.first() != Some(&"status"),
            is_loss: false,
            location: Location::Schema { version: self.version, keys },
        });
    }

    fn tell_of_loss(&mut self, key: Option<&'a str>, what: &str, help: &'static str, is_certain: bool) {
        self.tell(key, what, help, is_certain);
        let is_status = self.keys.first().copied().or(key) == Some("status");
        self.found.last_mut().into_iter().for_each(|change| change.is_loss = !is_status);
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
            self.tell_of_loss(None, "no longer keeps unknown fields, so stored ones would be lost", NEW_VERSION, true);
        }
        for (key, before) in properties(old) {
            match member(new, key) {
                Some(after) => self.descend(key, before, after),
                None if drops_unknown && !self.is_standard(key) => {
                    self.tell_of_loss(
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
                self.tell_of_loss(Some(key), what, "let it keep unknown fields", false);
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
