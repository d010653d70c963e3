//! From a build to the objects as they are sent: labelled, shaped and in order. No I/O.

use std::collections::HashSet;

use opwright_apply::{Desired, Directives, KUSTOMIZATION_LABELS, set_metadata};
use opwright_cluster::{Catalog, Name};
use opwright_manifest::{Fingerprint, ObjectId, Shape, Write, split_api_version, text};
use serde_json::Value as Json;

use super::inventory::Listed;
use super::order::place_of;
use super::spec::Spec;

pub struct Plan {
    pub objects: Vec<Desired>,
    pub outline: Outline,
}

/// What is remembered of a plan beside the entries of its objects.
#[derive(Default)]
pub struct Outline {
    /// The inventory that it comes to, with the objects that ask to be ignored.
    pub listed: Vec<Listed>,
    /// Their objects are left out, since nothing tells yet whether they have a namespace.
    pub unknown_kinds: Vec<UnknownKind>,
    pub notices: Vec<String>,
}

#[derive(Clone)]
pub struct UnknownKind {
    /// The first object of the kind.
    pub object: ObjectId,
    pub api_version: String,
    /// Its CRD is among the objects.
    pub is_defined: bool,
}

pub fn plan(built: Vec<Json>, (spec, own): (&Spec, &Name), catalog: &Catalog, shape: &Shape) -> Result<Plan, String> {
    let (mut objects, mut outline, mut met) = (Vec::new(), Outline::default(), HashSet::new());
    let crds = built.iter().filter(|object| ObjectId::of(object).is_crd()).map(|crd| &crd["spec"]);
    let defined: HashSet<_> =
        crds.map(|it| (text(&it["group"]).to_owned(), text(&it["names"]["kind"]).to_owned())).collect();
    for json in built.into_iter().filter(|json| !ObjectId::of(json).is("kustomize.config.k8s.io", "Kustomization")) {
        let object = desired(json, spec, catalog)?;
        let id = object.id();
        if !met.insert(id.clone()) {
            return Err(format!("{id} is in the build twice"));
        }
        match catalog.preferred(&id.group, &id.kind) {
            Some(resource) if resource.namespaced && id.namespace.is_empty() && !object.directives.is_ignored => {
                return Err(format!("{id} names no namespace; give it one, or set spec.targetNamespace"));
            }
            None if !object.directives.is_ignored => {
                if !outline.unknown_kinds.iter().any(|known| known.object.is(&id.group, &id.kind)) {
                    let is_defined = defined.contains(&(id.group.clone(), id.kind.clone()));
                    let api_version = object.api_version().to_owned();
                    outline.unknown_kinds.push(UnknownKind { object: id.clone(), api_version, is_defined });
                }
            }
            _ => objects.push(object),
        }
    }
    objects.sort_by_cached_key(|object| place_of(object.id()));
    outline.listed = objects.iter().map(|it| Listed::new(it.id(), split_api_version(it.api_version()).1)).collect();
    objects.retain(|object| !object.directives.is_ignored);

    let mut shaped: Vec<Json> = objects.iter_mut().map(|object| object.json.take()).collect();
    outline.notices = shape.apply(&mut shaped).map_err(|error| error.to_string())?;
    for (object, mut json) in objects.iter_mut().zip(shaped) {
        for (key, value) in KUSTOMIZATION_LABELS.into_iter().zip([&own.namespace, &own.name]) {
            set_metadata(&mut json, "labels", key, value);
        }
        object.ignored_paths = spec.ignore.paths_of(&json);
        object.entry.body = Fingerprint::of(&(&json, &object.ignored_paths));
        object.json = json;
    }
    Ok(Plan { objects, outline })
}

fn desired(json: Json, spec: &Spec, catalog: &Catalog) -> Result<Desired, String> {
    let mut object = Desired::new(json, "", catalog).map_err(|invalid| format!("the build has {invalid}"))?;
    let (id, json) = (&object.entry.id, &mut object.json);
    if id.is("", "Secret") && json.get("sops").is_some() && !super::decrypt::is_disabled(json) {
        return Err(format!("{id} is SOPS encrypted; set spec.decryption to have it decrypted"));
    }
    json.as_object_mut().into_iter().for_each(|fields| drop(fields.remove("status")));
    spec.common_metadata.add_to(json);
    object.directives = Directives::of(json);
    object.entry.keep |= object.directives.is_kept;
    object.entry.write = if object.directives.is_created_only { Write::Once } else { Write::Fields };
    Ok(object)
}
