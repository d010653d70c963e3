//! GitRepository, and charts from one, against real Git over HTTP and SSH.

use std::os::unix::fs::symlink;

use serde_json::{Value as Json, json};

use crate::harness::servers::{Answer, Sshd, Web};
use crate::harness::{Case, Operator, Resource, source_spec, wait_until};

const KIND: &str = "GitRepository";
const PASSWORD: &str = "correct-horse";

fn chart_from_git(case: &Case, name: &str, mut spec: Json) -> Resource {
    spec["sourceRef"] = json!({"kind": KIND, "name": "repo"});
    case.source("HelmChart", name, spec)
}

#[test]
fn every_kind_of_reference_finds_its_commit_in_both_protocols() {
    let (case, modern, old) = (Case::new(&[]), Web::start(), Web::start());
    old.meddle(|asked| asked.headers.remove("git-protocol").and(None));
    let operator = case.flux().start();
    for (protocol, web) in [("v2", &modern), ("v0", &old)] {
        let repo = web.git("repo");
        let [unnamed, first, second, side] = ["0", "1", "2", "3"].map(|text| repo.commit(&[("file", text)]));
        repo.run(&["tag", "--annotate", "--message=note", "v1.10.0", &first]);
        ["v1.9.0", "v2.0.0", "1.11"].iter().for_each(|tag| drop(repo.run(&["tag", tag, &second])));
        ["refs/heads/side", "refs/pull/1/head"].iter().for_each(|name| drop(repo.run(&["update-ref", name, &side])));
        repo.run(&["reset", "--hard", &second]);
        let cases = [
            (json!({}), format!("master@sha1:{second}"), "2"),
            (json!({"branch": "side"}), format!("side@sha1:{side}"), "3"),
            (json!({"branch": "side", "tag": "v1.10.0"}), format!("v1.10.0@sha1:{first}"), "1"),
            (json!({"branch": "side", "semver": "1.x"}), format!("v1.10.0@sha1:{first}"), "1"),
            (json!({"tag": "v2.0.0", "semver": "1.x"}), format!("v2.0.0@sha1:{second}"), "2"),
            (json!({"name": "refs/heads/side", "commit": first}), format!("refs/heads/side@sha1:{first}"), "1"),
            (json!({"semver": "*", "name": "refs/pull/1/head"}), format!("refs/pull/1/head@sha1:{side}"), "3"),
            (json!({"tag": "v2.0.0", "commit": unnamed}), format!("sha1:{unnamed}"), "0"),
        ];
        for (index, (reference, revision, text)) in cases.into_iter().enumerate() {
            let source = case.source(KIND, &format!("{protocol}-{index}"), json!({"url": repo.url, "ref": reference}));
            source.wait_revision(&revision);
            assert_eq!(operator.files_of(&source)["file"], text);
        }
        let lost = case.source(KIND, protocol, json!({"url": repo.url, "ref": {"branch": "none"}}));
        lost.wait_condition("FetchFailed", true, &["GitOperationFailed", "there is no refs/heads/none"]);
        lost.set(json!({"ref": {"commit": "1".repeat(40)}}));
        lost.wait_condition("Ready", false, &["there is no commit 1111"]);
    }
}

#[test]
fn of_tags_with_equal_versions_the_latest_commit_wins_and_polls_download_nothing() {
    let (case, modern, old) = (Case::new(&[]), Web::start(), Web::start());
    old.meddle(|asked| asked.headers.remove("git-protocol").and(None));
    let _operator = case.flux().start();
    for (name, web) in [("v2", &modern), ("v0", &old)] {
        let repo = web.git("repo");
        let [nine, ten, other, lower] = [3, 5, 4, 6].map(|month| repo.commit_in(month));
        repo.run(&["tag", "--annotate", "--message=note", "1.0.0+build.10", &ten]);
        for (tag, commit) in [("1.0.0+build.9", nine), ("v1.0.0", other), ("0.9.0", lower)] {
            repo.run(&["tag", tag, &commit]);
        }
        let source = case.source(KIND, name, json!({"url": repo.url, "ref": {"semver": "*"}}));
        source.wait_revision(&format!("1.0.0+build.10@sha1:{ten}"));
    }
    let downloads = old.count_of("POST", "/");
    case.flux_object("v1", KIND, "v0").reconcile();
    assert_eq!(old.count_of("POST", "/"), downloads);
}

