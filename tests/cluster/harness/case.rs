//! One test's own part of the cluster, and its operator project.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use opwright_sandbox::{Program, locate};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::{Launch, Object, Operator, Resource, control_plane, text, wait_until};

/// A namespace, an API group with the kind `App`, and a project folder whose `watches.yaml` maps that kind to the
/// chart in `chart/`.
pub struct Case {
    pub namespace: String,
    pub group: String,
    folder: TempDir,
    is_neighbour: bool,
}

/// Every later operator would list the case's records, as those of other operators.
impl Drop for Case {
    fn drop(&mut self) {
        if !self.is_neighbour && !std::thread::panicking() {
            let records = format!("/api/v1/namespaces/{}/secrets?labelSelector=owner=helm", self.namespace);
            control_plane().api().delete(&records).ok();
        }
    }
}

impl Case {
    /// The templates become `templates/0.yaml` and so on. The chart's only default value is `greeting: hello`.
    pub fn new(templates: &[&str]) -> Self {
        let namespace = new_namespace(&next_name());
        let case =
            Self { group: format!("{namespace}.example.com"), namespace, folder: new_folder(), is_neighbour: false };
        case.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
        case.write("chart/values.yaml", "greeting: hello\n");
        case.set_templates(templates);
        case.watch_with("");
        case.define("App", "Namespaced", &["v1"]);
        case
    }

    /// A new namespace for the same kind. Its folder is empty.
    pub fn neighbour(&self) -> Self {
        self.neighbour_named(&next_name())
    }

    pub fn neighbour_named(&self, namespace: &str) -> Self {
        Self {
            namespace: new_namespace(namespace),
            group: self.group.clone(),
            folder: new_folder(),
            is_neighbour: true,
        }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file of the project. `GROUP` in the text stands for this case's API group.
    pub fn write(&self, path: &str, content: &str) -> PathBuf {
        let path = self.folder().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content.replace("GROUP", &self.group)).unwrap();
        path
    }

    pub fn set_templates(&self, templates: &[&str]) {
        fs::remove_dir_all(self.folder().join("chart/templates")).ok();
        for (index, template) in templates.iter().enumerate() {
            self.write(&format!("chart/templates/{index}.yaml"), template);
        }
    }

    /// Rewrites `watches.yaml` with more fields in its entry, such as `reach: namespace`.
    pub fn watch_with(&self, fields: &str) {
        self.write("watches.yaml", &format!("- {{group: GROUP, version: v1, kind: App, chart: chart, {fields}}}\n"));
    }

    /// Installs a CRD in this case's group that takes any spec and status. The first version is the stored one.
    pub fn define(&self, kind: &str, scope: &str, versions: &[&str]) -> Object {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        self.define_with_schema(kind, scope, versions, &schema)
    }

    pub fn define_with_schema(&self, kind: &str, scope: &str, versions: &[&str], schema: &Json) -> Object {
        let served = versions.iter().map(|version| {
            json!({
                "name": version, "served": true, "storage": *version == versions[0],
                "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
            })
        });
        let definition = self.definition(kind).create(json!({"spec": {
            "group": self.group, "scope": scope, "names": {"kind": kind, "plural": plural(kind)},
            "versions": served.collect::<Vec<_>>(),
        }}));
        let discovery = format!("/apis/{}/{}", self.group, versions[0]);
        wait_until("the kind to be served", || {
            control_plane()
                .api()
                .get(&discovery)
                .is_ok_and(|list| list["resources"].to_string().contains(&format!("\"{kind}\"")))
        });
        definition
    }

    pub fn definition(&self, kind: &str) -> Object {
        self.object("CustomResourceDefinition", &format!("{}.{}", plural(kind), self.group))
    }

    /// An object of a built-in kind, in this namespace if it has one.
    pub fn object(&self, kind: &str, name: &str) -> Object {
        Object::built_in(kind, &self.namespace, name)
    }

    /// The objects of a built-in kind that match a label selector.
    pub fn list(&self, kind: &str, selector: &str) -> Vec<Json> {
        self.object(kind, "").siblings(selector)
    }

    /// A resource of a namespaced kind in this case's group.
    pub fn resource(&self, kind: &str, name: &str) -> Resource {
        self.resource_in(Some(&self.namespace), kind, name)
    }

