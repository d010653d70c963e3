//! One render, from the user's values to the sorted manifest.

use std::cmp::Reverse;

use opwright_template::{Map, Reads, Rehearsal, Renderer, Template, Templates, Value, types};
use opwright_yaml::{Diagnostic, Span};

use crate::chart::TemplateFile;
use crate::error::Kind;
use crate::fields::Mistake;
use crate::limits::{Limit, MAX_DOCUMENTS};
use crate::manifest::{Documents, crd_files};
use crate::trace::{Trace, add_switches};
use crate::tree::{Node, is_in_range};
use crate::{Capabilities, Chart, Error, HelmVersion, JsonMap, Lookup, Offline, Rendered, Tape, objects, schema};

/// The inputs of a render.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    /// The user's values. An `i64` is an `int64` to templates, and an `f64` a `float64`.
    pub values: &'a JsonMap,
    pub release: Release,
    pub capabilities: &'a Capabilities,
    pub helm_version: HelmVersion,
}

/// The source of `.Release`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub revision: u32,
    pub is_upgrade: bool,
}

/// A template file of one chart in the tree.
struct Job<'a> {
    /// Such as `parent/charts/child/templates/service.yaml`.
    name: String,
    template: &'a TemplateFile,
    node: &'a Node<'a>,
    dot: &'a Map,
}

impl Chart {
    /// Renders the chart, on a thread with [`RENDER_STACK_BYTES`](crate::RENDER_STACK_BYTES) of stack.
    ///
    /// Draws on randomness and the clock are replayed from `tape` where they match. After a success it holds just this
    /// render's draws, and after a failure it is as it was.
    pub fn render(&self, request: &Request<'_>, lookup: &mut dyn Lookup, tape: &mut Tape) -> Result<Rendered, Error> {
        let (rehearsal, mut draws) = (Rehearsal::default(), tape.clone());
        let mut outcome = self.run(request, lookup, &mut draws, Some(&rehearsal), None, schema::check);
        let met_limit = |error: &Error| error.of_template().is_some_and(|error| error.limit().is_some());
        if rehearsal.used_stand_ins() && !outcome.as_ref().is_err_and(met_limit) {
            lookup.run_aside(&|| rehearsal.make_keys());
            draws.clone_from(tape);
            outcome = self.run(request, lookup, &mut draws, Some(&rehearsal), None, schema::check);
        }
        outcome.inspect(|_| *tape = draws)
    }

    /// With a trace, a file that fails is noted there and the others are still rendered.
    pub(crate) fn run(
        &self,
        request: &Request<'_>,
        lookup: &mut dyn Lookup,
        tape: &mut Tape,
        rehearsal: Option<&Rehearsal>,
        mut trace: Option<&mut Trace>,
        validate: fn(&Node, &Map) -> Result<(), Error>,
    ) -> Result<Rendered, Error> {
        self.check_kube_version(request.capabilities)?;
        let (root, values) = Node::with_values(self, request.helm_version, request.values)?;
        validate(&root, &values)?;

        let dots = objects::dots(&root, &values, request);
        let jobs = jobs(&dots);
        let templates = templates_of(&jobs)?;
        let mut draws = tape.clone();
        let mut renderer = Renderer::new(&templates, request.helm_version, lookup, &mut draws)?;
        if let Some(rehearsal) = rehearsal {
            renderer.rehearse(rehearsal);
        }
        if trace.is_some() {
            renderer.record_reads(&values);
        }
        let (mut documents, mut notes) = (Documents::new(request.helm_version), String::new());
        for job in jobs.iter().filter(|job| !job.template.is_partial()) {
            job.dot.insert("Template", objects::template(job.node, &job.name));
            let done = renderer.render(&job.name, &job.data()).map_err(Error::from).and_then(|output| {
                if !job.name.ends_with("NOTES.txt") {
                    documents
                        .add(&job.name, output)
                        .map_err(|(text, mistake)| job.blame(&mut renderer, &text, mistake))?;
                } else if job.name.strip_prefix(&root.path) == Some("/templates/NOTES.txt") {
                    notes = String::from_utf8_lossy(&output).into_owned();
                }
                Ok(())
            });
            match (done, &mut trace) {
                // Past a limit, every later file would fail too.
                (Err(error), Some(trace)) if error.of_template().is_none_or(|error| error.limit().is_none()) => {
                    trace.errors.push(error);
                }
                (done, _) => done?,
            }
            if documents.count() > MAX_DOCUMENTS {
                return Err(Error::new(&job.name, Limit::Documents));
            }
        }
        if let Some(trace) = trace {
            trace.reads = renderer.take_reads();
            add_switches(&root, "", &mut trace.reads);
        }
        drop(renderer);
        *tape = draws;
        Ok(documents.finish(notes, crd_files(&root)))
    }

