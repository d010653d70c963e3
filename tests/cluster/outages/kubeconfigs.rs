//! Kubeconfigs, each given to the real kubectl too. Both must get through, or both must refuse.

use std::process::{Command, Output};

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_sandbox::{Program, locate};
use serde_json::{Value as Json, json};

use crate::harness::servers::{Greeting, Tunnel};
use crate::harness::{Case, assert_mentions, control_plane};

/// A name that only a proxy can resolve.
const FAR_SERVER: &str = "https://cluster.invalid:6443";

struct Trial(Case);

impl Trial {
    fn new() -> Self {
        let case = Case::new(&[]);
        case.create("web", json!({}));
        case.write("home/ca.pem", control_plane().ca_pem());
        case.write("home/token", &format!("{}\n", control_plane().token()));
        Self(case)
    }

    /// A working kubeconfig, with `cluster` merged into its cluster and `user` in place of its user.
    fn config(&self, cluster: &Json, user: &Json) -> Json {
        let mut whole = json!({"server": control_plane().url(), "certificate-authority": "ca.pem"});
        whole.as_object_mut().unwrap().extend(cluster.as_object().unwrap().clone());
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": whole}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": self.0.namespace}}],
        })
    }

    fn admin(&self, cluster: &Json) -> Json {
        self.config(cluster, &json!({"token": control_plane().token()}))
    }

    /// Runs kubectl and then Opwright with `text` as `home/config`.
    fn run(&self, text: &str, environment: &[(&str, &str)]) -> [Output; 2] {
        let (kubeconfig, resource) = (self.0.write("home/config", text), self.0.qualified("web"));
        [(locate(Program::Kubectl).unwrap(), "get"), (env!("CARGO_BIN_EXE_opwright").into(), "status")].map(
            |(program, verb)| {
                let mut command = Command::new(program);
                command.args([verb, &resource]).current_dir(self.0.folder()).env_clear();
                command.env("HOME", self.0.folder()).env("KUBECONFIG", &kubeconfig).envs(environment.iter().copied());
                command.output().unwrap()
            },
        )
    }

    #[track_caller]
    fn both_take(&self, config: &(impl ToString + ?Sized), environment: &[(&str, &str)]) {
        for output in self.run(&config.to_string(), environment) {
            let shown = String::from_utf8_lossy(&output.stdout);
            assert!(shown.contains("web"), "{}\n{output:?}", config.to_string());
        }
    }

    /// kubectl is run only on those that it refuses before it connects, or that lead to the test's server.
    #[track_caller]
    fn both_refuse(&self, config: &(impl ToString + ?Sized), parts: &[&str]) {
        let [kubectl, opwright] = self.run(&config.to_string(), &[]);
        assert!(!kubectl.status.success(), "{}", config.to_string());
        let said = String::from_utf8_lossy(&opwright.stderr);
        assert_eq!(opwright.status.code(), Some(1), "{said}");
        assert_mentions(&said, parts);
        assert!(!said.contains(control_plane().token()), "{said}");
    }
}

#[test]
fn files_are_merged_and_missing_ones_are_skipped() {
    let trial = Trial::new();
    let good = trial.admin(&json!({}));
    trial.0.write("home/stale", &trial.config(&json!({}), &json!({"token": "stale"})).to_string());
    trial.0.write("home/empty", "");
    trial.0.write("elsewhere/only-context", "current-context: test\n");
    let mut no_context = good.clone();
    no_context["current-context"].take();

    trial.both_take(&good, &[("KUBECONFIG", "missing:home/empty::home/config:home/stale:home/config")]);
    trial.both_take(&no_context, &[("KUBECONFIG", "elsewhere/only-context:home/config")]);
    trial.both_take(&format!("\u{feff}# Saved on Windows.\r\n{good}\r\n"), &[]);
    trial.0.write(".kube/config", &trial.admin(&json!({"certificate-authority": "../home/ca.pem"})).to_string());
    trial.both_take("", &[("KUBECONFIG", "")]);
}

