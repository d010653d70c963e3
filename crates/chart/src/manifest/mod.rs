//! From the text of rendered files to a release's manifest and hooks.

mod head;
mod order;
mod split;

use std::ops::Range;

use opwright_yaml::Span;

use self::head::{Head, Role};
pub use self::split::split_documents;
use crate::HelmVersion;
use crate::fields::Mistake;
use crate::limits::MAX_DOCUMENTS;
use crate::tree::Node;

/// The result of a render.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rendered {
    /// As Helm stores it: in install order, each document under `---` and `# Source:`, without hooks and `crds/`.
    pub manifest: String,
    /// One for each document of `manifest`.
    pub sources: Vec<Source>,
    pub hooks: Vec<Hook>,
    pub notes: String,
    pub crds: Vec<CrdFile>,
}

/// The template that made a document, and where the document's text is in the manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub path: String,
    pub range: Range<usize>,
}

/// A document with the annotation `helm.sh/hook`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    pub name: String,
    pub kind: String,
    pub path: String,
    pub manifest: String,
    pub events: Vec<String>,
    pub weight: i64,
    pub delete_policies: Vec<String>,
}

/// A file under `crds/`, which is not a template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CrdFile {
    pub path: String,
    pub text: String,
}

pub(crate) fn crd_files(node: &Node<'_>) -> Vec<CrdFile> {
    let is_crd = |path: &str| {
        let extension = path.strip_prefix("crds/").and_then(|name| name.rsplit_once('.')).unwrap_or_default().1;
        ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    let own = node.chart.files.iter().filter(|file| is_crd(&file.path));
    own.map(|file| CrdFile {
        path: format!("{}/{}", node.path, file.path),
        text: file.data.to_string_lossy().into_owned(),
    })
    .chain(node.children.iter().flat_map(crd_files))
    .collect()
}

/// The documents of the files rendered so far.
pub(crate) struct Documents<'a> {
    helm: HelmVersion,
    outputs: Vec<String>,
    found: Vec<Document<'a>>,
}

struct Document<'a> {
    path: &'a str,
    /// An index into `outputs`, and the document's place there.
    output: usize,
    range: Range<usize>,
    head: Head,
}

impl<'a> Documents<'a> {
    pub fn new(helm: HelmVersion) -> Self {
        Self { helm, outputs: Vec::new(), found: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.found.len()
    }

    /// Checks and keeps a file's documents, up to one past the limit. On a mistake it keeps none, and gives
    /// the text back.
    pub fn add(&mut self, path: &'a str, output: Vec<u8>) -> Result<(), (String, Mistake)> {
        let text = String::from_utf8(output).map_err(|error| {
            let at = error.utf8_error().valid_up_to();
            let mistake = Mistake::new(Span::new(at, at + 1), "the text is not UTF-8");
            (String::from_utf8_lossy(error.as_bytes()).into_owned(), mistake)
        })?;
        let mut found = Vec::new();
        for range in split_documents(&text, self.helm).take((MAX_DOCUMENTS + 1).saturating_sub(self.count())) {
            let head = Head::read(&text[range.clone()]).map_err(|Mistake { span, cause }| {
                (text.clone(), Mistake::new(Span::new(range.start + span.start, range.start + span.end), cause))
            })?;
            found.push(Document { path, output: self.outputs.len(), range, head });
        }
        self.found.append(&mut found);
        self.outputs.push(text);
        Ok(())
    }

    pub fn finish(mut self, notes: String, crds: Vec<CrdFile>) -> Rendered {
        self.found.sort_by_cached_key(|found| {
            (order::rank(&found.head.kind, self.helm), found.head.kind.clone(), found.path)
        });
        let length = self.found.iter().map(|found| found.path.len() + found.range.len() + 16).sum();
        let mut rendered = Rendered { manifest: String::with_capacity(length), notes, crds, ..Rendered::default() };
        for Document { path, output, range, head: Head { name, kind, role } } in self.found {
            let text = &self.outputs[output][range];
            match role {
                Role::Object => {
                    rendered.manifest.extend(["---\n# Source: ", path, "\n"]);
                    let start = rendered.manifest.len();
                    rendered.manifest.extend([text, "\n"]);
                    rendered.sources.push(Source { path: path.to_owned(), range: start..start + text.len() });
                }
                Role::Hook { events, weight, delete_policies } => {
                    let (path, manifest) = (path.to_owned(), text.to_owned());
                    rendered.hooks.push(Hook { name, kind, path, manifest, events, weight, delete_policies });
                }
                Role::UnknownHook => {}
            }
        }
        rendered
    }
}
