//! The login that Docker has stored for a registry.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_manifest::text;

use super::reference::DOCKER_HUB;
use crate::{Json, Login};

/// The name under which Docker stores Docker Hub's login.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

/// Where Docker keeps its logins.
pub fn config_file() -> Option<PathBuf> {
    let named = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(env::home_dir()?.join(".docker")))?.join("config.json"))
}

pub(super) fn find(file: &Path, registry: &str) -> Result<Option<Login>, String> {
    if !file.exists() {
        return Ok(None);
    }
    // No error quotes the file, which holds passwords.
    let content = std::fs::read_to_string(file).map_err(|_| format!("cannot read {}", file.display()))?;
    let content = content.trim_start_matches('\u{feff}');
    let config: Json = serde_json::from_str(if content.trim().is_empty() { "{}" } else { content })
        .map_err(|error| format!("{}:{}: not valid JSON", file.display(), error.line()))?;
    let key = if registry == DOCKER_HUB { DOCKER_HUB_KEY } else { registry };
    let helper = config["credHelpers"][key].as_str().or(config["credsStore"].as_str()).filter(|name| !name.is_empty());
    if let Some(login) = helper.map(|helper| ask_helper(helper, key)).transpose()?.flatten() {
        return Ok(Some(login));
    }
    Ok(login_in(&config["auths"], registry))
}

/// The login for a registry among the `auths` of a Docker configuration.
pub fn login_in(auths: &Json, registry: &str) -> Option<Login> {
    let hosts =
        if registry == DOCKER_HUB { &[DOCKER_HUB, "index.docker.io", "registry-1.docker.io"][..] } else { &[registry] };
    let mut entries = auths.as_object()?.iter().filter(|(stored, _)| hosts.contains(&host_of(stored)));
    entries.find_map(|(_, entry)| stored_login(entry))
}

fn host_of(key: &str) -> &str {
    let address = key.split_once("://").map_or(key, |(_, address)| address);
    address.split('/').next().unwrap_or(address)
}

fn stored_login(entry: &Json) -> Option<Login> {
    if let Some(token) = entry["identitytoken"].as_str().filter(|token| !token.is_empty()) {
        return Some(Login::RefreshToken(token.to_owned()));
    }
    let joined = BASE64_STANDARD.decode(text(&entry["auth"])).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let apart = entry["username"].as_str().zip(entry["password"].as_str());
    let (user, password) = joined.as_deref().and_then(|joined| joined.split_once(':')).or(apart)?;
    Some(Login::Password { user: user.to_owned(), password: password.to_owned() })
}

fn ask_helper(helper: &str, key: &str) -> Result<Option<Login>, String> {
    let program = format!("docker-credential-{helper}");
    let ask = || {
        let mut child = Command::new(&program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        // A helper may answer without reading the question.
        child.stdin.take().map(|mut input| input.write_all(key.as_bytes()));
        child.wait_with_output()
    };
    let output = ask().map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        let has_none = String::from_utf8_lossy(&output.stdout).contains("credentials not found");
        return if has_none { Ok(None) } else { Err(format!("{program} failed with {}", output.status)) };
    }
    let answer: Json =
        serde_json::from_slice(&output.stdout).map_err(|_| format!("{program} did not answer with JSON"))?;
    Ok(match (text(&answer["Username"]), text(&answer["Secret"]).to_owned()) {
        (_, secret) if secret.is_empty() => None,
        ("<token>", secret) => Some(Login::RefreshToken(secret)),
        (user, password) => Some(Login::Password { user: user.to_owned(), password }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn password(config: &str, registry: &str) -> Result<Option<String>, String> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("config.json");
        std::fs::write(&file, config).unwrap();
        Ok(find(&file, registry)?.map(|login| login.secret().to_owned()))
    }

    #[test]
    fn a_login_is_found_for_its_own_registry_alone() {
        let config = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "dTpwOnE="},
            "a.example:5000": {"username": "u", "password": "r"}, "https://b.example": {"identitytoken": "t"}}}"#;
        let registries = ["docker.io", "a.example:5000", "b.example", "a.example"];
        let found = registries.map(|registry| password(config, registry).unwrap());
        assert_eq!(found.each_ref().map(Option::as_deref), [Some("p:q"), Some("r"), Some("t"), None]);
    }

    #[test]
    fn a_broken_file_is_named_and_not_quoted() {
        let error = password("{\"auths\": \n hunter2", "a.example").unwrap_err();
        assert!(error.ends_with("config.json:2: not valid JSON"), "{error}");
    }
}