#[test]
fn archive_is_shaped_by_ignore_rules_includes_and_sparse_checkout() {
    let (case, web) = (Case::new(&[]), Web::start());
    let (repo, other) = (web.git("repo"), web.git("other"));
    // Files that are nearly alike travel as deltas.
    let long: String = (0..20_000).map(|number| format!("line {number}\n")).collect();
    let longer = format!("first\n{long}last\n");
    symlink("a/long", repo.folder.join("link")).unwrap();
    repo.run(&["add", "link"]);
    repo.commit(&[("a/long", &long), ("a/longer", &longer), ("b/note.md", ""), ("logo.png", ""), (".github/ci", "")]);
    other.commit(&[("shared/x", "one"), ("private", "")]);
    let operator = case.flux().start();

    let source = case.source(KIND, "repo", json!({"url": repo.url}));
    source.wait_ready();
    assert_eq!(operator.paths_in(&source), ["a/long", "a/longer", "b/note.md"]);
    assert!(operator.files_of(&source).into_values().eq([long, longer, String::new()]));
    source.upgrade(json!({"ignore": "/*\n!/b\n!*.png"}));
    assert_eq!(operator.paths_in(&source), ["b/note.md", "logo.png"]);

    let include = json!([{"repository": {"name": "other"}, "fromPath": "shared"}]);
    source.set(json!({"ignore": null, "sparseCheckout": ["b"], "include": include}));
    source.wait_condition("IncludeUnavailable", true, &["NotFound", "other' does not exist"]);
    let included = case.source(KIND, "other", json!({"url": other.url}));
    source.wait_ready();
    assert_eq!(operator.paths_in(&source), ["b/note.md", "other/x"]);
    let digest = source.at("/status/artifact/digest");
    other.commit(&[("shared/x", "two")]);
    included.reconcile();
    source.wait("to follow what it includes", |source| source["status"]["artifact"]["digest"] != digest);
    assert_eq!(operator.files_of(&source)["other/x"], "two");

    source.set(json!({"include": [{"repository": {"name": "other"}, "toPath": "b/note.md"}]}));
    source.wait_condition("StorageOperationFailed", true, &["CopyFailure", "both a file and a folder"]);

    included.set(json!({"include": [{"repository": {"name": "repo"}}]}));
    included.wait_condition("Stalled", true, &["cycle: other -> repo -> other"]);
}

#[test]
fn sparse_checkout_of_a_missing_folder_fails_and_the_last_artifact_stays() {
    let (case, web) = (Case::new(&[]), Web::start());
    let repo = web.git("repo");
    repo.commit(&[("apps/a", ""), ("base/b", ""), ("other/c", "")]);
    let operator = case.flux().start();
    let source = case.source(KIND, "repo", json!({"url": repo.url, "sparseCheckout": ["./apps/", "base"]}));
    source.wait_ready();

    repo.run(&["mv", "base", "basement"]);
    repo.commit(&[]);
    source.reconcile();
    source.wait_condition("FetchFailed", true, &["GitOperationFailed", "sparseCheckout", "no file in \"base\""]);
    assert_eq!(operator.paths_in(&source), ["apps/a", "base/b"]);
}

