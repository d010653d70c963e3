//! A platform is installed, upgraded in order and kept as its payload says, and what it drops is retired.

use serde_json::{Value as Json, json};

use crate::harness::manifests::{TOMBSTONE, definition, deployment, expectation, job, marker, object};
use crate::harness::{Platform, assert_mentions};

const CLAIM: &str = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";

fn version_in(platform: &Platform, marker: &str) -> Json {
    platform.case.object("ConfigMap", marker).get().unwrap_or_default()["data"]["version"].take()
}

#[test]
fn install_waits_only_within_a_chain_and_an_upgrade_goes_level_by_level() {
    let platform = Platform::new(json!({}));
    let (gate, after, beside, later) =
        (expectation("dns"), marker("after", ""), marker("beside", ""), marker("later", ""));
    let files = [("10_dns_1", &*gate), ("10_dns_2", &after), ("10_proxy_1", &beside), ("20_apps_1", &later)];
    ["1.0.0", "1.1.0"].iter().for_each(|version| platform.write(version, &files));
    let versions = || ["after", "beside", "later"].map(|name| version_in(&platform, name));

    let operator = platform.operator("1.0.0").start();
    platform.wait("Failing", "True", &["ClusterOperatorNotAvailable", "ClusterOperator dns"]);
    assert_eq!(json!(versions()), json!([null, "1.0.0", "1.0.0"]));
    let related = json!([{"group": "", "resource": "namespaces", "name": platform.case.namespace}]);
    assert_eq!(platform.component("dns").wait_for("/status/relatedObjects", related)["status"]["versions"], Json::Null);
    platform.report("dns", "1.0.0", &[]);
    platform.wait_completed("1.0.0");
    platform.wait("Available", "True", &["1.0.0"]);
    drop(operator);

    let _operator = platform.operator("1.1.0").start();
    platform.wait(
        "Progressing",
        "True",
        &["1 of 4 done", "ClusterOperator dns: operator is at 1.0.0, not yet at 1.1.0"],
    );
    platform.wait("Failing", "False", &[]);
    assert_eq!(json!(versions()), json!(["1.0.0", "1.1.0", "1.0.0"]));
    let tree = platform.case.opwright(&["status", "clusterversion"]).success();
    let rows: Vec<_> = tree.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected = [
        "├─ Level/10 Progressing 1 of 3 done",
        "│ ├─ Component/dns Progressing 0 of 2 done",
        "│ │ └─ ClusterOperator/dns Progressing operator is at 1.0.0, not yet at 1.1.0",
        "│ └─ Component/proxy Ready 1 of 1 done",
        "└─ Level/20 Waiting 0 of 1 done",
    ];
    assert_eq!(rows[1..6], expected, "{tree}");

    platform.report("dns", "1.1.0", &["Degraded=True"]);
    platform.wait("Progressing", "True", &["dns: degraded: so says the test"]);
    assert_eq!(version_in(&platform, "later"), "1.0.0");
    platform.report("dns", "1.1.0", &[]);
    platform.wait_completed("1.1.0");
    assert_eq!(json!(versions()), json!(["1.1.0", "1.1.0", "1.1.0"]));
    assert_eq!(platform.history(), ["1.1.0 Completed", "1.0.0 Completed"]);
    assert_mentions(&platform.case.kubectl(&["get", "clusterversion,co"]), &["Cluster version is 1.1.0", "DEGRADED"]);
}

