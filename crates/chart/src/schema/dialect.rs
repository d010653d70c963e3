//! Where Helm's validator departs from the standard: Go's regular expressions and URLs, and a few formats.

use std::fmt::Write;

use jsonschema::{Keyword, ValidationError, ValidationOptions};
use opwright_template::Pattern;
use opwright_template::semver::Version;

use crate::{Json, JsonMap};

/// Stands in for `pattern`, which the validator would read as ECMAScript.
const GO_PATTERN: &str = "goPattern";

/// Rewrites one schema's keywords to what Helm makes of them.
pub(super) fn adapt(keywords: &mut JsonMap) {
    keywords.remove("contentEncoding");
    keywords.remove("contentMediaType");
    if let Some(Json::String(pattern)) = keywords.get("pattern").cloned() {
        keywords.remove("pattern");
        keywords.insert(GO_PATTERN.into(), pattern.into());
    }
    for keyword in ["$id", "$ref"] {
        if let Some(Json::String(url)) = keywords.get_mut(keyword) {
            *url = percent_encoded(url);
        }
    }
}

pub(super) fn configure(options: ValidationOptions<'_>) -> ValidationOptions<'_> {
    options
        .with_keyword(GO_PATTERN, |_, source, _| {
            let source = source.as_str().unwrap_or_default().to_owned();
            let pattern = Pattern::new(&source).map_err(|fault| ValidationError::schema(fault.to_string()))?;
            Ok(Box::new(GoPattern { source, pattern }))
        })
        .with_format("regex", |text| Pattern::new(text).is_ok())
        .with_format("uri", is_absolute_url)
        .with_format("iri", is_absolute_url)
        .with_format("uri-reference", is_url)
        .with_format("iri-reference", is_url)
        .with_format("hostname", is_hostname)
        .with_format("uuid", is_uuid)
        .with_format("semver", |text| Version::parse(text).is_ok_and(|version| version.to_string() == text))
}

struct GoPattern {
    source: String,
    pattern: Pattern,
}

impl<'i> Keyword<'i> for GoPattern {
    fn validate(&self, instance: &'i Json) -> Result<(), ValidationError<'i>> {
        match self.is_valid(instance) {
            true => Ok(()),
            false => Err(ValidationError::custom(format!("the value does not match {}", self.source))),
        }
    }

    fn is_valid(&self, instance: &'i Json) -> bool {
        instance.as_str().is_none_or(|text| self.pattern.is_match(text) == Ok(true))
    }
}

/// Go lets a URL hold spaces, brackets and the like as they are.
fn percent_encoded(url: &str) -> String {
    url.bytes().fold(String::new(), |mut encoded, byte| {
        match byte.is_ascii_graphic() && !br#""<>[\]^`{|}"#.contains(&byte) {
            true => encoded.push(byte.into()),
            false => drop(write!(encoded, "%{byte:02X}")),
        }
        encoded
    })
}

fn is_url(text: &str) -> bool {
    let host = text.split_once("://").and_then(|(_, rest)| rest.split(['/', '?', '#']).next()).unwrap_or_default();
    !text.contains(|character: char| character.is_ascii_control())
        && !host.contains([' ', '{', '}', '|', '\\', '^', '`'])
}

fn is_absolute_url(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.'))
    };
    is_url(text) && text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme))
}

fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let name = text.strip_suffix('.').unwrap_or(text);
    name.len() <= 253 && name.split('.').all(is_label)
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}
