//! From a folder or an archive to a [`Chart`].

mod archive;
mod folder;
mod ignore;
mod shipped;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;

use opwright_template::Str;

use crate::chart::{Compiled, File, TemplateFile};
use crate::fields::read_file;
use crate::limits::{Limit, MAX_CHART_BYTES, MAX_FILE_BYTES, MAX_FILES, MAX_PATH_BYTES};
use crate::limits::{MAX_SUBCHART_DEPTH, MAX_TREE_ITEMS};
use crate::metadata::{Lock, Metadata, read_dependencies};
use crate::schema::Schema;
use crate::values::Defaults;
use crate::{Chart, Error};
pub use ignore::HelmIgnore;
pub use shipped::{Shipped, replaceable_files};

/// Contents, by their path from a chart's root.
pub type Files = Vec<(String, Vec<u8>)>;

pub(crate) fn from_path(path: &Path) -> Result<Chart, Error> {
    let mut loader = Loader::default();
    let files = files_at(path, &mut loader)?;
    loader.assemble(path.to_string_lossy().trim_end_matches('/'), files, 0)
}

/// What a chart is loaded from, by path: the files of a `.tgz`, or those of a folder that `.helmignore` leaves.
pub fn read_files(path: &Path) -> Result<Files, Error> {
    files_at(path, &mut Loader::default()).map(plain)
}

/// The files of a `.tgz`. `origin` is what messages call it.
pub fn read_archive(origin: &str, archive: impl Read) -> Result<Files, Error> {
    archive::read(origin, archive, &mut Loader::default()).map(plain)
}

fn plain(files: Vec<File>) -> Files {
    files.into_iter().map(|file| (file.path, file.data.to_vec())).collect()
}

pub(crate) fn from_counted_files(origin: &str, files: &Files) -> Result<Chart, Error> {
    let (mut loader, mut read) = (Loader::default(), Vec::new());
    for (path, content) in files {
        loader.count_entry(path).map_err(|limit| Error::new(origin, limit))?;
        let data =
            loader.read_data(&content[..]).map_err(|error| Error::new(format_args!("{origin}/{path}"), error))?;
        read.push(File::new(path.clone(), data));
    }
    loader.assemble(origin, read, 0)
}

fn files_at(path: &Path, loader: &mut Loader) -> Result<Vec<File>, Error> {
    if path.is_dir() {
        return folder::read(path, loader);
    }
    let origin = path.to_string_lossy();
    archive::read(&origin, std::fs::File::open(path).map_err(|error| Error::new(&origin, error))?, loader)
}

pub(crate) fn from_archive(origin: &str, archive: &[u8]) -> Result<Chart, Error> {
    let mut loader = Loader::default();
    let files = archive::read(origin, archive, &mut loader)?;
    loader.assemble(origin, files, 0)
}

pub(crate) fn from_files<'a>(origin: &str, files: impl Iterator<Item = (&'a str, &'a [u8])>) -> Result<Chart, Error> {
    let files = files.map(|(path, data)| File::new(path.to_owned(), Str::new(data)));
    Loader::default().assemble(origin, files.collect(), 0)
}

/// Counts a chart and all the archives within it against one set of limits.
#[derive(Default)]
struct Loader {
    bytes: usize,
    entries: usize,
    values: usize,
    buffer: Vec<u8>,
    partials: HashMap<Str, Compiled>,
}

impl Loader {
    fn count_entry(&mut self, path: &str) -> Result<(), Limit> {
        self.entries += 1;
        match (self.entries > MAX_FILES, path.len() > MAX_PATH_BYTES) {
            (true, _) => Err(Limit::Files),
            (_, true) => Err(Limit::PathBytes),
            _ => Ok(()),
        }
    }

    /// Reads a file, without the byte order mark that an editor may have left.
    fn read_data(&mut self, source: impl Read) -> io::Result<Str> {
        self.buffer.clear();
        // Only the pages that a file fills are touched, where growing would copy it again and again.
        self.buffer.reserve(MAX_FILE_BYTES + 1);
        self.bytes += source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut self.buffer)?;
        match (self.buffer.len() > MAX_FILE_BYTES, self.bytes > MAX_CHART_BYTES) {
            (true, _) => Err(io::Error::other(Limit::FileBytes)),
            (_, true) => Err(io::Error::other(Limit::ChartBytes)),
            _ => Ok(Str::new(self.buffer.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&self.buffer))),
        }
    }

    fn assemble(&mut self, origin: &str, files: Vec<File>, depth: usize) -> Result<Chart, Error> {
        if depth > MAX_SUBCHART_DEPTH {
            return Err(Error::new(origin, Limit::SubchartDepth));
        }
        let full = |file: &File| format!("{origin}/{}", file.path);
        let description = files.iter().rfind(|file| file.path == "Chart.yaml");
        let description = description.ok_or_else(|| Error::new(origin, "not a chart: Chart.yaml is missing"))?;
        let mut chart = Chart {
            origin: origin.to_owned(),
            metadata: read_file(&full(description), &description.data, Metadata::read)?,
            lock: None,
            defaults: Defaults::default(),
            values_file: None,
            schema: None,
            templates: Vec::new(),
            files: Vec::new(),
            subcharts: Vec::new(),
            digest: OnceLock::new(),
        };
        let mut nested: BTreeMap<String, Vec<File>> = BTreeMap::new();
        for file in files {
            match file.path.as_str() {
                "Chart.yaml" => {}
                "Chart.lock" => chart.lock = Some(read_file(&full(&file), &file.data, Lock::read)?),
                "values.yaml" => {
                    chart.defaults = self.defaults(&full(&file), &file.data)?;
                    chart.values_file = Some(file.data);
                }
                "values.schema.json" => chart.schema = Some(Schema::new(file.data)),
                "requirements.yaml" | "requirements.lock" => add_requirements(&mut chart, &full(&file), file)?,
                path if path.starts_with("templates/") => {
                    chart.templates.push(TemplateFile::new(file, &mut self.partials))
                }
                path => match path.strip_prefix("charts/").filter(|path| !path.ends_with(".prov")) {
                    Some(path) => {
                        let (name, path) = path.split_once('/').unwrap_or((path, ""));
                        nested.entry(name.to_owned()).or_default().push(File { path: path.to_owned(), ..file });
                    }
                    None => chart.files.push(file),
                },
            }
        }
        for (name, mut files) in nested.into_iter().filter(|(name, _)| !name.starts_with(['_', '.'])) {
            let origin = format!("{origin}/charts/{name}");
            if name.ends_with(".tgz") {
                files = archive::read(&origin, files[0].data.as_bytes(), self)?;
            }
            chart.subcharts.push(self.assemble(&origin, files, depth + 1)?);
        }
        Ok(chart)
    }

    fn defaults(&mut self, file: &str, bytes: &[u8]) -> Result<Defaults, Error> {
        let defaults = Defaults::read(file, bytes)?;
        self.values += defaults.count();
        if self.values > MAX_TREE_ITEMS { Err(Error::new(file, Limit::TreeItems)) } else { Ok(defaults) }
    }
}

/// The files in which a v1 chart lists its dependencies. Helm honours them in any chart.
fn add_requirements(chart: &mut Chart, full_path: &str, file: File) -> Result<(), Error> {
    if file.path.ends_with(".lock") {
        chart.lock = Some(read_file(full_path, &file.data, Lock::read)?);
    } else if let Some(dependencies) = read_file(full_path, &file.data, read_dependencies)? {
        chart.metadata.dependencies = Some(dependencies);
    }
    if chart.metadata.api_version == "v1" {
        chart.files.push(file);
    }
    Ok(())
}
