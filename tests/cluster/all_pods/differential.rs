//! Admission gives the pod that our own shaping gives, for random policies and workloads.
//!
//! The cases stay clear of what `docs/pods.md` lists as differences.

use std::sync::Arc;

use fastrand::Rng;
use opwright_manifest::{PodOverrides, PodPaths, Policy, Shape, Workload, departures, items};
use serde_json::{Value as Json, json};

use super::{admit, wait_reason};
use crate::harness::{Case, Object, eventually, text, use_admission_cluster};
use crate::search::seeds;

const FIXED_SEEDS: [u64; 4] = [1, 2, 3, 4];
const WORKLOADS_PER_SEED: usize = 20;
const KINDS: [&str; 7] = ["CronJob", "DaemonSet", "Deployment", "Job", "Pod", "ReplicaSet", "StatefulSet"];
const TEXTS: [&str; 4] = ["", "' + object.metadata.name + '", "\\'\"\n\t${a} \\u0027 \u{2603}\u{1f980}", "'''}]//"];

struct Dice(Rng);

impl Dice {
    fn pick(&mut self, choices: Json) -> Json {
        self.0.choice(items(&choices)).unwrap().clone()
    }

    /// Keeps each field of a map, or each item of a list, with one chance in `odds`.
    fn some(&mut self, odds: u8, mut all: Json) -> Json {
        match &mut all {
            Json::Object(fields) => fields.retain(|_, _| self.0.u8(..odds) == 0),
            Json::Array(items) => items.retain(|_| self.0.u8(..odds) == 0),
            _ => {}
        }
        all
    }

    fn tolerations(&mut self) -> Json {
        let seconds = self.pick(json!([5, 60]));
        let all = json!([
            {"key": "dedicated", "operator": "Equal", "value": "infra", "effect": ""},
            {"key": "flaky", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds},
            {"key": "node.kubernetes.io/not-ready", "operator": "Exists"},
            {"operator": "Exists"},
        ]);
        self.some(3, all)
    }

