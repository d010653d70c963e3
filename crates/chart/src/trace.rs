//! What a tool needs to explore a chart: a render that records what it reads, and the chart's parts.

use std::borrow::Cow;

use opwright_template::{Map, Reads, Rehearsal, Value, ValuePath, ValueRead};

use crate::limits::MAX_TREE_ITEMS;
use crate::tree::Node;
use crate::{Chart, Error, HelmVersion, Json, JsonMap, Lookup, Rendered, Request, Tape, schema};

/// A render that went on past the files that failed.
#[derive(Debug, Default)]
pub struct Trace {
    /// What the other files made.
    pub rendered: Rendered,
    pub errors: Vec<Error>,
    pub reads: Reads,
}

/// A template or another file of a chart or one of its subcharts.
pub struct Part<'c> {
    /// As errors and sources name it, such as `parent/charts/alias/templates/service.yaml`.
    pub name: String,
    /// Where its chart was found, which may be inside an archive.
    pub origin: &'c str,
    /// From that chart's root.
    pub path: &'c str,
    /// Where that chart's `.Values` are among those of the whole tree.
    pub values_path: ValuePath,
    pub is_template: bool,
    pub data: &'c [u8],
}

impl Part<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.data)
    }
}

impl Chart {
    /// As [`Chart::render`], but the tape is written after a failure too.
    ///
    /// Keys and password hashes are weak stand-ins, so neither the output nor the tape may be installed.
    pub fn trace(&self, request: &Request<'_>, lookup: &mut dyn Lookup, tape: &mut Tape) -> Trace {
        self.trace_with(request, lookup, tape, schema::check)
    }

    /// As [`Chart::trace`], for made-up values that the chart's schemas need not allow.
    pub fn probe(&self, request: &Request<'_>, lookup: &mut dyn Lookup, tape: &Tape) -> Trace {
        self.trace_with(request, lookup, &mut tape.clone(), |_, _| Ok(()))
    }

    fn trace_with(
        &self,
        request: &Request<'_>,
        lookup: &mut dyn Lookup,
        tape: &mut Tape,
        validate: fn(&Node, &Map) -> Result<(), Error>,
    ) -> Trace {
        let mut trace = Trace::default();
        match self.run(request, lookup, tape, Some(&Rehearsal::default()), Some(&mut trace), validate) {
            Ok(rendered) => trace.rendered = rendered,
            Err(error) => trace.errors.push(error),
        }
        trace
    }

    /// As [`Chart::render_definition`], with what it read.
    pub fn trace_definition(
        &self,
        name: &str,
        request: &Request<'_>,
        extra: &JsonMap,
        lookup: &mut dyn Lookup,
    ) -> (Result<String, Error>, Reads) {
        let mut reads = Reads::default();
        (self.run_definition(name, request, extra, lookup, Some(&mut reads)), reads)
    }

    /// What `.Values` holds when a render starts.
    pub fn merged_values(&self, given: &JsonMap, helm: HelmVersion) -> Result<Json, Error> {
        let (_, values) = Node::with_values(self, helm, given)?;
        Value::Map(values).to_json().map_err(|fault| Error::new(self.name(), fault))
    }

    /// The chart's own `values.schema.json`, if it has one that is JSON.
    pub fn values_schema(&self) -> Option<Json> {
        serde_json::from_str(&opwright_yaml::decode(&self.schema.as_ref()?.source).ok()?).ok()
    }

    /// The chart's own `values.yaml` as it was written.
    pub fn values_file(&self) -> &[u8] {
        self.values_file.as_ref().map_or(&[], |file| file.as_bytes())
    }

    /// The subchart whose values lie under this key.
    pub fn subchart_under(&self, key: &str) -> Option<&Self> {
        let declared = self.metadata.dependencies().iter().find(|wanted| wanted.local_name() == key);
        let name = declared.map_or(key, |wanted| &wanted.name);
        self.subcharts.iter().find(|subchart| subchart.name() == name)
    }

    /// The files of this chart and of every subchart, once for each name that it goes by.
    pub fn parts(&self) -> Vec<Part<'_>> {
        let mut parts = Vec::new();
        self.add_parts(self.name(), &ValuePath::default(), &mut parts);
        parts
    }

    fn add_parts<'c>(&'c self, name: &str, values_path: &ValuePath, parts: &mut Vec<Part<'c>>) {
        let templates = self.templates.iter().map(|template| (&template.file, true));
        parts.extend(templates.chain(self.files.iter().map(|file| (file, false))).map(|(file, is_template)| Part {
            name: format!("{name}/{}", file.path),
            origin: &self.origin,
            path: &file.path,
            values_path: values_path.clone(),
            is_template,
            data: &file.data,
        }));
        for subchart in &self.subcharts {
            let declared = self.metadata.dependencies().iter().filter(|wanted| wanted.name == subchart.name());
            let mut aliases: Vec<_> = declared.map(|wanted| wanted.local_name()).collect();
            if aliases.is_empty() {
                aliases.push(subchart.name());
            }
            // Aliases within aliases multiply.
            aliases.retain(|_| parts.len() < MAX_TREE_ITEMS);
            for alias in aliases {
                subchart.add_parts(&format!("{name}/charts/{alias}"), &values_path.key(alias), parts);
            }
        }
    }
}

/// Conditions and tags are values that no template need read.
pub(crate) fn add_switches(node: &Node<'_>, prefix: &str, reads: &mut Reads) {
    for dependency in node.chart.metadata.dependencies() {
        let conditions = dependency.condition.split(',').map(str::trim).filter(|path| !path.is_empty());
        let paths = conditions.map(|path| [prefix, path].concat());
        reads.values.extend(paths.chain(dependency.tags.iter().map(|tag| format!("tags.{tag}"))).map(|path| {
            ValueRead {
                path: ValuePath::of_keys(&path),
                compared_with: vec![true.into(), false.into()],
                ..ValueRead::default()
            }
        }));
    }
    node.children.iter().for_each(|child| add_switches(child, &format!("{prefix}{}.", child.name), reads));
}
