//! A loaded chart.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use opwright_template::semver::{Constraints, Version};
use opwright_template::{Str, Template};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::metadata::{Dependency, Lock, Metadata};
use crate::schema::Schema;
use crate::values::Defaults;
use crate::{Error, Files, Json, Private, load};

/// A chart with its subcharts. Each template and schema is compiled once, and threads can share the result.
pub struct Chart {
    /// Where the chart was found, for messages.
    pub(crate) origin: String,
    pub(crate) metadata: Metadata,
    pub(crate) lock: Option<Lock>,
    pub(crate) defaults: Defaults,
    /// Kept for its comments.
    pub(crate) values_file: Option<Str>,
    pub(crate) schema: Option<Schema>,
    pub(crate) templates: Vec<TemplateFile>,
    /// What `.Files` holds.
    pub(crate) files: Vec<File>,
    pub(crate) subcharts: Vec<Chart>,
    pub(crate) digest: OnceLock<String>,
}

/// A dependency that `charts/` lacks.
pub struct Missing {
    pub name: String,
    pub repository: String,
    /// A range.
    pub version: String,
    /// The version in the lock file, if that is in the range.
    pub locked: Option<String>,
}

#[derive(Clone)]
pub(crate) struct File {
    /// From the chart's root, with `/` between folders.
    pub path: String,
    pub data: Str,
    /// Set if a symbolic link led to a place that is private.
    pub private_target: Option<Private>,
}

impl File {
    pub fn new(path: String, data: Str) -> Self {
        Self { path, data, private_target: None }
    }

    pub fn private(&self) -> Option<Private> {
        let package = self.path.ends_with(".tgz").then_some(Private::Package);
        Private::of(&self.path, &self.data).or(self.private_target).or(package)
    }
}

pub(crate) struct TemplateFile {
    pub file: File,
    compiled: Compiled,
}

pub(crate) type Compiled = Arc<OnceLock<Result<Template, opwright_template::Error>>>;

impl TemplateFile {
    /// Each subchart may bring its own copy of a library chart, so equal `partials` are compiled only once.
    pub fn new(file: File, partials: &mut HashMap<Str, Compiled>) -> Self {
        let mut template = Self { file, compiled: Compiled::default() };
        if template.is_partial() {
            template.compiled = partials.entry(template.file.data.clone()).or_insert(template.compiled).clone();
        }
        template
    }

    /// `name` is what a syntax error calls the file.
    pub fn compiled(&self, name: &str) -> Result<&Template, Error> {
        let compiled = self.compiled.get_or_init(|| Template::compile(name, self.file.data.clone()));
        compiled.as_ref().map_err(|error| error.clone().into())
    }

    /// A partial only defines templates, and makes no output.
    pub fn is_partial(&self) -> bool {
        self.file.path.rsplit('/').next().is_some_and(|name| name.starts_with('_'))
    }
}

