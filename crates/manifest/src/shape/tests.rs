use proptest::prelude::*;

use super::*;

fn yaml(text: &str) -> Json {
    opwright_yaml::to_json(text).unwrap()
}

fn template() -> Json {
    yaml(
        "
        metadata: {labels: {app: web}}
        spec:
          tolerations: [{key: chart, operator: Exists}]
          nodeSelector: {os: linux, disk: ssd}
          affinity: {nodeAffinity: {chart: true}, podAffinity: {chart: true}}
          initContainers: [{name: init, resources: null}]
          containers:
            - {name: main, resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 1, memory: 128Mi}}}
        ",
    )
}

fn object(api_version: &str, kind: &str, spec: Json) -> Json {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web", "namespace": "apps"}, "spec": spec})
}

fn deployment() -> Json {
    object("apps/v1", "Deployment", json!({"selector": {"matchLabels": {"app": "web"}}, "template": template()}))
}

fn overrides(text: &str) -> PodOverrides {
    PodOverrides::of_resource(Some(&yaml(text)), None).unwrap()
}

fn policy_document(name: &str, spec: &str) -> Json {
    json!({"apiVersion": Policy::API_VERSION, "kind": Policy::KIND, "metadata": {"name": name}, "spec": yaml(spec)})
}

fn policy(name: &str, rules: &str) -> Policy {
    Policy::from_json(&policy_document(name, &format!("{{namespaces: [apps], {rules}}}"))).unwrap()
}

fn shape(own: &str, policies: impl IntoIterator<Item = Policy>) -> Shape {
    let policies = BTreeMap::from([("apps".to_owned(), policies.into_iter().map(Arc::new).collect())]);
    Shape::new(overrides(own), PodPaths::default(), policies)
}

/// The Deployment's pod template after shaping, or the refusal.
fn shaped(shape: &Shape) -> Result<Json, String> {
    let mut objects = [deployment()];
    shape.apply(&mut objects).map_err(|error| error.to_string())?;
    Ok(objects[0]["spec"]["template"].take())
}

#[test]
fn an_override_reaches_the_pods_of_every_kind() {
    let with_template =
        |api_version, kind| (object(api_version, kind, json!({"template": template()})), "/spec/template");
    let cron = json!({"jobTemplate": {"spec": {"template": template()}}});
    let (mut objects, pointers): (Vec<_>, Vec<_>) = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"]
        .map(|kind| with_template("apps/v1", kind))
        .into_iter()
        .chain([with_template("batch/v1", "Job"), with_template("v1", "ReplicationController")])
        .chain([(object("batch/v1", "CronJob", cron), "/spec/jobTemplate/spec/template")])
        .chain([(object("v1", "Pod", template()["spec"].take()), "")])
        .unzip();
    let notices = shape("{labels: {team: a}, resources: {requests: {cpu: 0}}}", []).apply(&mut objects).unwrap();
    assert_eq!(notices, [""; 0]);
    for (object, pointer) in objects.iter().zip(pointers) {
        let pod = object.pointer(pointer).unwrap();
        assert_eq!(pod["metadata"]["labels"]["team"], "a", "{object}");
        assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"], json!({"cpu": "0", "memory": "64Mi"}));
        assert_eq!(pod["spec"]["initContainers"][0]["resources"], json!({"requests": {"cpu": "0"}}));
    }
}

#[test]
fn each_field_merges_by_its_rule() {
    let own = "
        tolerations: [{key: chart, operator: Exists}, {key: pool, value: infra}]
        nodeSelector: {os: windows, disk: null}
        affinity: {nodeAffinity: {}}
        priorityClassName: high
        resources: {limits: {cpu: null}}
    ";
    let spec = &shaped(&shape(own, [])).unwrap()["spec"];
    assert_eq!(spec["tolerations"], yaml("[{key: chart, operator: Exists}, {key: pool, value: infra}]"));
    assert_eq!(spec["nodeSelector"], json!({"os": "windows"}));
    assert_eq!(spec["affinity"], json!({"nodeAffinity": {}, "podAffinity": {"chart": true}}));
    assert_eq!(spec["priorityClassName"], "high");
    assert_eq!(spec["containers"][0]["resources"]["limits"], json!({"memory": "128Mi"}));
}