#[test]
fn upgrade_waits_for_rollouts_jobs_and_new_fields_and_can_be_given_another_target() {
    let platform = Platform::new(json!({}));
    let release = |version, web, migration, fields: &[&str]| {
        let spec: String = fields.iter().map(|field| format!("{field}: 'VERSION',")).collect();
        let widget = definition("Widget", "GROUP", fields)
            + &object("GROUP/v1", "Widget", "w", "", &format!("spec: {{{spec}}}"));
        let (web, migration) = (deployment("web", web), job("migrate", migration));
        let files =
            [("10_api_1", &*widget), ("20_web_1", &web), ("30_data_1", &migration), ("30_last_1", &marker("last", ""))];
        platform.write(version, &files);
        platform.operator(version).start()
    };
    let migration = platform.case.object("Job", "migrate");
    let operator = release("1.0.0", "", "", &["old"]);
    platform.wait_completed("1.0.0");
    let first_run = migration.uid();
    drop(operator);

    let operator = release("1.0.1", "unready", "", &["old", "new"]);
    platform.wait("Progressing", "True", &["1.0.1", "waiting on Deployment"]);
    assert_eq!(platform.case.resource("Widget", "w").at("/spec/new"), "1.0.1");
    assert_eq!(migration.uid(), first_run);
    drop(operator);

    let operator = release("1.0.2", "", "fail", &["old", "new"]);
    platform.wait("Failing", "True", &["JobFailed", "migrate"]);
    assert_eq!(version_in(&platform, "last"), "1.0.0");
    drop(operator);

    let _operator = release("1.0.3", "", "", &["old", "new"]);
    platform.wait_completed("1.0.3");
    assert_eq!((migration.at("/status/succeeded"), version_in(&platform, "last")), (json!(1), json!("1.0.3")));
    assert_eq!(platform.history(), ["1.0.3 Completed", "1.0.2 Partial", "1.0.1 Partial", "1.0.0 Completed"]);
}

#[test]
fn what_a_release_drops_goes_once_the_upgrade_has_completed_unless_it_holds_data() {
    let platform = Platform::new(json!({}));
    let case = &platform.case;
    let namespace = |name, annotations| object("v1", "Namespace", &format!("NAMESPACE-{name}"), annotations, "");
    let kept = [definition("Team", "GROUP", &[]), expectation("api")].concat();
    let dropped = [
        definition("Team", "twin.GROUP", &[]),
        definition("Memo", "GROUP", &["text"]),
        definition("Own", "GROUP", &[]) + &object("GROUP/v1", "Own", "shipped", "", ""),
        marker("plain", "") + &marker("handed-over", "") + &marker("once", "release.openshift.io/create-only: 'true'"),
        object("v1", "PersistentVolumeClaim", "data", "", CLAIM) + &namespace("dropped", "") + &namespace("buried", ""),
        expectation("retired"),
    ];
    platform.write("1.0.0", &[("10_api_1", &kept), ("20_old_1", &dropped.concat())]);
    platform.write(
        "1.1.0",
        &[("05_old_1", &(namespace("buried", TOMBSTONE) + &marker("ancient", TOMBSTONE))), ("10_api_1", &kept)],
    );
    let operator = platform.operator("1.0.0").start();
    ["api", "retired"].iter().for_each(|name| platform.report(name, "1.0.0", &[]));
    platform.wait_completed("1.0.0");
    drop(operator);
    let memo = case.resource("Memo", "mine").create(json!({"spec": {"text": "keep me"}}));
    let ancient = case.object("ConfigMap", "ancient").create(json!({}));
    case.object("ConfigMap", "handed-over").patch(json!({"metadata": {"labels": {"opwright.dev/owner": "another"}}}));
    let twin = case.object("CustomResourceDefinition", &format!("teams.twin.{}", case.group));
    let [dropped_namespace, buried] =
        ["dropped", "buried"].map(|name| case.object("Namespace", &format!("{}-{name}", case.namespace)));

    let diff = case.opwright(&["diff", "1.1.0"]);
    assert_eq!(diff.code, Some(1), "{}", diff.stderr);
    assert_mentions(
        &diff.stdout,
        &[&format!("+++ CustomResourceDefinition {} (deleted)", twin.name), "0 to create, 0 to change, 7 to delete"],
    );
    assert_mentions(&diff.stderr, &["stays: it has instances", "/data is no longer shipped, but stays"]);

    let _operator = platform.operator("1.1.0").ticking().start();
    platform.wait("Progressing", "True", &["waiting on ClusterOperator api"]);
    assert!(!ancient.exists() && buried.get().is_none_or(|it| it["status"]["phase"] == "Terminating"));
    assert!(twin.exists() && case.object("ConfigMap", "plain").exists(), "pruned before the upgrade completed");
    platform.report("api", "1.1.0", &[]);
    platform.wait_completed("1.1.0");
    for gone in [twin, case.definition("Own"), case.object("ConfigMap", "plain"), platform.component("retired")] {
        gone.wait_gone();
    }
    let staying = format!("memos.{} is no longer shipped, but stays: it has instances", case.group);
    platform.wait("Notice", "True", &[&staying, "PersistentVolumeClaim", &dropped_namespace.name, "only a tombstone"]);
    assert_eq!(memo.at("/spec/text"), "keep me");
    for (kind, name) in [
        ("ConfigMap", "handed-over"),
        ("ConfigMap", "once"),
        ("PersistentVolumeClaim", "data"),
        ("Namespace", &dropped_namespace.name),
    ] {
        assert_eq!(case.object(kind, name).at("/metadata/deletionTimestamp"), Json::Null, "{name}");
    }

    memo.delete();
    case.definition("Memo").wait_gone();
}