    /// The fields that a pod's spec and an override have in common.
    fn placement(&mut self) -> Json {
        let zone = self.pick(json!(["a", "b"]));
        let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]});
        let apart = json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"zone": zone}}});
        let affinity = json!({
            "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 10, "preference": term}]},
            "podAntiAffinity": self.pick(json!([{}, {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}])),
        });
        let spread = json!({
            "maxSkew": self.pick(json!([1, 2])), "topologyKey": self.pick(json!(["zone", "rack"])),
            "whenUnsatisfiable": "ScheduleAnyway",
        });
        let all = json!({
            "affinity": self.some(2, affinity),
            "imagePullSecrets": self.some(2, json!([{"name": "a"}, {"name": "b"}])),
            "nodeSelector": self.some(2, json!({"example.com/zone": zone, "pool": zone})),
            "priorityClassName": self.pick(json!(["", "low", "high"])),
            "tolerations": self.tolerations(),
            "topologySpreadConstraints": [spread],
        });
        self.some(3, all)
    }

    /// No request is one of the limits. The highest is above them all.
    fn resources(&mut self, may_remove: bool) -> Json {
        let mut amounts = |cpu: Json, memory: Json| {
            let mut all = json!({"cpu": self.pick(cpu), "memory": self.pick(memory)});
            all.as_object_mut().unwrap().retain(|_, amount| may_remove || !amount.is_null());
            self.some(2, all)
        };
        let limits = amounts(json!([1, "2000m", null]), json!(["1Gi", "512Mi", null]));
        let mut requests = amounts(json!([0, "10m", 0.25, null]), json!(["0", "16Mi", null]));
        if limits["cpu"].is_null() && self.0.u8(..12) == 0 {
            requests["cpu"] = "3".into();
        }
        json!({"limits": limits, "requests": requests})
    }

    fn overrides(&mut self) -> Json {
        let mut fields = self.placement();
        fields["resources"] = self.resources(true);
        let (tier, note) = (self.pick(json!(["a", "", null])), self.pick(json!(TEXTS)));
        fields["labels"] = self.some(2, json!({"example.com/tier": tier}));
        fields["annotations"] = self.some(2, json!({"example.com/note": note, "old": null}));
        if self.0.u8(..6) == 0 {
            fields["nodeSelector"]["pool"] = Json::Null;
        }
        fields
    }

    fn policy(&mut self, name: &str, namespace: &str) -> Json {
        let pattern = format!("{}*", namespace.replacen('-', "?", 1));
        let selector = json!({"matchExpressions": [
            {"key": "kubernetes.io/metadata.name", "operator": "In", "values": [namespace]},
            {"key": "kubernetes.io/metadata.name", "operator": "Exists"},
            {"key": "absent", "operator": "NotIn", "values": ["a"]},
            {"key": "absent", "operator": "DoesNotExist"},
        ]});
        let mut spec = self.pick(json!([
            {"namespaces": [namespace]}, {"namespaces": [pattern]}, {"namespaceSelector": selector},
            {"namespaces": ["elsewhere"], "namespaceSelector": selector}, {"namespaces": [namespace.replace('-', ".")]},
        ]));
        spec["scope"] = "AllPods".into();
        spec["set"] = self.overrides();
        let entries = (0..self.0.usize(..3)).map(|_| {
            let selects = json!({
                "kind": self.pick(json!([KINDS[0], KINDS[2], "daemonset", "Job", "Pod", TEXTS[1]])),
                "name": self.pick(json!(["web", "w*", "*-db", "we?", "*"])),
                "container": self.pick(json!(["main", "*i*", "side?ar"])),
            });
            let mut entry = self.overrides();
            entry["match"] = self.some(2, selects);
            entry
        });
        spec["set"]["workloads"] = entries.collect();
        if self.0.u8(..4) == 0 {
            spec["require"] = self.pick(json!([{"limits": ["memory"]}, {"requests": ["cpu"]}]));
        }
        json!({"apiVersion": Policy::API_VERSION, "kind": Policy::KIND, "metadata": {"name": name}, "spec": spec})
    }

    fn template(&mut self, kind: &str) -> Json {
        let mut spec = self.placement();
        for (list, names) in [("containers", ["main", "sidecar"]), ("initContainers", ["init", "setup"])] {
            let names = &names[..self.0.usize(usize::from(list == "containers")..3)];
            let container = |name| json!({"name": name, "image": "server", "resources": self.resources(false)});
            spec[list] = names.iter().map(container).collect();
        }
        let (requests, limits) = (json!({"cpu": 8, "memory": "8Gi"}), json!({"cpu": 9, "memory": "9Gi"}));
        spec["resources"] =
            self.pick(json!([null, null, {"requests": requests}, {"requests": requests, "limits": limits}]));
        spec["automountServiceAccountToken"] = false.into();
        let labels = if kind == "Pod" { self.some(2, json!({"example.com/tier": "own"})) } else { json!({}) };
        json!({"metadata": {"labels": labels, "annotations": self.some(2, json!({"old": "a"}))}, "spec": spec})
    }
}

/// The pod that Kubernetes' controllers would make from a workload's template.
fn pod_of(workload: &Workload, template: &Json) -> Json {
    let Workload { kind, name, .. } = workload;
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
    let (kind, owner) = match kind.as_str() {
        "Deployment" => ("ReplicaSet", format!("{name}-5d4f8")),
        "CronJob" => ("Job", format!("{name}-29979840")),
        _ => (kind.as_str(), name.clone()),
    };
    if workload.kind == "Deployment" {
        pod["metadata"]["labels"]["pod-template-hash"] = "5d4f8".into();
    }
    if kind == "Pod" {
        pod["metadata"]["name"] = owner.into();
    } else {
        pod["metadata"]["generateName"] = format!("{owner}-").into();
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": "a", "controller": true}]);
    }
    pod
}

fn shaped(workload: &Workload, template: &Json, policies: &[Arc<Policy>]) -> Option<Json> {
    let (api_version, mut object) = match workload.kind.as_str() {
        "Pod" => ("v1", template.clone()),
        "CronJob" => ("batch/v1", json!({"spec": {"jobTemplate": {"spec": {"template": template}}}})),
        kind => (if kind == "Job" { "batch/v1" } else { "apps/v1" }, json!({"spec": {"template": template}})),
    };
    (object["apiVersion"], object["kind"]) = (api_version.into(), workload.kind.as_str().into());
    object["metadata"]["name"] = workload.name.as_str().into();
    let mut objects = [object];
    let shape = Shape::new(PodOverrides::default(), PodPaths::default(), [(String::new(), policies.to_vec())].into());
    shape.apply(&mut objects).ok()?;
    Some(PodPaths::default().templates(&objects[0])[0].clone())
}