#[test]
fn login_goes_to_its_own_server_and_not_to_a_redirect_or_a_submodule_elsewhere() {
    let (case, home, elsewhere) = (Case::new(&[]), Web::start(), Web::start());
    let (repo, near, far) = (home.git("repo"), home.git("near"), elsewhere.git("far"));
    let mut modules = String::new();
    for (path, url, commit) in
        [("near", "../near.git", near.commit(&[("n", "")])), ("deep/far", &far.url, far.commit(&[("f", "")]))]
    {
        repo.run(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},{path}")]);
        modules += &format!("[submodule \"{path}\"]\n\tpath = {path}\n\turl = {url}\n");
    }
    repo.commit(&[(".gitmodules", &modules), ("top", "")]);
    home.require_login("me", PASSWORD);
    let target = far.url.clone();
    home.meddle(move |asked| {
        Some(Answer::of(302, "").with("location", &format!("{target}{}", asked.path.strip_prefix("/moved.git")?)))
    });
    let operator = case.flux().args(&["--log-level=trace"]).start();

    let source =
        case.source(KIND, "repo", json!({"url": repo.url, "secretRef": {"name": "login"}, "recurseSubmodules": true}));
    source.wait_condition("Ready", false, &["AuthenticationFailed", "login' does not exist"]);
    let secret = case.secret("login", json!({"username": "me", "password": "wrong-horse"}));
    source.reconcile();
    source.wait_condition("Ready", false, &["AuthenticationFailed", "401"]);
    secret.patch(json!({"stringData": {"password": PASSWORD}}));
    source.reconcile();
    source.wait_ready();
    assert_eq!(operator.paths_in(&source), ["deep/far/f", "near/n", "top"]);

    source.upgrade(json!({"url": format!("{}/moved.git", home.url)}));
    assert_eq!(operator.paths_in(&source), ["f"]);
    source.upgrade(json!({"url": near.url.replace("://", &format!("://me:{PASSWORD}@")), "secretRef": null}));
    source.set(json!({"ref": {"branch": "none"}}));
    source.wait_condition("Ready", false, &["there is no"]);
    assert!(!elsewhere.saw_a_login());
    let told = json!([operator.log(), source.at("/status"), case.list("Event", "")]).to_string();
    assert!(!told.contains("-horse"), "{told}");
}

#[test]
fn ssh_takes_the_usual_keys_and_trusts_only_known_hosts() {
    let (case, web) = (Case::new(&[]), Web::start());
    // Some hosted servers offer no more than this.
    let spare = "KexAlgorithms diffie-hellman-group14-sha256\nCiphers aes256-ctr\nMACs hmac-sha2-256";
    let (modern, old, repo) = (Sshd::start("AcceptEnv GIT_PROTOCOL"), Sshd::start(spare), web.git("repo"));
    let revision = format!("master@sha1:{}", repo.commit(&[("file", "text")]));
    let operator = case.flux().start();
    for (sshd, host_key, key, password) in [
        (&modern, "ecdsa", &["-t", "ecdsa", "-b", "384", "-m", "PKCS8"][..], ""),
        (&old, "rsa", &["-t", "rsa", "-b", "2048", "-m", "PEM"], ""),
        (&modern, "ed25519", &["-t", "ed25519", "-a", "1", "-N", PASSWORD], PASSWORD),
    ] {
        case.secret(
            host_key,
            json!({"identity": sshd.admit(key), "known_hosts": sshd.known_host(host_key), "password": password}),
        );
        let source = case.source(KIND, host_key, json!({"url": sshd.url(&repo), "secretRef": {"name": host_key}}));
        source.wait_revision(&revision);
        assert_eq!(operator.files_of(&source)["file"], "text");
    }

    let (source, secret) = (case.flux_object("v1", KIND, "ed25519"), case.object("Secret", "ed25519"));
    source.set(json!({"url": modern.url(&repo) + "-none"}));
    source.wait_condition("Ready", false, &["does not appear to be a git repository"]);
    modern.admit(&["-t", "ed25519"]);
    let impostor = format!("* {}", old.known_host("ed25519").split_once(' ').unwrap().1);
    for (change, cause) in [
        (json!({}), "does not accept the identity"),
        (json!({"known_hosts": impostor}), "not the one in known_hosts"),
        (json!({"known_hosts": old.known_host("rsa")}), "known_hosts has no key for [127.0.0.1]"),
        (json!({"password": "wrong"}), "password is wrong"),
    ] {
        secret.patch(json!({"stringData": change}));
        source.reconcile();
        source.wait_condition("Ready", false, &["AuthenticationFailed", cause]);
    }
    assert_eq!(source.at("/status/artifact/revision"), revision);
}

