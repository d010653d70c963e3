//! One object of a build, with the names that it has had.

use std::collections::BTreeMap;

use crate::context::Context;
use crate::error::{Location, Unlocated};
use crate::id::{Gvk, Id};
use crate::node::{Link, Node, Shape};

pub const NEEDS_HASH: &str = "internal.config.kubernetes.io/needsHashSuffix";
pub const BEHAVIOR: &str = "internal.config.kubernetes.io/generatorBehavior";
pub const ALLOW_NAME_CHANGE: &str = "internal.config.kubernetes.io/allowNameChange";
pub const ALLOW_KIND_CHANGE: &str = "internal.config.kubernetes.io/allowKindChange";
pub const ENABLED: &str = "enabled";

/// Kustomize keeps an object's history in annotations, and builds depend on it: a JSON patch can add an annotation
/// to an object that had none, and a patch that replaces them all erases the history. This one stands in for them.
const HAS_HISTORY: &str = "internal.config.kubernetes.io/previousNames";

pub type Strings = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Object {
    pub node: Node,
    pub location: Location,
    pub history: History,
    /// The vars that take their value from it.
    pub vars: Vec<String>,
    /// The identity as of the last [`Object::refresh`].
    pub gvk: Gvk,
    name: String,
    namespace: String,
    is_cluster_scoped: bool,
    links: u32,
}

#[derive(Clone, Default)]
pub struct History {
    former: Vec<Former>,
    pub prefixes: Vec<String>,
    pub suffixes: Vec<String>,
}

#[derive(Clone, PartialEq)]
struct Former {
    kind: String,
    name: String,
    namespace: String,
}

/// Whether Kustomize removes an annotation from its output.
pub fn is_build_annotation(key: &str) -> bool {
    const INTERNAL: [&str; 16] = [
        "previousKinds",
        "previousNames",
        "previousNamespaces",
        "prefixes",
        "suffixes",
        "allowNameChange",
        "allowKindChange",
        "refBy",
        "generatorBehavior",
        "needsHashSuffix",
        "path",
        "index",
        "seqindent",
        "id",
        "annotations-migration-resource-id",
        "helm-generated",
    ];
    key.strip_prefix("internal.config.kubernetes.io/").is_some_and(|name| INTERNAL.contains(&name))
        || matches!(key, "config.kubernetes.io/path" | "config.kubernetes.io/index" | "config.k8s.io/id")
}

impl Object {
    pub fn new(node: Node, location: Location, context: &Context) -> Unlocated<Self> {
        context.budget.grow(node.size())?;
        let (history, vars, gvk, name, namespace) = Default::default();
        let mut object =
            Self { node, location, history, vars, gvk, name, namespace, is_cluster_scoped: false, links: 0 };
        object.refresh(context);
        Ok(object)
    }

    /// Reads the identity from the node again, and says whether it has changed.
    pub fn refresh(&mut self, context: &Context) -> bool {
        if self.annotation(HAS_HISTORY).is_none() {
            self.history = History::default();
        }
        let text = |key| self.node.get(key).map_or("", Node::text);
        let metadata = |key| self.node.get("metadata").map_or("", |metadata| metadata.text_of(key));
        let (api_version, kind, name, namespace) =
            (text("apiVersion"), text("kind"), metadata("name"), metadata("namespace"));
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let Id { group: old_group, version: old_version, kind: old_kind, .. } = self.id();
        if (group, version, kind, name, namespace) == (old_group, old_version, old_kind, &self.name, &self.namespace) {
            return false;
        }
        self.is_cluster_scoped = context.is_cluster_scoped(api_version, kind);
        (self.gvk, self.name, self.namespace) = (Gvk::new(group, version, kind), name.to_owned(), namespace.to_owned());
        true
    }

