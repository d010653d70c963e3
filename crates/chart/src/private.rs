//! Files that lie in a chart's or a role's folder by accident, and must not travel with it.

use std::fmt;

const REPOSITORIES: [&str; 5] = [".bzr", ".git", ".hg", ".jj", ".svn"];
/// The starts of hidden names that published charts often have, and that hold no credentials.
const HARMLESS_HIDDEN: [&str; 14] = [
    ".editorconfig",
    ".frigate",
    ".gitattributes",
    ".github",
    ".gitignore",
    ".gitkeep",
    ".helmdocsignore",
    ".helmignore",
    ".keep",
    ".kube-linter",
    ".markdownlint",
    ".prettier",
    ".relok8s",
    ".yamllint",
];
const CREDENTIAL_EXTENSIONS: [&str; 14] = [
    "dec",
    "env",
    "jks",
    "kdbx",
    "key",
    "keystore",
    "keytab",
    "kubeconfig",
    "p12",
    "p8",
    "pem",
    "pfx",
    "ppk",
    "tfstate",
];
const CREDENTIAL_STEMS: [&str; 8] =
    ["credentials", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa", "kubeconfig", "secret", "secrets"];
/// What comes right before a private key in PEM, PGP, age, a kubeconfig and PuTTY's format.
const KEY_MARKS: [&str; 5] =
    ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "AGE-SECRET-KEY-", "client-key-data", "Private-Lines:"];
/// A key has this much unbroken Base64 soon after its mark. An example in a README has not.
const KEY_RUN_BYTES: usize = 40;
const KEY_WINDOW_BYTES: usize = 256;

/// Why a file is not copied, packed or recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Private {
    Repository,
    Hidden,
    Credentials,
    /// An earlier `helm package` of the folder holds its private files too.
    Package,
    /// Reached through a symbolic link that leaves the folder.
    Outside,
}

impl Private {
    /// Judges a file by its path, with `/` between folders, and by its content.
    pub fn of(path: &str, content: &[u8]) -> Option<Self> {
        let is_hidden = |part: &str| part.starts_with('.') && !HARMLESS_HIDDEN.iter().any(|it| part.starts_with(it));
        if path.split('/').any(|part| REPOSITORIES.contains(&part)) {
            Some(Self::Repository)
        } else if path.split('/').any(is_hidden) {
            Some(Self::Hidden)
        } else {
            (has_credentials_name(path) || holds_key(content)).then_some(Self::Credentials)
        }
    }

    /// What a message names for the file: the hidden folder that it is in, if any.
    pub(crate) fn subject(self, path: &str) -> &str {
        let start = if path.starts_with('.') { Some(0) } else { path.find("/.").map(|slash| slash + 1) };
        let start = start.filter(|_| matches!(self, Self::Repository | Self::Hidden));
        start.and_then(|start| Some(&path[..start + path[start..].find('/')?])).unwrap_or(path)
    }
}

impl fmt::Display for Private {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Repository => "belongs to a repository",
            Self::Hidden => "is hidden",
            Self::Credentials => "looks like a key or credentials",
            Self::Package => "is a package of unknown content",
            Self::Outside => "is linked from outside the folder",
        })
    }
}

fn has_credentials_name(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let mut parts = name.trim_end_matches('~').split('.');
    let stem = parts.next().unwrap_or_default();
    // Any extension counts, because of copies such as `tls.key.old`.
    CREDENTIAL_STEMS.contains(&stem) && !name.ends_with(".md") || parts.any(|it| CREDENTIAL_EXTENSIONS.contains(&it))
}

fn holds_key(content: &[u8]) -> bool {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let key_follows = |mark: usize| {
        let window = &content[mark..content.len().min(mark + KEY_WINDOW_BYTES)];
        content.starts_with(b"-----BEGIN")
            || window.split(|byte| !is_base64(byte)).any(|run| run.len() >= KEY_RUN_BYTES)
    };
    KEY_MARKS.iter().any(|mark| memchr::memmem::find_iter(content, mark).any(key_follows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_judged_by_name_and_by_content() {
        let embedded = format!(r#"{{"private_key": "-----BEGIN PRIVATE KEY-----\n{}\n"}}"#, "Ab0+".repeat(16));
        for (path, content, expected) in [
            ("charts/sub/.git/config", "", Some(Private::Repository)),
            (".env.production", "", Some(Private::Hidden)),
            ("files/.aws/config", "", Some(Private::Hidden)),
            ("certs/TLS.KEY.old", "", Some(Private::Credentials)),
            ("id_ed25519", "", Some(Private::Credentials)),
            ("deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\nshort", Some(Private::Credentials)),
            ("account.json", &embedded, Some(Private::Credentials)),
            ("README.md", "key: |\n  -----BEGIN RSA PRIVATE KEY-----\n  ...\n", None),
            ("ca.crt", "-----BEGIN CERTIFICATE-----", None),
            (".helmignore", "", None),
            ("files/keycloak.json", "", None),
        ] {
            assert_eq!(Private::of(path, content.as_bytes()), expected, "{path}");
        }
    }
}