#[test]
fn bad_server_gives_its_reason_and_the_last_artifact_stays() {
    let (case, web) = (Case::new(&[]), Web::start());
    let repo = web.git("repo");
    repo.commit(&[("file", "good")]);
    let operator = case.flux().start();
    let source = case.source(KIND, "repo", json!({"url": repo.url}));
    source.wait_ready();
    let next = repo.commit(&[("file", "next")]);

    let empty_pack = b"0011\x01PACK\0\0\0\x02\0\0\0\0".as_slice();
    let huge_object = b"0017\x01PACK\0\0\0\x02\0\0\0\x01\xb0\x80\x80\x80\x80\x01".as_slice();
    for (answer, cause) in [
        (b"<html>".as_slice(), "not a Git server"),
        (b"0011\x01PACK", "ends too soon"),
        (b"000cERR busy", "the server says: busy"),
        (empty_pack, "there is no commit"),
        (huge_object, "over the size limit"),
    ] {
        web.meddle(move |asked| String::from_utf8_lossy(&asked.body).contains("want").then(|| Answer::of(200, answer)));
        source.reconcile();
        source.wait_condition("Ready", false, &["GitOperationFailed", cause]);
        assert_eq!(operator.files_of(&source)["file"], "good");
    }
    web.behave();
    source.reconcile();
    source.wait_revision(&format!("master@sha1:{next}"));
    assert_eq!(source.at("/status/conditions").as_array().unwrap().len(), 2);

    // Git itself would not check this out, but it serves it.
    let blob = repo.run(&["rev-parse", "HEAD:file"]);
    let id = (0..20).map(|index| u8::from_str_radix(&blob[index * 2..][..2], 16).unwrap());
    std::fs::write(repo.folder.join("listing"), Vec::from_iter(b"100644 ../up\0".iter().copied().chain(id))).unwrap();
    let listing = repo.run(&["hash-object", "-t", "tree", "-w", "--literally", "listing"]);
    repo.run(&["update-ref", "refs/heads/master", &repo.run(&["commit-tree", "-m", "up", &listing])]);
    source.reconcile();
    source.wait_condition("Ready", false, &["lies outside"]);
    assert_eq!(operator.files_of(&source)["file"], "next");
}

