//! A chart's files, while they are completed and changed for packing.

use std::io::Write;

use opwright_chart::limits::{MAX_CHART_BYTES, MAX_SUBCHART_DEPTH};
use opwright_chart::{Chart, Files, HelmVersion, Missing};
use opwright_template::semver::Version;

use crate::limits::too_large;
use crate::versions::Range;
use crate::{Error, Fault, Json};

const MOST_DEPENDENCIES: usize = 200;

/// Where missing dependencies come from.
pub trait Supplier {
    /// The files of the chart at a path, which is joined to that of the first chart.
    fn local(&mut self, path: &str) -> Result<Files, Error>;

    /// A chart's archive. `repository` is as `Chart.yaml` gives it.
    fn remote(&mut self, repository: &str, chart: &str, range: &str) -> Result<Vec<u8>, Error>;
}

pub struct Package {
    /// Where it was found: what messages call it, and what local dependencies are relative to.
    path: String,
    files: Files,
    pub name: String,
    pub version: String,
    missing: Vec<Missing>,
}

/// A version with other build metadata.
pub fn with_metadata(version: &str, metadata: &str) -> String {
    Version { metadata: metadata.to_owned(), ..Version::parse(version).unwrap_or_default() }.to_string()
}

impl Package {
    /// Fails unless the files are a chart within the limits.
    pub fn new(path: &str, files: Files) -> Result<Self, Error> {
        let chart = Chart::open_files(path, &files)?;
        let (name, version, missing) = (chart.name().to_owned(), chart.version().to_owned(), chart.missing());
        Ok(Self { path: path.to_owned(), files, name, version, missing })
    }

    pub fn unpack(origin: &str, archive: &[u8]) -> Result<Self, Error> {
        Self::new(origin, opwright_chart::read_archive(origin, archive)?)
    }

    pub fn is_whole(&self) -> bool {
        self.missing.is_empty()
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn file(&self, path: &str) -> Option<&[u8]> {
        self.files.iter().rfind(|(known, _)| known == path).map(|(_, content)| &content[..])
    }

    fn put(&mut self, path: &str, content: Vec<u8>) {
        self.files.retain(|(known, _)| known != path);
        self.files.push((path.to_owned(), content));
    }

    /// Adds the dependencies that `charts/` lacks.
    pub fn complete(&mut self, supplier: &mut impl Supplier) -> Result<(), Error> {
        self.complete_within(supplier, &mut Vec::new(), &mut 0)
    }

    /// `above` names the charts that led here, and `count` is of all dependencies so far.
    fn complete_within(
        &mut self,
        supplier: &mut impl Supplier,
        above: &mut Vec<String>,
        count: &mut usize,
    ) -> Result<(), Error> {
        let is_cycle = above.contains(&self.name);
        above.push(self.name.clone());
        if !self.is_whole() && (is_cycle || above.len() > MAX_SUBCHART_DEPTH) {
            let what = if is_cycle { "form a cycle" } else { "nest too deeply" };
            return Err(Fault::Content.because(format_args!("the dependencies {what}: {}", above.join(" -> "))));
        }
        for wanted in std::mem::take(&mut self.missing) {
            let fetched = self.fetch(&wanted, supplier, above, count);
            let (version, archive) =
                fetched.map_err(|error| error.about(format_args!("the dependency {}", wanted.name)))?;
            self.put(&format!("charts/{}-{version}.tgz", wanted.name), archive);
            if self.files.iter().map(|(_, content)| content.len()).sum::<usize>() > MAX_CHART_BYTES {
                return Err(too_large("a chart", MAX_CHART_BYTES as u64));
            }
        }
        above.pop();
        Ok(())
    }

    fn fetch(
        &self,
        wanted: &Missing,
        supplier: &mut impl Supplier,
        above: &mut Vec<String>,
        count: &mut usize,
    ) -> Result<(String, Vec<u8>), Error> {
        *count += 1;
        if *count > MOST_DEPENDENCIES {
            return Err(Fault::Content.because(format_args!("over the limit of {MOST_DEPENDENCIES} dependencies")));
        }
        let mut archive = Vec::new();
        let found = match wanted.repository.strip_prefix("file://") {
            Some(relative) => {
                let path =
                    if relative.starts_with('/') { relative.to_owned() } else { format!("{}/{relative}", self.path) };
                let mut found = Self::new(&path, supplier.local(&path)?)?;
                if !wanted.version.is_empty() && Range::parse(&wanted.version)?.admit(&found.version).is_none() {
                    let cause = format!("{path} has the version {}, not {}", found.version, wanted.version);
                    return Err(Fault::Reference.because(cause));
                }
                found.complete_within(supplier, above, count)?;
                found.pack(&mut archive)?;
                found
            }
            None if wanted.repository.is_empty() => {
                return Err(Fault::Reference.because("it is not in charts/, and names no repository"));
            }
            None => {
                archive = supplier.remote(
                    &wanted.repository,
                    &wanted.name,
                    wanted.locked.as_ref().unwrap_or(&wanted.version),
                )?;
                Self::unpack(&wanted.name, &archive)?
            }
        };
        if found.name != wanted.name {
            return Err(Fault::Content.because(format_args!("the chart that was found is named {}", found.name)));
        }
        Ok((found.version, archive))
    }

    /// Edits the text of `Chart.yaml`, so that the rest of it means what it did.
    pub fn set_version(&mut self, version: &str) -> Result<(), Error> {
        let mut text = String::from_utf8_lossy(self.file("Chart.yaml").unwrap_or_default()).into_owned();
        let span = opwright_yaml::parse(&text).ok().and_then(|documents| Some(documents.first()?.get("version")?.span));
        let range = span.map(|span| span.start..span.end).filter(|range| text.get(range.clone()).is_some());
        let range = range.ok_or_else(|| Fault::Content.because("cannot find the version in Chart.yaml"))?;
        text.replace_range(range, &Json::from(version).to_string());
        self.put("Chart.yaml", text.into_bytes());
        version.clone_into(&mut self.version);
        Ok(())
    }

    /// Replaces the default values by these files, merged from first to last.
    pub fn set_values(&mut self, files: &Files) -> Result<(), Error> {
        let mut values = serde_json::Map::new();
        for (path, content) in files {
            opwright_chart::merge_values_file(&mut values, path, content, HelmVersion::V4)?;
        }
        self.put("values.yaml", opwright_yaml::from_json(&values.into()).into_bytes());
        Ok(())
    }

    /// Writes a `.tgz`, whose bytes depend on nothing but the files.
    pub fn pack(&self, out: impl Write) -> Result<(), Error> {
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_key(|(path, _)| (path != "Chart.yaml", path));
        let entries = files
            .into_iter()
            .map(|(path, content)| (format!("{}/{path}", self.name), false, content.len() as u64, &content[..]));
        crate::tree::pack(entries, out)
    }
}
