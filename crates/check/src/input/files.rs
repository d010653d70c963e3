//! Reads files into documents. What cannot be read becomes a finding.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path};
use std::sync::{Arc, LazyLock};

use opwright_manifest::{items, text};
use opwright_project::Document;
use opwright_yaml::{Node, Span};
use regex::Regex;

use super::templates::{self, Unread};
use super::{RENDER_IT, Unit, json_stream, names};
use crate::{Finding, Json, Place, Report, Rule, pattern};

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
    let bytes = read_bytes(file, report)?;
    let parsed = opwright_yaml::decode(&bytes).and_then(|source| {
        let masked = |error| opwright_yaml::parse(&templates::readings(&source)[0]).or(Err(error));
        Ok((source.as_ref().into(), opwright_yaml::parse(&source).or_else(masked)?))
    });
    parsed.map_err(|error| report.add(not_yaml(file, &bytes, &error))).ok()
}

fn not_yaml(file: &Path, bytes: &[u8], error: &opwright_yaml::Error) -> Finding {
    let place = Place::of_line(file.display(), &String::from_utf8_lossy(bytes), error.line());
    let message = format!("this is not valid YAML: {}", error.cause());
    Rule::Unreadable.error(place, message, "nothing in the file is checked until it is")
}

fn may_hold_objects(text: &str) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?m)apiVersion["']?\s*:|^kind\s*:"#));
    KEY.is_match(text)
}

impl Unit {
    pub(super) fn add_file(&mut self, file: &Path, report: &mut Report) {
        if let Some(bytes) = read_bytes(file, report) {
            self.add_bytes(file, &bytes, report);
        }
    }

    /// For a file that nothing says is a manifest. It may be a log, or the settings of some tool.
    pub(super) fn add_if_manifest(&mut self, file: &Path, report: &mut Report) {
        let Some(bytes) = read_bytes(file, report) else { return };
        let text = opwright_yaml::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
        let unheard = &mut Report::default();
        self.add_bytes(file, &bytes, if may_hold_objects(&text) { report } else { unheard });
    }

    pub(super) fn add_bytes(&mut self, file: &Path, bytes: &[u8], report: &mut Report) {
        match opwright_yaml::decode(bytes).and_then(|source| Ok((self.parse(file, &source, report)?, source))) {
            Ok((nodes, source)) => self.add_nodes(file, &source.into(), nodes),
            Err(error) => report.add(not_yaml(file, bytes, &error)),
        }
    }

    fn parse(&mut self, file: &Path, source: &str, report: &mut Report) -> Result<Vec<Node>, opwright_yaml::Error> {
        let is_named_so = names::is_template(file) || self.templates.contains(file);
        if templates::is_for_ytt(source) {
            self.templates.insert(file.to_owned());
        }
        // A plain manifest may hold a template in a string, such as the text of an alert.
        let failure = match opwright_yaml::parse(source).or_else(|error| json_stream::parse(source).ok_or(error)) {
            Ok(nodes) if !is_named_so => return Ok(nodes),
            other => other.err(),
        };
        let (nodes, mut unread) = templates::parse(source);
        let has_logic = is_named_so || templates::has_logic(source);
        if let Some(error) = failure.filter(|_| !has_logic) {
            // A line that is only a placeholder is noticed on the next one.
            let mut near = source.lines().take(error.line()).skip(error.line().saturating_sub(2));
            if !near.any(templates::has_placeholder) {
                return Err(error);
            }
        }
        self.templates.extend(has_logic.then(|| file.to_owned()));
        // A script may hold a manifest too, but it was not meant to be one.
        let is_yaml = names::may_be_yaml(file);
        unread.retain(|failure| is_yaml && may_hold_objects(&source[failure.section.clone()]));
        unread.sort_by_key(|failure| failure.section.start);
        unread.dedup_by_key(|failure| failure.section.start);
        for Unread { offset, cause, .. } in unread {
            let place = Place::of_line(file.display(), source, Span::new(offset, offset).line(source));
            let message = format!("an object of this template is unchecked, as it is not YAML until rendered: {cause}");
            report.add(Rule::Incomplete.warning(place, message, RENDER_IT));
        }
        Ok(nodes)
    }

    fn add_nodes(&mut self, file: &Path, source: &Arc<str>, nodes: Vec<Node>) {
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
            let written = Path::new(patch.as_str().unwrap_or(text(&patch["path"])));
            let mut file = folder.to_owned();
            for part in written.components() {
                if part != Component::ParentDir || !file.pop() {
                    file.push(part);
                }
            }
            self.patch_files.insert(file);
            self.add_operations(&opwright_yaml::to_json(text(&patch["patch"])).unwrap_or_default());
        }
    }

    fn add_operations(&mut self, patch: &Json) {
        let operations = items(patch).iter().filter(|operation| operation["op"].is_string());
        self.patch_values.extend(operations.map(|operation| operation["value"].clone()));
    }
}
