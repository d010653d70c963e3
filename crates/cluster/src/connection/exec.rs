//! A program that prints credentials, by Kubernetes' protocol for client plugins.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;
use std::process::Stdio;

use opwright_manifest::text;
use serde_json::{Value as Json, json};
use tokio::process::Command;

use super::credentials::{Identity, authorization};
use super::kubeconfig::Field;
use super::tls::KeyPair;

const API_VERSIONS: [&str; 2] = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];

pub(super) struct Plugin {
    program: PathBuf,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    /// The ExecCredential that the program is given.
    request: Json,
    install_hint: String,
}

impl Plugin {
    /// From a user's `exec`. `cluster` describes the cluster, for a plugin that asks.
    pub fn of(exec: Field, cluster: impl FnOnce() -> Result<Json, String>) -> Result<Self, String> {
        let [command, api_version, mode] = ["command", "apiVersion", "interactiveMode"].map(|key| exec.get(key));
        if !API_VERSIONS.contains(&api_version.text()?) {
            return Err(api_version.error(&format!("must be {}", API_VERSIONS.join(" or "))));
        }
        let is_interactive = match (mode.text()?, stdin().is_terminal()) {
            ("Always", false) => return Err(mode.error("is Always, but the standard input is no terminal")),
            ("Never", _) => false,
            ("" | "Always" | "IfAvailable", is_terminal) => is_terminal,
            _ => return Err(mode.error("must be Never, IfAvailable or Always")),
        };
        let spec = json!({"interactive": is_interactive});
        let mut request = json!({"apiVersion": api_version.text()?, "kind": "ExecCredential", "spec": spec});
        if exec.get("provideClusterInfo").flag()? {
            request["spec"]["cluster"] = cluster()?;
        }
        let variable = |entry: Field| Ok((entry.get("name").text()?.into(), entry.get("value").text()?.into()));
        Ok(Self {
            program: match command.text()? {
                "" => return Err(command.error("is missing")),
                path if path.contains('/') => command.path()?,
                name => name.into(),
            },
            arguments: exec.get("args").items()?.map(|it| it.text().map(String::from)).collect::<Result<_, _>>()?,
            environment: exec.get("env").items()?.map(variable).collect::<Result<_, String>>()?,
            request,
            install_hint: exec.get("installHint").text()?.to_owned(),
        })
    }

    /// No message quotes what the program printed, which may be a token in the wrong form.
    pub async fn run(&self) -> Result<Identity, String> {
        let failed = |cause: &str| format!("the credential plugin {} {}", self.program.display(), cause.trim());
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).envs(self.environment.iter().cloned());
        command.env("KUBERNETES_EXEC_INFO", self.request.to_string()).stdout(Stdio::piped()).kill_on_drop(true);
        if self.request["spec"]["interactive"] == false {
            command.stdin(Stdio::null());
        }
        let output = async { command.spawn()?.wait_with_output().await }.await;
        let output = output.map_err(|error| failed(&format!("cannot be run: {error}. {}", self.install_hint)))?;
        if !output.status.success() {
            return Err(failed(&format!("ended with {}", output.status)));
        }
        let answer = opwright_yaml::to_json(&String::from_utf8_lossy(&output.stdout)).unwrap_or_default();
        if answer["apiVersion"] != self.request["apiVersion"] {
            return Err(failed(&format!("printed no ExecCredential of {}", text(&self.request["apiVersion"]))));
        }
        let given = |key: &str| answer["status"][key].as_str().filter(|value| !value.is_empty());
        let pair = given("clientCertificateData").zip(given("clientKeyData"));
        let pair = pair.map(|(certificate, key)| KeyPair { certificate: certificate.into(), key: key.into() });
        let token = given("token").map(|token| authorization("Bearer", token)).transpose();
        let authorization = token.map_err(|cause| failed(&format!("printed a token that {cause}")))?;
        if authorization.is_none() && pair.is_none() {
            return Err(failed("printed neither a token nor a certificate with its key"));
        }
        let expires = given("expirationTimestamp").map(str::parse).transpose();
        let expires = expires.map_err(|_| failed("printed an expirationTimestamp that is no time"))?;
        Ok(Identity { authorization, pair, expires })
    }
}
