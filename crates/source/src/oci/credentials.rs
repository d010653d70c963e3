//! The login that Docker has stored for a registry.

use std::cmp::Reverse;
use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use opwright_chart::Glob;
use opwright_manifest::text;

use super::Reference;
use super::reference::DOCKER_HUB;
use crate::{Json, Login};

/// The name under which Docker stores Docker Hub's login.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

/// Where Docker keeps its logins.
pub fn config_file() -> Option<PathBuf> {
    let named = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(env::home_dir()?.join(".docker")))?.join("config.json"))
}

pub(super) fn find(file: &Path, place: &Reference) -> Result<Option<Login>, String> {
    if !file.exists() {
        return Ok(None);
    }
    // No error quotes the file, which holds passwords.
    let content = std::fs::read_to_string(file).map_err(|_| format!("cannot read {}", file.display()))?;
    let content = content.trim_start_matches('\u{feff}');
    let config: Json = serde_json::from_str(if content.trim().is_empty() { "{}" } else { content })
        .map_err(|error| format!("{}:{}: not valid JSON", file.display(), error.line()))?;
    let key = if place.registry == DOCKER_HUB { DOCKER_HUB_KEY } else { &place.registry };
    let helper = config["credHelpers"][key].as_str().or(config["credsStore"].as_str()).filter(|name| !name.is_empty());
    if let Some(login) = helper.map(|helper| ask_helper(helper, key)).transpose()?.flatten() {
        return Ok(Some(login));
    }
    Ok(login_at_host(std::slice::from_ref(&config["auths"]), place))
}

/// The login that a kubelet would try first, among the `auths` of pull secrets. A key's host may have wildcards, and its
/// path must begin the repository's. The most specific key wins, and of equal ones the first.
pub fn login_in(auths: &[Json], place: &Reference) -> Option<Login> {
    let fits = |key: &Key| covers(key.host, &place.registry) && place.repository.starts_with(key.path);
    // Wildcards sort before letters, and a path before its continuations.
    logins(auths).filter(|(key, _)| fits(key)).min_by_key(|(key, _)| Reverse(*key)).map(|(_, login)| login)
}

/// The same, or else any login for that host, as Docker and Helm take no notice of a key's path.
pub fn login_at_host(auths: &[Json], place: &Reference) -> Option<Login> {
    let any = || logins(auths).find(|(key, _)| key.host == place.registry).map(|(_, login)| login);
    login_in(auths, place).or_else(any)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    host: &'a str,
    path: &'a str,
}

fn logins(auths: &[Json]) -> impl Iterator<Item = (Key<'_>, Login)> {
    auths.iter().filter_map(Json::as_object).flatten().filter_map(|(key, entry)| {
        let address = key.split_once("://").map_or(key.as_str(), |(_, address)| address);
        let (host, path) = address.split_once('/').unwrap_or((address, ""));
        let path = match path.split_once('/').unwrap_or((path, "")) {
            ("v1" | "v2", rest) => rest,
            _ => path,
        };
        let host = if ["index.docker.io", "registry-1.docker.io"].contains(&host) { DOCKER_HUB } else { host };
        Some((Key { host, path }, stored_login(entry)?))
    })
}

/// A wildcard stands within one label of the name, and never for the port.
fn covers(pattern: &str, registry: &str) -> bool {
    let [(pattern_host, pattern_port), (host, port)] =
        [pattern, registry].map(|address| address.rsplit_once(':').unwrap_or((address, "")));
    // Docker Hub's full name is what a pattern is written for.
    let host = if host == DOCKER_HUB { "index.docker.io" } else { host };
    let (patterns, labels) = (pattern_host.split('.'), host.split('.'));
    let matches = |(pattern, label)| Glob::shell(pattern).is_some_and(|glob| glob.matches(label));
    pattern == registry
        || (pattern_port == port
            && patterns.clone().count() == labels.clone().count()
            && patterns.zip(labels).all(matches))
}

fn stored_login(entry: &Json) -> Option<Login> {
    if let Some(token) = entry["registrytoken"].as_str().filter(|token| !token.is_empty()) {
        return Some(Login::RegistryToken(token.to_owned()));
    }
    if let Some(token) = entry["identitytoken"].as_str().filter(|token| !token.is_empty()) {
        return Some(Login::RefreshToken(token.to_owned()));
    }
    let joined = BASE64_STANDARD_NO_PAD.decode(text(&entry["auth"]).trim_end().trim_end_matches('='));
    let joined = joined.ok().and_then(|bytes| String::from_utf8(bytes).ok());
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
        Ok(find(&file, &format!("{registry}/app").parse().unwrap())?.map(|login| login.secret().to_owned()))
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
    fn a_login_in_base64_may_lack_its_padding() {
        let found = password(r#"{"auths": {"a.example": {"auth": "dTpwOnE"}}}"#, "a.example");
        assert_eq!(found.unwrap().as_deref(), Some("p:q"));
    }

    #[test]
    fn the_most_specific_key_of_all_pull_secrets_wins() {
        let auths = |keys: &[&str]| {
            keys.iter().map(|key| (*key, serde_json::json!({"username": "u", "password": key}))).collect()
        };
        let auths = [
            auths(&["a.test", "a.test/team-a", "*.b.test", "c.test/team-a", "https://d.test/v2/"]),
            auths(&["https://a.test/team-a", "a.test/team-b/", "x.b.test/deep", "*.b.test:5000"]),
        ];
        let found = |image: &str| login_in(&auths, &image.parse().unwrap()).map(|login| login.secret().to_owned());
        for (image, key) in [
            ("a.test/team-a/app", "a.test/team-a"),
            ("a.test/team-b/app", "a.test/team-b/"),
            ("a.test/team-c/app", "a.test"),
            ("x.b.test/app", "*.b.test"),
            ("x.b.test/deep/app", "x.b.test/deep"),
            ("x.b.test:5000/app", "*.b.test:5000"),
            ("d.test/app", "https://d.test/v2/"),
        ] {
            assert_eq!(found(image).as_deref(), Some(key), "{image}");
        }
        for image in ["b.test/app", "y.x.b.test/app", "x.b.test:1/app", "x.b.test.evil/app", "c.test/team-b/app"] {
            assert_eq!(found(image), None, "{image}");
        }
        assert!(login_at_host(&auths, &"c.test/team-b/app".parse().unwrap()).is_some());
    }

    #[test]
    fn a_broken_file_is_named_and_not_quoted() {
        let error = password("{\"auths\": \n hunter2", "a.example").unwrap_err();
        assert!(error.ends_with("config.json:2: not valid JSON"), "{error}");
    }
}
