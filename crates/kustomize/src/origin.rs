//! The annotations that say where an object came from and what changed it, which `buildMetadata` asks for.

use crate::error::Unlocated;
use crate::files::append;
use crate::node::Node;
use crate::node::write::{Comments, yaml};
use crate::object::Object;
use crate::remote::RemoteBase;

pub const ORIGIN: &str = "config.kubernetes.io/origin";
pub const TRANSFORMATIONS: &str = "alpha.config.kubernetes.io/transformations";

/// A file or a folder, from the folder that is built or from the root of a repository.
#[derive(Clone, Default)]
pub struct Origin {
    path: String,
    repository: String,
    reference: String,
}

/// A generator or a transformer, as the annotations describe it.
#[derive(Clone)]
pub struct Author(Node);

impl Origin {
    pub fn append(&self, path: &str) -> Self {
        match RemoteBase::parse(path) {
            Some(RemoteBase { repository, folder }) => {
                Self { path: folder, repository: repository.url, reference: repository.reference }
            }
            None => Self { path: append(&self.path, path), ..self.clone() },
        }
    }

    pub fn annotation(&self) -> String {
        text_of(&strings(&[("path", &self.path), ("repo", &self.repository), ("ref", &self.reference)]))
    }

    /// The plugin that a field of the kustomization in this file stands for.
    pub fn built_in(&self, kind: &str) -> Author {
        self.author(strings(&[("apiVersion", "builtin"), ("kind", kind)]))
    }

    fn author(&self, plugin: Node) -> Author {
        let mut node = strings(&[("repo", &self.repository), ("ref", &self.reference), ("configuredIn", &self.path)]);
        if let Node::Map(map) = &mut node {
            map.entries.push(crate::node::Entry::new("configuredBy", plugin));
        }
        Author(node)
    }
}

impl Author {
    /// The plugin that an object configures, if that object's origin is recorded.
    pub fn of_plugin(settings: &Object) -> Option<Self> {
        let written = opwright_yaml::to_json(settings.annotation(ORIGIN)?).ok()?;
        let [path, repository, reference] =
            ["path", "repo", "ref"].map(|key| opwright_manifest::text(&written[key]).to_owned());
        let (id, api_version) = (settings.id(), settings.gvk.api_version());
        let plugin =
            strings(&[("apiVersion", &api_version), ("kind", id.kind), ("name", id.name), ("namespace", id.namespace)]);
        Some(Origin { path, repository, reference }.author(plugin))
    }

    /// Names this as the origin of an object that has none, and otherwise as one more transformer.
    pub fn sign(&self, object: &mut Object) -> Unlocated {
        object.edit_strings("annotations", |annotations| {
            if annotations.contains_key(ORIGIN) {
                let item = Node::List(crate::node::List { items: vec![self.0.clone()], is_flow: false });
                annotations.entry(TRANSFORMATIONS.to_owned()).or_default().push_str(&text_of(&item));
            } else {
                annotations.insert(ORIGIN.to_owned(), text_of(&self.0));
            }
        })
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }
}

fn strings(fields: &[(&str, &str)]) -> Node {
    Node::map_of(
        fields
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| (*key, Node::from_json((*value).into()))),
    )
}

fn text_of(node: &Node) -> String {
    yaml(node, &Comments::default()) + "\n"
}
