//! Reads files into documents. What cannot be read becomes a finding.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use opwright_manifest::{items, text};
use opwright_project::Document;
use opwright_yaml::{Node, NodeKind, Span};
use regex::{Captures, Regex};

use super::Unit;
use crate::{Json, Place, Report, Rule, pattern};

const MAX_FILE_MIB: usize = 64;

fn read_bytes(file: &Path, report: &mut Report) -> Option<Vec<u8>> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(file)?.take((MAX_FILE_MIB as u64) << 20 | 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_FILE_MIB << 20 {
            return Err(io::Error::other(format!("it is larger than {MAX_FILE_MIB} MiB")));
        }
        Ok(bytes)
    };
    let failed = |error| {
        Rule::Unreadable.error(
            Place::whole(file.display()),
            format!("cannot read this file: {error}"),
            "check its path, rights and size",
        )
    };
    read().map_err(|error: io::Error| report.add(failed(error))).ok()
}

/// Bytes that are not text are replaced.
pub(crate) fn read_text(file: &Path, report: &mut Report) -> Option<String> {
    let bytes = read_bytes(file, report)?;
    Some(opwright_yaml::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes)).into_owned())
}

/// The file's text and its documents.
pub(crate) fn read_yaml(file: &Path, report: &mut Report) -> Option<(Arc<str>, Vec<Node>)> {
    parse(file, &read_bytes(file, report)?, report)
}

fn parse(file: &Path, bytes: &[u8], report: &mut Report) -> Option<(Arc<str>, Vec<Node>)> {
    let parsed = opwright_yaml::decode(bytes).and_then(|source| {
        let nodes =
            opwright_yaml::parse(&source).or_else(|error| opwright_yaml::parse(&masked(&source)).or(Err(error)))?;
        Ok((source.into(), nodes))
    });
    let failed = |error: opwright_yaml::Error| {
        let place = Place::of_line(file.display(), &String::from_utf8_lossy(bytes), error.line());
        Rule::Unreadable.error(
            place,
            format!("this is not valid YAML: {}", error.cause()),
            "nothing in the file is checked until it is",
        )
    };
    parsed.map_err(|error| report.add(failed(error))).ok()
}

/// What the text of a template shows of its object of this kind, to point into it. It may be empty.
pub(crate) fn outline(template: &str, kind: &str) -> Node {
    let nodes = opwright_yaml::parse(&masked(template)).unwrap_or_default();
    let found = nodes.into_iter().find(|node| node.get("kind").and_then(Node::as_str) == Some(kind));
    found.unwrap_or(Node { kind: NodeKind::Map(Vec::new()), span: Span::default() })
}

/// Blanks the lines that hold only a template's action, and turns other placeholders into words. Offsets stay.
fn masked(source: &str) -> String {
    static LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?mR)^[ \t]*(\{\{[^}\n]*\}\}|\{%[^}\n]*%\})[ \t]*$"));
    static INLINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{.*?\}\}"));
    let blanked = LINE.replace_all(source, |found: &Captures| " ".repeat(found[0].len()));
    INLINE.replace_all(&blanked, |found: &Captures| "x".repeat(found[0].len())).into_owned()
}

impl Unit {
    pub(super) fn add_file(&mut self, file: &Path, report: &mut Report) {
        if let Some(bytes) = read_bytes(file, report) {
            self.add_bytes(file, &bytes, report);
        }
    }

    pub(super) fn add_bytes(&mut self, file: &Path, bytes: &[u8], report: &mut Report) {
        let Some((source, nodes)) = parse(file, bytes, report) else { return };
        let is_kustomization = file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"));
        for node in nodes {
            let [kind, api_version] =
                ["kind", "apiVersion"].map(|key| node.get(key).and_then(Node::as_str).unwrap_or_default().to_owned());
            let members = ["items", "objects"].iter().find_map(|key| node.get(key)?.as_list()).map(<[Node]>::to_vec);
            for node in members.unwrap_or_else(|| vec![node]) {
                let mut object = node.to_json();
                // The API server leaves these out of the items of a list.
                if let Some((kind, fields)) =
                    kind.strip_suffix("List").filter(|kind| !kind.is_empty()).zip(object.as_object_mut())
                {
                    fields.entry("kind").or_insert_with(|| kind.into());
                    fields.entry("apiVersion").or_insert_with(|| api_version.as_str().into());
                }
                if is_kustomization {
                    self.add_patches(file.parent().unwrap_or(file), &object);
                } else if object["kind"].is_string() {
                    self.documents.push(Document {
                        object,
                        file: file.to_owned(),
                        source: source.clone(),
                        node,
                        patches: Vec::new(),
                    });
                } else {
                    self.add_operations(&object);
                }
            }
        }
    }

    fn add_patches(&mut self, folder: &Path, kustomization: &Json) {
        for patch in
            ["patches", "patchesStrategicMerge", "patchesJson6902"].iter().flat_map(|key| items(&kustomization[key]))
        {
            self.patch_files.insert(folder.join(patch.as_str().unwrap_or(text(&patch["path"]))));
            self.add_operations(&opwright_yaml::to_json(text(&patch["patch"])).unwrap_or_default());
        }
    }

    fn add_operations(&mut self, patch: &Json) {
        let operations = items(patch).iter().filter(|operation| operation["op"].is_string());
        self.patch_values.extend(operations.map(|operation| operation["value"].clone()));
    }
}