    pub fn id(&self) -> Id<'_> {
        Id { is_cluster_scoped: self.is_cluster_scoped, ..self.gvk.named(&self.name, &self.namespace) }
    }

    /// From the oldest on.
    pub fn former_ids(&self) -> impl Iterator<Item = Id<'_>> {
        self.history
            .former
            .iter()
            .map(|former| Id { kind: &former.kind, ..self.gvk.named(&former.name, &former.namespace) })
    }

    pub fn all_ids(&self) -> impl Iterator<Item = Id<'_>> {
        self.former_ids().chain([self.id()])
    }

    pub fn original_id(&self) -> Id<'_> {
        self.former_ids().next().unwrap_or(self.id())
    }

    /// Notes the present identity, by which patches and references will still find the object.
    pub fn remember_id(&mut self) -> Unlocated {
        let id = self.id();
        let former = Former { kind: id.kind.into(), name: id.name.into(), namespace: id.effective_namespace().into() };
        if self.history.former.last() != Some(&former) {
            self.history.former.push(former);
        }
        self.annotate(HAS_HISTORY, ENABLED)
    }

    pub fn new_link(&mut self) -> Link {
        self.links += 1;
        Link::new(self.links)
    }

    pub fn sync_links(&mut self, context: &Context) -> Unlocated {
        if self.links > 0 {
            context.budget.work(self.node.size() / 4)?;
            self.node.sync_links();
        }
        Ok(())
    }

    /// A label or an annotation.
    pub fn metadata_entry(&self, section: &str, key: &str) -> Option<&str> {
        self.node.get("metadata")?.get(section)?.get(key).map(Node::text)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata_entry("annotations", key)
    }

    pub fn annotate(&mut self, key: &str, value: &str) -> Unlocated {
        let Some(metadata) = self.node.get_or_add("metadata", Shape::Map)? else { return Ok(()) };
        let Some(annotations) = metadata.get_or_add("annotations", Shape::Map)? else { return Ok(()) };
        if annotations.items().is_empty() && annotations.entries().is_empty() {
            *annotations = Node::empty(Shape::Map);
        }
        annotations.set(key, Node::string(value)).map_err(|cause| format!("metadata.annotations: {cause}"))
    }

    /// The labels or the annotations, each as the text that it was written with.
    pub fn strings(&self, section: &str) -> Strings {
        let entries =
            self.node.get("metadata").and_then(|metadata| metadata.get(section)).map_or(&[][..], Node::entries);
        entries.iter().map(|entry| (entry.key.clone(), entry.value.text().to_owned())).collect()
    }

    /// Replaces the labels or the annotations. With none, the section goes.
    pub fn set_strings(&mut self, section: &str, strings: Strings) -> Unlocated {
        let Some(metadata) = self.node.get_or_add("metadata", Shape::Map)? else { return Ok(()) };
        metadata.expect(Shape::Map).map_err(|cause| format!("metadata: {cause}"))?;
        metadata.remove(section);
        if strings.is_empty() {
            return Ok(());
        }
        metadata.set(section, Node::map_of(strings.iter().map(|(key, value)| (key.as_str(), Node::string(value)))))
    }

    /// Rewrites the labels or the annotations, which also turns each into a string.
    pub fn edit_strings(&mut self, section: &str, edit: impl FnOnce(&mut Strings)) -> Unlocated {
        let mut strings = self.strings(section);
        edit(&mut strings);
        self.set_strings(section, strings)
    }

    pub fn set_name(&mut self, name: &str) -> Unlocated {
        self.node
            .get_or_add("metadata", Shape::Map)?
            .map_or(Ok(()), |metadata| metadata.set("name", Node::untagged(name)))
    }

    pub fn set_namespace(&mut self, namespace: &str) -> Unlocated {
        match self.node.get_mut("metadata") {
            Some(metadata) if namespace.is_empty() => _ = metadata.remove("namespace"),
            Some(metadata) => metadata.set("namespace", Node::untagged(namespace))?,
            None => {}
        }
        Ok(())
    }

    /// A message about this object.
    pub fn fault(&self, cause: impl std::fmt::Display) -> String {
        format!("{} ({}): {cause}", self.id(), self.location)
    }
}
