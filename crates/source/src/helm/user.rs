//! Charts as somebody at a terminal names them, with the repositories and logins that Helm and Docker have stored.

use std::env;
use std::path::{Path, PathBuf};

use opwright_chart::Files;
use opwright_manifest::{items, text};

use super::index::Dialect;
use super::{Repository, Supplier};
use crate::limits::HelmLimits;
use crate::oci::{self, Reference};
use crate::{Access, Error, Fault, Json, Login};

/// The index of a large public repository is past the operator's limit, and here it only passes through a file.
const LIMITS: HelmLimits = HelmLimits { index_bytes: 512 << 20, chart_bytes: 100 << 20 };

/// `access` is from flags. Its login is for the chart that was asked for, and not for its dependencies.
pub struct UserRepositories {
    pub access: Access,
    pub passes_credentials: bool,
}

impl UserRepositories {
    /// Whether `chart` is a URL, or `NAME/CHART` with a name that `helm repo add` has stored.
    pub fn is_remote(chart: &str) -> bool {
        let is_named = |(name, _)| stored(|entry| entry["name"] == name).is_some();
        chart.contains("://") || chart.split_once('/').is_some_and(is_named)
    }

    /// The archive of `chart`: a name in `repository`, or else what [`Self::is_remote`] accepts.
    pub fn pull(&self, repository: Option<&str>, chart: &str, range: &str) -> Result<Vec<u8>, Error> {
        let pull =
            |repository: &str, chart, range| self.open(repository, &self.access)?.pull(chart, range, &env::temp_dir());
        if chart.starts_with("oci://") {
            let place = Reference::of_url(chart)?;
            let range = place.pinned().map_or(range.to_owned(), |version| version.replace('_', "+"));
            return pull(&format!("oci://{}", place.registry), &place.repository, &range);
        }
        match (repository, chart.split_once('/')) {
            _ if chart.contains("://") => self.open(chart, &self.access)?.download_home(),
            (Some(repository), _) => pull(repository, chart, range),
            (None, Some((name, chart))) => pull(&format!("@{name}"), chart, range),
            (None, None) => Err(Fault::Reference.because(format_args!("no repository is given for {chart}"))),
        }
    }

    fn open(&self, repository: &str, given: &Access) -> Result<Repository, Error> {
        let name = repository.strip_prefix('@').or(repository.strip_prefix("alias:"));
        let is_meant = |entry: &Json| match name {
            Some(name) => entry["name"] == name,
            None => text(&entry["url"]).trim_end_matches('/') == repository.trim_end_matches('/'),
        };
        let entry = stored(is_meant).unwrap_or_default();
        if let Some(name) = name.filter(|_| entry.is_null()) {
            return Err(Fault::Reference.because(format_args!("`helm repo add` has stored no repository named {name}")));
        }
        let mut access = given.clone();
        let registry_logins = helm_file("HELM_REGISTRY_CONFIG", "registry/config.json");
        access.docker_configs = registry_logins.into_iter().chain(oci::config_file()).collect();
        if access.login.is_none() && !text(&entry["username"]).is_empty() {
            let (user, password) = (text(&entry["username"]).into(), text(&entry["password"]).into());
            access.login = Some(Login::Password { user, password });
        }
        access.authorities += &read_pem(&entry["caFile"])?;
        if access.identity.is_empty() {
            access.identity = read_pem(&entry["certFile"])? + &read_pem(&entry["keyFile"])?;
        }
        let mut opened = Repository::new(entry["url"].as_str().unwrap_or(repository), &access, LIMITS)?;
        opened.dialect = Dialect::Helm;
        opened.passes_credentials =
            (self.passes_credentials && given.login.is_some()) || entry["pass_credentials_all"] == true;
        Ok(opened)
    }
}

impl Supplier for UserRepositories {
    fn local(&mut self, path: &str) -> Result<Files, Error> {
        Ok(opwright_chart::read_files(Path::new(path))?)
    }

    fn remote(&mut self, repository: &str, chart: &str, range: &str) -> Result<Vec<u8>, Error> {
        let access = Access { plain_http: self.access.plain_http, ..self.access.anonymous() };
        self.open(repository, &access)?.pull(chart, range, &env::temp_dir())
    }
}

fn helm_file(variable: &str, name: &str) -> Option<PathBuf> {
    let setting = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let default = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
    let base = || setting("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(default)));
    setting(variable).or_else(|| Some(setting("HELM_CONFIG_HOME").or_else(|| Some(base()?.join("helm")))?.join(name)))
}

fn stored(is_meant: impl Fn(&Json) -> bool) -> Option<Json> {
    let content = std::fs::read_to_string(helm_file("HELM_REPOSITORY_CONFIG", "repositories.yaml")?).ok()?;
    items(&opwright_yaml::to_json(&content).ok()?["repositories"]).iter().find(|entry| is_meant(entry)).cloned()
}

fn read_pem(file: &Json) -> Result<String, Error> {
    match text(file) {
        "" => Ok(String::new()),
        file => Ok(format!("\n{}\n", std::fs::read_to_string(file).map_err(|error| Error::from(error).about(file))?)),
    }
}