impl Chart {
    /// Reads a folder or a `.tgz`, and compiles what every render will need, so that mistakes in it show now.
    /// A subchart that values can switch off is compiled when it is first used.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let chart = Self::open(path)?;
        chart.compile(chart.name())?;
        Ok(chart)
    }

    /// Reads a folder or a `.tgz`, and leaves templates and schemas to be compiled when they are first used.
    pub fn open(path: &Path) -> Result<Self, Error> {
        load::from_path(path)
    }

    /// As [`Chart::load`], for the bytes of a `.tgz`. `origin` is what messages call it.
    pub fn from_archive(origin: &str, archive: &[u8]) -> Result<Self, Error> {
        let chart = load::from_archive(origin, archive)?;
        chart.compile(chart.name())?;
        Ok(chart)
    }

    /// As [`Chart::load`], for the path and content of each file. The limits on a chart's size do not apply.
    pub fn from_files<'a>(origin: &str, files: impl Iterator<Item = (&'a str, &'a [u8])>) -> Result<Self, Error> {
        let chart = load::from_files(origin, files)?;
        chart.compile(chart.name())?;
        Ok(chart)
    }

    /// As [`Chart::open`], for files that are at hand.
    pub fn open_files(origin: &str, files: &Files) -> Result<Self, Error> {
        load::from_counted_files(origin, files)
    }

    fn compile(&self, path: &str) -> Result<(), Error> {
        for template in self.usable_templates() {
            template.compiled(&format!("{path}/{}", template.file.path))?;
        }
        if let Some(schema) = &self.schema {
            schema.compiled(self)?;
        }
        let is_optional = |subchart: &Chart| {
            self.metadata.dependencies().iter().any(|wanted| wanted.name == subchart.name() && wanted.is_optional())
        };
        let mut required = self.subcharts.iter().filter(|subchart| !is_optional(subchart));
        required.try_for_each(|subchart| subchart.compile(&format!("{path}/charts/{}", subchart.name())))
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn version(&self) -> &str {
        &self.metadata.version
    }

    pub fn set_version(&mut self, version: String) {
        self.metadata.version = version;
        self.digest = OnceLock::new();
    }

    pub fn missing(&self) -> Vec<Missing> {
        let wanted = self.metadata.dependencies().iter();
        let missing = wanted.filter(|wanted| self.subcharts.iter().all(|found| found.name() != wanted.name));
        let described = missing.map(|Dependency { name, repository, version, .. }| {
            let range = Constraints::parse(if version.is_empty() { "*" } else { version }).ok();
            let fits = |locked: &&Dependency| {
                let pair = range.as_ref().zip(Version::parse(&locked.version).ok());
                locked.name == *name && pair.is_some_and(|(range, version)| range.allows(&version))
            };
            let locked = self.lock.iter().flat_map(|lock| &lock.dependencies).find(fits);
            let locked = locked.map(|locked| locked.version.clone());
            Missing { name: name.clone(), repository: repository.clone(), version: version.clone(), locked }
        });
        described.collect()
    }

    pub fn subcharts(&self) -> &[Self] {
        &self.subcharts
    }

    /// The path and content of each of its own templates, and of each file that they can read.
    pub fn texts(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let files = self.templates.iter().map(|template| &template.file).chain(&self.files);
        files.map(|file| (file.path.as_str(), file.data.as_bytes()))
    }

    pub fn is_deprecated(&self) -> bool {
        self.metadata.deprecated
    }

    /// Refuses a library chart, and one that lacks a dependency. The `helm` program does so; its library does not.
    pub fn check_installable(&self) -> Result<(), Error> {
        if self.metadata.is_library() {
            return Err(Error::new(&self.origin, "a library chart cannot be installed"));
        }
        let missing: Vec<_> = self.missing().into_iter().map(|missing| missing.name).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let cause =
            format!("charts/ lacks the dependencies {}; `helm dependency build` fetches them", missing.join(", "));
        Err(Error::new(&self.origin, cause))
    }

    /// Forgets every `values.schema.json`, for `--skip-schema-validation`.
    pub fn drop_schemas(&mut self) {
        self.schema = None;
        self.subcharts.iter_mut().for_each(Self::drop_schemas);
    }

    /// Whether `word` is in a template, a default value or a file that `tpl` could run, here or in a subchart.
    pub fn mentions(&self, word: &str) -> bool {
        let finder = memchr::memmem::Finder::new(word);
        let is_in = |text: &[u8]| finder.find(text).is_some();
        let is_template =
            |file: &&File| !file.path.ends_with(".md") && memchr::memmem::find(&file.data, b"{{").is_some();
        let templates = self.templates.iter().map(|template| &template.file);
        templates.chain(self.files.iter().filter(is_template)).any(|file| is_in(&file.data))
            || self.defaults.any_text(&is_in)
            || self.subcharts.iter().any(|subchart| subchart.mentions(word))
    }

    /// Whether the cluster's version or APIs can change what the chart renders.
    pub fn reads_capabilities(&self) -> bool {
        !self.metadata.kube_version.is_empty() || self.mentions("Capabilities")
    }

    /// SHA-256 in hexadecimal over everything that can change a render, subcharts too.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| {
            let mut hash = Sha256::new();
            let mut add = |part: &[u8]| {
                hash.update((part.len() as u64).to_le_bytes());
                hash.update(part);
            };
            add(json!([self.metadata, self.lock, self.defaults]).to_string().as_bytes());
            add(self.schema.as_ref().map_or(&[], |schema| &schema.source));
            for file in self.templates.iter().map(|template| &template.file).chain(&self.files) {
                add(file.path.as_bytes());
                add(&file.data);
            }
            self.subcharts.iter().for_each(|subchart| add(subchart.digest().as_bytes()));
            hash.finalize().iter().fold(String::new(), |mut text, byte| {
                let _ = write!(text, "{byte:02x}");
                text
            })
        })
    }

    /// The `chart` of a Helm release record. As in Helm, it leaves out the subcharts.
    ///
    /// It also leaves out [`Private`] files, even those that a template reads: whoever may read a namespace's Secrets
    /// can read the record, and nothing is ever rendered from it.
    pub fn record(&self) -> Json {
        self.record_of(self.files.iter().filter(|file| file.private().is_none()))
    }

    /// What Helm itself would have recorded, to compare with. It must not be stored.
    pub fn helms_record(&self) -> Json {
        self.record_of(self.files.iter())
    }

    fn record_of<'a>(&self, files: impl Iterator<Item = &'a File>) -> Json {
        let entry = |file: &File| json!({"name": file.path, "data": BASE64_STANDARD.encode(&file.data)});
        Json::from_iter([
            ("metadata", json!(self.metadata)),
            ("lock", json!(self.lock)),
            ("templates", self.templates.iter().map(|template| entry(&template.file)).collect()),
            ("values", self.defaults.to_json()),
            ("schema", self.schema.as_ref().map(|schema| BASE64_STANDARD.encode(&schema.source)).into()),
            ("files", files.map(entry).collect()),
        ])
    }

    /// Of a library chart, Helm reads only the partials.
    pub(crate) fn usable_templates(&self) -> impl Iterator<Item = &TemplateFile> {
        self.templates.iter().filter(|template| !self.metadata.is_library() || template.is_partial())
    }
}

impl fmt::Debug for Chart {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Chart({}-{})", self.name(), self.version())
    }
}
