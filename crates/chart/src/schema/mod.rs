//! `values.schema.json`.

mod dialect;
mod references;
mod walk;

use std::sync::OnceLock;

use jsonschema::{Draft, PatternOptions, Validator};
use opwright_template::{Map, Str, Value};

use crate::error::Kind;
use crate::fields::decode;
use crate::tree::Node;
use crate::{Chart, Error, Json};

/// A status has little room, and the first findings are enough to act on.
const MAX_FINDINGS: usize = 20;
const MAX_FINDING_BYTES: usize = 400;

pub(crate) struct Schema {
    pub source: Str,
    validator: OnceLock<Result<Validator, Error>>,
}

impl Schema {
    pub fn new(source: Str) -> Self {
        Self { source, validator: OnceLock::new() }
    }

    pub fn compiled(&self, chart: &Chart) -> Result<&Validator, Error> {
        self.validator.get_or_init(|| compile(&self.source, chart)).as_ref().map_err(Error::clone)
    }
}

fn compile(source: &[u8], chart: &Chart) -> Result<Validator, Error> {
    let file = format!("{}/values.schema.json", chart.origin);
    let text = decode(&file, source)?;
    let mut schema: Json = serde_json::from_str(&text).map_err(|error| Error::new(&file, error))?;
    let declared = schema.as_object_mut().and_then(|keywords| keywords.remove("$schema"));
    let draft = draft_named(declared.as_ref().and_then(Json::as_str).unwrap_or_default());
    let mut outside = references::gather(&mut schema, &chart.files);
    for document in [&mut schema, &mut outside.0] {
        walk::for_each_schema(document, &mut dialect::adapt);
    }
    let options = dialect::configure(jsonschema::options())
        .with_draft(draft)
        .with_retriever(outside)
        .with_pattern_options(PatternOptions::regex())
        .should_validate_formats(matches!(draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7));
    options.build(&schema).map_err(|error| {
        Error::new(&file, shortened(format!("invalid schema at #{}: {}", error.instance_path(), error.masked())))
    })
}

/// As in Helm, a schema that names no draft follows the latest.
fn draft_named(url: &str) -> Draft {
    let drafts = [
        ("/draft-04/", Draft::Draft4),
        ("/draft-06/", Draft::Draft6),
        ("/draft-07/", Draft::Draft7),
        ("/2019-09/", Draft::Draft201909),
    ];
    drafts.into_iter().find(|(name, _)| url.contains(name)).map_or(Draft::Draft202012, |(_, draft)| draft)
}

/// Checks each chart's part of the values against its schema.
pub(crate) fn check(root: &Node<'_>, values: &Map) -> Result<(), Error> {
    let mut findings = Vec::new();
    root.walk(values, &mut |node, values| {
        let Some(schema) = &node.chart.schema else { return Ok(()) };
        let validator = schema.compiled(node.chart)?;
        let values = Value::Map(values.clone()).to_json().map_err(|fault| Error::new(&node.path, fault))?;
        if !validator.is_valid(&values) {
            findings.extend(validator.iter_errors(&values).take(MAX_FINDINGS).map(|error| {
                let path = error.instance_path().as_str().replace('/', ".").replace("~1", "/").replace("~0", "~");
                shortened(format!("{}: .Values{path}: {}", node.path, error.masked_with("the value")))
            }));
        }
        Ok::<_, Error>(())
    })?;
    findings.truncate(MAX_FINDINGS);
    if findings.is_empty() { Ok(()) } else { Err(Kind::Schema(findings).into()) }
}

fn shortened(text: String) -> String {
    let end = text.floor_char_boundary(MAX_FINDING_BYTES);
    text[..end].replace(char::is_control, " ") + if end < text.len() { "…" } else { "" }
}
