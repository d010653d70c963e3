//! What Flux does to a chart's output before it is stored: Kustomize's patches and images, then labels.

use opwright_chart::Rendered;
use opwright_cluster::Name;
use opwright_kustomize::{FILE_NAMES, Options, Overlay};
use opwright_manifest::objects_of;
use serde_json::{Value as Json, json};

use super::spec::Spec;
use crate::common::{Kustomize, Metadata};

/// The YAML of some objects, with the template that it came from.
struct Document {
    text: String,
    path: String,
    /// Its place among the hooks, if it is one.
    hook: Option<usize>,
}

pub fn post_render(spec: &Spec, own: &Name, rendered: &mut Rendered) -> Result<(), String> {
    let read = |path: &str, text: &str| objects_of(text).map_err(|error| format!("{path}: {}", error.cause()));
    let mut documents = Vec::new();
    for source in std::mem::take(&mut rendered.sources) {
        documents.push(Document { text: rendered.manifest[source.range].to_owned(), path: source.path, hook: None });
    }
    for (index, hook) in rendered.hooks.iter_mut().enumerate().filter(|_| spec.post_render_strategy != "nohooks") {
        documents.push(Document {
            text: std::mem::take(&mut hook.manifest),
            path: hook.path.clone(),
            hook: Some(index),
        });
    }
    for (index, renderer) in spec.post_renderers.iter().enumerate() {
        documents = kustomize(&renderer.kustomize, &documents)
            .map_err(|cause| format!("spec.postRenderers[{index}].kustomize{cause}"))?;
    }
    rendered.manifest.clear();
    for Document { text, path, hook } in documents {
        for mut object in read(&path, &text)?.into_iter().filter(Json::is_object) {
            spec.common_metadata.iter().for_each(|common| common.add_to(&mut object));
            let yaml = with_origin(object, own);
            match hook {
                None => rendered.manifest += &format!("---\n# Source: {path}\n{yaml}"),
                Some(index) => rendered.hooks[index].manifest += &format!("---\n{yaml}"),
            }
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
    let labels = [("helm.toolkit.fluxcd.io/name", &own.name), ("helm.toolkit.fluxcd.io/namespace", &own.namespace)];
    let labels = labels.map(|(key, value)| (key.to_owned(), value.clone())).into();
    Metadata { labels, ..Metadata::default() }.add_to(&mut object);
    opwright_yaml::from_json(&object)
}

/// An error goes on from the name of the renderer's field.
fn kustomize(renderer: &Kustomize, documents: &[Document]) -> Result<Vec<Document>, String> {
    // One template may give several documents, so each file's name ends with its number.
    let names: Vec<_> =
        documents.iter().enumerate().map(|(index, document)| format!("{}#{index}", document.path)).collect();
    let mut files = Overlay::default();
    names.iter().zip(documents).for_each(|(name, document)| files.insert(name, document.text.as_str()));
    let mut kustomization = renderer.fields();
    kustomization["resources"] = json!(names);
    files.insert(FILE_NAMES[0], opwright_yaml::from_json(&kustomization));
    let describe = |error: opwright_kustomize::Error| match &*error.location.file == FILE_NAMES[0] {
        true => format!(".{}: {}", error.location.field, error.message),
        false => format!(": {error}"),
    };
    let output = opwright_kustomize::build(&files, ".", &Options::default()).map_err(describe)?;
    let documents = output.objects.iter().filter_map(|built| {
        let source: &Document = documents.get(built.location.file.rsplit('#').next()?.parse::<usize>().ok()?)?;
        Some(Document { text: opwright_yaml::from_json(&built.object), path: source.path.clone(), hook: source.hook })
    });
    Ok(documents.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DNS: &str = "{apiVersion: v1, kind: Service, metadata: {name: dns}, \
                       spec: {ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP}]}}";

    fn kustomized(renderer: Json) -> Result<Vec<Document>, String> {
        let document = |text: &str, hook| Document { text: text.into(), path: "app/templates/all.yaml".into(), hook };
        let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {containers: [{image: a}]}}";
        let documents = [document("# Only a comment.\n", None), document(DNS, None), document(job, Some(3))];
        kustomize(&serde_json::from_value(renderer).unwrap(), &documents)
    }

    #[test]
    fn deleting_a_port_keeps_the_same_port_of_another_protocol() {
        let patch = "{kind: any, metadata: {name: any}, spec: {ports: [{port: 53, protocol: TCP, $patch: delete}]}}";
        let documents = kustomized(json!({"patches": [{"patch": patch, "target": {"kind": "Service"}}]})).unwrap();
        let service = opwright_yaml::to_json(&documents[0].text).unwrap();
        assert_eq!(service["spec"]["ports"], json!([{"port": 53, "protocol": "UDP"}]));
    }

    #[test]
    fn a_changed_hook_stays_that_hook() {
        let rename =
            json!({"patch": [{"op": "replace", "path": "/metadata/name", "value": "k"}], "target": {"name": "j"}});
        let documents =
            kustomized(json!({"patchesJson6902": [rename], "images": [{"name": "a", "newTag": "1"}]})).unwrap();
        assert_eq!(documents.iter().map(|document| document.hook).collect::<Vec<_>>(), [None, Some(3)]);
        assert!(documents[1].text.contains("name: k\n") && documents[1].text.contains("image: a:1\n"));
    }

    #[test]
    fn a_patch_without_its_object_is_named() {
        let missing = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "absent"}});
        let error = kustomized(json!({"patchesStrategicMerge": [missing]})).err().unwrap();
        assert_eq!(error, ".patchesStrategicMerge[0]: there is no Pod absent of v1 to patch");
    }
}
