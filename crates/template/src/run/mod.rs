//! Runs compiled templates.

mod blame;
mod expression;
mod include;
pub(crate) mod reads;
mod statement;

use std::borrow::Cow;
use std::rc::Rc;

use self::reads::{Position, Reads, Recorder};
use crate::budget::check_text;
use crate::error::Frame;
use crate::functions::Context;
use crate::syntax::{Span, Template};
use crate::{Error, HelmVersion, Lookup, Map, Rehearsal, Tape, Templates, Value};

/// What a nil prints as. Helm erases it from each file and from each result of `tpl`.
const NO_VALUE: &[u8] = b"<no value>";

/// One render: any number of files under one budget and one tape.
///
/// Dropping it writes the tape, and empties the maps into which templates stored maps or lists, since those may
/// contain themselves. So build the data for each render, and do not read it afterwards.
pub struct Renderer<'a> {
    templates: &'a Templates<'a>,
    context: Context<'a>,
    /// The file so far, followed by the text of each `include` under way.
    output: Vec<u8>,
    /// The size of the files already rendered.
    earlier_output: usize,
    /// The variables of each running template, and the arguments of each call under way.
    stack: Vec<Value>,
    depth: usize,
    /// The running `tpl` texts that define templates, innermost last.
    overlays: Vec<Rc<Template>>,
    compiled_texts: include::CompiledTexts,
    /// The statements of the file itself that wrote something, if they are asked for.
    trace: Option<Vec<Written>>,
    recorder: Option<Box<Recorder>>,
    has_failed: bool,
}

/// A statement and where its output ends.
struct Written {
    output_end: usize,
    span: Span,
    is_text: bool,
}

/// The template that is running.
#[derive(Clone, Copy)]
struct Scope<'t> {
    file: &'t Template,
    source: &'t [u8],
    /// `None` for a text given to `tpl`.
    file_name: Option<&'t str>,
    /// Where its variables start on the stack.
    base: usize,
}

impl Scope<'_> {
    fn text(&self, span: Span) -> Cow<'_, str> {
        String::from_utf8_lossy(span.of(self.source))
    }

    fn position(&self, span: Span) -> Position<'_> {
        Position { file_name: self.file_name, source: self.source, offset: span.start() }
    }

    #[cold]
    fn locate(&self, span: Span, error: impl Into<Error>) -> Error {
        let frame = Frame { file_name: self.file_name.map(str::to_owned), source: self.file.source().clone(), span };
        error.into().at(frame)
    }

    #[cold]
    fn fail<T>(&self, span: Span, cause: impl Into<String>) -> Result<T, Error> {
        Err(self.locate(span, Error::new(cause)))
    }
}

impl<'a> Renderer<'a> {
    /// Fails if a template calls a function that this Helm lacks.
    pub fn new(
        templates: &'a Templates<'a>,
        helm: HelmVersion,
        lookup: &'a mut dyn Lookup,
        tape: &'a mut Tape,
    ) -> Result<Self, Error> {
        if let Some((file_name, file)) = templates.needs_helm_4() {
            check_functions(helm, Some(file_name), file)?;
        }
        Ok(Self {
            templates,
            context: Context::new(helm, lookup, tape),
            output: Vec::new(),
            earlier_output: 0,
            stack: Vec::new(),
            depth: 0,
            overlays: Vec::new(),
            compiled_texts: include::CompiledTexts::default(),
            trace: None,
            recorder: None,
            has_failed: false,
        })
    }

    /// Runs the template of this name, and erases `<no value>` from its output as Helm does.
    pub fn render(&mut self, name: &str, data: &Value) -> Result<Vec<u8>, Error> {
        self.context.start_file(name);
        self.output.clear();
        let ran = match self.templates.get(name.as_bytes()) {
            Some(definition) => self.run_body(Some(definition.file_name), definition.file, definition.body, data),
            None => Err(Error::new(format!("no template {name:?}"))),
        };
        if let Err(error) = ran {
            match &mut self.recorder {
                Some(recorder) => recorder.failed(),
                None => self.has_failed = true,
            }
            self.stack.clear();
            self.overlays.clear();
            self.depth = 0;
            return Err(error);
        }
        self.earlier_output += self.output.len();
        Ok(without_no_value(&self.output).into_owned())
    }

    /// As [`Renderer::render`], and also gives for each line of the output the line of the template that began it.
    pub fn render_with_lines(&mut self, name: &str, data: &Value) -> Result<(Vec<u8>, Vec<usize>), Error> {
        self.trace = Some(Vec::new());
        let rendered = self.render(name, data);
        let trace = self.trace.take().unwrap_or_default();
        let source = self.templates.get(name.as_bytes()).map(|definition| definition.file.source().as_bytes());
        Ok((rendered?, blame::source_lines(source.unwrap_or_default(), &self.output, &trace)))
    }

    /// From now on, uses stand-ins for slow keys and hashes. See [`Rehearsal`].
    pub fn rehearse(&mut self, rehearsal: &'a Rehearsal) {
        self.context.rehearsal = Some(rehearsal);
    }

    /// From now on, records what templates read of `values`, and writes the tape after a failure too.
    pub fn record_reads(&mut self, values: &Map) {
        self.recorder = Some(Box::new(Recorder::new(values)));
    }

    /// Ends the record that [`Renderer::record_reads`] began.
    pub fn take_reads(&mut self) -> Reads {
        self.recorder.take().map(|recorder| recorder.finish()).unwrap_or_default()
    }

    #[inline]
    fn note_whole(&mut self, value: &Value) {
        if let Some(recorder) = &mut self.recorder {
            recorder.whole(value);
        }
    }

    /// The steps taken so far, of [`MAX_STEPS`](crate::limits::MAX_STEPS).
    pub fn steps_used(&self) -> u64 {
        self.context.budget.steps_used()
    }

    /// Pays for `length` bytes of output before they are written.
    #[inline]
    fn reserve_output(&mut self, length: usize) -> Result<(), crate::Limit> {
        check_text(self.earlier_output + self.output.len() + length)?;
        self.context.budget.copy(length)
    }
}

impl Drop for Renderer<'_> {
    fn drop(&mut self) {
        if !self.has_failed {
            self.context.write_tape();
        }
    }
}

fn check_functions(helm: HelmVersion, file_name: Option<&str>, file: &Template) -> Result<(), Error> {
    match file.helm_4_call {
        Some(span) if helm == HelmVersion::V3 => {
            let scope = Scope { file, source: file.source(), file_name, base: 0 };
            let name = scope.text(span);
            scope.fail(span, format!("function {name:?} not defined: only Helm 4 has it"))
        }
        _ => Ok(()),
    }
}

fn without_no_value(text: &[u8]) -> Cow<'_, [u8]> {
    if !memchr::memchr_iter(b'<', text).any(|at| text[at..].starts_with(NO_VALUE)) {
        return text.into();
    }
    let mut kept = Vec::with_capacity(text.len());
    let mut from = 0;
    for at in memchr::memmem::find_iter(text, NO_VALUE) {
        kept.extend_from_slice(&text[from..at]);
        from = at + NO_VALUE.len();
    }
    kept.extend_from_slice(&text[from..]);
    kept.into()
}
