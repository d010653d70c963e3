use std::fs::File;

use opwright_sandbox::SopsKey;

use super::*;
use crate::dev::Dev;
use crate::harness::{assert_mentions, control_plane};

/// Its output goes into a folder of its own.
fn dev(folder: &Folder, flags: &[&str]) -> (Dev, Folder) {
    let (mut command, scratch) = (folder.command(&["dev", CLUSTER, "--offline"]), Folder::new());
    let output = scratch.path().join("output");
    let file = File::create(&output).unwrap();
    command.args(flags).env("KUBECONFIG", control_plane().kubeconfig()).env("TMPDIR", scratch.path());
    command.stdout(file.try_clone().unwrap()).stderr(file);
    (Dev { process: control_plane().process_group().spawn(&mut command).unwrap(), output }, scratch)
}

#[test]
fn once_brings_a_bootstrapped_cluster_to_ready_without_its_keys() {
    let (folder, key) = (Folder::example(), SopsKey::age().unwrap());
    let labels = json!({"app.kubernetes.io/component": "kustomize-controller"});
    let pods =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "example.com/a"}]}});
    let rival = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "kustomize-controller", "namespace": "flux-system", "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": pods},
    });
    let source = flux(
        "source",
        "GitRepository",
        "flux-system",
        json!({"url": "ssh://git@example.invalid/fleet", "secretRef": {"name": "none"}}),
    );
    folder.put(
        "clusters/test/flux-system/all.yaml",
        &[rival, source, kustomization("flux-system", json!({"path": CLUSTER}))],
    );
    folder.put("clusters/test/c.yaml", &secret_and_user());
    folder.put("users/user.yaml", &[config_map("user", json!({"word": "${password}"}))]);
    folder.write("secrets/login.yaml", &key.encrypt_secret(&yaml(&[login(PASSWORD)])).unwrap());
    let (mut dev, _scratch) = dev(&folder, &["--once"]);
    let shown = ["Kustomization/settings", "Kustomization/users", "HelmRelease/greeter", "placeholders stand for"];
    assert_mentions(&dev.expect_exit(0), &shown);
}

#[test]
fn once_decrypts_if_it_is_asked_to_and_accepts_the_kinds_of_fluxs_other_controllers() {
    let (folder, key) = (Folder::new(), SopsKey::age().unwrap());
    let receiver = flux("notification", "Receiver", "hook", json!({}));
    folder.put("clusters/test/all.yaml", &[&secret_and_user()[..], &[receiver]].concat());
    // No placeholder would be valid as a name.
    folder.put("users/user.yaml", &[config_map("${password}", json!({}))]);
    folder.write("secrets/login.yaml", &key.encrypt_secret(&yaml(&[login("open-sesame")])).unwrap());
    let metadata = json!({"name": "keys"});
    let keys =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {key.entry: key.private}});
    folder.put("keys.yaml", &[keys]);
    let (mut dev, _scratch) = dev(&folder, &["--once", "--decrypt", "--with=keys.yaml"]);
    let output = dev.expect_exit(0);
    assert!(output.contains("Kustomization/users") && !output.contains("sesame"), "{output}");
}

#[test]
fn once_fails_with_what_the_api_server_refuses() {
    let folder = Folder::new();
    folder.put("clusters/test/all.yaml", &[kustomization("apps", json!({}))]);
    folder.put("apps/all.yaml", &[config_map("Not_A_Name", json!({}))]);
    let (mut dev, _scratch) = dev(&folder, &["--once"]);
    assert_mentions(&dev.expect_exit(1), &["not Ready:\n  Kustomization flux-system/apps", "Not_A_Name"]);
}

#[test]
fn a_save_is_applied() {
    let folder = Folder::example();
    let (dev, _scratch) = dev(&folder, &[]);
    dev.wait_output("HelmRelease flux-system/greeter: Ready");
    folder.put("base/more.yaml", &[kustomization("later", json!({}))]);
    dev.wait_output("the source has no folder later");
    folder.put("later/all.yaml", &[config_map("later", json!({}))]);
    dev.wait_output("Kustomization flux-system/later: Ready");
}

#[test]
fn a_generator_is_served_and_follows_each_save() {
    let folder = Folder::generated();
    let (dev, _scratch) = dev(&folder, &[]);
    dev.wait_output("ArtifactGenerator flux-system/parts: Ready");
    dev.wait_output("HelmRelease flux-system/greeter: Ready");
    folder.put("deep/apps/more.yaml", &[kustomization("later", json!({}))]);
    dev.wait_output("the source has no folder later");
    fs::remove_file(folder.path().join("values.yaml")).unwrap();
    dev.wait_output("the artifact chart: cannot copy @repo/values.yaml");
}

#[test]
fn a_cluster_of_the_users_is_refused() {
    let folder = Folder::example();
    let (mut dev, _scratch) = dev(&folder, &["--context=opwright-sandbox"]);
    assert_mentions(&dev.expect_exit(2), &["only on a local control plane"]);
}