    /// Runs a template that the chart defines, on the chart's own dot with `extra` added. Values are not validated.
    pub fn render_definition(
        &self,
        name: &str,
        request: &Request<'_>,
        extra: &JsonMap,
        lookup: &mut dyn Lookup,
    ) -> Result<String, Error> {
        self.run_definition(name, request, extra, lookup, None)
    }

    pub(crate) fn run_definition(
        &self,
        name: &str,
        request: &Request<'_>,
        extra: &JsonMap,
        lookup: &mut dyn Lookup,
        reads: Option<&mut Reads>,
    ) -> Result<String, Error> {
        let (root, values) = Node::with_values(self, request.helm_version, request.values)?;
        let dots = objects::dots(&root, &values, request);
        let (jobs, mut tape) = (jobs(&dots), Tape::default());
        let templates = templates_of(&jobs)?;
        let dot = dots.last().map_or_else(Map::new, |(_, dot)| dot.with_type(types::values(root.helm)));
        dot.insert("Template", objects::template(&root, name));
        for (key, value) in extra {
            dot.insert(key.as_str(), Value::from_json(value));
        }
        let mut renderer = Renderer::new(&templates, request.helm_version, lookup, &mut tape)?;
        if reads.is_some() {
            renderer.record_reads(&values);
        }
        let output = renderer.render(name, &dot.into());
        if let Some(reads) = reads {
            *reads = renderer.take_reads();
        }
        Ok(String::from_utf8_lossy(&output?).into_owned())
    }

    /// Whether one of the chart's own files defines a template of this name.
    pub fn defines(&self, name: &str) -> bool {
        let mut templates = Templates::default();
        for template in self.usable_templates() {
            template.compiled(&template.file.path).into_iter().for_each(|compiled| templates.add("", compiled));
        }
        templates.has(name)
    }

    fn check_kube_version(&self, capabilities: &Capabilities) -> Result<(), Error> {
        let (range, version) = (&self.metadata.kube_version, capabilities.comparable_version());
        if range.is_empty() || is_in_range(version, range) {
            return Ok(());
        }
        let cause = format!("the chart's kubeVersion is {range}, which rules out Kubernetes {version}");
        Err(Error::new(format_args!("{}/Chart.yaml", self.name()), cause))
    }
}

fn templates_of<'a>(jobs: &'a [Job<'a>]) -> Result<Templates<'a>, Error> {
    let mut templates = Templates::default();
    for job in jobs {
        templates.add(&job.name, job.template.compiled(&job.name)?);
    }
    Ok(templates)
}

/// Helm's order: the deepest files first, and among equals from z to a. So a parent's definitions win.
fn jobs<'a>(dots: &'a [(&'a Node<'a>, Map)]) -> Vec<Job<'a>> {
    let mut jobs = Vec::new();
    for (node, dot) in dots {
        let job = |template: &'a TemplateFile| Job {
            name: [&node.path, "/", &template.file.path].concat(),
            template,
            node,
            dot,
        };
        jobs.extend(node.chart.usable_templates().map(job));
    }
    // Of two files with one name, the one found last counts.
    jobs.reverse();
    jobs.sort_by(|left, right| right.name.cmp(&left.name));
    jobs.dedup_by(|later, earlier| later.name == earlier.name);
    jobs.sort_by_cached_key(|job| Reverse(job.name.bytes().filter(|&byte| byte == b'/').count()));
    jobs
}

impl Job<'_> {
    fn data(&self) -> Value {
        self.dot.with_type(types::values(self.node.helm)).into()
    }

    /// Runs the file again with tracing, to find the line of the template that wrote the mistake.
    #[cold]
    fn blame(&self, renderer: &mut Renderer<'_>, text: &str, mistake: Mistake) -> Error {
        let output = Diagnostic::error(format!("output of {}", self.name), text, mistake.span, mistake.cause);
        let lines = renderer.render_with_lines(&self.name, &self.data()).map(|(_, lines)| lines).unwrap_or_default();
        let line = lines.get(output.line - 1).or(lines.last()).copied().unwrap_or(1);
        let source = self.template.file.data.to_string_lossy();
        let start = source.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let template =
            Diagnostic::error(&self.name, &source, Span::new(start, source.len()), "that line comes from here");
        Kind::Output { output, template }.into()
    }
}

/// Runs a lone template that has Helm's functions and no data.
pub fn expand_template(text: &str) -> Result<String, Error> {
    const NAME: &str = "template";
    let (template, mut templates) = (Template::compile(NAME, text)?, Templates::default());
    templates.add(NAME, &template);
    let (mut lookup, mut tape) = (Offline, Tape::default());
    let output = Renderer::new(&templates, HelmVersion::V3, &mut lookup, &mut tape)?.render(NAME, &Value::Absent)?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}