#[test]
fn drift_is_repaired_and_a_steady_or_restarted_operator_writes_nothing() {
    let platform = Platform::new(json!({}));
    let case = &platform.case;
    let create_only = "release.openshift.io/create-only: 'true'";
    let objects = [
        marker("edited", ""),
        marker("deleted", ""),
        marker("mine", ""),
        marker("once", create_only),
        marker("theirs", create_only),
    ];
    let many: String = (0..120).map(|index| marker(&format!("many-{index}"), "")).collect();
    platform.write("1.0.0", &[("10_a_1", &objects.concat()), ("20_b_1", &many)]);
    let theirs = case.object("ConfigMap", "theirs").create(json!({"data": {"version": "theirs"}})).read();
    let operator = platform.operator("1.0.0").start();
    platform.wait_completed("1.0.0");
    let [edited, deleted, mine, once] =
        ["edited", "deleted", "mine", "once"].map(|name| case.object("ConfigMap", name));

    platform.set(json!({"overrides": [{"group": "", "kind": "ConfigMap", "namespace": case.namespace, "name": "mine", "unmanaged": true}]}));
    platform.wait("Upgradeable", "False", &["ClusterVersionOverridesSet"]);
    [&mine, &once, &edited]
        .iter()
        .for_each(|object| object.patch(json!({"data": {"version": "by hand", "more": "stays"}})));
    deleted.delete();
    edited.wait_for("/data", json!({"version": "1.0.0", "more": "stays"}));
    deleted.wait_exists();
    assert_eq!([&mine, &once].map(|object| object.at("/data/version")), ["by hand"; 2]);
    assert_eq!(case.object("ConfigMap", "theirs").read(), theirs);
    assert_eq!(case.opwright(&["diff", "1.0.0"]).success(), "");

    // Neither the ClusterVersion nor a Secret takes the inventory with it.
    case.object("Secret", "cluster-version-inventory").delete();
    case.object("Secret", "cluster-version-inventory").wait_exists();
    platform.version.delete();
    platform.version.create(json!({"spec": {}}));
    mine.wait_for("/data/version", "1.0.0");
    platform.wait_completed("1.0.0");
    assert_eq!(platform.history(), ["1.0.0 Completed"]);
    drop(operator);

    let operator = platform.operator("1.0.0").ticking().start();
    operator.assert_never_wrote();
}

#[test]
fn objects_that_nobody_owns_are_taken_over_and_those_of_a_helm_release_are_not() {
    let platform = Platform::new(json!({}));
    let case = &platform.case;
    let by_hand = deployment("web", "").replace("name: main,", "name: main, env: [{name: OLD, value: old}],");
    case.write("web.yaml", &by_hand.replace("NAMESPACE", &case.namespace));
    case.kubectl(&["apply", "--filename=web.yaml"]);
    let annotations = json!({"meta.helm.sh/release-name": "other", "meta.helm.sh/release-namespace": "other"});
    let helms = case.object("ConfigMap", "helms").create(json!({"metadata": {"annotations": annotations}}));
    platform.write("1.0.0", &[("10_a_1", &marker("helms", "")), ("10_b_1", &deployment("web", ""))]);
    let _operator = platform.operator("1.0.0").start();

    platform.wait("Failing", "True", &["helms belongs to a Helm release"]);
    let container = case.object("Deployment", "web").at("/spec/template/spec/containers/0");
    assert_eq!((&container["image"], &container["env"]), (&json!("example.com/web:1.0.0"), &Json::Null));
    assert_eq!(helms.at("/data"), Json::Null);
    helms.delete();
    platform.wait_completed("1.0.0");
}

