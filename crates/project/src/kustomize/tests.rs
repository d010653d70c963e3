//! A project laid out as Operator SDK does it, and what is shipped of it.

use std::fs;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::bundle::{self, Bundle};
use crate::install::{self, Extent, Installation, RunFlags, Settings};
use crate::rights::{Needs, Rights};
use crate::testing::{CRD, Folder, SAMPLE};
use crate::{Error, documents};

const TOP: &str = "config/default/kustomization.yaml";
const MANAGER_FILE: &str = "config/manager/manager.yaml";
const IMAGE: &str = "example.com/demo:1";

const MANAGER: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller-manager, labels: {tier: control}}
spec:
  selector: {matchLabels: {app: demo}}
  template:
    metadata: {labels: {app: demo}, annotations: {note: kept}}
    spec:
      serviceAccountName: controller-manager
      containers:
      - name: manager
        image: controller:latest
        args: [--leader-election-id, old-lease]
        envFrom: [{configMapRef: {name: images}}]
        resources: {limits: {memory: 128Mi}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: system}}
";

const SIDECAR: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller-manager}
spec:
  template:
    spec:
      containers:
      - {name: proxy, image: 'proxy:1'}
      - name: manager
        volumeMounts: [{name: trust, mountPath: /trust}]
      volumes: [{name: trust, secret: {secretName: trust}}]
";

const RBAC: &str = "\
{apiVersion: v1, kind: ServiceAccount, metadata: {name: controller-manager}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: manager-role}
rules: [{apiGroups: [''], resources: [secrets], verbs: ['*']}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: manager-rolebinding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: manager-role}
subjects: [{kind: ServiceAccount, name: controller-manager}]
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: viewer}, rules: []}
";

const WEBHOOK: &str = "\
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
- name: guard.example.com
  clientConfig: {service: {name: guard, namespace: system, path: /guard}}
  failurePolicy: Fail
  namespaceSelector: {}
---
apiVersion: v1
kind: Service
metadata: {name: guard, namespace: system}
spec: {selector: {app: demo}, ports: [{port: 443, targetPort: 9443}]}
";

fn project() -> Folder {
    let folder = Folder::with_chart(&[]);
    let patch = r#"[{"op": "add", "path": "/spec/names/shortNames", "value": ["wd"]}]"#;
    let patches = "patches: [{path: names.json, target: {name: widgetry.example.com}}]";
    let generator = "configMapGenerator: [{name: images, literals: ['RELATED_IMAGE_WEB=web:2']}]";
    let top = "namespace: demo-system\nnamePrefix: demo-\npatches: [{path: sidecar.yaml}]\n\
               resources:\n- ../crd\n- ../rbac\n- ../manager\n";
    folder
        .write(
            "config/crd/kustomization.yaml",
            &format!("resources: [bases/widgets.yaml, more/gadgets.yaml]\n{patches}"),
        )
        .write("config/crd/names.json", patch)
        .write("config/crd/more/gadgets.yaml", &gadgets())
        .write("config/rbac/kustomization.yaml", "resources: [all.yaml]")
        .write("config/rbac/all.yaml", RBAC)
        .write("config/manager/kustomization.yaml", &format!("resources: [manager.yaml]\n{generator}"))
        .write(MANAGER_FILE, MANAGER)
        .write("config/default/sidecar.yaml", SIDECAR)
        .write(TOP, top);
    folder
}

fn gadgets() -> String {
    CRD.replace("widgetry", "gadgets").replace("Widget", "Gadget")
}

#[track_caller]
fn edit(folder: &Folder, path: &str, from: &str, to: &str) {
    let content = fs::read_to_string(folder.path(path)).unwrap();
    assert!(content.contains(from), "{path} lacks {from}");
    folder.write(path, &content.replace(from, to));
}

fn add(folder: &Folder, objects: &str) {
    folder.write("config/default/more.yaml", objects);
    edit(folder, TOP, "resources:\n", "resources:\n- more.yaml\n");
}

fn accepted_flags() -> RunFlags {
    let flags = [("leader-elect", false), ("enable-leader-election", false), ("leader-election-id", true)];
    flags
        .into_iter()
        .chain([("ansible-args", true), ("policy", true)])
        .map(|(name, has)| (format!("--{name}"), has))
        .collect()
}

