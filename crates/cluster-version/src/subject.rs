//! The ClusterVersion, as a pass reads it.

use opwright_apply::RECREATE;
use opwright_cluster::{Name, Summarizer, Waker};
use opwright_engine::Conditions;
use opwright_manifest::{ObjectId, text};
use serde::Deserialize;
use serde_json::{Value as Json, json};

/// Names the namespace of the inventory, so that a command or a moved operator finds it.
pub const HOME: &str = "opwright.dev/inventory-namespace";

pub type Subject = opwright_engine::Subject<Content>;

#[derive(PartialEq)]
pub struct Content {
    pub home: Option<String>,
    /// An object that cannot be changed in place may be deleted and created anew.
    pub may_recreate: bool,
    pub spec: Result<Spec, String>,
    pub status: Json,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
    pub channel: String,
    pub upstream: String,
    pub desired_update: DesiredUpdate,
    pub capabilities: WantedCapabilities,
    pub signature_stores: Vec<Json>,
    overrides: Vec<Override>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct DesiredUpdate {
    pub version: String,
    pub image: String,
    pub force: bool,
    pub architecture: String,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WantedCapabilities {
    pub baseline_capability_set: String,
    pub additional_enabled_capabilities: Vec<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Override {
    group: String,
    kind: String,
    namespace: String,
    name: String,
    unmanaged: bool,
}

impl Content {
    pub fn of(object: &Json) -> Self {
        let metadata = &object["metadata"];
        let spec = Option::deserialize(&object["spec"]).map_err(|error| format!("cannot read the spec: {error}"));
        Self {
            home: metadata["annotations"][HOME].as_str().map(str::to_owned),
            may_recreate: text(&metadata["annotations"][RECREATE]).trim().eq_ignore_ascii_case("true"),
            spec: spec.map(Option::unwrap_or_default),
            status: object["status"].clone(),
        }
    }

    /// Null if there is none.
    pub fn condition(&self, kind: &str) -> &Json {
        let conditions = opwright_manifest::items(&self.status["conditions"]);
        conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Json::Null)
    }
}

impl opwright_engine::Content for Content {
    fn conditions(&self) -> Conditions {
        Conditions::of(&json!({"status": {"conditions": self.status["conditions"]}}))
    }
}

impl Spec {
    pub fn is_unmanaged(&self, id: &ObjectId) -> bool {
        self.overrides.iter().any(|each| {
            let is_there = id.namespace.is_empty() || id.namespace == each.namespace;
            each.unmanaged && id.is(&each.group, &each.kind) && id.name == each.name && is_there
        })
    }

    pub fn has_unmanaged(&self) -> bool {
        self.overrides.iter().any(|each| each.unmanaged)
    }

    /// An absent ID is no fault: nothing here uses it.
    pub fn has_bad_id(&self) -> bool {
        let fits = |(shape, letter): (u8, u8)| match shape {
            b'x' => letter.is_ascii_hexdigit(),
            b'y' => b"89abAB".contains(&letter),
            _ => letter == shape,
        };
        let (shape, id) = ("xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx", &self.cluster_id);
        !id.is_empty() && (id.len() != shape.len() || !shape.bytes().zip(id.bytes()).all(fits))
    }
}

/// Keeps what `of` makes of each object, and asks for a pass when that changes.
pub struct Waking<T> {
    pub of: fn(&Json) -> T,
    pub waker: Waker,
}

impl<T: PartialEq + Send + Sync + 'static> Summarizer for Waking<T> {
    type Summary = T;

    fn summarize(&self, object: &Json) -> T {
        (self.of)(object)
    }

    fn changed(&self, _: &Name, _: &T) {
        (self.waker)();
    }
}