#[test]
fn chart_follows_its_version_or_every_commit_and_gains_its_dependencies() {
    let (case, web, charts) = (Case::new(&[]), Web::start(), Web::start());
    ["1.0.0", "1.1.0"].iter().for_each(|version| charts.publish("remote", version, &[]));
    charts.require_login("me", PASSWORD);
    let description = |version: &str| {
        let local = "{name: local, version: 1.x, repository: 'file://../local'}";
        let remote = format!("{{name: remote, version: 1.x, repository: '{}/'}}", charts.url);
        format!("apiVersion: v2\nname: app\nversion: {version} # note\ndependencies: [{local}, {remote}]\n")
    };
    let repo = web.git("repo");
    repo.commit(&[
        ("app/Chart.yaml", &description("1.0.0")),
        ("app/Chart.lock", "dependencies: [{name: remote, version: 1.0.0}]"),
        ("app/values.yaml", "a: 1\nm: {x: 1}\n"),
        ("app/.helmignore", "notes/\n"),
        ("app/notes/todo", ""),
        ("local/Chart.yaml", "apiVersion: v2\nname: local\nversion: 1.2.0\n"),
        ("prod.yaml", "m: {z: 2}\n"),
    ]);
    let operator = case.flux().start();
    let source = case.source(KIND, "repo", json!({"url": repo.url}));
    let by_version = chart_from_git(&case, "by-version", json!({"chart": "./app"}));
    by_version.wait_condition("BuildFailed", true, &["DependencyBuildError", "the dependency remote", "401"]);
    case.secret("login", json!({"username": "me", "password": PASSWORD}));
    case.source("HelmRepository", "charts", json!({"url": charts.url, "secretRef": {"name": "login"}})).wait_ready();
    by_version.reconcile();
    by_version.wait_condition("Ready", true, &["ChartPackageSucceeded", "packaged 'app' chart with version '1.0.0'"]);
    let paths = ".helmignore Chart.lock Chart.yaml charts/local-1.2.0.tgz charts/remote-1.0.0.tgz values.yaml";
    assert_eq!(operator.paths_in(&by_version).join(" ").replace("app/", ""), paths);

    let files = ["app/values.yaml", "none.yaml", "prod.yaml"];
    let by_commit = chart_from_git(
        &case,
        "by-commit",
        json!({"chart": "app", "reconcileStrategy": "Revision", "valuesFiles": files}),
    );
    by_commit.wait_condition("Stalled", true, &["ValuesFilesError", "none.yaml"]);
    by_commit.upgrade(json!({"valuesFiles": ["prod.yaml"]}));
    assert!(by_commit.at("/status/observedValuesFiles").is_null());
    by_commit.upgrade(json!({"valuesFiles": files, "ignoreMissingValuesFiles": true}));
    assert_eq!(by_commit.at("/status/observedValuesFiles"), json!(["app/values.yaml", "prod.yaml"]));
    let (before, commit) =
        (by_version.at("/status/artifact"), repo.commit(&[("app/values.yaml", "a: 2\nm: {x: 1}\n")]));
    source.reconcile();
    let version = format!("1.0.0+{}.3", &commit[..12]);
    by_commit.wait_revision(&version);
    assert_eq!(operator.files_of(&by_commit)["app/values.yaml"], "a: 2\nm:\n  x: 1\n  z: 2\n");
    std::fs::write(case.folder().join("app.tgz"), operator.download(&by_commit.at("/status/url")).unwrap()).unwrap();
    assert!(case.helm(&["show", "chart", "app.tgz"]).contains(&format!("version: {version}\n")));
    by_version.wait_for("/status/observedSourceArtifactRevision", format!("master@sha1:{commit}"));
    assert_eq!(by_version.at("/status/artifact"), before);

    repo.commit(&[("app/Chart.yaml", &description("1.0.1"))]);
    source.reconcile();
    by_version.wait_revision("1.0.1");
    by_version.set(json!({"chart": "../app"}));
    by_version.wait_condition("Stalled", true, &["InvalidChartReference", "outside the source"]);
}

#[test]
fn chart_follows_the_links_that_stay_inside_its_source_and_names_the_others() {
    let (case, web) = (Case::new(&[]), Web::start());
    let repo = web.git("repo");
    repo.commit(&[
        ("charts/app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n"),
        ("charts/app/templates/own.yaml", "own"),
        ("common/one.yaml", "one"),
        ("common/more/two.yaml", "two"),
        ("common/site.yaml", "site: 1\n"),
    ]);
    for (link, target) in [
        ("charts/app/templates/one.yaml", "../../../common/one.yaml"),
        ("charts/app/templates/more", "../../../shared/more"),
        ("charts/app/circle", "."),
        ("charts/app/dangling", "none"),
        ("charts/app/outside", "/etc/hostname"),
        ("shared", "common"),
        ("current", "charts/app"),
    ] {
        symlink(target, repo.folder.join(link)).unwrap();
        repo.run(&["add", link]);
    }
    repo.commit(&[]);
    let operator = case.flux().start();
    let source = case.source(KIND, "repo", json!({"url": repo.url}));
    source.wait_condition("Ready", true, &["without the symbolic links charts/app/circle,", "and 2 more"]);
    assert_eq!(operator.paths_in(&source).len(), 5, "Flux's other controllers get what Flux would give them");
    drop(operator);

    // The links must come back with the stored artifact.
    web.meddle(|_| Some(Answer::of(503, "")));
    let operator = case.flux().start();
    let chart = chart_from_git(&case, "app", json!({"chart": "current", "valuesFiles": ["shared/site.yaml"]}));
    chart.wait_condition("Ready", true, &["broken links charts/app/circle, charts/app/dangling, charts/app/outside"]);
    let mut files = operator.files_of(&chart);
    files.remove("app/Chart.yaml");
    let expected = json!({
        "app/templates/own.yaml": "own", "app/templates/one.yaml": "one", "app/templates/more/two.yaml": "two",
        "app/values.yaml": "site: 1\n",
    });
    assert_eq!(json!(files), expected);
}

