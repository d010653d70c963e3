//! The text of plain, quoted and block scalars.

use std::borrow::Cow;

use super::cursor::Cursor;
use super::{Indent, Parsed};
use crate::Span;
use crate::error::Cause;

pub(super) struct Text<'a> {
    pub value: Cow<'a, str>,
    pub span: Span,
    pub is_plain: bool,
}

impl Text<'_> {
    pub fn empty(at: usize) -> Self {
        Self { value: Cow::Borrowed(""), span: Span::new(at, at), is_plain: true }
    }
}

/// The bytes at which a plain scalar might end. The last two can start a line break.
static MAY_END_PLAIN: [bool; 256] = {
    let bytes = b" \t\r\n:,?[]{}\xC2\xE2";
    let mut table = [false; 256];
    let mut index = 0;
    while index < bytes.len() {
        table[bytes[index] as usize] = true;
        index += 1;
    }
    table
};

/// Appends what the white space between two words stands for: one line break is a space, and more lose the first.
fn push_folded(value: &mut String, gap: &str) {
    let gap = if gap.contains('\r') { Cow::Owned(gap.replace("\r\n", "\n")) } else { Cow::Borrowed(gap) };
    let mut breaks = gap.chars().filter(|character| !matches!(character, ' ' | '\t')).peekable();
    let is_ordinary = |character: char| character < '\u{2028}';
    match breaks.next() {
        None => value.push_str(&gap),
        Some(first) if !is_ordinary(first) => value.push(first),
        Some(_) if breaks.peek().is_none() => value.push(' '),
        Some(_) => {}
    }
    value.extend(breaks.map(|character| if is_ordinary(character) { '\n' } else { character }));
}

impl<'a> Cursor<'a> {
    pub fn at_plain_scalar(&self) -> bool {
        match self.peek(0) {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' => true,
            b'-' | b'.' if self.at_document_marker() => false,
            b'-' => !self.is_gap(1),
            b'?' | b':' => self.flow_depth == 0 && !self.is_gap(1),
            byte => !b",[]{}#&*!|>'\"%@`".contains(&byte) && !self.is_gap(0),
        }
    }

