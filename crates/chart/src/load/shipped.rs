//! The files of a chart that may be copied into a project or an image.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Files, Loader, archive, files_at, plain};
use crate::chart::File;
use crate::file_reads::FileReads;
use crate::limits::MAX_SUBCHART_DEPTH;
use crate::{Error, Json, Private};

/// What Helm reads by itself, beside templates and CRDs.
const DESCRIPTIONS: [&str; 7] = [
    ".helmignore",
    "Chart.lock",
    "Chart.yaml",
    "requirements.lock",
    "requirements.yaml",
    "values.schema.json",
    "values.yaml",
];

/// A chart without its [`Private`] files, but for those that it may read.
pub struct Shipped {
    pub files: Files,
    /// Each names a private file, and says whether it was left out or kept.
    pub warnings: Vec<String>,
    is_whole: bool,
}

impl Shipped {
    /// Reads a folder or a `.tgz`. `values` are those that the author gives the chart, which may name files.
    pub fn read(path: &Path, values: &[Json]) -> Result<Self, Error> {
        let origin = path.to_string_lossy();
        let origin = origin.trim_end_matches('/');
        let mut loader = Loader::default();
        let files = files_at(path, &mut loader)?;
        let chart = loader.assemble(origin, files.clone(), 0)?;
        let mut filter = Filter { reads: FileReads::of(&chart, values), warnings: BTreeSet::new(), left_out: 0 };
        let files = plain(filter.files(origin, files, 0)?);
        Ok(Self { files, warnings: filter.warnings.into_iter().collect(), is_whole: filter.left_out == 0 })
    }

    /// The files as a `.tgz`, or `None` if nothing was left out and the original serves.
    pub fn repacked(&self) -> io::Result<Option<Vec<u8>>> {
        let files = self.files.iter().map(|(path, content)| (path.as_str(), &content[..]));
        (!self.is_whole).then(|| pack(files)).transpose()
    }
}

/// The paths in a chart's folder that a new copy of the chart may remove: none that is private or lies elsewhere.
pub fn replaceable_files(folder: &Path) -> Result<Vec<String>, Error> {
    let files = files_at(folder, &mut Loader::default())?;
    let is_replaceable = |file: &File| {
        let is_linked = Path::new(&file.path)
            .ancestors()
            .skip(1)
            .any(|above| !above.as_os_str().is_empty() && folder.join(above).is_symlink());
        !is_linked && (is_part_of_chart(within_own_chart(&file.path)) || file.private().is_none())
    };
    Ok(files.into_iter().filter(is_replaceable).map(|file| file.path).collect())
}

struct Filter {
    reads: FileReads,
    warnings: BTreeSet<String>,
    left_out: usize,
}

impl Filter {
    fn files(&mut self, origin: &str, files: Vec<File>, depth: usize) -> Result<Vec<File>, Error> {
        let mut kept = Vec::new();
        for mut file in files {
            let place = format!("{origin}/{}", file.path);
            if is_packed_subchart(within_own_chart(&file.path)) && depth < MAX_SUBCHART_DEPTH {
                let inner = archive::read(&place, file.data.as_bytes(), &mut Loader::default())?;
                let left_out_before = self.left_out;
                let inner = self.files(&place, inner, depth + 1)?;
                if self.left_out > left_out_before {
                    let packed = pack(inner.iter().map(|file| (file.path.as_str(), file.data.as_bytes())));
                    file.data = opwright_template::Str::new(&packed.map_err(|error| Error::new(&place, error))?);
                }
                kept.push(file);
            } else if self.keeps(origin, &file) {
                kept.push(file);
            }
        }
        Ok(kept)
    }

    fn keeps(&mut self, origin: &str, file: &File) -> bool {
        let path = within_own_chart(&file.path);
        let Some(private) = file.private().filter(|_| !is_part_of_chart(path)) else { return true };
        let is_read =
            self.reads.may_read(path) && (private != Private::Repository || self.reads.names(private.subject(path)));
        self.left_out += usize::from(!is_read);
        self.warnings.insert(match is_read {
            true => format!("{origin}/{} {private}, but is kept because a template may read it", file.path),
            false => format!("{origin}/{} {private}, so it is left out", private.subject(&file.path)),
        });
        is_read
    }
}

/// The path from the root of the innermost subchart. Helm passes over a folder whose name starts with `_` or `.`.
fn within_own_chart(mut path: &str) -> &str {
    while let Some((name, rest)) = path.strip_prefix("charts/").and_then(|below| below.split_once('/'))
        && !name.starts_with(['_', '.'])
    {
        path = rest;
    }
    path
}

fn is_packed_subchart(path: &str) -> bool {
    path.strip_prefix("charts/").is_some_and(|name| name.ends_with(".tgz") && !name.starts_with(['_', '.']))
}

fn is_part_of_chart(path: &str) -> bool {
    DESCRIPTIONS.contains(&path) || path.starts_with("templates/") || is_crd_file(path) || is_packed_subchart(path)
}

fn is_crd_file(path: &str) -> bool {
    let extension = path.rsplit('.').next().unwrap_or_default();
    path.starts_with("crds/") && ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Keeps the order of the files, on which a chart's digest depends.
fn pack<'a>(files: impl Iterator<Item = (&'a str, &'a [u8])>) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, format!("chart/{path}"), content)?;
    }
    archive.into_inner()?.finish()
}
