use super::*;
use crate::testing::Folder;

fn deployment_of(folder: &Folder, settings: &Settings) -> Json {
    installation(&folder.load(), settings).unwrap().objects.pop().unwrap()["spec"].take()
}

#[test]
fn an_existing_deployments_selector_lease_and_settings_are_kept() {
    let folder = Folder::with_chart(&[]);
    let manager = "
apiVersion: apps/v1
kind: Deployment
spec:
  selector: {matchLabels: {old: label}}
  template:
    spec:
      nodeSelector: {pool: infra}
      containers:
        - {name: proxy, args: [--zap-devel]}
        - name: manager
          args: [--leader-election-id, old-lease, --metrics-addr=:8080, --max-concurrent-reconciles, 2]
          env: [{name: RELATED_IMAGE_WEB, value: 'web:1'}]";
    folder.write("config/manager/manager.yaml", manager);
    let spec = deployment_of(&folder, &Settings::default());
    let pod = &spec["template"]["spec"];
    let flags = pod["containers"][0]["args"].to_string();
    assert_eq!(
        (&spec["selector"]["matchLabels"], &pod["nodeSelector"]),
        (&json!({"old": "label"}), &json!({"pool": "infra"}))
    );
    assert!(flags.contains("--leader-election-id=old-lease") && flags.contains("--max-concurrent-reconciles=2"));
    assert!(!flags.contains("--metrics-addr") && !flags.contains("--zap-devel"));
    assert_eq!(pod["containers"][0]["env"][1]["value"], "web:1");
}

#[test]
fn a_policy_is_handed_to_the_operator_and_shapes_its_own_pod() {
    let folder = Folder::with_chart(&[]);
    let settings = Settings { policy_files: vec![folder.path("policy.yaml")], ..Settings::default() };
    let policy =
        "apiVersion: opwright.dev/v1alpha1\nkind: WorkloadPolicy\nmetadata: {name: a}\nspec:\n  namespaces: ['*']\n";
    folder.write("policy.yaml", &format!("{policy}  set: {{priorityClassName: low}}"));
    let pod = &deployment_of(&folder, &settings)["template"]["spec"];
    assert_eq!(
        (&pod["priorityClassName"], &pod["volumes"][0]["configMap"]["name"]),
        (&json!("low"), &json!("demo-policy"))
    );

    for (rule, expected) in [("require: {limits: [cpu]}", "own pod breaks"), ("sett: {}", "policy.yaml:6")] {
        folder.write("policy.yaml", &format!("{policy}  {rule}"));
        let error = installation(&folder.load(), &settings).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_existing_deployments_policy_is_not_dropped() {
    let folder = Folder::with_chart(&[]);
    let pod = "{containers: [{name: manager, args: [--policy, /etc/policy.yaml]}]}";
    let manager = format!("{{apiVersion: apps/v1, kind: Deployment, spec: {{template: {{spec: {pod}}}}}}}");
    folder.write("config/manager/manager.yaml", &manager);

    let error = installation(&folder.load(), &Settings::default()).err().unwrap().to_string();

    assert!(error.contains("manager.yaml:1") && error.contains("--policy"), "{error}");
}

#[test]
fn the_right_to_write_admission_policies_is_given_only_when_asked_for() {
    let folder = Folder::with_chart(&[]);
    let grants = |admission_policies| {
        let settings = Settings { admission_policies, ..Settings::default() };
        to_yaml(&installation(&folder.load(), &settings).unwrap().objects).contains("mutatingadmissionpolicybindings")
    };
    assert_eq!([false, true].map(grants), [false, true]);
}
