//! An image's name, as Docker reads it.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use crate::{Error, Fault};

pub(super) const DOCKER_HUB: &str = "docker.io";

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let host = r"(?:localhost|[\w-]+(?:\.[\w-]+)+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?|[\w-]+:\d{1,5}";
    let part = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    let pattern =
        format!(r"(?-u)^(?:({host})/)?({part}(?:/{part})*)(?::(\w[\w.-]{{0,127}}))?(?:@(sha256:[0-9a-f]{{64}}))?$");
    Regex::new(&pattern).expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub registry: String,
    pub repository: String,
    tag: Option<String>,
    pub digest: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("expected an image's name in lower case, such as registry.example.com/team/app:1.0")]
pub struct BadReference;

impl Reference {
    /// For an image that is loaded into a node. A tag other than `latest` keeps the kubelet from trying to pull it.
    pub fn local(project: &str) -> Self {
        Self { registry: "localhost".into(), repository: project.into(), tag: Some("dev".into()), digest: None }
    }

    pub fn has_digest(&self) -> bool {
        self.digest.is_some()
    }

    #[must_use]
    pub fn with_digest(&self, digest: &str) -> Self {
        Self { digest: Some(digest.to_owned()), ..self.clone() }
    }

    /// Reads `oci://HOST/REPOSITORY`. Unlike in an image's name, the first part is always the host, and no tag is implied.
    pub fn of_url(url: &str) -> Result<Self, Error> {
        let bad =
            || Fault::Address.because("expected a URL in lower case, such as oci://registry.example.com/team/app");
        let (host, path) = url.trim().strip_prefix("oci://").and_then(|rest| rest.split_once('/')).ok_or_else(bad)?;
        if host.is_empty() || !host.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.:[]".contains(letter)) {
            return Err(bad());
        }
        let path = path.trim_matches('/').replace('+', "_");
        let is_hub = [DOCKER_HUB, "index.docker.io", "registry-1.docker.io"].contains(&host);
        let named: Self =
            format!("{}/{path}", if is_hub { DOCKER_HUB } else { "localhost" }).parse().map_err(|_| bad())?;
        let tag = named.tag.filter(|_| path.contains(':'));
        Ok(Self { registry: if is_hub { DOCKER_HUB } else { host }.to_owned(), tag, ..named })
    }

    /// The digest or tag, if one was given.
    pub fn pinned(&self) -> Option<&str> {
        self.digest.as_deref().or(self.tag.as_deref())
    }

    /// What a registry is asked for.
    pub fn version(&self) -> &str {
        self.pinned().unwrap_or("latest")
    }
}

impl FromStr for Reference {
    type Err = BadReference;

    fn from_str(text: &str) -> Result<Self, BadReference> {
        let parts = REFERENCE.captures(text).ok_or(BadReference)?;
        let part = |index| parts.get(index).map(|part| part.as_str().to_owned());
        let registry = part(1).filter(|host| host != "index.docker.io").unwrap_or_else(|| DOCKER_HUB.to_owned());
        let library = if registry == DOCKER_HUB && !parts[2].contains('/') { "library/" } else { "" };
        let (digest, repository) = (part(4), [library, &parts[2]].concat());
        let tag = part(3).or_else(|| digest.is_none().then(|| "latest".to_owned()));
        Ok(Self { registry, repository, tag, digest })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(out, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(out, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_completed_as_docker_does() {
        let pinned = format!("a.io/b@sha256:{}", "0".repeat(64));
        for (given, full) in [
            ("app", "docker.io/library/app:latest"),
            ("app:5000", "docker.io/library/app:5000"),
            ("team/app:v1", "docker.io/team/app:v1"),
            ("localhost/app", "localhost/app:latest"),
            ("host:5000/a/b:1", "host:5000/a/b:1"),
            ("[::1]:5000/a:1", "[::1]:5000/a:1"),
            (&pinned, &pinned),
        ] {
            assert_eq!(given.parse::<Reference>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn a_name_cannot_hold_a_path_or_a_query() {
        for given in ["", "App", "a.io/../b", "a.io/b?c", "a:", "https://a.io/b", "a@sha256:0", "a\n"] {
            assert!(given.parse::<Reference>().is_err(), "{given}");
        }
    }
}