/// What is compared of a pod. The order of the lists that a policy adds to means nothing.
fn essence(pod: &Json, kind: &str) -> Json {
    let mut spec = pod["spec"].clone();
    for list in ["imagePullSecrets", "tolerations", "topologySpreadConstraints"] {
        spec[list].as_array_mut().into_iter().for_each(|list| list.sort_by_key(Json::to_string));
    }
    if kind == "DaemonSet" {
        spec["nodeSelector"] = Json::Null;
        spec["affinity"] = spec["affinity"]["podAntiAffinity"].clone();
    }
    json!({"labels": pod["metadata"]["labels"], "annotations": pod["metadata"]["annotations"], "spec": spec})
}

/// Returns how many pods were changed, and how many refused.
fn compare(seed: u64, dice: &mut Dice, governed: &Case, free: &Case, documents: &[Json]) -> [usize; 2] {
    let labels = [("kubernetes.io/metadata.name".to_owned(), governed.namespace.clone())].into();
    let policies = documents.iter().map(|document| Arc::new(Policy::from_json(document).unwrap()));
    let policies: Vec<_> = policies.filter(|policy| policy.governs(&governed.namespace, &labels)).collect();
    let [mut changed, mut refused] = [0, 0];
    for _ in 0..WORKLOADS_PER_SEED {
        let (kind, name) = (dice.pick(json!(KINDS)), dice.pick(json!(["web", "web-db", "backup-20260101"])));
        let (kind, name) = (text(&kind), text(&name));
        let workload = Workload { kind: kind.into(), namespace: governed.namespace.clone(), name: name.into() };
        let template = dice.template(kind);
        let given = pod_of(&workload, &template);
        let ours = shaped(&workload, &template, &policies).map(|template| pod_of(&workload, &template));
        let expected = ours.as_ref().and_then(|pod| admit(free, pod).ok()).map(|pod| essence(&pod, kind));

        // The API server takes a new admission policy up a moment after it is stored.
        let case = format!("seed {seed} to admit {given} under {} as {}", json!(documents), json!(expected));
        let admitted = eventually(&case, || {
            let admitted = admit(governed, &given);
            let found = admitted.as_ref().map(|pod| essence(pod, kind));
            match found {
                found if found.as_ref().ok() == expected.as_ref() => Ok(admitted.ok()),
                found => Err(found.map_or_else(ToString::to_string, |pod| pod.to_string())),
            }
        });

        let (Some(admitted), Some(ours)) = (admitted, ours) else {
            refused += 1;
            continue;
        };
        assert_eq!(admit(governed, &ours).ok().map(|pod| essence(&pod, kind)), expected, "our own pod, in {case}");
        assert_eq!(Workload::of_pod(&admitted), workload);
        let mut faults = departures(&workload, &admitted, &policies);
        faults.retain(|fault| kind != "DaemonSet" || fault.field != "spec.nodeSelector");
        assert_eq!(faults, [], "{case}");
        changed += usize::from(Some(essence(&admit(free, &given).unwrap(), kind)) != expected);
    }
    [changed, refused]
}

#[test]
fn admission_gives_the_pod_that_shaping_gives() {
    let _turn = use_admission_cluster();
    let free = Case::new(&[]);
    let _operator = free.start();
    for (class, value) in [("low", 1), ("high", 2)] {
        free.object("PriorityClass", class).create(json!({"value": value}));
    }
    let [mut changed, mut refused] = [0, 0];
    for batch in seeds(&FIXED_SEEDS).chunks(FIXED_SEEDS.len()) {
        let prepare = |&seed: &u64| {
            let (mut dice, governed) = (Dice(Rng::with_seed(seed)), free.neighbour());
            let names = (0..dice.0.usize(1..4)).map(|index| format!("seed-{seed}-{index}"));
            let documents: Vec<_> = names.map(|name| dice.policy(&name, &governed.namespace)).collect();
            (seed, dice, governed, documents)
        };
        let cases: Vec<_> = batch.iter().map(prepare).collect();
        let create = |it: &Json| free.object("WorkloadPolicy", text(&it["metadata"]["name"])).create(it.clone());
        let policies: Vec<_> = cases.iter().flat_map(|(.., documents)| documents).map(create).collect();
        policies.iter().for_each(|policy| drop(wait_reason(policy, "Admission", "Installed")));
        for (seed, mut dice, governed, documents) in cases {
            let counts = compare(seed, &mut dice, &governed, &free, &documents);
            [changed, refused] = [changed + counts[0], refused + counts[1]];
        }
        policies.iter().for_each(Object::delete);
    }
    println!("admission changed {changed} pods and refused {refused}");
    assert!(changed > refused, "the cases show too little");
}
