use opwright_manifest::objects_of;
use opwright_sandbox::SopsKey;

use super::*;
use crate::harness::assert_mentions;
use crate::harness::servers::Web;

/// The data of the one ConfigMap or Secret of this name.
#[track_caller]
fn data(output: &str, name: &str) -> Json {
    let mut named = objects_of(output).unwrap();
    named.retain(|object| object["metadata"]["name"] == name && object["data"].is_object());
    assert_eq!(named.len(), 1, "{name} in {output}");
    named[0]["data"].take()
}

#[test]
fn a_cluster_is_followed_through_its_kustomizations_and_releases_to_the_objects() {
    let outcome = Folder::example().render(&["--offline"]);
    assert_eq!(outcome.stderr, "");
    let output = outcome.success();
    assert_eq!(data(&output, "greeter"), json!({"word": "hello", "patched": "done"}));
    assert_mentions(&output, &["# Source: HelmRelease flux-system/greeter", "kustomize.toolkit.fluxcd.io/name: apps"]);
}

#[test]
fn the_first_kustomization_is_the_folders_own_and_may_build_its_own_variables() {
    let folder = Folder::new();
    let variables = json!({"substituteFrom": [{"kind": "ConfigMap", "name": "settings"}]});
    let own = kustomization("first", json!({"path": "./clusters/test", "postBuild": variables}));
    let maps = [config_map("settings", json!({"word": "hello"})), config_map("user", json!({"word": "${word}"}))];
    folder.put("clusters/test/all.yaml", &[&maps[..], &[own]].concat());
    let output = folder.render(&[]).success();
    assert_eq!(data(&output, "user")["word"], "hello");
    assert_mentions(&output, &["# Source: Kustomization flux-system/first"]);
}

#[test]
fn the_working_tree_needs_neither_the_login_nor_the_signature_of_its_source() {
    let folder = Folder::example();
    let verify = json!({"secretRef": {"name": "keys"}});
    let spec = json!({"url": "https://example.invalid/own", "provider": "azure", "verify": verify});
    folder.put("clusters/test/own.yaml", &[flux("source", "GitRepository", "flux-system", spec)]);
    assert_eq!(data(&folder.render(&["--offline"]).success(), "greeter")["word"], "hello");
}

#[test]
fn a_generator_makes_the_sources_of_kustomizations_and_releases() {
    let folder = Folder::generated();
    let outcome = folder.render(&["--offline"]);
    assert_eq!(outcome.stderr, "");
    assert_eq!(data(&outcome.success(), "greeter")["word"], "merged");

    fs::remove_file(folder.path().join("values.yaml")).unwrap();
    let said =
        ["HelmRelease flux-system/greeter", "'flux-system/parts': the artifact chart", "@repo/values.yaml", "1 of"];
    assert_mentions(&folder.render(&["--offline"]).failure(), &said);
}

#[test]
fn a_path_pattern_gives_an_artifact_for_each_folder() {
    let folder = Folder::new();
    let copy = json!([{"from": "@repo/teams/{team}/app/**", "to": "@artifact/"}]);
    let spec = json!({"pathPattern": "@repo/teams/{team}/app", "artifacts": [{"name": "of-{team}", "copy": copy}]});
    let user =
        |name| kustomization(name, json!({"sourceRef": {"kind": "ExternalArtifact", "name": name}, "path": "."}));
    folder.put("clusters/test/all.yaml", &[generator(spec.clone()), user("of-red"), user("of-blue")]);
    folder.put("teams/Red/app/all.yaml", &[config_map("red", json!({"word": "one"}))]);
    folder.put("teams/blue/notes.yaml", &[config_map("blue", json!({}))]);
    let outcome = folder.render(&["--offline", "--keep-going"]);
    assert_eq!((outcome.code, &data(&outcome.stdout, "red")["word"]), (Some(1), &json!("one")));
    assert_mentions(&outcome.stderr, &["ExternalArtifact 'flux-system/of-blue': no ArtifactGenerator makes it"]);

    let mut remote = generator(spec);
    remote["spec"]["sources"][0]["name"] = "other".into();
    let other = flux("source", "GitRepository", "other", json!({"url": "https://example.invalid/other"}));
    folder.put("clusters/test/all.yaml", &[remote, other, user("of-red")]);
    let outcome = folder.render(&["--offline"]);
    assert_mentions(&outcome.stderr, &["of-red is left out: it needs GitRepository 'flux-system/other'"]);
    outcome.success();
}

