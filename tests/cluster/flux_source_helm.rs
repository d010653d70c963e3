//! HelmRepository and HelmChart, against an index made by real Helm.

use std::fs;
use std::net::TcpListener;

use opwright_manifest::{items, objects_of};
use opwright_source::digest_of;
use serde_json::{Value as Json, json};

use crate::harness::servers::{Answer, Web, archive};
use crate::harness::{Case, Resource, source_spec, text, wait_until};

const KIND: &str = "HelmRepository";

fn chart(case: &Case, name: &str, version: &str) -> Resource {
    case.source(
        "HelmChart",
        name,
        json!({"sourceRef": {"kind": KIND, "name": "repo"}, "chart": "app", "version": version}),
    )
}

fn list(web: &Web, mut entry: Json) {
    entry["name"] = "app".into();
    web.write("index.yaml", opwright_yaml::from_json(&json!({"apiVersion": "v1", "entries": {"app": [entry]}})));
}

#[test]
fn new_index_wakes_its_charts_which_share_one_download() {
    let (case, web) = (Case::new(&[]), Web::start());
    web.publish("app", "1.0.0", &[("values.yaml", "a: 1\nb: 1\n"), ("small.yaml", "a: 0\n")]);
    let operator = case.flux().start();
    let charts = ["a", "b", "c", "d"].map(|name| chart(&case, name, "1.x"));
    charts[0].wait_condition("Ready", false, &["SourceUnavailable", "repo' does not exist"]);
    let repo = case.source(KIND, "repo", json!({"url": web.url}));
    repo.wait_revision(&digest_of(&fs::read(web.folder().join("index.yaml")).unwrap()));
    assert_eq!(operator.download(&repo.at("/status/url")), fs::read(web.folder().join("index.yaml")).ok());
    charts.iter().for_each(|chart| chart.wait_revision("1.0.0"));
    charts[0].wait_condition(
        "ArtifactInStorage",
        true,
        &["ChartPullSucceeded", "pulled 'app' chart with version '1.0.0'"],
    );
    assert_eq!((web.count("app-1.0.0.tgz"), case.stored_files()), (1, 2));
    assert_eq!(repo.at("/metadata/finalizers"), json!(["finalizers.fluxcd.io"]));

    let beta = case.flux_object("v1beta1", "HelmChart", "beta");
    let mut spec = json!({"sourceRef": {"kind": KIND, "name": "repo"}, "chart": "app", "version": "1.0.0"});
    spec["valuesFile"] = "./small.yaml".into();
    beta.create(json!({"spec": source_spec(spec)}));
    beta.wait_revision("1.0.0+1");
    assert_eq!(operator.files_of(&beta)["app/values.yaml"], "a: 0\n");

    charts[3].set(json!({"suspend": true}));
    let wanting = chart(&case, "wanting", "2.x");
    wanting.wait_condition("Stalled", true, &["InvalidChartReference", "no version in the range"]);
    let superseded = charts[0].at("/status/artifact/url");
    ["1.1.0", "2.0.0"].iter().for_each(|version| web.publish("app", version, &[]));
    repo.reconcile();
    charts[0].wait_revision("1.1.0");
    assert!(operator.download(&superseded).is_some());
    charts[1..3].iter().for_each(|chart| chart.wait_revision("1.1.0"));
    wanting.wait_revision("2.0.0");
    assert!(wanting.condition("Stalled").is_null());
    assert_eq!((web.count(".tgz"), charts[3].at("/status/artifact/revision")), (3, json!("1.0.0")));
    charts[3].set(json!({"suspend": false}));
    charts[3].wait_revision("1.1.0");
    wait_until("an Event", || case.list("Event", "").iter().any(|event| event["reason"] == "NewArtifact"));
}

#[test]
fn dead_slow_or_lying_server_gives_its_reason_and_the_last_index_stays() {
    let (case, web) = (Case::new(&[]), Web::start());
    web.publish("app", "1.0.0", &[]);
    let operator = case.flux().args(&["--helm-index-max-size=10000"]).start();
    let (repo, chart) = (case.source(KIND, "repo", json!({"url": web.url})), chart(&case, "app", "*"));
    chart.wait_ready();
    repo.wait_ready();
    let good = repo.at("/status/artifact");
    let fails = |parts: &[&str]| {
        repo.reconcile();
        repo.wait_condition("FetchFailed", true, parts);
        assert_eq!(repo.at("/status/artifact"), good);
        assert!(operator.download(&good["url"]).is_some() && repo.condition("Ready")["status"] == "False");
    };
    web.meddle(|_| Some(Answer::of(503, "")));
    fails(&["index.yaml: the server answered 503"]);
    web.meddle(|_| Some(Answer::of(200, "<html>Please log in</html>")));
    fails(&["IndexationFailed", "not a valid index"]);
    web.meddle(|_| Some(Answer::of(200, "#".repeat(10_001))));
    fails(&["an index may be 10000 bytes"]);
    web.meddle(|_| Some(Answer::of(302, "").with("location", "/index.yaml")));
    fails(&["redirects more than"]);
    web.meddle(|_| Some(Answer::hanging()));
    repo.set(json!({"timeout": "200ms"}));
    fails(&["timed out"]);
    // It stays ours, so that no other test's server can take the port.
    let dead = TcpListener::bind("127.0.0.1:0").unwrap();
    repo.set(json!({"url": format!("http://{}", dead.local_addr().unwrap())}));
    fails(&[&dead.local_addr().unwrap().to_string(), "timed out"]);

    web.behave();
    repo.upgrade(json!({"url": web.url, "timeout": null}));
    chart.wait_ready();
    assert_eq!(repo.at("/status/artifact"), good);
}

