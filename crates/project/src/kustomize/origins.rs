//! Ties each built object to the text that it came from, so that messages can point there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use opwright_kustomize::Built;
use opwright_yaml::{Node, NodeKind, Span};

use crate::files::within;
use crate::{Document, Json, documents};

/// `read` has the real paths of the files that were read. Those that no object came from may be patches.
pub(super) fn documents(objects: Vec<Built>, project: &Path, read: &BTreeSet<PathBuf>) -> Vec<Document> {
    let files: BTreeSet<_> = objects.iter().map(|built| built.location.file.clone()).collect();
    let real: BTreeSet<_> = files.iter().filter_map(|file| Path::new(&**file).canonicalize().ok()).collect();
    let root = project.canonicalize().unwrap_or_default();
    let shown = |file: &PathBuf| file.strip_prefix(&root).map_or_else(|_| file.clone(), |path| within(project, path));
    let patches: Vec<_> = read.difference(&real).flat_map(|file| written_in(&shown(file))).collect();
    let written: BTreeMap<_, _> = files.into_iter().map(|file| (file.clone(), by_line(Path::new(&*file)))).collect();
    let document = |Built { object, location, .. }| {
        let origin = written[&location.file].range(..=location.line.max(1)).next_back().map(|(_, origin)| origin);
        let origin = origin.filter(|origin| object["kind"] == origin.kind());
        let names = [opwright_manifest::text(&object["metadata"]["name"]), origin.map_or("", Document::name)];
        let is_for_it = |patch: &&Document| object["kind"] == patch.kind() && names.contains(&patch.name());
        let patches = patches.iter().filter(is_for_it).cloned().collect();
        // What is generated or remote has no text to point into.
        let nothing = || ("".into(), Node { kind: NodeKind::Scalar(Json::Null), span: Span::default() });
        let (source, node) = origin.map_or_else(nothing, |origin| (origin.source.clone(), origin.node.clone()));
        Document { object, file: PathBuf::from(&*location.file), source, node, patches }
    };
    objects.into_iter().map(document).collect()
}

/// A build also reads files that hold no objects.
fn written_in(file: &Path) -> Vec<Document> {
    documents::read(file).unwrap_or_default()
}

fn by_line(file: &Path) -> BTreeMap<usize, Document> {
    let (mut line, mut offset) = (1, 0);
    let numbered = |document: Document| {
        let start = document.node.span.start;
        line += document.source.get(offset..start).unwrap_or_default().matches('\n').count();
        offset = offset.max(start);
        (line, document)
    };
    written_in(file).into_iter().map(numbered).collect()
}
