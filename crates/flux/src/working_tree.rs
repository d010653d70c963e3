//! A repository on disk, which stands in for the sources that it would be pushed to.

use std::fmt;
use std::path::PathBuf;

use opwright_cluster::Name;
use serde::{Deserialize, Serialize};

/// The namespace, and the name, that Flux gives a cluster's first source and Kustomization.
pub const FLUX_SYSTEM: &str = "flux-system";

/// How a repository is tried before a commit.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct WorkingTree {
    /// An absolute path.
    pub root: PathBuf,
    /// Each as [`Self::address_of`] gives it.
    pub remotes: Vec<String>,
    /// More sources that it stands in for, as `namespace/name`.
    pub own_sources: Vec<String>,
    /// No server is asked for anything.
    pub is_offline: bool,
    /// Without this, no key is used, and placeholders stand for all that is encrypted.
    pub decrypts: bool,
    /// They are tried beside the keys that a Kustomization names.
    #[serde(skip)]
    pub age_keys: Vec<u8>,
}

impl fmt::Debug for WorkingTree {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(out)
    }
}

impl WorkingTree {
    /// The host and path of a Git URL, which are the same over SSH and HTTPS. It holds no login.
    pub fn address_of(url: &str) -> String {
        let (host, path) = match url.split_once("://") {
            Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
            None => url.split_once(':').unwrap_or(("", url)),
        };
        let host = host.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
        format!("{host}/{}", path.trim_matches('/').trim_end_matches(".git")).to_lowercase()
    }

    /// For a GitRepository or OCIRepository. `followed` is the URL of one that follows a Git branch.
    pub(crate) fn stands_in_for(&self, name: &Name, followed: Option<&str>) -> bool {
        *name == Name::new(FLUX_SYSTEM, FLUX_SYSTEM)
            || self.own_sources.contains(&name.to_string())
            || followed.is_some_and(|url| self.remotes.contains(&Self::address_of(url)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_has_one_address_however_it_is_reached() {
        for url in [
            "https://example.com/team/fleet",
            "https://me:token@Example.com/team/fleet.git/",
            "ssh://git@example.com:2222/team/fleet.git",
            "git@example.com:team/fleet.git",
        ] {
            assert_eq!(WorkingTree::address_of(url), "example.com/team/fleet", "{url}");
        }
    }
}
