//! The finished objects: which are kept, in what order, and their YAML.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use opwright_yaml::{EmitError, Style};
use serde_json::Value as Json;

use crate::Options;
use crate::documents::check_identity;
use crate::error::{At, Error, Location, Result};
use crate::folder::Folder;
use crate::id::{FIRST_KINDS, LAST_KINDS, or};
use crate::kustomization::Kustomization;
use crate::limits::{MAX_BYTES, too_large};
use crate::object::{Object, is_build_annotation};
use crate::objects::Objects;
use crate::origin::{ORIGIN, TRANSFORMATIONS};
use crate::setting::Fields;
use crate::transform::Step;

/// The value of the label that `managedByLabel` adds.
const MANAGED_BY: &str = "kustomize-v5.8.1";

#[derive(Debug)]
pub struct Output {
    pub objects: Vec<Built>,
    /// Deprecated fields and unused vars.
    pub warnings: Vec<Error>,
    /// The first fault of an amended kustomization that Flux passes over and Kustomize does not.
    pub tolerated: Option<Error>,
}

#[derive(Clone, Debug)]
pub struct Built {
    pub object: Json,
    /// The document or the generator that it came from.
    pub location: Location,
    /// Whether Kustomize knows its kind to have no namespace.
    pub is_cluster_scoped: bool,
}

impl Output {
    /// What `kustomize build` prints.
    pub fn to_yaml(&self) -> Result<String> {
        let mut text = String::new();
        for (index, object) in self.objects.iter().enumerate() {
            text.push_str(if index > 0 { "---\n" } else { "" });
            text.push_str(&object.to_yaml_within(MAX_BYTES.saturating_sub(text.len()))?);
        }
        Ok(text)
    }

    /// The names of the files that `kustomize build` writes into a folder, one for each object.
    pub fn file_names(&self) -> Vec<String> {
        let namespaces: BTreeSet<_> = self.objects.iter().filter_map(Built::namespace).collect();
        let name_of = |built: &Built| {
            let [api_version, kind] = ["apiVersion", "kind"].map(|key| opwright_manifest::text(&built.object[key]));
            let name = &built.object["metadata"]["name"];
            let name = name.as_str().map_or_else(|| name.to_string(), str::to_owned);
            let parts =
                [built.namespace().filter(|_| namespaces.len() > 1).unwrap_or_default(), api_version, kind, &name];
            let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
            // A name with a slash must not lead out of the folder.
            format!("{}.yaml", parts.join("_").replace('/', "_").to_lowercase())
        };
        self.objects.iter().map(name_of).collect()
    }
}

impl Built {
    pub fn to_yaml(&self) -> Result<String> {
        self.to_yaml_within(MAX_BYTES)
    }

    /// Indentation can make the text far larger than the object.
    fn to_yaml_within(&self, bytes: usize) -> Result<String> {
        opwright_yaml::write(&self.object, Style::Kubernetes, bytes).map_err(|error| match error {
            EmitError::TooLong => self.location.error(too_large()),
            _ => self.location.error(error.to_string()),
        })
    }

    fn namespace(&self) -> Option<&str> {
        (!self.is_cluster_scoped).then(|| or(opwright_manifest::text(&self.object["metadata"]["namespace"]), "default"))
    }
}

#[derive(Clone)]
pub(crate) enum SortOptions {
    AsRead,
    ByKind { first: Vec<String>, last: Vec<String> },
}

impl SortOptions {
    fn legacy() -> Self {
        Self::ByKind { first: FIRST_KINDS.map(str::to_owned).into(), last: LAST_KINDS.map(str::to_owned).into() }
    }

    pub fn read(fields: &Fields<'_>) -> Result<Self> {
        let kinds = fields.get("legacySortOptions").optional_map(|kinds| {
            let list = |name| kinds.get(name).list(|kind| kind.text());
            Ok(Self::ByKind { first: list("orderFirst")?, last: list("orderLast")? })
        })?;
        match (fields.text("order")?.as_str(), kinds) {
            ("legacy", kinds) => Ok(kinds.unwrap_or_else(Self::legacy)),
            ("fifo", None) => Ok(Self::AsRead),
            ("fifo", Some(_)) => Err(fields.get("legacySortOptions").error("it needs the order legacy")),
            _ => Err(fields.get("order").error("expected fifo or legacy")),
        }
    }

    fn sort(&self, objects: &mut [Object]) {
        let Self::ByKind { first, last } = self else { return };
        objects.sort_by_cached_key(|object| {
            let (id, (place, kind)) = (object.id(), object.gvk.sort_key(first, last));
            // Kubernetes' own Namespace goes before custom kinds of that name.
            let is_core_namespace = id.kind == "Namespace" && id.group.is_empty();
            (place, Reverse(is_core_namespace && place != 0), kind, format!("{}|{}", or(id.namespace, "~X"), id.name))
        });
    }
}

pub(crate) fn finish(
    mut objects: Objects,
    top: &Kustomization,
    folder: &Folder<'_>,
    options: &Options<'_>,
) -> Result<Vec<Built>> {
    if options.adds_managed_by_label || top.asks_for("managedByLabel") {
        Step::label("app.kubernetes.io/managed-by", MANAGED_BY, &top.location).apply(&mut objects, folder)?;
    }
    let mut kept = Objects::default();
    for object in objects.into_vec() {
        check_identity(&object.node).at(&object.location)?;
        if object.annotation("config.kubernetes.io/local-config").is_none_or(|value| value == "false") {
            kept.push(object)?;
        }
    }
    let mut objects = kept.into_vec();
    top.sort_options
        .clone()
        .unwrap_or_else(|| if options.sorts { SortOptions::legacy() } else { SortOptions::AsRead })
        .sort(&mut objects);

    let is_internal = |key: &str| match key {
        ORIGIN => !top.asks_for("originAnnotations"),
        TRANSFORMATIONS => !top.asks_for("transformerAnnotations"),
        _ => is_build_annotation(key),
    };
    let build = |mut object: Object| {
        let (id, location, is_cluster_scoped) =
            (object.id().to_string(), object.location.clone(), object.id().is_cluster_scoped);
        let cleaned = object.edit_strings("annotations", |annotations| annotations.retain(|key, _| !is_internal(key)));
        let json =
            cleaned.and_then(|()| object.node.into_json()).map_err(|cause| location.error(format!("{id}: {cause}")))?;
        Ok(Built { object: json, location, is_cluster_scoped })
    };
    objects.into_iter().map(build).collect()
}
