//! What `manifests` and `bundle` make of `--builtin flux`.

use std::fs;

use opwright_manifest::{items, objects_of};
use serde_json::{Value as Json, json};

use crate::harness::servers::Web;
use crate::harness::{Case, assert_mentions, source_spec, text};

const LEASE: &str = "helm-controller-leader-election";
const TENANCY: [&str; 3] = ["--no-cross-namespace-refs", "--default-service-account=tenant", "--no-remote-bases=true"];

#[test]
fn the_installed_operator_takes_helm_controllers_lease_and_confines_tenants() {
    let (case, web) = (Case::new(&[]), Web::start());
    let arguments = [&["manifests", "--builtin=flux", "--namespace", &case.namespace][..], &TENANCY].concat();
    let objects = objects_of(&case.opwright(&arguments).success()).unwrap();
    let named = |end: &str| objects.iter().find(|object| text(&object["metadata"]["name"]).ends_with(end)).unwrap();
    assert_mentions(&named("leader-election-role")["rules"].to_string(), &[LEASE]);
    let deployment = objects.last().unwrap();
    assert_eq!(deployment["metadata"]["labels"]["app.kubernetes.io/part-of"], "flux");
    // The harness gives its own addresses and storage.
    let flags = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).iter().map(text);
    let is_kept = |flag: &&str| !["--storage-", "--health-", "--metrics-"].iter().any(|own| flag.starts_with(own));
    let flags: Vec<_> = flags.filter(is_kept).collect();
    assert!(flags.contains(&TENANCY[2]), "{flags:?}");

    let _operator = case.flux().env("POD_NAMESPACE", &case.namespace).args(&flags).start();

    case.object("Lease", LEASE).wait_exists();
    web.publish("app", "1.0.0", &[]);
    case.source("HelmRepository", "repo", json!({"url": web.url}));
    let release = |name: &str, namespace: &str| {
        let source = json!({"kind": "HelmRepository", "name": "repo", "namespace": namespace});
        let release = case.flux_object("v2", "HelmRelease", name);
        release.create(json!({"spec": source_spec(json!({"chart": {"spec": {"chart": "app", "sourceRef": source}}}))}));
        release
    };
    release("far", "default").wait_condition("Stalled", true, &["AccessDenied"]);
    release("near", &case.namespace).wait_condition("Ready", false, &[&format!("{}:tenant", case.namespace)]);
}

#[test]
fn a_bundle_has_the_flags_and_the_service_that_its_artifacts_urls_name() {
    let case = Case::new(&[]);
    let arguments = ["bundle", "--builtin=flux", "--version=1.0.0", "--image=example.com/opwright:1"];
    let more = ["--events-addr=http://alerts.test/$(POD_NAMESPACE)", "--feature-gates=UseHelm3Defaults=true"];
    let for_kustomizations = ["--serve-kustomizations=false", "--sops-age-secret=keys", TENANCY[2]];

    case.opwright(&[&arguments[..], &TENANCY[..2], &more, &for_kustomizations].concat()).success();

    let read = |name: &str| -> Json {
        opwright_yaml::to_json(&fs::read_to_string(case.folder().join("bundle/manifests").join(name)).unwrap()).unwrap()
    };
    let (service, description) = (read("artifacts.service.yaml"), read("opwright-flux.clusterserviceversion.yaml"));
    let pod = &description["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"];
    assert_eq!(service["spec"]["selector"], pod["metadata"]["labels"]);
    let advertised = format!("--storage-adv-addr={}.", text(&service["metadata"]["name"]));
    let expected = [&advertised, LEASE, TENANCY[0], TENANCY[1], "alerts.test/$$(POD_NAMESPACE)", more[1]];
    assert_mentions(&pod["spec"]["containers"][0]["args"].to_string(), &[&expected[..], &for_kustomizations].concat());
}

#[test]
fn flags_that_could_not_work_are_refused() {
    let case = Case::new(&[]);
    for (flags, expected) in [
        (["--builtin=argocd", "--no-cross-namespace-refs"], "needs --builtin flux"),
        (["--builtin=flux", "--default-service-account="], "the name of a ServiceAccount"),
        (["--builtin=flux", "--events-addr=notification-controller"], "invalid URL"),
        (["--builtin=flux", "--feature-gates=Unheard=true"], "Unheard"),
    ] {
        let outcome = case.opwright(&[&["manifests"], &flags[..]].concat());
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(2), ""), "{flags:?}");
        assert_mentions(&outcome.stderr, &[expected]);
    }
}
