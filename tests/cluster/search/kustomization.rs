//! The Git repository and the spec of a history's Kustomization. Each part and each mistake is a component.

use serde_json::{Value as Json, json};

use super::chart::FAILING_HOOK;
use super::history::{Mistake, Part};
use super::world::Intent;
use crate::harness::Case;
use crate::harness::servers::{GitRepository, Web};

const COMMON: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: web-settings, labels: {role: child}}
data: {greeting: "${GREETING}"}
---
apiVersion: v1
kind: Service
metadata: {name: web-service, labels: {role: child}}
spec: {ports: [{port: "${PORT}"}]}
"#;

const QUOTED: &str =
    r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: web-quoted, labels: {password: "${password}!"}}}"#;

const FAILING: &str = "
apiVersion: v1
kind: Pod
metadata: {name: NAME}
spec: {schedulerName: nobody, restartPolicy: Never, containers: [{name: main, image: example.com/check}]}
";

const PARTS: [Part; 8] = [
    Part::Claim,
    Part::Database,
    Part::FragileDatabase,
    Part::DrawnPassword,
    Part::Copy,
    Part::Server,
    Part::ClusterRole,
    Part::Definition,
];

pub struct Repository {
    git: GitRepository,
    _web: Web,
}

impl Repository {
    pub fn new() -> Self {
        let web = Web::start();
        Self { git: web.git("fleet"), _web: web }
    }

    pub fn add_to(&self, case: &Case) {
        case.source("GitRepository", "repo", json!({"url": self.git.url}));
    }

    pub fn revision(&self) -> String {
        format!("master@sha1:{}", self.git.run(&["rev-parse", "HEAD"]))
    }

    pub fn publish(&self, parts: &[Part]) {
        let mistakes = [
            ("Render", "kind: [".to_owned()),
            ("Quoted", QUOTED.to_owned()),
            ("FailingHook", FAILING.replace("NAME", FAILING_HOOK)),
        ];
        let parts =
            PARTS.map(|part| (part.name(), part.manifest().filter(|_| parts.contains(&part)).unwrap_or_default()));
        let mut files = vec![("app/common.yaml".to_owned(), COMMON.to_owned())];
        for (name, manifest) in parts.into_iter().chain(mistakes.map(|(name, manifest)| (name.to_owned(), manifest))) {
            files.push((format!("{name}/kustomization.yaml"), "{kind: Component, resources: [it.yaml]}".into()));
            files.push((format!("{name}/it.yaml"), manifest));
        }
        self.git.commit(&files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect::<Vec<_>>());
    }
}

pub fn spec(intent: &Intent, namespace: &str, interval: &str) -> Json {
    let has = |mistake| intent.mistake == Some(mistake);
    let parts = PARTS.into_iter().filter(|part| !intent.unused.contains(part)).map(Part::name);
    let components = parts.chain(intent.mistake.map(|mistake| format!("{mistake:?}"))).map(|name| format!("../{name}"));
    let check = json!({"apiVersion": "v1", "kind": "Pod", "name": FAILING_HOOK, "namespace": namespace});
    json!({
        "sourceRef": {"kind": "GitRepository", "name": "repo"},
        "path": "app",
        "targetNamespace": namespace,
        "interval": interval,
        "suspend": intent.is_paused,
        "prune": true,
        "force": true,
        "components": components.collect::<Vec<_>>(),
        "ignoreMissingComponents": true,
        "healthChecks": has(Mistake::FailingHook).then_some([check]),
        "postBuild": {
            "substitute": {
                "HOME": namespace,
                "GREETING": intent.greeting(),
                "PORT": if has(Mistake::Invalid) { "70000" } else { "80" },
                "ACCESS": if has(Mistake::Immutable) { "ReadWriteMany" } else { "ReadWriteOnce" },
            },
            "substituteFrom": [{"kind": "ConfigMap", "name": "outside"}, {"kind": "Secret", "name": "outside"}],
        },
    })
}
