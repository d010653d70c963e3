//! `template`, `include` and `tpl`: the ways to run another template.

use std::borrow::Cow;
use std::rc::Rc;

use foldhash::HashMap;

use super::{Renderer, Scope, check_functions, without_no_value};
use crate::budget::Held;
use crate::error::excerpt;
use crate::syntax::{Body, Span, Template, find_action};
use crate::{Error, ErrorClass, Str, Value};

/// The cache of compiled texts is emptied when it reaches this size.
const MAX_CACHED_BYTES: usize = 4 << 20;

/// The texts that `tpl` has compiled in this render.
#[derive(Default)]
pub(super) struct CompiledTexts {
    by_text: HashMap<Str, Rc<Template>>,
    bytes: usize,
}

impl Renderer<'_> {
    /// Writes the output of the template with this name.
    pub(super) fn run_named(&mut self, scope: &Scope, span: Span, name: &[u8], data: &Value) -> Result<(), Error> {
        self.descend(scope, span)?;
        let searched: usize = self.overlays.iter().map(|overlay| overlay.defines.len()).sum();
        self.spend(scope, span, (1 + searched) * (1 + name.len() / 64))?;
        let defined = self.templates.get(name);
        let ran = match (self.find_in_overlays(name), defined) {
            (Some((file, body)), _) if !body.is_blank || defined.is_none() => self.run_body(None, &file, &body, data),
            (_, Some(definition)) => self.run_body(Some(definition.file_name), definition.file, definition.body, data),
            (_, None) => {
                Err(Error::new(format!("no template {:?} is defined", excerpt(name)))
                    .of_class(ErrorClass::MissingTemplate))
            }
        };
        ran.map_err(|error| scope.locate(span, error))?;
        self.depth -= 1;
        Ok(())
    }

    /// The innermost definition that is not blank, or else a blank one.
    fn find_in_overlays(&self, name: &[u8]) -> Option<(Rc<Template>, Body)> {
        let definitions = self.overlays.iter().rev().filter_map(|overlay| {
            overlay.defines.iter().find(|(defined, _)| defined.as_bytes() == name).map(|(_, body)| (overlay, *body))
        });
        definitions.min_by_key(|(_, body)| body.is_blank).map(|(overlay, body)| (overlay.clone(), body))
    }

    pub(super) fn include(&mut self, scope: &Scope, span: Span, name: &[u8], data: &Value) -> Result<Value, Error> {
        let start = self.output.len();
        self.run_named(scope, span, name, data)?;
        let text = Str::new(&self.output[start..]);
        self.output.truncate(start);
        Ok(text.into())
    }

    pub(super) fn tpl(&mut self, scope: &Scope, span: Span, text: &Str, data: &Value) -> Result<Value, Error> {
        self.context.budget.scan(text.len()).map_err(|limit| scope.locate(span, limit))?;
        if find_action(text).is_none() {
            return Ok(match without_no_value(text) {
                Cow::Borrowed(_) => text.clone().into(),
                Cow::Owned(erased) => erased.into(),
            });
        }
        self.descend(scope, span)?;
        let file = self.compile_text(text).map_err(|error| scope.locate(span, error))?;
        let _held = Held::new(file.size());
        let (start, outer_overlays) = (self.output.len(), self.overlays.len());
        if !file.defines.is_empty() {
            self.overlays.push(file.clone());
        }
        self.run_body(None, &file, &file.main, data).map_err(|error| scope.locate(span, error))?;
        self.overlays.truncate(outer_overlays);
        self.depth -= 1;
        let rendered = Str::new(&without_no_value(&self.output[start..]));
        self.output.truncate(start);
        Ok(rendered.into())
    }

    fn compile_text(&mut self, text: &Str) -> Result<Rc<Template>, Error> {
        const STEPS_TO_START: usize = 16;
        let cache = &mut self.compiled_texts;
        if let Some(file) = cache.by_text.get(text) {
            return Ok(file.clone());
        }
        self.context.budget.spend(STEPS_TO_START)?;
        let file = Rc::new(Template::compile_within(&mut self.context.budget, None, text.clone())?);
        check_functions(self.context.helm, None, &file)?;
        if cache.bytes > MAX_CACHED_BYTES {
            *cache = CompiledTexts::default();
        }
        cache.bytes += file.size() + text.len();
        cache.by_text.insert(text.clone(), file.clone());
        Ok(file)
    }
}