fn try_install(folder: &Folder, settings: Settings) -> Result<Installation, Error> {
    let project = folder.load_with(&Options { namespace: settings.namespace.clone(), ..Options::default() });
    install::installation(
        &project,
        &Settings { image: IMAGE.parse().ok(), accepted_flags: accepted_flags(), ..settings },
    )
}

fn installed(folder: &Folder) -> Installation {
    try_install(folder, Settings::default()).unwrap()
}

fn bundle_of(folder: &Folder) -> Result<Bundle, Error> {
    let (package, default_channel, replaces) = Default::default();
    let (version, image, channels) = ("1.0.0".into(), IMAGE.parse().unwrap(), vec!["alpha".into()]);
    let (flags, accepted_flags) = (Vec::new(), accepted_flags());
    let settings =
        bundle::Settings { version, image, package, channels, default_channel, replaces, flags, accepted_flags };
    Bundle::of(&folder.load_with(&Options { purpose: Purpose::Bundle, ..Options::default() }), &settings)
}

/// The objects of the bundle's `manifests/`, and its warnings.
fn bundled(folder: &Folder) -> (Vec<Json>, Vec<String>) {
    let bundle = bundle_of(folder).unwrap();
    bundle.write(&folder.path("out"), true).unwrap();
    let documents = documents::read(&folder.path("out/manifests")).unwrap();
    (documents.into_iter().map(|document| document.object).collect(), bundle.warnings)
}

#[track_caller]
fn find<'a>(objects: &'a [Json], kind: &str, name: &str) -> &'a Json {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name} among {:?}", names(objects)))
}