#[test]
fn the_order_is_field_then_annotation_then_policies_by_name() {
    let field = yaml("nodeSelector: {a: field, b: field, c: field, d: field}");
    let own = PodOverrides::of_resource(Some(&field), Some("nodeSelector: {b: note, c: note, d: note}")).unwrap();
    let policies = [policy("z", "set: {nodeSelector: {d: z}}"), policy("m", "set: {nodeSelector: {c: m, d: m}}")];
    let spec = &shaped(&Shape { overrides: own, ..shape("{}", policies) }).unwrap()["spec"];
    assert_eq!(spec["nodeSelector"], yaml("{os: linux, disk: ssd, a: field, b: note, c: m, d: z}"));
}

#[test]
fn a_match_narrows_an_entry_and_is_reported_when_it_selects_nothing() {
    let own = "
        workloads:
          - {match: {kind: Deployment, name: 'w*', container: init}, resources: {limits: {memory: 1Gi}}}
          - {match: {container: sidecar}, priorityClassName: high}
    ";
    let mut objects = [deployment()];
    assert_eq!(shape(own, []).apply(&mut objects).unwrap(), ["spec.podOverrides.workloads[1].match selects nothing"]);
    let mut expected = template();
    expected["spec"]["initContainers"][0]["resources"] = json!({"limits": {"memory": "1Gi"}});
    assert_eq!(objects[0]["spec"]["template"], expected);
}

#[test]
fn a_mistake_is_refused_with_its_path() {
    for (own, expected) in [
        ("toleration: []", "toleration: unknown field; did you mean `tolerations`?"),
        ("tolerations: {key: a}", "tolerations: expected a list"),
        ("tolerations: [{key: a, efect: NoSchedule}]", "tolerations[0].efect: unknown field; did you mean `effect`?"),
        ("tolerations: [{value: a}]", "tolerations[0]: a toleration without a key"),
        ("affinity: {nodeAfinity: {}}", "affinity.nodeAfinity: unknown field; did you mean `nodeAffinity`?"),
        ("serviceAccountName: admin", "serviceAccountName: forbidden"),
        ("workloads: [{match: {}, volumes: []}]", "workloads[0].volumes: forbidden"),
        ("workloads: [{labels: {a: b}}]", "workloads[0].match: this field is required"),
        ("nodeSelector: {gpu: true}", "nodeSelector.gpu: expected text; put the value in quotes"),
        ("annotations: {helm.sh/hook: test}", "annotations[\"helm.sh/hook\"]: this prefix is reserved"),
        ("resources: {limits: {memory: 1GB}}", "resources.limits.memory: expected a quantity"),
        ("resources: {limits: {memroy: 1G}}", "resources.limits.memroy: unknown resource; did you mean `memory`?"),
        ("resources: {limits: {cpu: 1}, requests: {cpu: 2}}", "resources.limits.cpu: the limit 1 is below"),
    ] {
        let error = PodOverrides::of_resource(Some(&yaml(own)), None).unwrap_err().to_string();
        assert!(error.starts_with(&format!("spec.podOverrides.{expected}")), "{error}");
    }
    let error = PodOverrides::of_resource(None, Some("a: [")).unwrap_err().to_string();
    assert!(error.starts_with("metadata.annotations[\"opwright.dev/pod-overrides\"]: line "), "{error}");
}

#[test]
fn a_limit_below_the_charts_request_is_refused() {
    assert_eq!(
        shaped(&shape("resources: {limits: {memory: 32Mi}}", [])).unwrap_err(),
        "spec.podOverrides.resources.limits.memory: \
         the limit 32Mi is below the request 64Mi in container main of Deployment apps/web"
    );
}

#[test]
fn a_label_that_a_selector_uses_cannot_change() {
    let expected = "spec.podOverrides.labels.app: the selector of Deployment apps/web uses this label";
    assert_eq!(shaped(&shape("labels: {app: other}", [])).unwrap_err(), expected);
    assert_eq!(shaped(&shape("labels: {app: null}", [])).unwrap_err(), expected);
    let mut objects = [deployment(), object("v1", "Service", json!({"selector": {"role": "primary"}}))];
    let error = shape("labels: {role: primary}", []).apply(&mut objects).unwrap_err();
    assert!(error.to_string().contains("Service apps/web"), "{error}");
}