#[test]
fn bad_chart_gives_its_reason_and_the_last_one_stays() {
    let (case, web) = (Case::new(&[]), Web::start());
    web.publish("app", "1.0.0", &[]);
    let operator = case.flux().start();
    let (repo, chart) = (case.source(KIND, "repo", json!({"url": web.url})), chart(&case, "app", "*"));
    chart.wait_ready();
    let description = ("app/Chart.yaml", b"apiVersion: v2\nname: app\nversion: 2.0.0\n".as_slice());
    let cases = [
        (archive(&[description]), false, "wrong digest"),
        (archive(&[description, ("app/../../up", b"")]), true, "lies outside"),
        (archive(&[description, ("app/big", &vec![0; 6 << 20])]), true, "a file may be 5 MiB"),
        (vec![0; (10 << 20) + 1], true, "a chart may be 10 MiB"),
        (b"<html>".to_vec(), true, "not a chart"),
    ];
    for (index, (content, is_honest, cause)) in cases.into_iter().enumerate() {
        let digest = digest_of(if is_honest { &content } else { b"other" });
        web.write(&format!("{index}.tgz"), content);
        list(&web, json!({"version": "2.0.0", "urls": [format!("{index}.tgz")], "digest": digest}));
        repo.reconcile();
        chart.wait_condition("Ready", false, &["ChartPullError", cause]);
        assert!(operator.files_of(&chart)["app/Chart.yaml"].contains("1.0.0"));
    }
}

#[test]
fn login_reaches_another_host_only_if_passed_on_and_never_by_a_redirect() {
    let (case, home, named, redirected) = (Case::new(&[]), Web::start_secure(), Web::start(), Web::start());
    let package = fs::read(redirected.package("app", "1.0.0", &[])).unwrap();
    let target = format!("{}/app-1.0.0.tgz", redirected.url);
    named.meddle(move |_| Some(Answer::of(307, "").with("location", &target)));
    list(&home, json!({"version": "1.0.0", "urls": [format!("{}/app.tgz", named.url)], "digest": digest_of(&package)}));
    home.require_login("me", "correct-horse");
    case.secret("login", json!({"username": "me", "password": "correct-horse\n"}));
    case.secret("tls", home.tls_secret.clone());
    let _operator = case.flux().start();

    let repo = case.source(KIND, "repo", json!({"url": home.url, "secretRef": {"name": "login"}}));
    repo.wait_condition("Ready", false, &["certificate"]);
    repo.upgrade(json!({"certSecretRef": {"name": "tls"}}));
    let chart = chart(&case, "app", "*");
    chart.wait_ready();
    assert!(!named.saw_a_login());
    repo.upgrade(json!({"passCredentials": true}));
    chart.reconcile();
    assert!(named.saw_a_login() && !redirected.saw_a_login());

    let plain = redirected.url.clone();
    home.meddle(move |_| Some(Answer::of(302, "").with("location", &plain)));
    repo.reconcile();
    repo.wait_condition("Ready", false, &["less secure"]);
}

#[test]
fn manifests_give_artifacts_room_and_a_service_and_reserve_no_cpu() {
    let case = Case::new(&[]);
    let printed = case.opwright(&["manifests", "--builtin=flux", "--namespace", &case.namespace]).success();
    let objects = objects_of(&printed).unwrap();
    let pod = &objects.last().unwrap()["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    assert_eq!(container["resources"]["requests"]["cpu"], "0");
    assert_eq!(json!([pod["volumes"][0]["emptyDir"], container["volumeMounts"][0]["mountPath"]]), json!([{}, "/data"]));
    let service = objects.iter().find(|object| object["spec"]["ports"][0]["port"] == 80).unwrap();
    let advertised = format!("--storage-adv-addr={}.$(POD_NAMESPACE).svc", text(&service["metadata"]["name"]));
    assert!(
        [advertised.as_str(), "--storage-path=/data"]
            .iter()
            .all(|flag| items(&container["args"]).contains(&json!(flag)))
    );

    let operator = case.flux().start();
    assert_eq!(operator.download(&json!("http://artifacts.test/")), Some(Vec::new()));
    case.write("flux.yaml", &printed);
    case.kubectl(&["apply", "--dry-run=server", "--filename=flux.yaml"]);
}
