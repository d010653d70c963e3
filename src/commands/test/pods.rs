//! What a change does to pods: which are restarted, which keep an old value, and which lose a volume or a password.

use std::collections::{BTreeMap, BTreeSet};

use opwright_apply::runs_to_completion;
use opwright_manifest::{ObjectId, PodPaths, items, text};
use serde_json::Value as Json;

use super::objects::Children;

/// The pod templates of the workloads that stay.
fn templates(children: &Children) -> impl Iterator<Item = (&ObjectId, &Json)> {
    let lasting = children.iter().filter(|(id, child)| child.is_listed && !child.is_hook && !runs_to_completion(id));
    lasting.flat_map(|(id, child)| PodPaths::default().templates(&child.json).into_iter().map(move |pod| (id, pod)))
}

fn containers(template: &Json) -> impl Iterator<Item = &Json> {
    ["containers", "initContainers"].into_iter().flat_map(|list| items(&template["spec"][list]))
}

fn beside(workload: &ObjectId, kind: &str, name: &Json) -> ObjectId {
    ObjectId { group: String::new(), kind: kind.into(), namespace: workload.namespace.clone(), name: text(name).into() }
}

/// The workloads whose pods are replaced.
pub fn restarted<'a>(before: &'a Children, after: &Children) -> Vec<&'a ObjectId> {
    let now: BTreeMap<_, _> = templates(after).collect();
    let is_replaced = |(id, old): &(&ObjectId, &Json)| id.group == "apps" && now.get(id).is_some_and(|new| new != old);
    templates(before).filter(is_replaced).map(|(id, _)| id).collect()
}

/// A key of a ConfigMap or Secret that a pod reads.
#[derive(Debug, PartialEq)]
pub struct Reading<'a> {
    pub workload: &'a ObjectId,
    pub source: ObjectId,
    pub key: &'a str,
    pub value: &'a Json,
    /// The variable that gets it, or else the key.
    pub name: &'a str,
    /// The kubelet does not renew variables, nor a file that is mounted by its `subPath`.
    pub is_read_once: bool,
}

pub fn readings(children: &Children) -> Vec<Reading<'_>> {
    let mut found = Vec::new();
    for (workload, template) in templates(children) {
        let mut add = |kind, name: &Json, only: Option<&str>, variable, is_read_once| {
            let source = beside(workload, kind, name);
            let data = children.get(&source).and_then(|child| child.json["data"].as_object()).into_iter().flatten();
            for (key, value) in data.filter(|(key, _)| only.is_none_or(|only| only == *key)) {
                let name = Option::unwrap_or(variable, key.as_str());
                found.push(Reading { workload, source: source.clone(), key, value, name, is_read_once });
            }
        };
        for container in containers(template) {
            for (kind, field) in [("ConfigMap", "configMap"), ("Secret", "secret")] {
                for variable in items(&container["env"]) {
                    let reference = &variable["valueFrom"][format!("{field}KeyRef")];
                    add(kind, &reference["name"], reference["key"].as_str(), variable["name"].as_str(), true);
                }
                for source in items(&container["envFrom"]) {
                    add(kind, &source[format!("{field}Ref")]["name"], None, None, true);
                }
                for mount in items(&container["volumeMounts"]) {
                    let volume = items(&template["spec"]["volumes"]).iter().find(|it| it["name"] == mount["name"]);
                    let volume = volume.unwrap_or_default();
                    let projected = items(&volume["projected"]["sources"]).iter();
                    for source in projected.chain([volume]).map(|source| &source[field]) {
                        let name = source.get("secretName").unwrap_or(&source["name"]);
                        let file = mount["subPath"].as_str().filter(|file| !file.is_empty());
                        let item = items(&source["items"]).iter().find(|item| item["path"].as_str() == file);
                        add(kind, name, item.map(|item| text(&item["key"])).or(file), None, file.is_some());
                    }
                }
            }
        }
    }
    found
}

/// Each workload that is not restarted, with a ConfigMap or Secret of which its pods keep an old value.
pub fn stale(before: &Children, after: &Children) -> BTreeSet<(ObjectId, ObjectId)> {
    let (old, restarted) = (readings(before), restarted(before, after));
    // Such annotations have another controller do the restart.
    let is_reloaded = |id: &ObjectId| {
        let mut annotations = after[id].json["metadata"]["annotations"].as_object().into_iter().flatten();
        annotations.any(|(key, _)| key.contains("reloader") || key.starts_with("wave."))
    };
    let is_unchanged = |new: &Reading| {
        old.iter().any(|old| {
            (old.workload, &old.source, old.key, old.value) == (new.workload, &new.source, new.key, new.value)
        })
    };
    let is_kept_running = |id: &ObjectId| id.group == "apps" && before.contains_key(id) && !restarted.contains(&id);
    let new = readings(after).into_iter().filter(|new| new.is_read_once && !is_unchanged(new));
    let stale = new.filter(|new| is_kept_running(new.workload) && !is_reloaded(new.workload));
    stale.map(|new| (new.workload.clone(), new.source)).collect()
}

