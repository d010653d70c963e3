//! YAML to and from `serde_json` values.

use serde_json::Value as Json;

use crate::{Document, EmitError, Emitter, Error, FromYaml, Key, Scalar, Span, Style, ToYaml};

/// The first document, as Kubernetes reads it. Whole numbers stay integers.
pub fn to_json(text: &str) -> Result<Json, Error> {
    crate::read(text)
}

/// Every document that is not empty.
pub fn documents_to_json(text: &str) -> Result<Vec<Json>, Error> {
    Ok(Document::all(text)?
        .iter()
        .map(Document::root)
        .filter(|root| !root.is_null())
        .map(|root| root.build())
        .collect())
}

/// What `toYaml` writes, with the final line break. Where `toYaml` gives up, this writes JSON, which is YAML too.
pub fn from_json(value: &Json) -> String {
    crate::write(value, Style::Faithful, usize::MAX).unwrap_or_else(|_| format!("{value}\n"))
}

impl FromYaml for Json {
    fn scalar(scalar: Scalar<'_>, _: Span) -> Self {
        match scalar {
            Scalar::Null => Self::Null,
            Scalar::Bool(value) => value.into(),
            Scalar::Int(value) => value.into(),
            Scalar::Uint(value) => value.into(),
            // Kubernetes passes YAML through JSON text, where `1.0` and `1e3` lose their point.
            Scalar::Float(value) if value.fract() == 0.0 && value.abs() < 2f64.powi(63) => (value as i64).into(),
            Scalar::Float(value) => value.into(),
            Scalar::Str(text) => text.into(),
        }
    }

    fn list(items: Vec<Self>, _: Span) -> Self {
        Self::Array(items)
    }

    fn map(entries: Vec<(Key<'_>, Self)>, _: Span) -> Self {
        Self::Object(entries.into_iter().map(|(key, value)| (key.text.into_owned(), value)).collect())
    }
}

impl ToYaml for Json {
    fn emit(&self, out: &mut Emitter) -> Result<(), EmitError> {
        match self {
            Self::Null => out.null(),
            Self::Bool(value) => out.bool(*value),
            Self::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(value), _) => out.int(value),
                (_, Some(value)) => out.uint(value),
                _ => out.float(number.as_f64().ok_or(EmitError::Unsupported)?),
            },
            Self::String(text) => out.string(text),
            Self::Array(items) => out.list(items),
            Self::Object(entries) => out.map(entries.iter().map(|(key, value)| (key.as_str(), value))),
        }
    }
}