    pub fn cluster_resource(&self, kind: &str, name: &str) -> Resource {
        self.resource_in(None, kind, name)
    }

    /// A resource of a namespaced kind in any group.
    pub fn resource_of(&self, api_version: &str, kind: &str, name: &str) -> Resource {
        let object = Object::new(api_version, kind, &plural(kind), Some(&self.namespace), name);
        Resource { object, namespace: self.namespace.clone() }
    }

    fn resource_in(&self, namespace: Option<&str>, kind: &str, name: &str) -> Resource {
        let object = Object::new(&format!("{}/v1", self.group), kind, &plural(kind), namespace, name);
        Resource { object, namespace: self.namespace.clone() }
    }

    /// Creates an `App` with this spec.
    #[track_caller]
    pub fn create(&self, name: &str, spec: Json) -> Resource {
        self.create_with(name, json!({}), spec)
    }

    #[track_caller]
    pub fn create_with(&self, name: &str, metadata: Json, spec: Json) -> Resource {
        let resource = self.resource("App", name);
        resource.create(json!({"metadata": metadata, "spec": spec}));
        resource
    }

    /// Creates an `App` with this spec, and waits until it is ready.
    #[track_caller]
    pub fn install(&self, name: &str, spec: Json) -> Resource {
        let resource = self.create(name, spec);
        resource.wait_ready();
        resource
    }

    /// Prepares `opwright run` on this project.
    pub fn operator(&self) -> Launch<'_> {
        Launch::new(self)
    }

    /// Starts the operator with its default period, so that only its watches wake it during a test.
    #[track_caller]
    pub fn start(&self) -> Operator {
        self.operator().start()
    }

    /// Starts the operator with a short period, for [`Operator::wait_passes`].
    #[track_caller]
    pub fn start_ticking(&self) -> Operator {
        self.operator().ticking().start()
    }

    /// Makes a ServiceAccount that has these cluster-wide rules and no others, and returns its token.
    pub fn account(&self, rules: Json) -> String {
        let name = format!("{}-operator", self.namespace);
        let account = self.object("ServiceAccount", &name).create(json!({}));
        self.object("ClusterRole", &name).create(json!({"rules": rules}));
        self.object("ClusterRoleBinding", &name).create(json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": self.namespace, "name": name}],
        }));
        text(&account.post_subresource("token", json!({"spec": {}}))["status"]["token"]).into()
    }

    /// Runs real Helm in the project folder and this namespace, and returns what it printed.
    #[track_caller]
    pub fn helm(&self, arguments: &[&str]) -> String {
        // Helm validates an unpublished kind by the schemas of all kinds, which is too slow here, as for kubectl.
        let unvalidated = matches!(arguments, ["install" | "upgrade", ..]).then_some("--disable-openapi-validation");
        self.run(Program::Helm, &[arguments, unvalidated.as_slice()].concat())
    }

    #[track_caller]
    pub fn helm_json(&self, arguments: &[&str]) -> Json {
        serde_json::from_str(&self.helm(&[arguments, &["--output", "json"]].concat())).unwrap()
    }

    /// Runs kubectl in the project folder and this namespace, and returns what it printed.
    ///
    /// To write a `List` or a custom resource, pass `--validate=false`. Otherwise kubectl fetches the schemas of all
    /// kinds in one document, and with every test's CRDs the shared server may take longer than kubectl waits.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.run(Program::Kubectl, arguments)
    }

    #[track_caller]
    fn run(&self, program: Program, arguments: &[&str]) -> String {
        let output = Command::new(locate(program).unwrap())
            .args(["--namespace", &self.namespace])
            .args(arguments)
            .current_dir(self.folder())
            .env_clear()
            .env("HOME", self.folder())
            .env("KUBECONFIG", control_plane().kubeconfig())
            .output()
            .unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

fn next_name() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("case-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn new_namespace(name: &str) -> String {
    Object::built_in("Namespace", "", name).create(json!({}));
    // No Pod is admitted before this exists.
    Object::built_in("ServiceAccount", name, "default").wait_exists();
    name.into()
}

fn new_folder() -> TempDir {
    TempDir::new_in(control_plane().process_group().folder()).unwrap()
}