/// The claims that are among the children or come from a StatefulSet's templates, by the name that the first pod gets.
fn claims(children: &Children) -> BTreeMap<String, &ObjectId> {
    let mut found = BTreeMap::new();
    for (id, child) in children.iter().filter(|(_, child)| child.is_listed) {
        for template in
            items(&child.json["spec"]["volumeClaimTemplates"]).iter().filter(|_| id.is("apps", "StatefulSet"))
        {
            found.insert(format!("{}-{}-0", text(&template["metadata"]["name"]), id.name), id);
        }
    }
    let made = named_claims(children).filter_map(|claim| children.get_key_value(&claim));
    found.extend(made.map(|(id, _)| (id.name.clone(), id)));
    found
}

fn named_claims(children: &Children) -> impl Iterator<Item = ObjectId> {
    templates(children).flat_map(|(workload, template)| {
        let names = items(&template["spec"]["volumes"]).iter().map(|it| &it["persistentVolumeClaim"]["claimName"]);
        names.filter(|name| name.is_string()).map(|name| beside(workload, "PersistentVolumeClaim", name))
    })
}

/// A claim that pods had, and that no pod has any more.
#[derive(Debug, PartialEq)]
pub struct Loss {
    pub claim: String,
    /// The claim itself, or its StatefulSet.
    pub maker: ObjectId,
    /// A new and empty claim that has come with the same change.
    pub successor: Option<String>,
}

/// Where the pods turn to a claim that the user brings, that is what was asked for.
pub fn lost_claim(before: &Children, after: &Children) -> Option<Loss> {
    let (old, new) = (claims(before), claims(after));
    let earlier: BTreeSet<_> = named_claims(before).collect();
    if named_claims(after).any(|claim| !after.contains_key(&claim) && !earlier.contains(&claim)) {
        return None;
    }
    let is_in_use = |claim: &String| new.contains_key(claim) || named_claims(after).any(|id| id.name == *claim);
    let (claim, maker) = old.iter().find(|(claim, _)| !is_in_use(claim))?;
    let successor = new.keys().find(|claim| !old.contains_key(*claim)).cloned();
    Some(Loss { claim: claim.clone(), maker: (*maker).clone(), successor })
}

#[cfg(test)]
mod tests {
    use super::super::objects::children_of;
    use super::*;

    fn shop(pod: &str, color: &str) -> Children {
        children_of(&format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{template: {{spec: {pod}}}}}}}\n---\n\
             {{apiVersion: v1, kind: ConfigMap, metadata: {{name: look}}, data: {{color: {color}, font: plain}}}}"
        ))
    }

    #[test]
    fn a_value_goes_stale_only_where_the_kubelet_does_not_renew_it() {
        let mounted = |mount| {
            format!("{{volumes: [{{name: v, configMap: {{name: look}}}}], containers: [{{volumeMounts: [{mount}]}}]}}")
        };
        let variable = |key| {
            format!(
                "{{containers: [{{env: [{{name: A, valueFrom: {{configMapKeyRef: {{name: look, key: {key}}}}}}}]}}]}}"
            )
        };
        for (pod, is_stale) in [
            ("{containers: [{envFrom: [{configMapRef: {name: look}}]}]}".to_owned(), true),
            (variable("color"), true),
            (variable("font"), false),
            (mounted("{name: v, subPath: color}"), true),
            (mounted("{name: v, subPath: font}"), false),
            (mounted("{name: v}"), false),
        ] {
            assert_eq!(!stale(&shop(&pod, "red"), &shop(&pod, "blue")).is_empty(), is_stale, "{pod}");
        }
    }

    #[test]
    fn a_renamed_stateful_set_loses_its_claim_unless_the_user_brings_one() {
        let set = |name: &str, spec: &str| {
            children_of(&format!(
                "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: {name}}}, spec: {spec}}}"
            ))
        };
        let own = "{template: {}, volumeClaimTemplates: [{metadata: {name: data}}]}";
        let loss = lost_claim(&set("a", own), &set("b", own)).unwrap();
        assert_eq!((&*loss.claim, loss.successor.as_deref()), ("data-a-0", Some("data-b-0")));
        assert_eq!(lost_claim(&set("a", own), &set("a", "{template: {}}")).unwrap().successor, None);
        let brought = "{template: {spec: {volumes: [{persistentVolumeClaim: {claimName: mine}}]}}}";
        assert_eq!(lost_claim(&set("a", own), &set("a", brought)), None);
    }
}
