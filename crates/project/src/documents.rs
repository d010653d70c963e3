//! Kubernetes objects read from a project's files, each with the place it came from.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use opwright_manifest::{split_api_version, text};
use opwright_yaml::{Diagnostic, Node, Span};

use crate::files::read_text;
use crate::{Error, Json};

#[derive(Clone)]
pub struct Document {
    pub object: Json,
    pub file: PathBuf,
    /// The text of the whole file.
    pub source: Arc<str>,
    /// As it is written, which is not `object` if Kustomize has built that.
    pub node: Node,
    /// The patches that may have given a built object some of its fields.
    pub patches: Vec<Document>,
}

impl Document {
    pub fn api_version(&self) -> &str {
        text(&self.object["apiVersion"])
    }

    pub fn group(&self) -> &str {
        split_api_version(self.api_version()).0
    }

    pub fn kind(&self) -> &str {
        text(&self.object["kind"])
    }

    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    /// The namespace that the document names, or else `default`.
    pub fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        self.object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(default)
    }

    pub fn is_crd(&self) -> bool {
        self.kind() == "CustomResourceDefinition"
    }

    /// An error that points at the field with this dotted path, or as near to it as the document goes.
    pub fn error(&self, field: &str, message: impl Into<String>) -> Diagnostic {
        let (document, span) = self.locate(field);
        Diagnostic::error(document.file.display().to_string(), &document.source, span, message)
    }

    pub fn warning(&self, field: &str, message: impl Into<String>) -> Diagnostic {
        let (document, span) = self.locate(field);
        Diagnostic::warning(document.file.display().to_string(), &document.source, span, message)
    }

    /// Checks that each of these dotted paths leads to a map, or to nothing.
    pub(crate) fn expect_maps(&self, fields: &[&str]) -> Result<(), Error> {
        let value_of = |field: &str| field.split('.').fold(&self.object, |value, key| &value[key]);
        let wrong = fields.iter().find(|field| !value_of(field).is_object() && !value_of(field).is_null());
        wrong.map_or(Ok(()), |field| Err(self.error(field, "expected a map").into()))
    }

    /// A message of one line that starts with the field's place. It does not quote the file.
    pub(crate) fn remark(&self, field: &str, message: &str) -> String {
        let (document, span) = self.locate(field);
        let line = (!document.source.is_empty()).then(|| format!(":{}", span.line(&document.source)));
        format!("{}{}: {message}", document.file.display(), line.unwrap_or_default())
    }

    /// Where the field is written: in this document, or in a patch that comes nearer to it.
    pub fn locate(&self, field: &str) -> (&Self, Span) {
        let (mut best, mut place) = (self, self.follow(field, &self.object));
        for patch in &self.patches {
            let other = patch.follow(field, &self.object);
            if other.nearness > place.nearness {
                (best, place) = (patch, other);
            }
        }
        (best, place.span)
    }

    /// Follows a path in `object` through the text, for as long as that has it.
    fn follow(&self, field: &str, mut object: &Json) -> Reached {
        let is_unpatched = std::ptr::eq(object, &self.object) && self.patches.is_empty();
        let (mut node, mut span, mut steps) = (&self.node, self.node.span, 0);
        for step in field.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            let index = step.parse::<usize>().ok().filter(|_| !object.is_object());
            object = index.map_or(&object[step], |index| &object[index]);
            let entry = node.as_map().and_then(|entries| entries.iter().find(|entry| entry.key == step));
            let item = || {
                let (list, index) = (node.as_list()?, index?);
                // A patch may have moved the item.
                let is_it = |item: &&Node| item.get("name").map(Node::to_json).as_ref() == object.get("name");
                let at_index = list.get(index);
                let named = || list.iter().find(is_it).filter(|_| object.get("name").is_some());
                // In a template's text, a name may be a placeholder.
                at_index.filter(is_it).or_else(named).or(at_index.filter(|_| is_unpatched))
            };
            match entry.map(|entry| (&entry.value, entry.key_span)).or_else(|| item().map(|item| (item, item.span))) {
                Some(inner) => (node, span) = inner,
                None => return Reached { span, nearness: (steps, false) },
            }
            steps += 1;
        }
        Reached { span, nearness: (steps, node.to_json() == *object) }
    }
}

struct Reached {
    span: Span,
    /// How many steps of the path the text has, and whether it has the same value at their end.
    nearness: (usize, bool),
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

/// The objects of a file, or of the YAML and JSON files directly in a folder. Kustomize's own files are left out.
pub fn read(path: &Path) -> Result<Vec<Document>, Error> {
    let documents = files_in(path)?.iter().map(|file| read_file(file)).collect::<Result<Vec<_>, _>>()?;
    Ok(documents.into_iter().flatten().collect())
}

pub(crate) fn files_in(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = fs::read_dir(path).map_err(Error::reading(path))?;
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(|file| is_manifest(file)).collect();
    files.sort();
    Ok(files)
}

fn is_manifest(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    [".yaml", ".yml", ".json"].iter().any(|extension| name.ends_with(extension))
        && !name.starts_with('.')
        && !name.starts_with("kustomiz")
        && file.is_file()
}

fn read_file(file: &Path) -> Result<Vec<Document>, Error> {
    parse(file, &read_text(file)?)
}

pub(crate) fn parse(file: &Path, text: &str) -> Result<Vec<Document>, Error> {
    let (name, source) = (file.display().to_string(), Arc::<str>::from(text));
    let nodes = opwright_yaml::parse(&source).map_err(|error| error.diagnostic(&name, &source))?;
    let objects = nodes.into_iter().filter(|node| !node.is_null()).flat_map(|node| {
        let is_list = node.get("kind").and_then(Node::as_str) == Some("List");
        node.get("items")
            .and_then(Node::as_list)
            .filter(|_| is_list)
            .map(<[Node]>::to_vec)
            .unwrap_or_else(|| vec![node])
    });
    let mut documents = Vec::new();
    for node in objects {
        let document = Document {
            object: node.to_json(),
            file: file.to_owned(),
            source: source.clone(),
            node,
            patches: Vec::new(),
        };
        if document.api_version().is_empty() || document.kind().is_empty() {
            return Err(document
                .error("", "this is not a Kubernetes object: it needs an apiVersion and a kind")
                .into());
        }
        documents.push(document);
    }
    Ok(documents)
}