#[test]
fn an_object_of_a_cluster_scoped_kind_has_no_namespace_as_in_the_cluster() {
    let folder = Folder::new();
    folder.put("clusters/test/all.yaml", &[kustomization("apps", json!({"targetNamespace": "apps"}))]);
    let (names, versions) = (json!({"kind": "Zone", "plural": "zones"}), json!([{"name": "v1", "served": true}]));
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "zones.example.com"},
        "spec": {"group": "example.com", "scope": "Cluster", "names": names, "versions": versions},
    });
    let of_kind = |kind| json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "it"}});
    folder.put("apps/all.yaml", &[crd, of_kind("Zone"), of_kind("Unknown")]);
    let objects = objects_of(&folder.render(&[]).success()).unwrap();
    let namespace = |kind| &objects.iter().find(|it| it["kind"] == kind).unwrap()["metadata"]["namespace"];
    assert_eq!(["Zone", "Unknown"].map(namespace), [&Json::Null, &json!("apps")]);
}

#[test]
fn ignored_files_are_no_part_of_the_source() {
    let folder = Folder::new();
    let source = flux("source", "GitRepository", "flux-system", json!({"url": "unused", "ignore": "by-spec.yaml"}));
    folder.put("clusters/test/all.yaml", &[source, kustomization("apps", json!({}))]);
    folder.write(".gitignore", "by-git.yaml");
    folder.write("apps/.sourceignore", "by-file.yaml");
    for name in ["by-git", "by-file", "by-spec", "kept"] {
        folder.put(&format!("apps/{name}.yaml"), &[config_map(name, json!({}))]);
    }
    let output = folder.render(&["--offline"]).success();
    assert!(output.contains("name: kept") && !output.contains("name: by-"), "{output}");
}

#[test]
fn other_sources_are_fetched_unless_they_are_the_checkouts_own_or_it_is_offline() {
    let web = Web::start();
    web.publish("greeter", "1.0.0", &[("templates/greeting.yaml", GREETING)]);
    let (own, other) = (web.git("own"), web.git("other"));
    let word = |name: &str, word: &str| yaml(&[config_map(name, json!({"word": word}))]);
    other.commit(&[("other/map.yaml", &word("other", "pushed"))]);
    let from = |name: &str, url: &str, reference: Json| {
        let source = flux("source", "GitRepository", name, json!({"url": url, "ref": reference}));
        yaml(&[source, kustomization(name, json!({"sourceRef": {"name": name}}))])
    };
    let chart = json!({"spec": {"chart": "greeter", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}});
    let release = flux("helm", "HelmRelease", "greeter", json!({"chart": chart, "values": {"word": "fetched"}}));
    own.commit(&[
        ("clusters/test/own.yaml", &from("own", &own.url, json!({"branch": "master"}))),
        ("clusters/test/pinned.yaml", &from("pinned", &own.url, json!({"tag": "v1"}))),
        ("clusters/test/other.yaml", &from("other", &other.url, json!({"branch": "master"}))),
        (
            "clusters/test/chart.yaml",
            &yaml(&[flux("source", "HelmRepository", "charts", json!({"url": web.url})), release]),
        ),
        ("own/map.yaml", &word("own", "pushed")),
        ("pinned/map.yaml", &word("pinned", "pushed")),
    ]);
    own.run(&["tag", "v1"]);
    own.run(&["remote", "add", "origin", &own.url]);
    for name in ["own", "pinned", "other"] {
        write(&own.folder, &format!("{name}/map.yaml"), &word(name, "edited"));
    }
    let render = |flags: &[&str]| outcome(Folder::new().command(&["render"]).arg(own.folder.join(CLUSTER)).args(flags));

    let offline = render(&["--offline", "--own-source=other"]);
    let left_out =
        ["flux-system/pinned is left out", "greeter is left out: it needs HelmRepository 'flux-system/charts'"];
    assert_mentions(&offline.stderr, &left_out);
    assert_eq!(data(&offline.success(), "other")["word"], "edited");
    assert_eq!(web.count(""), 0);

    let output = render(&[]).success();
    let words = ["own", "pinned", "other", "greeter"].map(|name| data(&output, name)["word"].clone());
    assert_eq!(words, ["edited", "pushed", "pushed", "fetched"]);
}

#[test]
fn offline_asks_no_server_for_a_remote_base_or_a_charts_dependency() {
    let (web, folder) = (Web::start(), Folder::example());
    folder.put("clusters/test/c.yaml", &[kustomization("remote", json!({}))]);
    folder.write("remote/kustomization.yaml", &format!("resources: ['{}/base.yaml']", web.url));
    let dependency = format!("dependencies: [{{name: part, version: 1.0.0, repository: '{}'}}]", web.url);
    folder.write(
        "charts/greeter/Chart.yaml",
        &format!("{{apiVersion: v2, name: greeter, version: 1.0.0, {dependency}}}"),
    );
    let said = folder.render(&["--offline"]).failure();
    assert_mentions(&said, &["remote is left out: it has a remote base", "--offline is given"]);
    assert_eq!(web.count(""), 0);
}

