//! The few fields that Helm reads from each rendered document.

use crate::fields::{Mistake, read_text};

const EVENTS: &[&str] = &[
    "pre-install",
    "post-install",
    "pre-delete",
    "post-delete",
    "pre-upgrade",
    "post-upgrade",
    "pre-rollback",
    "post-rollback",
    "test",
];

pub(super) struct Head {
    pub name: String,
    pub kind: String,
    pub role: Role,
}

pub(super) enum Role {
    Object,
    Hook {
        events: Vec<String>,
        weight: i64,
        delete_policies: Vec<String>,
    },
    /// A hook for an event that Helm does not know, such as Helm 2's `crd-install`. It is dropped.
    UnknownHook,
}

impl Head {
    pub fn read(document: &str) -> Result<Self, Mistake> {
        read_text(document, |object| {
            object.get("apiVersion").text()?;
            let metadata = object.get("metadata").map()?;
            let annotations = metadata.get("annotations").text_map()?;
            let words = |key: &str| {
                let listed = annotations.get(key).into_iter().flat_map(|list| list.split(','));
                listed.map(|word| word.trim().to_lowercase())
            };
            let events: Vec<_> = words("helm.sh/hook")
                .map(|event| if event == "test-success" { "test".into() } else { event })
                .collect();
            let role = match events.as_slice() {
                [] => Role::Object,
                listed if listed.iter().any(|event| !EVENTS.contains(&event.as_str())) => Role::UnknownHook,
                _ => Role::Hook {
                    events,
                    weight: annotations.get("helm.sh/hook-weight").and_then(|weight| weight.parse().ok()).unwrap_or(0),
                    delete_policies: words("helm.sh/hook-delete-policy").collect(),
                },
            };
            Ok(Self { name: metadata.get("name").text()?, kind: object.get("kind").text()?, role })
        })
    }
}
