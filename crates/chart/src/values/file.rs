//! Values files.

use std::borrow::Cow;

use opwright_yaml::{NodeRef, Span};

use crate::fields::{Mistake, decode, read_text};
use crate::{Error, HelmVersion, Json, JsonMap};

/// `-f`: lays a values file over `values`. Maps merge key by key, and every number becomes a float, as in Helm.
pub fn merge_values_file(values: &mut JsonMap, file: &str, bytes: &[u8], helm: HelmVersion) -> Result<(), Error> {
    for_each_document(file, &decode(file, bytes)?, helm, |map| {
        if let Json::Object(later) = with_floats(map.build()) {
            overlay(values, later);
        }
    })
}

fn overlay(values: &mut JsonMap, later: JsonMap) {
    for (key, value) in later {
        match (values.entry(key).or_insert(Json::Null), value) {
            (Json::Object(earlier), Json::Object(later)) => overlay(earlier, later),
            (slot, value) => *slot = value,
        }
    }
}

pub(super) fn with_floats(value: Json) -> Json {
    match value {
        Json::Number(number) => number.as_f64().into(),
        Json::Array(items) => items.into_iter().map(with_floats).collect(),
        Json::Object(entries) => entries.into_iter().map(|(key, value)| (key, with_floats(value))).collect(),
        other => other,
    }
}

/// False if Helm 4 is sure to find in the text just what Helm 3 does.
pub(super) fn documents_differ_in_helm_4(text: &str) -> bool {
    let may_end_in_block_scalar = text.rsplit('\n').next().is_some_and(|last_line| last_line.starts_with(' '));
    may_end_in_block_scalar || separators(text).any(|at| at > 0)
}

fn separators(text: &str) -> impl Iterator<Item = usize> {
    memchr::memmem::find_iter(text.as_bytes(), b"---").filter(|&at| at == 0 || text.as_bytes()[at - 1] == b'\n')
}

/// Visits the maps of a values file. Helm 3 reads the first document; Helm 4 reads all, with a final line break added.
pub(super) fn for_each_document(
    file: &str,
    text: &str,
    helm: HelmVersion,
    mut visit: impl FnMut(NodeRef<'_>),
) -> Result<(), Error> {
    let (mut text, mut ends) = (Cow::Borrowed(text), Vec::new());
    if helm == HelmVersion::V4 {
        ends.extend(separators(&text));
        if !text.ends_with('\n') {
            text.to_mut().push('\n');
        }
    }
    let mut start = 0;
    for end in ends.into_iter().chain([text.len()]) {
        let read = read_text(&text[start..end], |map| {
            map.node.into_iter().for_each(&mut visit);
            Ok(())
        });
        read.map_err(|Mistake { span, cause }| {
            Error::at(file, &text, Span::new(start + span.start, start + span.end), cause)
        })?;
        start = end;
    }
    Ok(())
}