#[test]
fn artifacts_that_are_deleted_from_storage_come_back_at_the_next_pass() {
    let (case, web) = (Case::new(&[]), Web::start());
    let repo = web.git("repo");
    repo.commit(&[("app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n")]);
    web.publish("app", "1.0.0", &[]);
    web.push_chart("app", "2.0.0", &[]);
    let operator = case.flux().start();
    let index = json!({"kind": "HelmRepository", "name": "index"});
    let sources = [
        case.source(KIND, "repo", json!({"url": repo.url})),
        chart_from_git(&case, "packaged", json!({"chart": "app"})),
        case.source("HelmRepository", "index", json!({"url": web.url})),
        case.source("HelmChart", "pulled", json!({"chart": "app", "sourceRef": index})),
        case.source("OCIRepository", "layer", json!({"url": web.registry() + "/app", "ref": {"tag": "2.0.0"}})),
    ];
    sources.iter().for_each(Resource::wait_ready);
    let contents = || sources.each_ref().map(|source| operator.download(&source.at("/status/artifact/url")));
    let before = contents();
    assert!(before.iter().all(Option::is_some));

    std::fs::remove_dir_all(case.folder().join("storage")).unwrap();
    sources.iter().for_each(Resource::reconcile);

    assert!(contents() == before);
}

#[test]
fn a_suspended_source_has_observed_its_generation() {
    let (case, web) = (Case::new(&[]), Web::start());
    let repo = web.git("repo");
    repo.commit(&[("file", "")]);
    let _operator = case.flux().start();
    for (branch, is_ready) in [("master", true), ("none", false)] {
        let source = case.source(KIND, branch, json!({"url": repo.url, "ref": {"branch": branch}}));
        source.wait_condition("Ready", is_ready, &[]);
        source.set(json!({"suspend": true}));
        source.wait_for("/status/observedGeneration", 2);
        let ready = source.condition("Ready");
        assert_eq!((ready["status"] == "True", &ready["observedGeneration"]), (is_ready, &json!(2)));
    }
}

#[test]
fn values_yaml_alone_leaves_a_chart_as_it_is() {
    let (case, web) = (Case::new(&[]), Web::start());
    let repo = web.git("repo");
    let description = "apiVersion: v2\nname: app\nversion: 1.0.0\n";
    repo.commit(&[("app/Chart.yaml", description), ("app/values.yaml", "own: 1\n"), ("values.yaml", "root: 1\n")]);
    web.publish("app", "1.0.0", &[("values.yaml", "own: 1\n")]);
    let operator = case.flux().start();
    for (kind, url) in [(KIND, &repo.url), ("HelmRepository", &web.url)] {
        case.source(kind, "repo", json!({"url": url}));
        let spec =
            json!({"chart": "app", "valuesFiles": ["./values.yaml"], "sourceRef": {"kind": kind, "name": "repo"}});
        let chart = case.source("HelmChart", &kind.to_lowercase(), spec);
        chart.wait_revision("1.0.0");
        assert_eq!(operator.files_of(&chart)["app/values.yaml"], "own: 1\n");
    }
}

