//! What a request's path names.

use opwright_cluster::Name;
use percent_encoding::percent_decode_str;

#[derive(Debug, PartialEq)]
pub struct Route {
    pub group: String,
    pub version: String,
    pub plural: String,
    /// Its name is empty for a collection.
    pub name: Name,
    /// Empty for the object itself.
    pub subresource: String,
}

impl Route {
    /// `None` for a path that names no kind, such as those of discovery.
    pub fn of(path: &str) -> Option<Self> {
        // The API server decodes a path before it splits it.
        let path = percent_decode_str(path).decode_utf8_lossy();
        let steps: Vec<&str> = path.split('/').filter(|step| !step.is_empty()).collect();
        let (group, version, rest) = match steps[..] {
            ["api", version, ref rest @ ..] => ("", version, rest),
            ["apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let step = |position: usize| rest.get(position).copied().unwrap_or_default();
        Some(Self {
            group: group.to_owned(),
            version: version.to_owned(),
            plural: (*rest.first()?).to_owned(),
            name: Name::new(namespace, step(1)),
            subresource: step(2).to_owned(),
        })
    }
}

/// Whether the path could lead elsewhere than it says.
pub fn is_indirect(path: &str) -> bool {
    percent_decode_str(path).decode_utf8_lossy().split('/').any(|step| step == "." || step == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_the_api_server_reads_them() {
        let read = |path| Route::of(path).map(|r| format!("{} {} {} {}", r.group, r.plural, r.name, r.subresource));
        assert_eq!(read("/api/v1/namespaces/a/pods/b/exec").unwrap(), " pods a/b exec");
        assert_eq!(read("/api/v1/namespaces/a/status").unwrap(), " namespaces a status");
        assert_eq!(read("/apis/x.io/v1/roles/a%3Ab").unwrap(), "x.io roles a:b ");
        assert_eq!(read("/apis/apps/v1/namespaces/a/deployments").unwrap(), "apps deployments a/ ");
        assert_eq!([read("/apis/apps/v1"), read("/version"), read("")], [None, None, None]);
        assert!(is_indirect("/api/v1/namespaces/a/%2E%2E/b/secrets"));
    }
}