#[test]
fn capabilities_come_on_and_stay_on() {
    let platform = Platform::new(json!({"capabilities": {"baselineCapabilitySet": "None"}}));
    let needing = |name, capability| marker(name, &format!("capability.openshift.io/name: {capability}"));
    let optional = needing("console", "Console") + &needing("insights", "Insights");
    platform.write("1.0.0", &[("10_a_1", &optional), ("10_a_2", &marker("storage", ""))]);
    platform.write("1.1.0", &[("10_a_1", &optional), ("10_a_2", &needing("storage", "Storage"))]);
    let operator = platform.operator("1.0.0").start();
    platform.wait_completed("1.0.0");
    assert_eq!(version_in(&platform, "console"), Json::Null);

    platform.set(json!({"capabilities": {"additionalEnabledCapabilities": ["Console", "Consle"]}}));
    platform.wait("Invalid", "True", &["no capability Consle"]);
    assert_eq!(version_in(&platform, "console"), "1.0.0");
    platform.set(json!({"capabilities": {"additionalEnabledCapabilities": null}}));
    drop(operator);
    let _operator = platform.operator("1.1.0").start();
    platform.wait_completed("1.1.0");
    platform.wait("ImplicitlyEnabledCapabilities", "True", &["Console, Storage"]);
    assert_eq!(
        json!(["console", "storage", "insights"].map(|name| version_in(&platform, name))),
        json!(["1.1.0", "1.1.0", null])
    );
}

#[test]
fn policy_shapes_the_payloads_pods_or_refuses_the_release() {
    let platform = Platform::new(json!({}));
    let policy = |effect: &str| {
        let spec = format!("{{namespaces: [{}], {effect}}}", platform.case.namespace);
        platform.case.write(
            "policy.yaml",
            &format!(
                "{{apiVersion: opwright.dev/v1alpha1, kind: WorkloadPolicy, metadata: {{name: p}}, spec: {spec}}}"
            ),
        );
        platform.operator("1.0.0").args(&["--policy=policy.yaml"]).start()
    };
    platform
        .write("1.0.0", &[("10_a_1", &marker("first", "")), ("20_b_1", &(deployment("web", "") + &job("once", "")))]);
    let operator = policy("require: {limits: [memory]}");
    platform.wait("ReleaseAccepted", "False", &["container main of Deployment", "memory"]);
    assert_eq!(version_in(&platform, "first"), Json::Null);
    drop(operator);

    let web = platform.case.object("Deployment", "web");
    let runs = ["1Gi", "2Gi"].map(|limit| {
        let _operator = policy(&format!("set: {{resources: {{limits: {{memory: {limit}}}}}}}"));
        web.wait_for("/spec/template/spec/containers/0/resources/limits/memory", limit);
        platform.wait_completed("1.0.0");
        if limit == "2Gi" {
            platform.wait("Notice", "True", &["/once is left as it is"]);
        }
        platform.case.object("Job", "once").uid()
    });
    assert_eq!(runs[0], runs[1], "a change of policy ran the Job again");
    assert_eq!(platform.history(), ["1.0.0 Completed"]);
}

#[test]
fn nothing_is_pruned_while_a_template_is_skipped() {
    let platform = Platform::new(json!({}));
    let own = marker("own", "").replace("NAMESPACE", &platform.case.namespace);
    for (version, text) in [("1.0.0", "{{ .ReleaseImage }}"), ("1.1.0", "{{ .OnlyInALaterOperator }}")] {
        platform.write(version, &[]);
        platform.case.write(&format!("{version}/manifests/own.yaml"), &own.replace("VERSION", text));
        let _operator =
            platform.operator(version).args(&["--release-image", &format!("example.com/platform:{version}")]).start();
        platform.wait_completed(version);
        assert_eq!(version_in(&platform, "own"), "example.com/platform:1.0.0");
    }
    platform.wait("Notice", "True", &["manifests/own.yaml is skipped", "nothing is pruned"]);
}
