//! Random patches and kustomizations.

use serde_json::{Value as Json, json};

use crate::Case;
use crate::dice::{Dice, joined};
use crate::objects::{IMAGES, KINDS, NAMES, NAMESPACES, object, pairs, scalar, spelt};

/// One object of a kind with lists, and patches of both sorts for it.
pub fn with_patches(dice: &mut Dice) -> Case {
    let kind = dice.pick(&KINDS[..6]);
    let original = object(dice, kind, "a");
    let mut patches = Vec::new();
    if dice.chance(35) {
        patches.push(json!({"patch": operations(dice, &original), "target": {"kind": kind.1}}));
    }
    for _ in 0..=dice.below(2) {
        let target = json!({"target": {"name": "a"}});
        patches.push(joined(json!({"patch": strategic(dice, &original)}), dice.some_of(40, target)));
    }
    let files = [
        ("top/object.yaml", original),
        ("top/kustomization.yaml", json!({"resources": ["object.yaml"], "patches": patches})),
    ];
    files.iter().map(|(path, content)| ((*path).to_owned(), spelt(dice, content))).collect()
}

/// Two bases, a component and an overlay, each with some of all the transformers.
pub fn with_transformers(dice: &mut Dice) -> Case {
    let (mut case, mut all) = (Case::new(), Vec::new());
    for (folder, name) in [("left", "a"), ("right", "b")] {
        let mut own: Vec<_> = KINDS.into_iter().filter(|_| dice.chance(40)).collect();
        own.extend(own.is_empty().then_some(KINDS[0]));
        let namespace = dice.chance(50).then(|| dice.pick(&NAMESPACES));
        let make = |kind| {
            let name = if dice.chance(85) { name } else { dice.pick(&NAMES) };
            let mut made = object(dice, kind, name);
            namespace.into_iter().for_each(|namespace| made["metadata"]["namespace"] = namespace.into());
            made
        };
        let objects: Vec<_> = own.into_iter().map(make).collect();
        let documents: Vec<_> = objects.iter().map(|object| spelt(dice, object)).collect();
        case.insert(format!("{folder}/objects.yaml"), documents.join("---\n"));
        let generator = json!({"name": format!("generated-{name}"), "literals": ["k=1", "q='<x>'"]});
        let fixed = json!({"resources": ["objects.yaml"], "configMapGenerator": [generator]});
        case.insert(format!("{folder}/kustomization.yaml"), joined(transformers(dice, &objects), fixed).to_string());
        all.extend(objects);
    }
    let component = json!({"kind": "Component", "secretGenerator": [{"name": "default", "literals": ["k=v"]}]});
    case.insert("part/kustomization.yaml".into(), joined(transformers(dice, &all), component).to_string());
    let source = dice.pick(&all);
    let only_on_top = json!({
        "components": ["../part"],
        "buildMetadata": [dice.pick(&["originAnnotations", "transformerAnnotations", "managedByLabel"])],
        "sortOptions": {"order": "fifo"},
        "vars": [{"name": "V", "objref": {"apiVersion": source["apiVersion"], "kind": source["kind"], "name": source["metadata"]["name"]}}],
        "generatorOptions": {"labels": pairs(dice), "disableNameSuffixHash": dice.chance(30)},
    });
    let top = joined(
        joined(transformers(dice, &all), dice.some_of(35, only_on_top)),
        json!({"resources": ["../left", "../right"]}),
    );
    case.insert("top/kustomization.yaml".into(), top.to_string());
    case
}