fn names(objects: &[Json]) -> Vec<String> {
    objects.iter().map(|object| format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"]))).collect()
}

fn pod(objects: &[Json]) -> &Json {
    &find(objects, "Deployment", "demo-controller-manager")["spec"]["template"]["spec"]
}

fn rights(role: &Json) -> Rights {
    Rights::from_rules(items(&role["rules"]))
}

#[track_caller]
fn assert_warns(warnings: &[String], parts: &[&str]) {
    assert_eq!(warnings.len(), parts.len(), "{warnings:#?}");
    for part in parts {
        assert!(warnings.iter().any(|warning| warning.contains(part)), "{part} is not in {warnings:#?}");
    }
}

#[test]
fn manifests_hold_the_whole_tree_and_change_only_the_operators_container() {
    let folder = project();
    let Installation { objects, warnings, .. } = installed(&folder);

    assert_warns(&warnings, &[]);
    for Document { object: mut built, .. } in folder.load().tree.unwrap().objects {
        if built["kind"] == "Deployment" {
            let container = &mut built["spec"]["template"]["spec"]["containers"][1];
            container["image"] = IMAGE.into();
            container["args"] = json!(["--leader-election-id=old-lease", "--leader-elect"]);
            container["env"] =
                json!([{"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]);
        }
        assert_eq!(*find(&objects, text(&built["kind"]), text(&built["metadata"]["name"])), built);
    }
    let crd = find(&objects, "CustomResourceDefinition", "widgetry.example.com");
    assert_eq!(crd["spec"]["names"]["shortNames"], json!(["wd"]));
    assert_eq!(names(&objects)[..2], ["Namespace demo-system", "CustomResourceDefinition gadgets.example.com"]);
    assert_eq!(pod(&objects)["volumes"][0]["name"], "trust");
}

#[test]
fn only_the_rights_that_the_tree_lacks_are_added() {
    let folder = project();
    folder.write("PROJECT", "projectName: operator");
    let objects = installed(&folder).objects;

    let mut granted = rights(find(&objects, "ClusterRole", "demo-opwright-role"));
    assert!(granted.iter().all(|right| !right.to_string().contains("secrets")));
    granted.extend(rights(find(&objects, "ClusterRole", "demo-manager-role")));
    assert!(granted.missing(&Needs::of(&folder.load()).all()).is_empty());
    assert!(find(&objects, "Role", "demo-opwright-role")["rules"].to_string().contains("old-lease"));

    // A binding to an account of another namespace grants the operator nothing.
    edit(
        &folder,
        "config/rbac/all.yaml",
        "name: controller-manager}]",
        "name: demo-controller-manager, namespace: a}]",
    );
    assert!(find(&installed(&folder).objects, "ClusterRole", "demo-opwright-role").to_string().contains("secrets"));
}

#[test]
fn an_operator_for_its_own_namespace_gets_nothing_in_the_others() {
    let folder = project();
    let variable = "env: [{name: WATCH_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]";
    edit(&folder, MANAGER_FILE, "envFrom:", &format!("{variable}\n        envFrom:"));
    let objects = installed(&folder).objects;

    let [wide, local] = ["ClusterRole", "Role"].map(|kind| find(&objects, kind, "demo-opwright-role").to_string());
    assert!(wide.contains("customresourcedefinitions") && !wide.contains("widgetry") && !wide.contains("configmaps"));
    assert!(local.contains("widgetry") && local.contains("configmaps"));
}

#[test]
fn another_namespace_reaches_every_reference_and_is_not_printed() {
    let folder = project();
    let settings = |extent| Settings { namespace: Some("shared".into()), extent, ..Settings::default() };
    let Installation { objects, warnings, .. } = try_install(&folder, settings(Extent::Own)).unwrap();

    assert_warns(&warnings, &[]);
    assert!(!json!(objects).to_string().contains("demo-system"));
    assert!(objects.iter().all(|object| object["kind"] != "Namespace"));
    assert_eq!(find(&objects, "ClusterRoleBinding", "demo-manager-rolebinding")["subjects"][0]["namespace"], "shared");
    find(&try_install(&folder, settings(Extent::WithNamespace)).unwrap().objects, "Namespace", "shared");
}

#[test]
fn a_tree_with_no_namespace_gets_the_usual_one_and_another_place_is_pointed_out() {
    let folder = project();
    let usual = installed(&folder).objects;
    edit(&folder, TOP, "namespace: demo-system\n", "");
    assert_eq!(installed(&folder).objects, usual);

    edit(&folder, TOP, "namePrefix", "namespace: tools\nnamePrefix");
    assert_warns(&installed(&folder).warnings, &["demo-system/demo-controller-manager"]);
}

#[test]
fn what_is_printed_for_uninstalling_holds_no_data() {
    let folder = project();
    add(&folder, &format!("{SAMPLE}\n---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: a}}}}"));
    let all = names(&installed(&folder).objects);
    let operator = try_install(&folder, Settings { extent: Extent::OperatorOnly, ..Settings::default() }).unwrap();

    let spared = Vec::from_iter(all.iter().filter(|name| !names(&operator.objects).contains(name)));
    let crds = ["gadgets", "widgetry"].map(|plural| format!("CustomResourceDefinition {plural}.example.com"));
    assert_eq!(
        spared,
        ["Namespace demo-system", &crds[0], &crds[1], "PersistentVolumeClaim demo-a", "Widget demo-one"]
    );
}

#[test]
fn a_flag_or_command_that_run_cannot_take_is_left_out_with_its_place() {
    let folder = project();
    let flags = "[--enable-leader-election, --config, a.yaml, --ansible-args, --tags=a, --token=secret]";
    edit(&folder, MANAGER_FILE, "[--leader-election-id, old-lease]", &format!("{flags}\n        command: [/start.sh]"));
    let Installation { objects, warnings, .. } = installed(&folder);

    let container = &pod(&objects)["containers"][1];
    let kept = json!(["--enable-leader-election", "--ansible-args=--tags=a", "--leader-election-id=demo"]);
    assert_eq!((&container["args"], &container["command"]), (&kept, &Json::Null));
    assert_warns(
        &warnings,
        &["manager.yaml:13: `opwright run` does not take --config,", "--token,", ":14: the command"],
    );

    edit(&folder, MANAGER_FILE, "/start.sh", "/bin/helm-operator, run, --leader-election-id=mine");
    assert_eq!(pod(&installed(&folder).objects)["containers"][1]["args"][0], "--leader-election-id=mine");
}

#[test]
fn a_policy_file_takes_the_place_of_the_trees_own() {
    let folder = project();
    edit(&folder, MANAGER_FILE, "old-lease]", "old-lease, --policy=/trust/own.yaml]");
    assert!(pod(&installed(&folder).objects).to_string().contains("--policy=/trust/own.yaml"));

    let spec = "{namespaces: ['*'], set: {priorityClassName: low}}";
    let policy =
        format!("{{apiVersion: opwright.dev/v1alpha1, kind: WorkloadPolicy, metadata: {{name: a}}, spec: {spec}}}");
    let settings =
        || Settings { policy_files: vec![folder.write("p.yaml", &policy).path("p.yaml")], ..Settings::default() };
    let objects = try_install(&folder, settings()).unwrap().objects;
    let template = &find(&objects, "Deployment", "demo-controller-manager")["spec"]["template"];
    assert!(!template.to_string().contains("own.yaml") && template["spec"]["priorityClassName"] == "low");
    assert_eq!(template["metadata"]["annotations"]["note"], "kept");
    assert_eq!(template["spec"]["containers"][1]["volumeMounts"][1]["name"], "policy");

    edit(&folder, MANAGER_FILE, "{note: kept}", "none");
    assert!(try_install(&folder, settings()).err().unwrap().to_string().contains("manager.yaml:7"));
}

#[test]
fn a_crd_that_the_tree_does_not_list_is_shipped_only_if_it_is_watched() {
    let folder = project();
    folder.write("config/crd/bases/gadgets.yaml", &gadgets());
    edit(&folder, TOP, "- ../crd\n", "");
    let project = folder.load();

    assert_eq!(Vec::from_iter(project.crds.iter().map(Document::name)), ["widgetry.example.com"]);
    assert_warns(&Vec::from_iter(project.warnings.iter().map(ToString::to_string)), &["left out", "as it is written"]);
}

#[test]
fn samples_and_variables_are_those_that_are_built() {
    let folder = project();
    let kustomization = "resources: [one.yaml]\npatches: [{path: size.yaml, target: {kind: Widget}}]";
    folder.write("config/samples/kustomization.yaml", kustomization);
    folder.write("config/samples/size.yaml", "[{op: add, path: /spec/size, value: 3}]");
    folder.write("config/samples/unlisted.yaml", &SAMPLE.replace("one", "two"));
    let project = folder.load();

    let samples = Vec::from_iter(project.samples.iter().map(|sample| (sample.name(), sample.object["spec"].clone())));
    assert_eq!(samples, [("one", json!({"size": 3})), ("two", json!({}))]);
    assert_eq!(project.variables()["RELATED_IMAGE_WEB"], "web:2");
}

#[test]
fn a_failed_build_names_its_line_and_the_file_that_it_waits_for() {
    let folder = project();
    edit(&folder, TOP, "- ../rbac\n", "- ../rbac\n- absent.yaml\n");
    let Loaded { tree, sources } = load(&folder.path(""), &Options::default());

    let error = tree.err().unwrap().to_string();
    assert!(error.contains("config/default/kustomization.yaml:7: resources[2]"), "{error}");
    assert!(["absent.yaml", "names.json"].iter().all(|name| sources.iter().any(|source| source.ends_with(name))));
}

#[test]
fn a_project_with_no_tree_or_with_kustomize_off_is_read_as_it_is_written() {
    let folder = project();
    let off = folder.load_with(&Options { is_off: true, ..Options::default() });
    fs::remove_file(folder.path(TOP)).unwrap();
    for project in [off, folder.load()] {
        assert!(project.tree.is_none() && project.crds.len() == 1);
        assert_eq!(project.crds[0].object["spec"]["names"]["shortNames"], Json::Null);
    }
}

#[test]
fn a_tree_with_no_operator_adds_to_our_own_installation() {
    let folder = Folder::with_chart(&[]);
    let own = installed(&folder).objects;
    folder
        .write(TOP, "namespace: demo-system\nconfigMapGenerator: [{name: a, options: {disableNameSuffixHash: true}}]");
    let mut objects = installed(&folder).objects;

    assert_eq!(objects.extract_if(.., |object| object["kind"] == "ConfigMap").count(), 1);
    assert_eq!(objects, own);
}

#[test]
fn a_bundle_has_what_make_bundle_would_put_there() {
    let folder = project();
    let base = "{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: demo.v0.0.0}, \
                spec: {displayName: Old, relatedImages: [{name: db, image: 'db:1'}]}}";
    let scorecard = "{apiVersion: scorecard.operatorframework.io/v1alpha3, kind: Configuration, metadata: {name: a}}";
    let patch = r#"{target: {kind: ClusterServiceVersion}, patch: '[{"op": "add", "path": "/spec/displayName", "value": "New"}]'}"#;
    let resources = "[bases/demo.clusterserviceversion.yaml, ../default, ../samples, scorecard.yaml]";
    folder
        .write("config/manifests/bases/demo.clusterserviceversion.yaml", base)
        .write("config/manifests/scorecard.yaml", scorecard)
        .write("config/manifests/kustomization.yaml", &format!("resources: {resources}\npatches: [{patch}]"))
        .write("config/samples/kustomization.yaml", "resources: [one.yaml]\nnameSuffix: -built")
        .write("config/samples/unlisted.yaml", &SAMPLE.replace("one", "two"));
    add(&folder, "{apiVersion: batch/v1, kind: CronJob, metadata: {name: tidy}}");
    let (objects, warnings) = bundled(&folder);

    assert_warns(&warnings, &["more.yaml:1: CronJob demo-tidy is left out", "Widget two"]);
    let mut kinds = Vec::from_iter(objects.iter().map(|object| text(&object["kind"])));
    kinds.sort_unstable();
    assert_eq!(kinds, ["ClusterRole", CSV, "ConfigMap", "CustomResourceDefinition", "CustomResourceDefinition"]);
    assert!(objects.iter().all(|object| object["metadata"]["namespace"].is_null()));
    assert!(folder.path("out/manifests/demo-viewer_rbac.authorization.k8s.io_v1_clusterrole.yaml").is_file());
    let described = find(&objects, CSV, "demo.v1.0.0");
    let (spec, install) = (&described["spec"], &described["spec"]["install"]["spec"]);
    assert_eq!((text(&spec["displayName"]), items(&spec["customresourcedefinitions"]["owned"]).len()), ("New", 2));
    let examples: Vec<Json> =
        serde_json::from_str(text(&described["metadata"]["annotations"]["alm-examples"])).unwrap();
    assert_eq!(names(&examples), ["Widget one-built"]);
    assert_eq!(
        Vec::from_iter(items(&spec["relatedImages"]).iter().map(|it| text(&it["image"]))),
        [IMAGE, "proxy:1", "db:1"]
    );
    assert_eq!(install["deployments"][0]["label"], json!({"tier": "control"}));
    assert_eq!(
        install["deployments"][0]["spec"]["template"]["spec"]["containers"][1]["env"][0]["name"],
        "WATCH_NAMESPACE"
    );
    assert_eq!(install["clusterPermissions"][0]["rules"][0]["verbs"], json!(["*"]));
    assert!(rights(&install["clusterPermissions"][0]).missing(&Needs::of(&folder.load()).all()).is_empty());
    assert!(folder.path("out/tests/scorecard/config.yaml").is_file());
    let dockerfile = fs::read_to_string(folder.path("out/Dockerfile")).unwrap();
    assert!(dockerfile.contains("test.config.v1=tests/scorecard/") && dockerfile.contains("COPY tests/scorecard "));

    // A new project has no base yet.
    fs::remove_dir_all(folder.path("config/manifests/bases")).unwrap();
    let objects = bundled(&folder).0;
    let spec = &find(&objects, CSV, "demo.v1.0.0")["spec"];
    assert_eq!((text(&spec["displayName"]), items(&spec["installModes"]).len()), ("New", 4));

    // With nothing else to build, a cluster gets what is not for the catalog.
    fs::rename(folder.path("config/default"), folder.path("config/base")).unwrap();
    edit(&folder, "config/manifests/kustomization.yaml", "../default", "../base");
    let objects = installed(&folder).objects;
    assert!(objects.iter().all(|object| ![CSV, "Configuration", "Widget"].contains(&text(&object["kind"]))));
    assert_eq!(pod(&objects)["containers"][0]["name"], "proxy");
}

#[test]
fn a_bundle_keeps_the_bindings_that_its_permissions_cannot_stand_for() {
    let folder = project();
    edit(&folder, "config/rbac/all.yaml", "subjects: [", "subjects: [{kind: Group, name: admins}, ");
    let objects = bundled(&folder).0;
    find(&objects, "ClusterRole", "demo-manager-role");
    let subjects = &find(&objects, "ClusterRoleBinding", "demo-manager-rolebinding")["subjects"];
    assert_eq!(*subjects, json!([{"kind": "Group", "name": "admins"}]));

    edit(&folder, "config/rbac/all.yaml", "kind: ClusterRole, name: manager-role", "kind: ClusterRole, name: view");
    let (objects, warnings) = bundled(&folder);
    assert_eq!(items(&find(&objects, "ClusterRoleBinding", "demo-manager-rolebinding")["subjects"]).len(), 2);
    assert_warns(&warnings, &["all.yaml:11: the rules that"]);
}

#[test]
fn a_bundle_says_that_it_cannot_grant_rights_in_another_namespace() {
    let folder = project();
    edit(&folder, TOP, "namespace: demo-system\n", "");
    edit(
        &folder,
        "config/rbac/all.yaml",
        "ClusterRoleBinding\nmetadata: {",
        "RoleBinding\nmetadata: {namespace: far, ",
    );
    edit(&folder, "config/rbac/all.yaml", "name: controller-manager}]", "name: demo-controller-manager}]");
    assert_warns(&bundled(&folder).1, &["not in far"]);
}

#[test]
fn webhooks_are_shipped_and_one_that_the_operator_would_have_to_answer_is_pointed_out() {
    let folder = project();
    add(&folder, WEBHOOK);
    let Installation { objects, warnings, .. } = installed(&folder);
    assert_eq!(names(&objects).last().unwrap(), "ValidatingWebhookConfiguration demo-guard");
    assert_warns(&warnings, &["Opwright serves no webhooks"]);

    edit(&folder, "config/default/sidecar.yaml", "name: proxy", "name: guard");
    let (objects, warnings) = bundled(&folder);
    assert_warns(&warnings, &["loses its namespaceSelector"]);
    let expected = json!([{
        "type": "ValidatingAdmissionWebhook", "generateName": "guard.example.com", "failurePolicy": "Fail",
        "deploymentName": "demo-controller-manager", "containerPort": 443, "targetPort": 9443, "webhookPath": "/guard",
        "sideEffects": "None",
    }]);
    assert_eq!(find(&objects, CSV, "demo.v1.0.0")["spec"]["webhookdefinitions"], expected);
}

#[test]
fn files_as_windows_saves_them_give_the_same_manifests() {
    let folder = project();
    let clean = installed(&folder).objects;
    for file in [TOP, MANAGER_FILE, "config/default/sidecar.yaml"] {
        let content = fs::read_to_string(folder.path(file)).unwrap();
        folder.write(file, &format!("\u{feff}{}", content.replace('\n', "\r\n")));
    }
    assert_eq!(installed(&folder).objects, clean);
    assert!(try_install(&folder, Settings { namespace: Some("other".into()), ..Settings::default() }).is_ok());
}

/// The JSON pointers of all values below the top.
fn pointers(value: &Json, at: &str, found: &mut Vec<String>) {
    let keyed = value.as_object().into_iter().flatten().map(|(key, inner)| (key.clone(), inner));
    for (step, inner) in keyed.chain(items(value).iter().enumerate().map(|(index, item)| (index.to_string(), item))) {
        found.push(format!("{at}/{step}"));
        pointers(inner, &format!("{at}/{step}"), found);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 50, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_value_of_the_wrong_type_anywhere_gives_an_error_or_an_operator(
        place in any::<prop::sample::Index>(),
        wrong in prop::sample::select(vec![json!(null), json!(1), json!("a"), json!([1]), json!({"a": []})]),
    ) {
        let folder = Folder::with_chart(&[]);
        let mut objects = json!(opwright_yaml::documents_to_json(&[MANAGER, RBAC, WEBHOOK].join("---\n")).unwrap());
        let mut all = Vec::new();
        pointers(&objects, "", &mut all);
        *objects.pointer_mut(&all[place.index(all.len())]).unwrap() = wrong;
        folder.write(TOP, "resources: [all.yaml]").write("config/default/all.yaml", &install::to_yaml(items(&objects)));

        let builds = |purpose| load(&folder.path(""), &Options { purpose, ..Options::default() }).tree.is_ok();
        if let Some(Ok(installation)) = builds(Purpose::Deploy).then(|| try_install(&folder, Settings::default())) {
            prop_assert!(json!(installation.objects).to_string().contains(IMAGE));
        }
        if let Some(Ok(bundle)) = builds(Purpose::Bundle).then(|| bundle_of(&folder)) {
            prop_assert!(bundle.image().is_ok());
        }
    }
}
