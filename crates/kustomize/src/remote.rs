//! Files and bases that a kustomization names by URL.

use std::rc::Rc;

use percent_encoding::percent_decode_str;

use crate::files::{Files, clean, is_within};

/// Fetches for a build. An error must not quote a URL's login or query.
pub trait Remote {
    /// The body of the answer to an HTTP GET. A larger one than `limit` may be cut off anywhere past the limit.
    fn download(&self, url: &str, limit: usize) -> Result<Vec<u8>, String>;

    fn check_out(&self, repository: &Repository) -> Result<Rc<dyn Files>, String>;
}

/// A commit of a Git repository. It has no `Debug`, as its URL may hold a password.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Repository {
    /// As Git would be given it, so it may have the form `git@host:path`.
    pub url: String,
    /// A branch, a tag or a commit. If it is empty, `HEAD` is meant.
    pub reference: String,
    pub with_submodules: bool,
}

/// A folder in a repository.
pub(crate) struct RemoteBase {
    pub repository: Repository,
    pub folder: String,
}

pub(crate) fn is_download(text: &str) -> bool {
    strip_any_case(text, "http://").or(strip_any_case(text, "https://")).is_some()
}

/// An address without its login and query.
pub(crate) fn shown(url: &str) -> String {
    let url = url.split('?').next().unwrap_or(url);
    // A password may hold a slash, and a path may hold an `@`.
    let may_have_login = |(_, rest): &(_, &str)| rest.split('/').next().is_some_and(|start| start.contains([':', '@']));
    match url.split_once("://").filter(may_have_login) {
        Some((scheme, rest)) => format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or(rest)),
        None => url.to_owned(),
    }
}

fn strip_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

impl RemoteBase {
    /// `None` for what Kustomize takes to be a local path.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, query) = text.split_once('?').unwrap_or((text, ""));
        let (server, path) = split_server(strip_any_case(address, "git::").unwrap_or(address))?;
        let (repository, folder) = split_path(path, server == "file://")?;
        let folder = clean(folder.trim_start_matches('/'));
        if repository.is_empty() || is_within(&folder, "..") {
            return None;
        }
        let parameter = |name: &str| {
            let value = query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
            Some(percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned())
                .filter(|value| !value.is_empty())
        };
        let repository = Repository {
            url: server + repository,
            reference: parameter("ref").or_else(|| parameter("version")).unwrap_or_default(),
            with_submodules: !matches!(
                parameter("submodules").as_deref(),
                Some("0" | "f" | "F" | "false" | "False" | "FALSE")
            ),
        };
        Some(Self { repository, folder })
    }
}

/// Everything up to the repository's path, and the rest.
fn split_server(address: &str) -> Option<(String, &str)> {
    let schemes = ["ssh://", "https://", "http://", "file://"];
    let (scheme, rest) = schemes
        .into_iter()
        .find_map(|scheme| Some((scheme, strip_any_case(address, scheme)?)))
        .unwrap_or(("", address));
    if scheme == "file://" {
        return Some((scheme.to_owned(), rest));
    }
    let is_user = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let (user, rest) = rest.split_at(rest.find('@').filter(|&at| is_user(&rest[..at])).map_or(0, |at| at + 1));
    if let Some(path) = strip_any_case(rest, "github.com").and_then(|path| path.strip_prefix(['/', ':'])) {
        let is_ssh = scheme == "ssh://" || !user.is_empty();
        return Some((if is_ssh { format!("{user}github.com:") } else { "https://github.com/".to_owned() }, path));
    }
    let end = match scheme {
        "" if user.is_empty() => return None,
        "" => rest.find(['/', ':'])?,
        _ => rest.find('/')?,
    };
    Some((format!("{scheme}{user}{}", &rest[..=end]), &rest[end + 1..]))
}

/// A marker ends the repository's path. Without one it has two parts, as on GitHub.
fn split_path(path: &str, is_local: bool) -> Option<(&str, &str)> {
    let up_to_slash = |from: usize| path.split_at(path[from..].find('/').map_or(path.len(), |at| from + at));
    if let Some(at) = path.find("_git/") {
        return Some(up_to_slash(at + "_git/".len()));
    }
    let marked = path.split_once("//").or_else(|| Some(path.split_at(path.find(".git")? + ".git".len())));
    marked.or_else(|| if is_local { Some((path, "")) } else { Some(up_to_slash(path.find('/')? + 1)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_splits_into_repository_folder_and_reference() {
        for (written, url, folder, reference) in [
            ("github.com/org/repo/a/b?ref=v1", "https://github.com/org/repo", "a/b", "v1"),
            ("git::https://example.com/x/y/z.git/a?version=a%2Fb", "https://example.com/x/y/z.git", "a", "a/b"),
            ("https://example.com:8443/x/y/z//a?timeout=9&ref=main", "https://example.com:8443/x/y/z", "a", "main"),
            ("ssh://git@github.com/org/repo", "git@github.com:org/repo", "", ""),
            ("git@example.com:org/repo/a", "git@example.com:org/repo", "a", ""),
            ("https://example.com/org/project/_git/repo/a", "https://example.com/org/project/_git/repo", "a", ""),
        ] {
            let RemoteBase { repository, folder: found } = RemoteBase::parse(written).unwrap();
            assert_eq!(
                (repository.url.as_str(), found.as_str(), repository.reference.as_str()),
                (url, folder, reference)
            );
        }
    }

    #[test]
    fn an_address_is_shown_without_its_login_and_query() {
        for (written, expected) in [
            ("https://example.com/app@1.2/all.yaml?token=secret", "https://example.com/app@1.2/all.yaml"),
            ("https://secret@example.com/a", "https://example.com/a"),
            ("https://me:se/cret@example.com/a?user=a@b&token=secret", "https://example.com/a"),
        ] {
            assert_eq!(shown(written), expected);
        }
    }

    #[test]
    fn paths_and_addresses_that_leave_their_repository_are_not_remote_bases() {
        for written in
            ["../base", "example.com/org/repo", "/github.com/a/b", "https://example.com/a", "github.com/a/b/../.."]
        {
            assert!(RemoteBase::parse(written).is_none(), "{written}");
        }
    }
}