    /// Also takes the white space after the scalar, where tabs are allowed that would be refused elsewhere.
    pub fn plain_scalar(&mut self, indent: Indent) -> Parsed<Text<'a>> {
        let start = self.position;
        let mut end = self.plain_line();
        let mut value = Cow::Borrowed(&self.text[start..end]);
        while self.take_break().is_some() {
            self.skip_empty_lines(indent)?;
            let line_start = self.position;
            let is_outside = self.flow_depth == 0 && self.column() <= indent;
            if is_outside || self.peek(0) == b'#' || self.at_document_marker() || self.at_plain_end() {
                self.may_open_block = self.flow_depth == 0;
                break;
            }
            push_folded(value.to_mut(), &self.text[end..line_start]);
            end = self.plain_line();
            value.to_mut().push_str(&self.text[line_start..end]);
        }
        Ok(Text { value, span: Span::new(start, end), is_plain: true })
    }

    fn at_plain_end(&self) -> bool {
        match self.peek(0) {
            b':' => self.is_gap(1),
            b',' | b'?' | b'[' | b']' | b'{' | b'}' => self.flow_depth > 0,
            _ => self.at_line_end(),
        }
    }

    /// Takes a plain scalar's words on this line and the blanks after them, and gives the end of the last word.
    fn plain_line(&mut self) -> usize {
        loop {
            let rest = self.rest();
            self.position += rest.iter().position(|&byte| MAY_END_PLAIN[usize::from(byte)]).unwrap_or(rest.len());
            let end = self.position;
            self.skip_blanks();
            if self.at_plain_end() || self.peek(0) == b'#' {
                return end;
            }
            self.position += 1;
        }
    }

    /// Skips from the start of a line to the next word. Tabs must stand to the right of `indent`.
    fn skip_empty_lines(&mut self, indent: Indent) -> Parsed<()> {
        loop {
            self.skip_spaces();
            if self.peek(0) == b'\t' {
                if self.column() <= indent {
                    return Err(self.error(Cause::Tab));
                }
                self.skip_blanks();
            }
            if self.take_break().is_none() {
                return Ok(());
            }
        }
    }

    pub fn quoted_scalar(&mut self) -> Parsed<Text<'a>> {
        let (start, quote) = (self.position, self.peek(0));
        self.position += 1;
        let mut value = Cow::Borrowed("");
        loop {
            let run = self.quoted_run(quote);
            match self.peek(0) {
                b'\'' if self.peek(1) == b'\'' => {
                    value.to_mut().extend([run, "'"]);
                    self.position += 2;
                }
                b'\'' | b'"' => {
                    self.position += 1;
                    value += run;
                    return Ok(Text { value, span: Span::new(start, self.position), is_plain: false });
                }
                b'\\' => {
                    value.to_mut().push_str(run);
                    self.escape(value.to_mut())?;
                }
                _ => {
                    let words = run.trim_end_matches([' ', '\t']);
                    let gap_start = self.position;
                    self.skip_empty_lines(-1)?;
                    value.to_mut().push_str(words);
                    push_folded(value.to_mut(), &self.text[gap_start..self.position]);
                }
            }
            if self.at_end() || self.at_document_marker() {
                return Err(self.error_at(start, Cause::UnclosedQuote));
            }
        }
    }

    /// Takes text up to a quote, an escape or the end of the line.
    fn quoted_run(&mut self, quote: u8) -> &'a str {
        let start = self.position;
        let escape = if quote == b'"' { b'\\' } else { quote };
        loop {
            let rest = self.rest();
            let is_special =
                |&byte: &u8| byte == quote || byte == escape || matches!(byte, b'\r' | b'\n' | 0xC2 | 0xE2);
            self.position += rest.iter().position(is_special).unwrap_or(rest.len());
            if self.peek(0).is_ascii() || self.at_line_end() {
                return &self.text[start..self.position];
            }
            self.position += 1;
        }
    }

    fn escape(&mut self, value: &mut String) -> Parsed<()> {
        let start = self.position;
        self.position += 1;
        if self.take_break().is_some() {
            self.skip_blanks();
            while let Some(line_break) = self.take_break() {
                value.push_str(line_break);
                self.skip_blanks();
            }
            return Ok(());
        }
        value.push(self.escaped_character().ok_or_else(|| self.error_at(start, Cause::BadEscape))?);
        Ok(())
    }

    /// Beyond go-yaml, this knows `\/` and surrogate pairs, so that every JSON text can be read.
    fn escaped_character(&mut self) -> Option<char> {
        let letter = self.peek(0);
        self.position += 1;
        match letter {
            b'0' => Some('\0'),
            b'a' => Some('\x07'),
            b'b' => Some('\x08'),
            b't' | b'\t' => Some('\t'),
            b'n' => Some('\n'),
            b'v' => Some('\x0B'),
            b'f' => Some('\x0C'),
            b'r' => Some('\r'),
            b'e' => Some('\x1B'),
            b'N' => Some('\u{85}'),
            b'_' => Some('\u{A0}'),
            b'L' => Some('\u{2028}'),
            b'P' => Some('\u{2029}'),
            b' ' | b'"' | b'\'' | b'\\' | b'/' => Some(char::from(letter)),
            b'x' => char::from_u32(self.hexadecimal(2)?),
            b'U' => char::from_u32(self.hexadecimal(8)?),
            b'u' => match self.hexadecimal(4)? {
                high @ 0xD800..0xDC00 if self.rest().starts_with(b"\\u") => {
                    self.position += 2;
                    char::decode_utf16([high as u16, self.hexadecimal(4)? as u16]).next()?.ok()
                }
                code => char::from_u32(code),
            },
            _ => None,
        }
    }

    fn hexadecimal(&mut self, length: usize) -> Option<u32> {
        let digits = self.rest().get(..length)?;
        self.position += length;
        digits.iter().try_fold(0, |code, &digit| Some(code << 4 | char::from(digit).to_digit(16)?))
    }

    pub fn block_scalar(&mut self, parent: Indent) -> Parsed<Text<'a>> {
        let (start, folds) = (self.position, self.peek(0) == b'>');
        let (chomping, stated_indent) = self.block_header()?;
        let mut end = self.position;
        self.take_break();

        let mut value = String::new();
        let indent = match stated_indent {
            Some(extra) => parent.max(0) + extra,
            None => self.detect_indent(&mut value)?.max(parent + 1).max(1),
        };
        // Where the text of the last line ends in `value`, and where its break does.
        let (mut text_end, mut break_end) = (0, 0);
        let mut previous_may_fold = false;
        while !self.at_end() {
            self.skip_block_indentation(indent, &mut value)?;
            if self.column() != indent || self.at_end() {
                break;
            }
            let may_fold = folds && !matches!(self.peek(0), b' ' | b'\t');
            if may_fold && previous_may_fold && &value[text_end..break_end] == "\n" {
                value.replace_range(text_end..break_end, if value.len() == break_end { " " } else { "" });
            }
            previous_may_fold = may_fold;
            value.push_str(self.take_line());
            (text_end, end) = (value.len(), self.position);
            value.push_str(self.take_break().unwrap_or_default());
            break_end = value.len();
        }
        match chomping {
            Some(b'+') => {}
            Some(_) => value.truncate(text_end),
            None => value.truncate(break_end),
        }
        self.may_open_block = true;
        Ok(Text { value: Cow::Owned(value), span: Span::new(start, end), is_plain: false })
    }

    /// Takes the line of `|` or `>`, and gives its chomping and indentation indicators.
    fn block_header(&mut self) -> Parsed<(Option<u8>, Option<Indent>)> {
        let (mut chomping, mut indent) = (None, None);
        loop {
            self.position += 1;
            match self.peek(0) {
                sign @ (b'+' | b'-') if chomping.is_none() => chomping = Some(sign),
                digit @ b'1'..=b'9' if indent.is_none() => indent = Some(Indent::from(digit - b'0')),
                _ => break,
            }
        }
        self.skip_blanks();
        if self.peek(0) == b'#' {
            self.take_line();
        }
        if self.at_line_end() { Ok((chomping, indent)) } else { Err(self.error(Cause::BadBlockHeader)) }
    }

    /// Takes leading empty lines, and gives the deepest indentation among them and the first line of text.
    fn detect_indent(&mut self, value: &mut String) -> Parsed<Indent> {
        let mut deepest = 0;
        loop {
            self.skip_spaces();
            deepest = deepest.max(self.column());
            match self.take_break() {
                Some(line_break) => value.push_str(line_break),
                None if self.peek(0) == b'\t' => return Err(self.error(Cause::Tab)),
                None => return Ok(deepest),
            }
        }
    }

    /// Takes empty lines, and then at most `indent` spaces.
    fn skip_block_indentation(&mut self, indent: Indent, value: &mut String) -> Parsed<()> {
        loop {
            self.skip_spaces();
            self.position = self.position.min(self.line_start + indent as usize);
            match self.take_break() {
                Some(line_break) => value.push_str(line_break),
                None if self.column() < indent && self.peek(0) == b'\t' => return Err(self.error(Cause::Tab)),
                None => return Ok(()),
            }
        }
    }
}