#[test]
fn servers_and_users_may_be_written_in_many_ways() {
    let trial = Trial::new();
    let (url, token) = (control_plane().url(), control_plane().token());
    let authority = BASE64_STANDARD.encode(control_plane().ca_pem());
    for cluster in [
        json!({"server": format!("{url}/")}),
        json!({"certificate-authority": null, "certificate-authority-data": authority}),
        json!({"certificate-authority": "", "insecure-skip-tls-verify": true}),
        json!({"disable-compression": true, "proxy-url": "", "extensions": [{"name": "x", "extension": {"a": 1}}]}),
    ] {
        trial.both_take(&trial.admin(&cluster), &[]);
    }
    // kubectl speaks plain HTTP to this one and fails. A certificate authority shows that TLS is meant.
    let no_scheme = trial.admin(&json!({"server": url.trim_start_matches("https://")}));
    let [_, opwright] = trial.run(&no_scheme.to_string(), &[]);
    assert!(opwright.status.success(), "{opwright:?}");
    for user in [
        json!({"tokenFile": "token"}),
        json!({"tokenFile": "token", "token": "stale"}),
        json!({"tokenFile": "missing", "token": token}),
        json!({"token": token, "as": "somebody", "as-groups": ["system:masters"], "as-user-extra": {"a/b": ["c"]}}),
        json!({"token": token, "client-certificate": "", "exec": null, "unknown": 1}),
    ] {
        trial.both_take(&trial.config(&json!({}), &user), &[]);
    }
}

#[test]
fn a_proxy_is_used_when_the_kubeconfig_or_the_environment_names_it_but_never_for_loopback() {
    let trial = Trial::new();
    let far =
        |proxy: &str| trial.admin(&json!({"server": FAR_SERVER, "tls-server-name": "localhost", "proxy-url": proxy}));
    for (scheme, greeting) in [("http", Greeting::Connect), ("socks5", Greeting::Socks5)] {
        let tunnel = Tunnel::start(greeting);
        let url = format!("{scheme}://{}", tunnel.address);

        trial.both_take(&trial.admin(&json!({})), &[("HTTPS_PROXY", &url), ("HTTP_PROXY", &url)]);
        assert!(tunnel.hosts().is_empty());

        trial.both_take(&far(&url), &[("NO_PROXY", "*")]);
        trial.both_take(&far(""), &[("HTTPS_PROXY", &url), ("NO_PROXY", "example.com,10.0.0.0/8")]);
        trial.both_take(&far(""), &[("https_proxy", &url)]);
        assert!(tunnel.hosts().iter().all(|host| host == "cluster.invalid"), "{:?}", tunnel.hosts());
    }
}

#[test]
fn a_kubeconfig_that_kubectl_refuses_gets_an_error_with_the_file_and_the_cause() {
    let trial = Trial::new();
    let token = control_plane().token();
    for (cluster, cause) in [
        (json!({"certificate-authority": "missing.pem"}), "certificate-authority"),
        (json!({"certificate-authority": "", "certificate-authority-data": "not base64!"}), "base64"),
        (json!({"insecure-skip-tls-verify": true}), "insecure-skip-tls-verify"),
        (json!({"proxy-url": "ftp://127.0.0.1:1"}), "proxy-url"),
        (json!({"server": "https://[::1"}), "server"),
        (json!({"server": ["a list"]}), "server"),
    ] {
        trial.both_refuse(&trial.admin(&cluster), &["home/config:1", cause]);
    }
    for (user, cause) in [
        (json!({"tokenFile": "missing"}), "tokenFile"),
        (json!({"token": token, "username": "a", "password": "b"}), "username"),
        (json!({"client-certificate": "ca.pem"}), "no key"),
        (json!({"auth-provider": {"name": "unheard-of"}}), "oidc"),
        (json!({"token": [token]}), "token"),
    ] {
        trial.both_refuse(&trial.config(&json!({}), &user), &["home/config:1", cause]);
    }
    let mut lost = trial.admin(&json!({}));
    lost["current-context"] = "other".into();
    trial.both_refuse(&lost, &["home/config", "other"]);
    trial.both_refuse("users:\n  - name: [\n", &["home/config:"]);
}
