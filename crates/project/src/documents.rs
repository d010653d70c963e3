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
    pub node: Node,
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
        Diagnostic::error(self.file.display().to_string(), &self.source, self.span_of(field), message)
    }

    pub fn warning(&self, field: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::warning(self.file.display().to_string(), &self.source, self.span_of(field), message)
    }

    pub fn span_of(&self, field: &str) -> Span {
        let (mut node, mut span) = (&self.node, self.node.span);
        for step in field.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            let entry = node.as_map().and_then(|entries| entries.iter().find(|entry| entry.key == step));
            let item = || node.as_list()?.get(step.parse::<usize>().ok()?);
            match entry.map(|entry| (&entry.value, entry.key_span)).or_else(|| item().map(|item| (item, item.span))) {
                Some(inner) => (node, span) = inner,
                None => break,
            }
        }
        span
    }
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
        let document = Document { object: node.to_json(), file: file.to_owned(), source: source.clone(), node };
        if document.api_version().is_empty() || document.kind().is_empty() {
            return Err(document
                .error("", "this is not a Kubernetes object: it needs an apiVersion and a kind")
                .into());
        }
        documents.push(document);
    }
    Ok(documents)
}
