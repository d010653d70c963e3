//! Types guessed from the defaults in a `values.yaml`. A wrong guess refuses a good resource, so doubt means no type.

use opwright_yaml::{Node, NodeKind};

use super::comments::Comments;
use super::field::{Field, Type};
use crate::Json;

/// Endings of keys, in lower case, whose values come in more forms than a default shows.
const QUANTITIES: [&str; 6] = ["cpu", "memory", "storage", "size", "gpu", "sizelimit"];
const COUNTS_OR_TEXTS: [&str; 5] = ["available", "surge", "targetport", "timeout", "interval"];
const FRACTIONS: [&str; 6] = ["ratio", "rate", "factor", "fraction", "threshold", "multiplier"];
/// An empty string stands for "not set" whatever the type, except under keys like these.
const NAMES: [&str; 8] = ["name", "override", "secret", "class", "tag", "digest", "registry", "password"];
/// `{}` and `[]` render alike, so charts mix them up. Only under keys like these can they be trusted.
const MAPS: [&str; 6] = ["annotations", "labels", "selector", "affinity", "resources", "securitycontext"];
const LISTS: [&str; 9] =
    ["tolerations", "constraints", "pullsecrets", "volumes", "mounts", "containers", "command", "hosts", "aliases"];

pub(super) fn read(source: &str, root: &Node) -> Field {
    Reader { source, comments: Comments::of(source) }.field("", root)
}

struct Reader<'a> {
    source: &'a str,
    comments: Comments<'a>,
}

impl Reader<'_> {
    fn field(&self, path: &str, node: &Node) -> Field {
        let mut field = Field { kind: self.guess(&path.to_lowercase(), node), ..Field::default() };
        field.default = match &node.kind {
            NodeKind::Scalar(value) => Some(value.clone()),
            NodeKind::List(items) => (!items.is_empty()).then(|| node.to_json()),
            NodeKind::Map(entries) => (!entries.is_empty()).then(|| Json::Object(crate::Map::new())),
        };
        for entry in node.as_map().unwrap_or_default() {
            let path = if path.is_empty() { entry.key.clone() } else { format!("{path}.{}", entry.key) };
            let description = self.comments.describe(&path, entry);
            field.fields.insert(entry.key.clone(), Field { description, ..self.field(&path, &entry.value) });
        }
        field
    }

    fn guess(&self, path: &str, node: &Node) -> Type {
        let is_among = |endings: &[&str]| endings.iter().any(|ending| path.ends_with(ending));
        let trusted = |endings: &[&str], kind| if is_among(endings) { kind } else { Type::Any };
        let has_point = || self.source.get(node.span.start..node.span.end).is_some_and(|text| text.contains('.'));
        match &node.kind {
            NodeKind::Map(entries) if entries.is_empty() => trusted(&MAPS, Type::Map),
            NodeKind::Map(_) => Type::Map,
            NodeKind::List(items) if items.is_empty() => trusted(&LISTS, Type::List),
            NodeKind::List(_) => Type::List,
            NodeKind::Scalar(Json::Bool(_)) => Type::Boolean,
            NodeKind::Scalar(_) if is_among(&QUANTITIES) => Type::Any,
            NodeKind::Scalar(Json::String(text)) if text.is_empty() => trusted(&NAMES, Type::Text),
            // A number or a switch in quotes, a template, or a whole file: each is also written in other ways.
            NodeKind::Scalar(Json::String(text))
                if text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok() || text.contains(['{', '\n']) =>
            {
                Type::Any
            }
            NodeKind::Scalar(Json::Number(number)) if !number.is_i64() || has_point() || is_among(&FRACTIONS) => {
                Type::Number
            }
            NodeKind::Scalar(Json::String(_) | Json::Number(_)) if is_among(&COUNTS_OR_TEXTS) => Type::IntegerOrText,
            NodeKind::Scalar(Json::String(_)) if path.ends_with("port") => Type::IntegerOrText,
            NodeKind::Scalar(Json::String(_)) => Type::Text,
            NodeKind::Scalar(Json::Number(_)) => Type::Integer,
            NodeKind::Scalar(_) => Type::Any,
        }
    }
}
