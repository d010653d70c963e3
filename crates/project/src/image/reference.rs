//! An image's name, as Docker reads it.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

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
    pub(super) registry: String,
    pub(super) repository: String,
    pub(super) tag: Option<String>,
    pub(super) digest: Option<String>,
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

    /// What a registry is asked for.
    pub(super) fn version(&self) -> &str {
        self.digest.as_ref().or(self.tag.as_ref()).map_or("latest", String::as_str)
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