fn transformers(dice: &mut Dice, objects: &[Json]) -> Json {
    let image = |dice: &mut Dice| {
        let changes = json!({"newName": dice.pick(&["db", "example.org/x"]), "newTag": "9", "digest": "sha256:def", "tagSuffix": "-s"});
        joined(
            json!({"name": dice.pick(&["app", "db", "example.com/db", "example.com:5000/app", ".*app", IMAGES[1]])}),
            dice.some_of(40, changes),
        )
    };
    let common = json!({
        "namespace": dice.pick(&NAMESPACES),
        "namePrefix": dice.pick(&["p-", "q-"]),
        "nameSuffix": dice.pick(&["-s", "-t"]),
        "commonLabels": pairs(dice),
        "commonAnnotations": pairs(dice),
        "labels": [{"pairs": pairs(dice), "includeSelectors": dice.chance(30), "includeTemplates": dice.chance(50)}],
        "images": dice.list(3, image),
    });
    let (chosen, source) = (dice.pick(objects), dice.pick(objects));
    let select = json!({"kind": chosen["kind"], "name": chosen["metadata"]["name"]});
    let target = dice.pick(&[
        select.clone(),
        json!({"kind": chosen["kind"], "labelSelector": "app"}),
        json!({"kind": chosen["kind"], "namespace": "one|default"}),
    ]);
    let options = json!({"delimiter": dice.pick(&["-", ":"]), "index": dice.pick(&[-1, 0, 5])});
    let mut rare = json!({
        "patches": [{"patch": strategic(dice, &chosen), "target": target, "options": {"allowNameChange": dice.chance(20)}}],
        "patchesJson6902": [{"patch": "- {op: add, path: /added, value: 1e6}", "target": select}],
        "replacements": [{
            "source": {"kind": source["kind"], "name": source["metadata"]["name"]},
            "targets": [{
                "select": select,
                "fieldPaths": [dice.pick(&["metadata.labels.app", "metadata.annotations.[example.com/team]", "spec.extra.[name=a].value", "spec.more.0"])],
                "options": joined(json!({"create": true}), dice.some_of(40, options)),
            }],
        }],
    });
    if matches!(chosen["kind"].as_str(), Some("Deployment" | "StatefulSet")) {
        rare["replicas"] = json!([{"name": chosen["metadata"]["name"], "count": 3}]);
    }
    joined(dice.some_of(35, common), dice.some_of(25, rare))
}

/// Another object of the same kind and name, thinned out and sprinkled with nulls and directives.
fn strategic(dice: &mut Dice, original: &Json) -> String {
    let text = |key: &str| original[key].as_str().unwrap();
    let mut patch = object(dice, (text("apiVersion"), text("kind")), "");
    patch.as_object_mut().unwrap().values_mut().for_each(|field| disturb(dice, field));
    patch["metadata"]["name"] = original["metadata"]["name"].clone();
    spelt(dice, &patch)
}

fn disturb(dice: &mut Dice, value: &mut Json) {
    match value {
        Json::Object(fields) => {
            fields.retain(|key, _| key == "name" || key.ends_with("ort") || dice.chance(85));
            for (key, field) in fields.iter_mut() {
                if key != "name" && dice.chance(5) { *field = Json::Null } else { disturb(dice, field) }
            }
            if dice.chance(10) && fields.get("name") != Some(&json!("")) {
                fields.insert("$patch".into(), dice.pick(&["delete", "delete", "replace", "merge"]).into());
            }
        }
        Json::Array(items) => {
            items.iter_mut().for_each(|item| disturb(dice, item));
            if dice.chance(8) && items[0].is_object() {
                items.insert(
                    dice.below(items.len() + 1),
                    json!({"$patch": dice.pick(&["replace", "replace", "delete"])}),
                );
            }
        }
        _ => {}
    }
}

fn operations(dice: &mut Dice, original: &Json) -> String {
    let mut paths = Vec::new();
    collect_paths(&original["spec"], "/spec", &mut paths);
    let operation = |dice: &mut Dice| {
        let (path, value) = (dice.pick(&paths), scalar(dice));
        let sibling = format!("{}/{}", path.rsplit_once('/').unwrap().0, dice.pick(&["-", "-1", "0"]));
        dice.pick(&[
            json!({"op": "add", "path": "/metadata/annotations/example.com~1key", "value": value}),
            json!({"op": "add", "path": sibling, "value": original.pointer(&path)}),
            json!({"op": "replace", "path": "/spec/missing", "value": value}),
            json!({"op": "remove", "path": path}),
            json!({"op": "copy", "from": path, "path": "/copied"}),
            json!({"op": "move", "from": path, "path": "/moved"}),
            json!({"op": "test", "path": path, "value": original.pointer(&path)}),
        ])
    };
    let operations = dice.list(3, operation);
    spelt(dice, &operations)
}

fn collect_paths(value: &Json, path: &str, paths: &mut Vec<String>) {
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
    let fields = value.as_object().into_iter().flatten().map(|(key, field)| (key.replace('/', "~1"), field));
    for (step, inner) in items.chain(fields) {
        paths.push(format!("{path}/{step}"));
        collect_paths(inner, &format!("{path}/{step}"), paths);
    }
}
