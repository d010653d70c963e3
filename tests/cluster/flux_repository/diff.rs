use opwright_sandbox::SopsKey;

use super::*;
use crate::harness::servers::{GitRepository, Web};
use crate::harness::{Case, Resource, assert_mentions};

/// A checkout whose last commit the operator has applied, in a namespace of its own.
struct Checkout {
    case: Case,
    git: GitRepository,
    _web: Web,
}

impl Checkout {
    fn new() -> Self {
        let (case, web) = (Case::new(&[]), Web::start());
        let git = web.git(&case.namespace);
        git.run(&["remote", "add", "origin", &git.url]);
        Self { case, git, _web: web }
    }

    /// With this case's namespace in the place of Flux's, as a namespace and as the name of the source.
    fn yaml(&self, objects: &[Json]) -> String {
        yaml(objects).replace("flux-system", &self.case.namespace)
    }

    fn put(&self, path: &str, objects: &[Json]) {
        write(&self.git.folder, path, &self.yaml(objects));
    }

    /// Commits all, and waits until the first Kustomization is ready, which waits for its objects.
    fn install(&self) -> Resource {
        self.git.run(&["add", "--all"]);
        self.git.commit(&[]);
        let namespace = &self.case.namespace;
        self.case.source("GitRepository", namespace, json!({"url": self.git.url}));
        let first = self.case.flux_object("v1", "Kustomization", "first");
        let more = json!({"path": CLUSTER, "wait": true, "sourceRef": {"name": namespace}});
        first.create(json!({"spec": kustomization("first", more)["spec"]}));
        first.wait_ready();
        first
    }

    fn diff(&self) -> Outcome {
        let mut command = self.case.opwright_command(&["diff", CLUSTER]);
        outcome(command.current_dir(&self.git.folder).env("PATH", std::env::var_os("PATH").unwrap()))
    }
}

#[test]
fn it_shows_what_a_commit_would_change_prune_and_retain_and_writes_nothing() {
    let checkout = Checkout::new();
    let (case, _operator) = (&checkout.case, checkout.case.flux().start());
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": "flux-system"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    let release = |word: &str| {
        let chart = json!({"spec": {"chart": "chart", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}});
        flux("helm", "HelmRelease", "greeter", json!({"chart": chart, "values": {"word": word}}))
    };
    write(&checkout.git.folder, "chart/Chart.yaml", "{apiVersion: v2, name: greeter, version: 1.0.0}");
    write(&checkout.git.folder, "chart/templates/greeting.yaml", GREETING);
    let apps = kustomization("apps", json!({}));
    checkout.put("clusters/test/all.yaml", &[apps.clone(), kustomization("old", json!({}))]);
    checkout.put("old/all.yaml", &[config_map("of-old", json!({}))]);
    let maps = [
        config_map("changed", json!({"word": "one"})),
        config_map("dropped", json!({})),
        config_map("moved", json!({})),
    ];
    checkout.put("apps/all.yaml", &[&maps[..], &[claim, release("hello")]].concat());
    checkout.install();
    case.flux_object("v2", "HelmRelease", "greeter").wait_ready();
    assert_eq!(checkout.diff().success(), "");

    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "flux-system-new"}});
    let mut inside = config_map("inside", json!({}));
    inside["metadata"]["namespace"] = "flux-system-new".into();
    checkout.put("clusters/test/all.yaml", &[apps, namespace, kustomization("new", json!({}))]);
    checkout.put("new/all.yaml", &[inside, config_map("moved", json!({}))]);
    checkout.put("apps/all.yaml", &[config_map("changed", json!({"word": "two"})), release("goodbye")]);
    let Outcome { code, stdout, stderr } = checkout.diff();
    let deleted = ["dropped (deleted)", "/old (deleted)", "of-old (deleted)"];
    assert_mentions(&stdout, &deleted);
    assert_mentions(&stdout, &["-  word: one\n+  word: two", "-  word: hello\n+  word: goodbye", "inside (planned)"]);
    assert_mentions(
        &stderr,
        &["data has left the source, but stays", "inside is shown unchecked", "moved moves to another"],
    );
    assert!(code == Some(1) && !stderr.contains("error") && !stdout.contains("data (deleted)"), "{stdout}{stderr}");
    assert_eq!(case.object("ConfigMap", "changed").at("/data/word"), "one");
    assert!(["dropped", "of-old"].iter().all(|name| case.object("ConfigMap", name).exists()));
    assert!(!case.flux_object("v1", "Kustomization", "new").exists());
}

#[test]
fn it_follows_a_generator() {
    let checkout = Checkout::new();
    let _operator = checkout.case.flux().start();
    checkout.put("clusters/test/all.yaml", &[kustomization("apps", json!({}))]);
    checkout.put("apps/all.yaml", &[config_map("map", json!({"word": "one"}))]);
    checkout.install();

    let artifacts = json!([{"name": "part", "copy": [{"from": "@repo/deep/**", "to": "@artifact/"}]}]);
    let apps = kustomization("apps", json!({"sourceRef": {"kind": "ExternalArtifact", "name": "part"}}));
    checkout.put("clusters/test/all.yaml", &[apps, generator(json!({"artifacts": artifacts}))]);
    checkout.put("deep/apps/all.yaml", &[config_map("map", json!({"word": "two"}))]);
    let Outcome { stdout, stderr, .. } = checkout.diff();
    assert!(stdout.contains("-  word: one\n+  word: two") && !stderr.contains("error"), "{stdout}{stderr}");
}

#[test]
fn it_decrypts_with_the_clusters_key_and_shows_neither_the_old_secret_nor_the_new() {
    let (checkout, key) = (Checkout::new(), SopsKey::age().unwrap());
    let (case, _operator) = (&checkout.case, checkout.case.flux().start());
    let keys = case.secret("keys", json!({key.entry: key.private}));
    let encrypt = |password| {
        let encrypted = key.encrypt_secret(&checkout.yaml(&[login(password)])).unwrap();
        write(&checkout.git.folder, "secrets/login.yaml", &encrypted);
    };
    encrypt(PASSWORD);
    checkout.put("clusters/test/all.yaml", &secret_and_user());
    checkout.put("users/user.yaml", &[config_map("user", json!({"word": "${password}"}))]);
    checkout.install();
    assert_eq!(checkout.diff().success(), "");

    encrypt("another phrase");
    let Outcome { stdout, stderr, .. } = checkout.diff();
    assert_mentions(&stdout, &["+  password: REDACTED (after)", "-  word: REDACTED (before)"]);
    assert!(["sesame", "another phrase"].iter().all(|it| !stdout.contains(it) && !stderr.contains(it)), "{stdout}");

    keys.delete();
    assert_mentions(&checkout.diff().failure(), &["cannot be compared without its key", "secrets/login.yaml"]);
}
