//! One object of a payload.

use std::collections::BTreeMap;
use std::sync::Arc;

use opwright_manifest::{ObjectId, items, text};
use opwright_yaml::Node;
use serde_json::Value as Json;

use crate::GROUP;

const CREATE_ONLY: &str = "release.openshift.io/create-only";
const DELETE: &str = "release.openshift.io/delete";
const TRUST: &str = "release.openshift.io/verification-config-map";

pub struct Manifest {
    /// With its folder.
    pub file: Arc<str>,
    /// With the namespace as written.
    pub id: ObjectId,
    pub api_version: String,
    /// Those that OpenShift defines.
    pub annotations: BTreeMap<String, String>,
    /// As JSON text, which takes a fraction of the memory of a tree. It has no status.
    pub body: Box<str>,
    pub content: Content,
}

/// What matters of an object besides applying it.
pub enum Content {
    Plain,
    /// A CRD, with the group and kind that it defines.
    Definition {
        group: String,
        kind: String,
        is_namespaced: bool,
    },
    Expectation(Expectation),
}

/// What a ClusterOperator in a payload says of its component.
pub struct Expectation {
    /// Names and versions.
    pub versions: Vec<(String, String)>,
    pub related_objects: Json,
}

impl Manifest {
    /// Adds the objects of one file. No error quotes the file, which may hold a Secret.
    pub(super) fn read_all(file: &str, source: &str, all: &mut Vec<Self>) -> Result<(), String> {
        let documents = opwright_yaml::parse(source).map_err(|error| super::misread(file, &error))?;
        let (file, first) = (Arc::<str>::from(file), all.len());
        for node in documents.iter().flat_map(objects_in) {
            let at = |cause| format!("{file}:{}: {cause}", node.span.line(source));
            let manifest = Self::new(file.clone(), node.to_json()).map_err(at)?;
            if all[first..].iter().any(|earlier| earlier.id == manifest.id) {
                return Err(at(format!("{} stands twice in this file", manifest.id)));
            }
            if all.len() == super::MOST_OBJECTS {
                return Err(at(format!("a payload may have {} objects", super::MOST_OBJECTS)));
            }
            all.push(manifest);
        }
        Ok(())
    }

    fn new(file: Arc<str>, mut object: Json) -> Result<Self, String> {
        let (id, api_version) = (ObjectId::of(&object), text(&object["apiVersion"]).to_owned());
        let required = [("apiVersion", &api_version), ("kind", &id.kind), ("metadata.name", &id.name)];
        if let Some((field, _)) = required.iter().find(|(_, value)| value.is_empty()) {
            return Err(format!("expected a Kubernetes object, but `{field}` is missing or is not text"));
        }
        let metadata = &object["metadata"];
        if !metadata["namespace"].is_null() && !metadata["namespace"].is_string() {
            return Err(format!("the namespace of {id} must be text; put it in quotes"));
        }
        for section in ["labels", "annotations"] {
            if !metadata[section].is_null() && !metadata[section].is_object() {
                return Err(format!("the {section} of {id} must be a map"));
            }
            let mut entries = metadata[section].as_object().into_iter().flatten();
            if let Some((key, _)) = entries.find(|(_, value)| !value.is_string() && !value.is_null()) {
                return Err(format!("`{key}` among the {section} of {id} must be text; put it in quotes"));
            }
        }
        let annotated = metadata["annotations"].as_object().into_iter().flatten();
        let known = annotated.filter(|(key, _)| key.contains(".openshift.io/"));
        let annotations: BTreeMap<_, _> = known.map(|(key, value)| (key.clone(), text(value).to_owned())).collect();
        if annotations.get(DELETE).is_some_and(|value| value != "true") {
            return Err(format!("`{DELETE}` on {id} can only be \"true\""));
        }
        let status = object.as_object_mut().and_then(|fields| fields.remove("status")).unwrap_or_default();
        let content = if id.is_crd() {
            let spec = &object["spec"];
            let (group, kind) = (text(&spec["group"]).to_owned(), text(&spec["names"]["kind"]).to_owned());
            Content::Definition { group, kind, is_namespaced: spec["scope"] != "Cluster" }
        } else if id.is(GROUP, crate::OPERATOR_KIND) {
            object["spec"] = Json::Object(Default::default());
            Content::Expectation(Expectation::of(&status).ok_or_else(|| {
                format!("each of the versions of {id} needs a `name` and a `version`, as text; put them in quotes")
            })?)
        } else {
            Content::Plain
        };
        Ok(Self { file, id, api_version, annotations, body: object.to_string().into(), content })
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn is_create_only(&self) -> bool {
        self.annotation(CREATE_ONLY) == Some("true")
    }

    pub fn is_tombstone(&self) -> bool {
        self.annotations.contains_key(DELETE)
    }

    /// Whether it says whose signatures an update must have.
    pub fn configures_trust(&self) -> bool {
        self.id.is("", "ConfigMap") && self.annotations.contains_key(TRUST) && !self.is_tombstone()
    }
}

impl Expectation {
    fn of(status: &Json) -> Option<Self> {
        let version = |entry: &Json| Some((entry["name"].as_str()?.to_owned(), entry["version"].as_str()?.to_owned()));
        let versions = items(&status["versions"]).iter().map(version).collect::<Option<_>>()?;
        Some(Self { versions, related_objects: status["relatedObjects"].clone() })
    }
}

/// None for an empty document, and the items of a list.
fn objects_in(document: &Node) -> &[Node] {
    if document.is_null() || document.as_map().is_some_and(<[_]>::is_empty) {
        return &[];
    }
    let is_list = document.get("kind").and_then(Node::as_str).is_some_and(|kind| kind.ends_with("List"));
    let members = document.get("items").filter(|_| is_list).and_then(Node::as_list);
    members.unwrap_or(std::slice::from_ref(document))
}
