use opwright_manifest::{items, text};
use serde_json::Value as Json;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot configure the connection to the cluster: {0}")]
    Config(String),
    #[error("cannot reach the API server: {0}")]
    Transport(String),
    /// The API server answered, and said no. `fields` has the path of each field that failed validation.
    #[error("{message}")]
    Refused { code: u16, message: String, fields: Vec<String> },
    #[error("cannot understand the API server's answer: {0}")]
    Malformed(String),
    /// `served` is the apiVersion in which the cluster does have the kind.
    #[error("the cluster serves no kind {kind} in {api_version}; {}", advice_on_kind(.served))]
    UnknownKind { api_version: String, kind: String, served: Option<String> },
    #[error("the API {0} is registered, but its server does not answer")]
    Unavailable(String),
    #[error("this replica no longer holds the lease")]
    NotLeading,
}

fn advice_on_kind(served: &Option<String>) -> String {
    match served {
        Some(served) => format!("it has the kind in {served}, so check the apiVersion"),
        None => "is its CustomResourceDefinition installed?".into(),
    }
}

impl Error {
    /// A refusal that names no field.
    pub fn refused(code: u16, message: impl Into<String>) -> Self {
        Self::Refused { code, message: message.into(), fields: Vec::new() }
    }

    /// The paths of the fields that failed validation, as in `spec.ports[1].name`.
    pub fn invalid_fields(&self) -> &[String] {
        match self {
            Self::Refused { fields, .. } => fields,
            _ => &[],
        }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether the server has no such kind or version, as opposed to no such object or namespace.
    pub fn is_unknown_path(&self) -> bool {
        let says_so = |message: &str| message.starts_with("status 404") || message.contains("the requested resource");
        matches!(self, Self::Refused { code: 404, message, .. } if says_so(message))
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// Whether the server or the way to it is at fault, rather than the request.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transport(_) | Self::Unavailable(_) | Self::Refused { code: 409 | 410 | 429 | 500.., .. })
    }

    /// Whether the server, or an admission webhook, says in so many words that a field cannot change once set.
    pub fn is_immutable(&self) -> bool {
        const SIGNS: [&str; 7] = [
            "immutable",
            "updates to statefulset spec",
            "cannot change",
            "may not change",
            "not be changed",
            "not be modified",
            "not be updated",
        ];
        let says_so = |message: &str| SIGNS.iter().any(|sign| message.to_ascii_lowercase().contains(sign));
        matches!(self, Self::Refused { code: 400 | 403 | 422, message, .. } if says_so(message))
    }

    /// Whether a ResourceQuota has no room for the object.
    pub fn is_over_quota(&self) -> bool {
        matches!(self, Self::Refused { code: 403, message, .. } if message.contains("exceeded quota: "))
    }

    /// Whether the object cannot be created because its namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        matches!(self, Self::Refused { code: 403, message, .. } if message.contains("it is being terminated"))
    }

    /// Reads a `Status` object, or whatever a proxy sent in its place.
    pub(crate) fn from_answer(code: u16, body: &[u8]) -> Self {
        let status: Json = serde_json::from_slice(body).unwrap_or_default();
        let causes = items(&status["details"]["causes"]).iter().filter(|it| code == 422 && it["field"].is_string());
        let describe = |cause: &Json| format!("{}: {}", text(&cause["field"]), without_dump(text(&cause["message"])));
        let (fields, causes): (Vec<String>, Vec<String>) =
            causes.map(|cause| (text(&cause["field"]).to_owned(), describe(cause))).unzip();
        let message = match status["message"].as_str() {
            _ if !causes.is_empty() => causes.join("; "),
            Some(message) => message.to_owned(),
            None => format!("status {code}: {}", String::from_utf8_lossy(&body[..body.len().min(200)]).trim()),
        };
        Self::Refused { code, message, fields }
    }

    pub(crate) fn transport(error: &dyn std::error::Error) -> Self {
        Self::Transport(innermost(error).to_string())
    }
}

/// The cause that says most, without the layers that it passed through.
pub(crate) fn innermost(error: &dyn std::error::Error) -> &dyn std::error::Error {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error)
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// The server quotes a refused structure whole, which buries the cause and may hold secrets.
fn without_dump(message: &str) -> &str {
    let Some(value) = message.strip_prefix("Invalid value: ") else { return message };
    let is_structure = value.starts_with(['{', '[']) || ["\"{", "\"map["].iter().any(|start| value.starts_with(start));
    let end = ["}\": ", "]\": ", "}: ", "]: "].iter().filter_map(|end| Some(value.rfind(end)? + end.len())).max();
    match end {
        Some(end) if is_structure || !value.starts_with('"') => &value[end..],
        None if is_structure => "Invalid value",
        _ => message,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_field_without_quoting_a_whole_template() {
        let status = serde_json::json!({"message": "long", "details": {"causes": [
            {"field": "spec.template", "message": r#"Invalid value: {"env":{"a":"b"}}: field is immutable"#},
        ]}});
        let error = Error::from_answer(422, status.to_string().as_bytes());
        assert_eq!(error.to_string(), "spec.template: field is immutable");
        assert!(error.is_immutable());
    }
}
