//! The kustomization that Flux writes for a folder which has none, and what a spec adds to any.

use std::collections::BTreeSet;

use opwright_kustomize::{FILE_NAMES, Files};
use opwright_source::{Tree, clean_path};
use serde_json::{Value as Json, json};

use super::spec::Spec;

/// Lists every YAML file below the folder, but a folder with a kustomization in the place of its files. None if the
/// folder has its own.
pub fn kustomization(tree: &Tree, folder: &str) -> Option<Json> {
    let paths: Vec<Vec<&str>> = tree.paths_in(folder).map(|path| path.split('/').collect()).collect();
    let bases = paths.iter().filter_map(|path| path.split_last()).filter(|(name, _)| FILE_NAMES.contains(name));
    let bases: BTreeSet<&[&str]> = bases.map(|(_, base)| base).collect();
    if bases.contains(&[][..]) {
        return None;
    }
    let is_yaml = |path: &[&str]| path.last().is_some_and(|name| name.ends_with(".yaml") || name.ends_with(".yml"));
    let resources = paths.iter().filter_map(|path| {
        let outermost_base = (1..path.len()).map(|length| &path[..length]).find(|base| bases.contains(base));
        outermost_base.or(is_yaml(path).then_some(path))
    });
    // Sorted by their parts, they come as a walk of the folders finds them.
    let resources = BTreeSet::from_iter(resources).into_iter().map(|path| format!("./{}", path.join("/")));
    Some(json!({"resources": resources.collect::<Vec<_>>()}))
}

/// The spec's settings, as the fields of a kustomization in `folder`.
pub fn amendment(spec: &Spec, tree: &Tree, folder: &str) -> Result<Json, String> {
    let mut components = Vec::new();
    for (index, component) in spec.components.iter().enumerate() {
        let is_local = !component.starts_with('/') && !component.contains([':', '@']);
        let Some(path) = clean_path(&format!("{folder}/{component}")).filter(|_| is_local) else {
            return Err(format!("spec.components[{index}]: it must be a relative path that stays within the source"));
        };
        if !spec.ignore_missing_components || tree.find(&path).is_ok_and(|found| found.is_some()) {
            // With the dot, no path is taken for the address of a repository.
            components.push(if component.starts_with('.') { component.clone() } else { format!("./{component}") });
        }
    }
    let mut fields = spec.kustomize.fields();
    fields["namespace"] = json!(spec.target_namespace);
    fields["namePrefix"] = json!(spec.name_prefix);
    fields["nameSuffix"] = json!(spec.name_suffix);
    fields["components"] = json!(components);
    fields["buildMetadata"] = json!(spec.build_metadata);
    Ok(fields)
}