#[test]
fn custom_kinds_are_reached_through_their_pod_paths() {
    let path =
        |path: &str, is_template| PodPath { group: "a.io".into(), kind: "Grid".into(), path: path.into(), is_template };
    let pod_paths = PodPaths::from_iter([path("spec.groups.*.template", true), path("spec.head", false)]);
    let mut objects = [
        object("a.io/v1", "Grid", json!({"groups": [{"template": template()}, {"template": {}}], "head": {}})),
        object("a.io/v1", "Rollout", json!({"template": template()})),
    ];
    let shape = Shape { pod_paths, ..shape("{priorityClassName: high, labels: {a: b}}", []) };
    assert_eq!(
        shape.apply(&mut objects).unwrap(),
        [
            "Rollout apps/web keeps its pods as they are, because no `podPaths` entry names its kind",
            "spec.podOverrides.labels has no place in the pods of Grid apps/web",
        ]
    );
    for pod in ["groups/0/template/spec", "groups/1/template/spec", "head"] {
        assert_eq!(objects[0].pointer(&format!("/spec/{pod}/priorityClassName")).unwrap(), "high");
    }
}

#[test]
fn a_policy_governs_by_name_glob_or_selector() {
    let spec = "{namespaces: [kube-system, 'flux-*'], namespaceSelector: {matchLabels: {tier: platform}}}";
    let policy = Policy::from_json(&policy_document("p", spec)).unwrap();
    let (none, platform) = (BTreeMap::new(), BTreeMap::from([("tier".to_owned(), "platform".to_owned())]));
    assert!(policy.needs_namespace_labels());
    assert!(policy.governs("kube-system", &none) && policy.governs("flux-helm", &none));
    assert!(policy.governs("apps", &platform) && !policy.governs("apps", &none));
}

#[test]
fn a_policy_leaves_other_namespaces_alone() {
    let mut objects = [deployment()];
    objects[0]["metadata"]["namespace"] = "other".into();
    let before = objects.clone();
    shape("{}", [policy("p", "set: {priorityClassName: high}, require: {limits: [cpu]}")]).apply(&mut objects).unwrap();
    assert_eq!(objects, before);
}

#[test]
fn a_policy_names_the_container_that_lacks_what_it_requires() {
    let strict = || [policy("platform", "require: {limits: [memory]}")];
    assert_eq!(
        shaped(&shape("{}", strict())).unwrap_err(),
        "WorkloadPolicy platform requires a limit for memory, which container init of Deployment apps/web lacks"
    );
    assert!(shaped(&shape("resources: {limits: {memory: 1Gi}}", strict())).is_ok());
}

#[test]
fn a_policy_denies_overrides_wherever_they_are_written() {
    let strict = || [policy("platform", "denyOverrides: [resources.requests]")];
    assert_eq!(
        shaped(&shape("workloads: [{match: {}, resources: {requests: {cpu: 1}}}]", strict())).unwrap_err(),
        "spec.podOverrides.workloads[0].resources.requests: WorkloadPolicy platform denies this override"
    );
    assert!(shaped(&shape("resources: {limits: {cpu: 2}}", strict())).is_ok());
}

#[test]
fn a_broken_policy_stops_changes_instead_of_lapsing() {
    let stand_in = |spec| {
        let document = policy_document("p", spec);
        Policy::broken(&document, &Policy::from_json(&document).unwrap_err())
    };
    let scoped = stand_in("{namespaces: [apps], sett: {}}");
    assert!(!scoped.governs("other", &BTreeMap::new()));
    assert!(stand_in("{namespace: [apps]}").governs("other", &BTreeMap::new()));
    assert_eq!(
        shaped(&shape("{}", [scoped])).unwrap_err(),
        "no pod may change while a policy is broken: WorkloadPolicy p, spec.sett: unknown field; did you mean `set`?"
    );
}