#[test]
fn a_server_that_asks_for_a_pause_is_not_asked_for_the_whole_history() {
    let (case, web) = (Case::new(&[]), Web::start());
    let repo = web.git("repo");
    let commit = repo.commit(&[("file", "")]);
    web.meddle(|asked| (asked.method == "POST").then(|| Answer::of(429, "").with("retry-after", "3600")));
    let _operator = case.flux().start();
    let source = case.source(KIND, "repo", json!({"url": repo.url, "ref": {"commit": commit}}));
    source.wait_condition("Ready", false, &["429"]);
    assert_eq!(web.count_of("POST", "/"), 1);
}

#[test]
fn restart_without_storage_brings_back_the_same_artifacts_and_writes_nothing() {
    let (case, web) = (Case::new(&[]), Web::start());
    let repo = web.git("repo");
    repo.commit(&[("app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n")]);
    web.publish("web", "1.0.0", &[]);
    web.push_chart("pushed", "1.0.0", &[]);
    let operator = case.flux().start();
    let suspended = case.source(KIND, "suspended", json!({"url": repo.url}));
    suspended.wait_ready();
    suspended.set(json!({"suspend": true}));
    repo.commit(&[("later", "")]);
    let (index, include) =
        (json!({"kind": "HelmRepository", "name": "index"}), json!([{"repository": {"name": "suspended"}}]));
    let sources = [
        case.source(KIND, "repo", json!({"url": repo.url, "interval": "100ms", "include": include})),
        case.source("HelmRepository", "index", json!({"url": web.url, "interval": "100ms"})),
        case.source("OCIRepository", "oci", json!({"url": web.registry() + "/pushed", "ref": {"tag": "1.0.0"}})),
        case.source("HelmChart", "pulled", json!({"sourceRef": index, "chart": "web", "interval": "100ms"})),
        chart_from_git(
            &case,
            "packaged",
            json!({"chart": "app", "reconcileStrategy": "Revision", "interval": "100ms"}),
        ),
    ];
    sources.iter().for_each(Resource::wait_ready);
    let all = || sources.iter().chain([&suspended]);
    let contents =
        |operator: &Operator| Vec::from_iter(all().map(|source| operator.download(&source.at("/status/artifact/url"))));
    let before = contents(&operator);
    assert!(before.iter().all(Option::is_some));
    drop(operator);

    std::fs::remove_dir_all(case.folder().join("storage")).unwrap();
    let operator = case.flux().start();
    wait_until("the artifacts to be back", || contents(&operator) == before);
    operator.wait_passes(25);
    assert_eq!(operator.proxy.writes(), []);

    let url = suspended.at("/status/artifact/url");
    all().for_each(Resource::uninstall);
    wait_until("the files to go", || case.stored_files() == 0);
    assert_eq!(operator.download(&url), None);
}

#[test]
fn field_that_is_not_implemented_stalls_by_name_in_any_version() {
    let (case, web) = (Case::new(&[]), Web::start());
    let _operator = case.flux().start();
    let (secret, oci) = (json!({"name": "x"}), web.registry() + "/x");
    let cases = [
        ("v1beta1", KIND, json!({"url": web.url, "verify": {"mode": "head", "secretRef": secret}}), "spec.verify"),
        ("v1", KIND, json!({"url": web.url, "provider": "azure", "serviceAccountName": "x"}), "serviceAccountName"),
        ("v1", KIND, json!({"url": web.url, "provider": "aws"}), "spec.provider: aws"),
        ("v1beta2", "OCIRepository", json!({"url": oci, "verify": {"provider": "cosign"}}), "spec.verify"),
        ("v1beta2", "HelmRepository", json!({"url": oci, "type": "oci", "provider": "aws"}), "spec.provider: aws"),
        ("v1", "HelmChart", json!({"chart": "x", "sourceRef": {"kind": "Bucket", "name": "x"}}), "Bucket"),
    ];
    for (index, (version, kind, spec, field)) in cases.into_iter().enumerate() {
        let source = case.flux_object(version, kind, &format!("source-{index}"));
        source.create(json!({"spec": source_spec(spec)}));
        source.wait_condition("Stalled", true, &["Unsupported", field]);
    }
    assert_eq!(web.count("/"), 0);
}
