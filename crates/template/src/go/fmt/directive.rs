//! Reads a `printf` format. Mistakes in it are written into the result, as in Go.

use super::{Printer, Spec};
use crate::go::utf8;
use crate::{Budget, Limit, Value};

/// Go gives up on a width or precision past this.
const MAX_NUMBER: usize = 1_000_000;

struct Format<'a> {
    rest: &'a [u8],
    arguments: &'a [Value],
    next_argument: usize,
    /// Whether any directive has a `[n]`, which excuses unused arguments.
    is_reordered: bool,
    has_bad_index: bool,
}

pub(crate) fn sprintf(budget: &mut Budget, format: &[u8], arguments: &[Value]) -> Result<Vec<u8>, Limit> {
    budget.scan(format.len())?;
    let mut out = Vec::with_capacity(format.len() + 64);
    let mut printer = Printer::new(budget, &mut out);
    let mut format = Format { rest: format, arguments, next_argument: 0, is_reordered: false, has_bad_index: false };
    while let Some(at) = format.rest.iter().position(|byte| *byte == b'%') {
        printer.reserve(at)?;
        printer.write(&format.rest[..at]);
        format.rest = &format.rest[at + 1..];
        format.directive(&mut printer)?;
    }
    printer.write(format.rest);
    if !format.is_reordered && format.next_argument < arguments.len() {
        printer.spec = Spec { verb: 'v', ..Spec::default() };
        for (index, extra) in arguments[format.next_argument..].iter().enumerate() {
            printer.write(if index == 0 { "%!(EXTRA " } else { ", " });
            if !extra.is_nil() {
                printer.write(format!("{}=", extra.type_name()));
            }
            printer.argument(extra)?;
        }
        printer.write(")");
    }
    Ok(out)
}

impl Format<'_> {
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.rest.first() == Some(&byte);
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    /// Handles what follows a `%`.
    fn directive(&mut self, printer: &mut Printer) -> Result<(), Limit> {
        printer.budget.spend(1)?;
        self.has_bad_index = false;
        let mut spec = self.flags();
        self.width_and_precision(&mut spec, printer)?;
        let (verb, length) = utf8::decode(self.rest);
        self.rest = &self.rest[length..];
        match self.arguments.get(self.next_argument) {
            _ if length == 0 => printer.write("%!(NOVERB)"),
            _ if verb == '%' => printer.write("%"),
            _ if self.has_bad_index => printer.write(format!("%!{verb}(BADINDEX)")),
            None => printer.write(format!("%!{verb}(MISSING)")),
            Some(argument) => {
                if matches!(verb, 'v' | 'w') {
                    (spec.go_syntax, spec.field_names) =
                        (std::mem::take(&mut spec.sharp), std::mem::take(&mut spec.plus));
                }
                printer.spec = Spec { verb, ..spec };
                printer.argument(argument)?;
                self.next_argument += 1;
            }
        }
        Ok(())
    }

    fn flags(&mut self) -> Spec {
        let mut spec = Spec::default();
        loop {
            *match self.rest.first() {
                Some(b'#') => &mut spec.sharp,
                Some(b'0') => &mut spec.zero,
                Some(b'+') => &mut spec.plus,
                Some(b'-') => &mut spec.minus,
                Some(b' ') => &mut spec.space,
                _ => return spec,
            } = true;
            self.rest = &self.rest[1..];
        }
    }

    fn width_and_precision(&mut self, spec: &mut Spec, printer: &mut Printer) -> Result<(), Limit> {
        let mut follows_index = self.index(printer.budget)?;
        if self.eat(b'*') {
            match self.number_argument() {
                Some(width) => (spec.width, spec.minus) = (width.unsigned_abs(), spec.minus || width < 0),
                None => printer.write("%!(BADWIDTH)"),
            }
            follows_index = false;
        } else if let Some(width) = number(&mut self.rest) {
            spec.width = width;
            self.has_bad_index |= follows_index;
        }
        if self.rest.len() > 1 && self.eat(b'.') {
            self.has_bad_index |= follows_index;
            follows_index = self.index(printer.budget)?;
            if self.eat(b'*') {
                spec.precision = self.number_argument().and_then(|precision| precision.try_into().ok());
                if spec.precision.is_none() {
                    printer.write("%!(BADPREC)");
                }
                follows_index = false;
            } else {
                spec.precision = number(&mut self.rest).or(Some(0));
            }
        }
        if !follows_index {
            self.index(printer.budget)?;
        }
        Ok(())
    }

    /// Reads `[n]`, which picks the next argument. Returns whether a well-formed one was there.
    fn index(&mut self, budget: &mut Budget) -> Result<bool, Limit> {
        if !self.eat(b'[') {
            return Ok(false);
        }
        self.is_reordered = true;
        budget.copy(self.rest.len())?;
        let position = memchr::memchr(b']', self.rest).filter(|_| self.rest.len() > 1).and_then(|close| {
            let mut inside = &self.rest[..close];
            self.rest = &self.rest[close + 1..];
            number(&mut inside).filter(|_| inside.is_empty())
        });
        match position {
            Some(position @ 1..) if position <= self.arguments.len() => self.next_argument = position - 1,
            _ => self.has_bad_index = true,
        }
        Ok(position.is_some())
    }

    fn number_argument(&mut self) -> Option<isize> {
        let argument = self.arguments.get(self.next_argument)?;
        self.next_argument += 1;
        argument
            .as_int()
            .and_then(|number| isize::try_from(number).ok())
            .filter(|number| number.unsigned_abs() <= MAX_NUMBER)
    }
}

/// Reads digits. Too many swallow the rest of the text.
fn number(text: &mut &[u8]) -> Option<usize> {
    let mut number = None;
    while let [digit @ b'0'..=b'9', rest @ ..] = *text {
        if number > Some(MAX_NUMBER) {
            *text = &[];
            return None;
        }
        number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
        *text = rest;
    }
    number
}