#[test]
fn a_zero_request_under_an_autoscaler_is_warned_of() {
    let notices = |target_type: &str, cpu: &str| {
        let metric = json!({"resource": {"name": "cpu", "target": {"type": target_type}}});
        let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "metrics": [metric]});
        let shape = shape("{}", [policy("p", &format!("set: {{resources: {{requests: {{cpu: {cpu}}}}}}}"))]);
        shape.apply(&mut [deployment(), object("autoscaling/v2", "HorizontalPodAutoscaler", spec)]).unwrap()
    };
    assert!(notices("Utilization", "0")[0].starts_with("HorizontalPodAutoscaler apps/web measures cpu utilisation"));
    assert!(notices("Utilization", "10m").is_empty() && notices("AverageValue", "0").is_empty());
}

#[test]
fn the_digest_follows_the_effect_alone() {
    assert_eq!(shape("{tolerations: [], workloads: []}", []).digest(), Shape::default().digest());
    let by_annotation = PodOverrides::of_resource(None, Some(r#"{"resources": {"requests": {"cpu": "0"}}}"#)).unwrap();
    let by_field = shape("resources: {requests: {cpu: 0}}", []);
    assert_eq!(by_field.digest(), Shape { overrides: by_annotation, ..Shape::default() }.digest());
    let with = |name, class| shape("{}", [policy(name, &format!("set: {{priorityClassName: {class}}}"))]).digest();
    assert_eq!(with("a", "high"), with("b", "high"));
    assert_ne!(with("a", "high"), with("a", "low"));
}

#[test]
fn the_shipped_crd_knows_every_field() {
    let crd = yaml(include_str!("../../../../config/crd/opwright.dev_workloadpolicies.yaml"));
    let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    assert_same_fields(&fields::POLICY_SPEC, spec);
    assert_same_fields(&fields::OVERRIDES, &spec["properties"]["set"]);
    assert_eq!(spec["properties"]["denyOverrides"]["items"]["enum"], json!(fields::DENIABLE));
}

fn assert_same_fields(schema: &schema::Schema, open_api: &Json) {
    match schema {
        _ if open_api["x-kubernetes-preserve-unknown-fields"] == true => {}
        schema::Schema::List(item) => assert_same_fields(item, &open_api["items"]),
        schema::Schema::Object(fields, _) => {
            let declared = open_api["properties"].as_object().unwrap().keys().map(String::as_str);
            assert_eq!(declared.collect::<BTreeSet<_>>(), fields.iter().map(|(name, _)| *name).collect());
            fields.iter().for_each(|(name, field)| assert_same_fields(field, &open_api["properties"][name]));
        }
        _ => {}
    }
}

/// Valid overrides, as a choice of fields.
fn any_overrides() -> impl Strategy<Value = String> {
    let fields = vec![
        "tolerations: [{operator: Exists}, {key: chart, operator: Exists}]",
        "nodeSelector: {os: null, pool: infra}",
        "affinity: {podAffinity: {}}",
        "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]",
        "priorityClassName: high",
        "imagePullSecrets: [{name: registry}]",
        "resources: {requests: {cpu: 0}, limits: {memory: 1Gi}}",
        "labels: {team: a}",
        "annotations: {note: 'a: b'}",
    ];
    prop::sample::subsequence(fields, 1..=9).prop_map(|chosen| chosen.join("\n"))
}

/// JSON made of the words that shaping looks for, in any arrangement.
fn any_json() -> impl Strategy<Value = Json> {
    let word = "spec|template|metadata|labels|containers|resources|limits|cpu|tolerations|workloads|match|name|é";
    let leaf = prop_oneof![Just(Json::Null), any::<i64>().prop_map(Json::from), word.prop_map(Json::from)];
    leaf.prop_recursive(6, 40, 4, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Json::from),
            3 => prop::collection::btree_map(word, inner, 0..4).prop_map(|map| json!(map)),
        ]
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn shaping_twice_is_shaping_once(own in any_overrides()) {
        let (shape, mut objects) = (shape(&own, []), [deployment()]);
        shape.apply(&mut objects).unwrap();
        let once = objects.clone();
        shape.apply(&mut objects).unwrap();
        prop_assert_eq!(objects, once);
    }

    #[test]
    fn only_the_named_fields_change(own in any_overrides()) {
        let without_named = |mut pod: Json| {
            for field in yaml(&own).as_object().unwrap().keys() {
                for parent in ["/metadata", "/spec", "/spec/containers/0", "/spec/initContainers/0"] {
                    pod.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(field);
                }
            }
            pod
        };
        let after = shaped(&shape(&own, [])).unwrap();
        prop_assert_ne!(&after, &template());
        prop_assert_eq!(without_named(after), without_named(template()));
    }

    #[test]
    fn a_malformed_workload_is_shaped_or_reported(own in any_overrides(), template in any_json()) {
        let before = [object("apps/v1", "Deployment", json!({"template": template}))];
        let mut after = before.clone();
        let notices = shape(&own, []).apply(&mut after).unwrap();
        prop_assert!(after != before || !notices.is_empty());
    }

    #[test]
    fn any_refusal_points_into_the_overrides(value in any_json()) {
        if let Err(error) = PodOverrides::of_resource(Some(&value), None) {
            prop_assert!(error.to_string().starts_with("spec.podOverrides"));
        }
    }
}

fn sized_as_a_whole(resources: &str) -> Json {
    let mut pod = object("v1", "Pod", yaml("containers: [{name: main}]"));
    pod["spec"]["resources"] = yaml(resources);
    pod
}

#[test]
fn an_amount_for_every_container_takes_the_place_of_the_pods_own() {
    let of_pod = |rules: &str| {
        let mut objects = [sized_as_a_whole("{requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2, memory: 2Gi}}")];
        shape("{}", [policy("p", rules)]).apply(&mut objects).unwrap();
        objects[0]["spec"].take()
    };
    let spec = of_pod("set: {resources: {requests: {cpu: 0}}}, require: {limits: [memory]}");
    assert_eq!(spec["resources"], yaml("{requests: {memory: 1Gi}, limits: {cpu: 2, memory: 2Gi}}"));
    assert!(reserved(&spec, "cpu").is_zero());
    let spec = of_pod("set: {resources: {limits: {memory: 4Gi}}}");
    assert_eq!(spec["resources"], yaml("{requests: {cpu: 1}, limits: {cpu: 2}}"));
    let spec = of_pod("set: {workloads: [{match: {container: main}, resources: {requests: {cpu: 0}}}]}");
    assert_eq!(spec["resources"]["requests"]["cpu"], 1);
}

#[test]
fn a_pod_departs_by_what_it_reserves_as_a_whole() {
    let policies = [Arc::new(policy("p", "set: {resources: {requests: {cpu: 0}}}"))];
    let fields = |resources: &str| {
        let pod = sized_as_a_whole(resources);
        Vec::from_iter(departures(&Workload::of_pod(&pod), &pod, &policies).into_iter().map(|it| it.field))
    };
    assert_eq!(fields("{requests: {cpu: 1}}"), ["spec.resources.requests.cpu"]);
    assert_eq!(fields("{limits: {cpu: 1}}"), ["spec.resources.limits.cpu"]);
    assert_eq!(fields("{requests: {cpu: 0}, limits: {cpu: 1}}"), [""; 0]);
    assert_eq!(fields("{requests: {memory: 1Gi}}"), [""; 0]);
}

#[test]
fn what_a_later_policy_replaces_is_no_departure_and_those_for_all_pods_come_last() {
    let first = policy("z", "set: {labels: {tier: other, team: a}}");
    let policies = [policy("a", "scope: AllPods, set: {labels: {tier: web}}"), first];
    let pod = shaped(&shape("{}", policies.clone())).unwrap();
    assert_eq!(pod["metadata"]["labels"], json!({"app": "web", "team": "a", "tier": "web"}));
    let blamed = |pod: &Json| {
        let found = departures(&Workload::of(&deployment()), pod, &policies.clone().map(Arc::new));
        Vec::from_iter(found.into_iter().map(|it| it.policy))
    };
    assert_eq!((blamed(&pod), blamed(&template())), (vec![], vec!["z".to_owned(), "a".to_owned()]));
}
