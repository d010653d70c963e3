//! A custom resource, with its conditions and its release.

use std::ops::Deref;

use serde_json::{Value as Json, json};

use super::{Object, eventually, text};

pub struct Resource {
    pub(super) object: Object,
    pub(super) namespace: String,
}

impl Deref for Resource {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

impl Resource {
    /// Merges `spec` into the spec.
    #[track_caller]
    pub fn set(&self, spec: Json) {
        self.patch(json!({"spec": spec}));
    }

    /// Merges `spec` into the spec, and waits until the result is ready.
    #[track_caller]
    pub fn upgrade(&self, spec: Json) {
        self.set(spec);
        self.wait_ready();
    }

    #[track_caller]
    pub fn uninstall(&self) {
        self.delete();
        self.wait_gone();
    }

    /// Null removes the annotation.
    #[track_caller]
    pub fn annotate(&self, key: &str, value: impl Into<Json>) {
        self.patch(json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    /// Null if there is none of that type.
    #[track_caller]
    pub fn condition(&self, kind: &str) -> Json {
        condition(&self.read(), kind).clone()
    }

    /// Waits for a condition that describes the current spec and mentions all of `parts` in its reason or message.
    #[track_caller]
    pub fn wait_condition(&self, kind: &str, status: bool, parts: &[&str]) -> Json {
        let status = if status { "True" } else { "False" };
        let resource = self.wait(&format!("to be {kind}={status}, mentioning {parts:?}"), |resource| {
            let found = condition(resource, kind);
            let said = [&found["reason"], &found["message"]].map(|field| field.as_str().unwrap_or_default()).join(": ");
            found["status"] == status
                && found["observedGeneration"] == resource["metadata"]["generation"]
                && parts.iter().all(|part| said.contains(part))
        });
        condition(&resource, kind).clone()
    }

    #[track_caller]
    pub fn wait_ready(&self) {
        self.wait_condition("Ready", true, &[]);
    }

    /// Waits until a condition is absent or false.
    #[track_caller]
    pub fn wait_cleared(&self, kind: &str) {
        self.wait(&format!("not to be {kind}"), |resource| condition(resource, kind)["status"] != "True");
    }

    /// The Secret that holds one revision of the release.
    pub fn record(&self, revision: u32) -> Object {
        Object::built_in("Secret", &self.namespace, &format!("sh.helm.release.v1.{}.v{revision}", self.name))
    }

    /// The release's revisions in order, such as `["1 superseded", "2 deployed"]`.
    pub fn history(&self) -> Vec<String> {
        let mut records = self.record(1).siblings(&format!("owner=helm,name={}", self.name));
        records.sort_by_key(|record| text(&record["metadata"]["labels"]["version"]).parse::<u32>().unwrap());
        let labels = records.iter().map(|record| &record["metadata"]["labels"]);
        labels.map(|labels| format!("{} {}", text(&labels["version"]), text(&labels["status"]))).collect()
    }

    #[track_caller]
    pub fn wait_history(&self, expected: &[&str]) {
        eventually(&format!("the history {expected:?}"), || {
            let history = self.history();
            if history == expected { Ok(()) } else { Err(format!("{history:?}")) }
        });
    }
}

pub fn condition<'a>(resource: &'a Json, kind: &str) -> &'a Json {
    let conditions = resource["status"]["conditions"].as_array();
    conditions.and_then(|all| all.iter().find(|condition| condition["type"] == kind)).unwrap_or_default()
}