#[test]
fn nothing_is_decrypted_unless_that_is_asked_for() {
    let (folder, key) = (Folder::new(), SopsKey::age().unwrap());
    folder.put("clusters/test/all.yaml", &secret_and_user());
    folder.put("users/user.yaml", &[config_map("user", json!({"word": "${password}"}))]);
    folder.write("secrets/login.yaml", &key.encrypt_secret(&yaml(&[login(PASSWORD)])).unwrap());
    folder.write("secrets/more.env", &key.encrypt("more.env", format!("token={PASSWORD}\n"), &[]).unwrap());
    let generator = "{name: more, namespace: flux-system, envs: [more.env], options: {disableNameSuffixHash: true}}";
    folder.write("secrets/kustomization.yaml", &format!("{{resources: [login.yaml], secretGenerator: [{generator}]}}"));
    let render =
        |flags: &[&str]| outcome(folder.command(&["render", CLUSTER]).args(flags).env("SOPS_AGE_KEY", &key.private));

    for sealed in [render(&[]), folder.render(&["--decrypt"])] {
        assert_mentions(&sealed.stderr, &["placeholders stand for what is not decrypted", "login.yaml", "more.env"]);
        let output = sealed.success();
        assert_eq!(data(&output, "user")["word"], "REDACTED");
        assert_eq!(data(&output, "more"), json!({"token": "UkVEQUNURUQ="}));
    }
    assert_eq!(data(&render(&["--decrypt"]).success(), "user")["word"], PASSWORD);

    let keys = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {key.entry: key.private}});
    folder.put("keys.yaml", &[keys]);
    assert_eq!(data(&folder.render(&["--with=keys.yaml"]).success(), "user")["word"], "REDACTED");
    assert_eq!(data(&folder.render(&["--with=keys.yaml", "--decrypt"]).success(), "user")["word"], PASSWORD);
}

#[test]
fn variables_that_only_the_cluster_has_stay_as_they_are_written_until_they_are_given() {
    let folder = Folder::new();
    folder.put("clusters/test/all.yaml", &secret_and_user()[1..]);
    folder.put("users/user.yaml", &[config_map("user", json!({"word": "${password}", "other": "${other:=usual}"}))]);
    let partial = folder.render(&[]);
    assert_mentions(&partial.stderr, &["has no Secret flux-system/login", "not filled in: password\n"]);
    assert_eq!(data(&partial.success(), "user"), json!({"word": "${password}", "other": "usual"}));

    folder.put("given.yaml", &[login("given")]);
    assert_eq!(data(&folder.render(&["--with=given.yaml"]).success(), "user")["word"], "given");
    folder.put("users/user.yaml", &[config_map("user", json!({"word": "${misspelt}"}))]);
    assert_mentions(&folder.render(&["--with=given.yaml"]).failure(), &["users/user.yaml", "misspelt"]);
}

#[test]
fn every_failure_is_told_and_nothing_is_printed_unless_it_is_to_keep_going() {
    let folder = Folder::example();
    let after = |name, other| kustomization(name, json!({"dependsOn": [{"name": other}]}));
    let sourceless = kustomization("sourceless", json!({"sourceRef": {"name": "none"}}));
    folder
        .put("clusters/test/c.yaml", &[after("x", "y"), after("y", "x"), kustomization("lost", json!({})), sourceless]);
    let cycle = "dependency cycle: flux-system/x -> flux-system/y -> flux-system/x";
    let said = [cycle, "the source has no folder lost", "'flux-system/none' does not exist", "4 of the"];
    assert_mentions(&folder.render(&[]).failure(), &said);
    let partial = folder.render(&["--keep-going"]);
    assert_eq!((partial.code, &data(&partial.stdout, "greeter")["word"]), (Some(1), &json!("hello")));
}

#[test]
fn a_folder_outside_the_root_asks_for_the_flag() {
    let (folder, elsewhere) = (Folder::example(), Folder::new());
    let render = || {
        let mut command = elsewhere.command(&["render"]);
        command.arg(folder.path().join(CLUSTER));
        command
    };
    assert_mentions(&outcome(&mut render()).failure(), &["--root"]);
    assert_eq!(data(&outcome(render().arg("--root").arg(folder.path())).success(), "greeter")["word"], "hello");
}
