//! What Flux does to a chart's output before it is stored: Kustomize's patches and images, then labels.

use opwright_chart::Rendered;
use opwright_cluster::Name;
use opwright_manifest::{ObjectId, PatchType, is_built_in, objects_of};
use serde_json::Value as Json;

use super::selection::Selection;
use super::spec::{Image, Kustomize, Spec};

/// An object, null once a patch has deleted it, with the file or hook that it came from.
struct Document {
    object: Json,
    origin: Origin,
}

enum Origin {
    File(String),
    Hook(usize),
}

pub fn post_render(spec: &Spec, own: &Name, rendered: &mut Rendered) -> Result<(), String> {
    let read = |path: &str, text: &str| objects_of(text).map_err(|error| format!("{path}: {}", error.cause()));
    let mut documents = Vec::new();
    for source in std::mem::take(&mut rendered.sources) {
        let objects = read(&source.path, &rendered.manifest[source.range])?;
        documents
            .extend(objects.into_iter().map(|object| Document { object, origin: Origin::File(source.path.clone()) }));
    }
    for (index, hook) in rendered.hooks.iter_mut().enumerate().filter(|_| spec.post_render_strategy != "nohooks") {
        let objects = read(&hook.path, &std::mem::take(&mut hook.manifest))?;
        documents.extend(objects.into_iter().map(|object| Document { object, origin: Origin::Hook(index) }));
    }
    documents.retain(|document| document.object.is_object());

    for (index, renderer) in spec.post_renderers.iter().enumerate() {
        kustomize(&renderer.kustomize, &mut documents)
            .map_err(|cause| format!("spec.postRenderers[{index}].kustomize.{cause}"))?;
    }
    rendered.manifest.clear();
    for Document { mut object, origin } in documents {
        for common in spec.common_metadata.iter() {
            add(&mut object, "labels", &common.labels);
            add(&mut object, "annotations", &common.annotations);
        }
        let yaml = with_origin(object, own);
        match origin {
            Origin::File(path) => rendered.manifest += &format!("---\n# Source: {path}\n{yaml}"),
            Origin::Hook(index) => rendered.hooks[index].manifest += &format!("---\n{yaml}"),
        }
    }
    rendered.hooks.retain(|hook| !hook.manifest.is_empty());
    for hook in &mut rendered.hooks {
        hook.manifest = hook.manifest.trim_start_matches("---\n").to_owned();
    }
    for file in &mut rendered.crds {
        let crds = read(&file.path, &file.text)?.into_iter().filter(Json::is_object);
        file.text = crds.map(|crd| format!("---\n{}", with_origin(crd, own))).collect();
    }
    Ok(())
}

fn with_origin(mut object: Json, own: &Name) -> String {
    add(
        &mut object,
        "labels",
        [("helm.toolkit.fluxcd.io/name", &own.name), ("helm.toolkit.fluxcd.io/namespace", &own.namespace)],
    );
    opwright_yaml::from_json(&object)
}

/// Metadata that is not a map is left for the API server to refuse.
fn add<'a>(object: &mut Json, section: &str, entries: impl IntoIterator<Item = (impl AsRef<str>, &'a String)>) {
    for (key, value) in entries {
        if object["metadata"].is_object()
            && matches!(object["metadata"].get(section), None | Some(Json::Null | Json::Object(_)))
        {
            object["metadata"][section][key.as_ref()] = value.as_str().into();
        }
    }
}

fn kustomize(kustomize: &Kustomize, documents: &mut Vec<Document>) -> Result<(), String> {
    for (index, patch) in kustomize.patches_strategic_merge.iter().enumerate() {
        apply(patch, None, documents).map_err(|cause| format!("patchesStrategicMerge[{index}]: {cause}"))?;
    }
    for (field, patches) in [("patches", &kustomize.patches), ("patchesJson6902", &kustomize.patches_json6902)] {
        for (index, patch) in patches.iter().enumerate() {
            let fault = |cause: String| format!("{field}[{index}]: {cause}");
            let bodies = match &patch.patch {
                // The line itself is not shown: a patch may set a password.
                Json::String(text) => opwright_yaml::documents_to_json(text)
                    .map_err(|error| fault(format!("line {}: {}", error.line(), error.cause())))?,
                operations => vec![operations.clone()],
            };
            for body in bodies.iter().filter(|body| !body.is_null()) {
                apply(body, patch.target.as_ref(), documents).map_err(fault)?;
            }
        }
    }
    for image in &kustomize.images {
        documents.iter_mut().for_each(|document| replace_images(&mut document.object, image));
    }
    Ok(())
}

fn apply(patch: &Json, target: Option<&Selection>, documents: &mut Vec<Document>) -> Result<(), String> {
    if patch.is_array() && target.is_none() {
        return Err("a list of operations needs a target".into());
    }
    let (named, mut is_used) = (ObjectId::of(patch), false);
    // These say which object is meant, or with a target nothing at all.
    let mut change = patch.clone();
    if let Json::Object(fields) = &mut change {
        fields.retain(|key, _| key != "apiVersion" && key != "kind");
        let metadata = fields.get_mut("metadata").and_then(Json::as_object_mut);
        metadata.into_iter().for_each(|metadata| metadata.retain(|key, _| key != "name" && key != "namespace"));
    }
    for Document { object, .. } in documents.iter_mut() {
        let id = ObjectId::of(object);
        let is_named = named.is(&id.group, &id.kind)
            && named.name == id.name
            && (named.namespace == id.namespace || named.namespace.is_empty() || id.namespace.is_empty());
        if !target.map_or(Ok(is_named), |target| target.matches(object))? {
            continue;
        }
        is_used = true;
        let kind = match &change {
            Json::Array(_) => PatchType::Json,
            _ if change["$patch"] == "delete" => {
                *object = Json::Null;
                continue;
            }
            // Kustomize knows the merge keys of Kubernetes' own kinds only.
            _ if is_built_in(&id.group) => PatchType::Strategic,
            _ => PatchType::Merge,
        };
        kind.apply(object, &change).map_err(|cause| format!("cannot patch {id}: {cause}"))?;
    }
    documents.retain(|document| document.object.is_object());
    if is_used || target.is_some() { Ok(()) } else { Err(format!("the chart renders no {named}")) }
}

fn replace_images(value: &mut Json, image: &Image) {
    match value {
        Json::Array(members) => members.iter_mut().for_each(|member| replace_images(member, image)),
        Json::Object(fields) => {
            for (key, field) in fields {
                let containers = field.as_array_mut().filter(|_| key == "containers" || key == "initContainers");
                for written in containers.into_iter().flatten().filter_map(|container| container.get_mut("image")) {
                    if let Some(replaced) = written.as_str().and_then(|written| image.replacement_for(written)) {
                        *written = replaced.into();
                    }
                }
                replace_images(field, image);
            }
        }
        _ => {}
    }
}

impl Image {
    fn replacement_for(&self, written: &str) -> Option<String> {
        let version = written.strip_prefix(&self.name)?;
        // After a colon may come a registry's port, rather than a tag.
        if !(version.is_empty() || version.starts_with([':', '@'])) || version.contains('/') {
            return None;
        }
        let name = if self.new_name.is_empty() { &self.name } else { &self.new_name };
        Some(match (self.new_tag.as_str(), self.digest.as_str()) {
            ("", "") => format!("{name}{version}"),
            (tag, "") => format!("{name}:{tag}"),
            ("", digest) => format!("{name}@{digest}"),
            (tag, digest) => format!("{name}:{tag}@{digest}"),
        })
    }
}
