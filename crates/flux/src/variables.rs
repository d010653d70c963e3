//! The `${name}` substitutions of a Kustomization's `postBuild`. They look like a shell's, but where the two differ
//! they do what Flux does, because repositories are written against Flux.

mod glob;

use std::borrow::Cow;
use std::collections::BTreeMap;

use glob::Glob;

/// The most bytes in a result. The API server takes no object of half this size.
const MAX_SIZE: usize = 8 << 20;
const MAX_DEPTH: usize = 32;
/// The most bytes that one text may read, write and compare, however little of that reaches the result.
const MAX_WORK: usize = 64 << 20;

/// Why a text could not be substituted. It never holds a variable's value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    /// Where the `${` stands, counted from 1.
    pub line: usize,
    pub cause: Cause,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("variable not set (strict mode): {0:?}")]
    NotSet(String),
    #[error("`${{` is not followed by a variable's name; write `$${{` to keep it as text")]
    NoName,
    #[error("the substitution of {variable:?} lacks {expected}; write `$${{` to keep it as text")]
    Syntax { variable: String, expected: &'static str },
    #[error("the substring of {0:?} has a negative length or splits a character")]
    Substring(String),
    #[error("substitutions are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the result is larger than {} MiB", MAX_SIZE >> 20)]
    TooLarge,
    #[error("the substitutions go through more than {} MiB of text", MAX_WORK >> 20)]
    TooMuchWork,
}

/// Whether Flux lets a variable have this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// Replaces each `${…}` in `text`, and each `$$` by `$`. A value is never searched for further substitutions.
/// A variable that is not set is empty, or if `is_strict` an error, unless the text gives it a default.
pub fn substitute(text: &str, variables: &BTreeMap<String, String>, is_strict: bool) -> Result<String, Error> {
    let mut expander = Expander { rest: text, variables, is_strict, depth: 0, work: 0 };
    let mut result = String::with_capacity(text.len());
    while !expander.rest.is_empty() {
        let before = &text[..text.len() - expander.rest.len()];
        let error = |cause| Error { line: before.matches('\n').count() + 1, cause };
        let piece = expander.piece(&[], &["$$"]).map_err(error)?.unwrap_or_default();
        check_size(result.len() + piece.len()).map_err(error)?;
        result.push_str(&piece);
    }
    Ok(result)
}

fn check_size(size: usize) -> Result<(), Cause> {
    if size > MAX_SIZE { Err(Cause::TooLarge) } else { Ok(()) }
}

/// Reads a text once, and evaluates it on the way.
struct Expander<'a> {
    rest: &'a str,
    variables: &'a BTreeMap<String, String>,
    is_strict: bool,
    depth: usize,
    work: usize,
}

impl<'a> Expander<'a> {
    /// Reads one substitution, or else the plain text up to the next one or to one of `ends`. Each of `escapes` stands
    /// for its second character. There is no piece if there is nothing to read.
    fn piece(&mut self, ends: &[char], escapes: &[&str]) -> Result<Option<String>, Cause> {
        if self.take(&["${"]).is_some() {
            return self.substitution().map(Some);
        }
        let mut text = String::new();
        loop {
            let plain = self.take_while(|letter| !matches!(letter, '$' | '\\') && !ends.contains(&letter));
            text.push_str(plain);
            if let Some(escape) = self.take(escapes) {
                text.push_str(&escape[1..]);
            } else if !self.rest.starts_with("${")
                && let Some(sign) = self.take(&["$", "\\"])
            {
                text.push_str(sign);
            } else {
                return Ok(Some(text).filter(|text| !text.is_empty()));
            }
        }
    }

    /// Reads what follows `${`, up to and including its `}`.
    fn substitution(&mut self) -> Result<String, Cause> {
        if self.depth == MAX_DEPTH {
            return Err(Cause::TooDeep);
        }
        let is_length = self.take(&["#"]).is_some();
        let name = self.take_while(|letter| letter.is_alphanumeric() || letter == '_');
        if name.is_empty() {
            return Err(Cause::NoName);
        }
        self.depth += 1;
        let operation = if is_length { Operation::Length } else { self.operation(name)? };
        self.depth -= 1;
        self.take(&["}"]).ok_or_else(|| lacks(name, "its closing brace"))?;

        let value = match self.variables.get(name) {
            Some(value) => value.as_str(),
            None if self.is_strict && !matches!(operation, Operation::Default(_)) => {
                return Err(Cause::NotSet(name.to_owned()));
            }
            None => "",
        };
        self.spend(value.len().saturating_mul(operation.cost_per_byte()))?;
        let result = operation.apply(name, value)?;
        self.spend(result.len())?;
        Ok(result.into_owned())
    }

    fn operation(&mut self, name: &str) -> Result<Operation, Cause> {
        // Flux gives `:?` and `:+` no meaning of their own.
        if self.take(&["=", ":=", ":-", ":?", ":+"]).is_some() {
            let mut default = String::new();
            while let Some(piece) = self.piece(&['}'], &[])? {
                default.push_str(&piece);
            }
            Ok(Operation::Default(default))
        } else if self.take(&[":"]).is_some() {
            self.substring(name)
        } else if let Some(sign) = self.take(&["//", "/#", "/%", "/"]) {
            self.replacement(name, sign)
        } else if let Some(sign) = self.take(&["##", "#", "%%", "%"]) {
            let pattern = self.piece(&['}'], &[])?.ok_or_else(|| lacks(name, "a pattern"))?;
            Ok(Operation::Trim { pattern, is_suffix: sign.starts_with('%'), is_longest: sign.len() == 2 })
        } else {
            Ok(match self.take(&[",,", "^^", ",^", "^,", ",", "^"]) {
                Some(sign @ ("," | ",,")) => Operation::Case { is_upper: false, is_whole: sign.len() == 2 },
                Some(sign @ ("^" | "^^")) => Operation::Case { is_upper: true, is_whole: sign.len() == 2 },
                _ => Operation::Value,
            })
        }
    }

    fn substring(&mut self, name: &str) -> Result<Operation, Cause> {
        let offset = self.piece(&[':', '}'], &[])?.ok_or_else(|| lacks(name, "an offset"))?;
        let length = match self.take_while(|letter| letter == ':') {
            "" => Ok(i64::MAX),
            _ => self.piece(&['}'], &[])?.ok_or_else(|| lacks(name, "a length"))?.parse(),
        };
        Ok(match (offset.parse(), length) {
            (Ok(offset), Ok(length)) => Operation::Substring { offset, length },
            _ => Operation::Value,
        })
    }

    fn replacement(&mut self, name: &str, sign: &str) -> Result<Operation, Cause> {
        const ESCAPES: &[&str] = &["$$", r"\/", r"\\"];
        let old = self.piece(&['/'], ESCAPES)?.ok_or_else(|| lacks(name, "a text to replace"))?;
        if self.take_while(|letter| letter == '/').is_empty() {
            return Err(lacks(name, "a `/` after the text to replace"));
        }
        Ok(match (sign, self.piece(&['}'], ESCAPES)?) {
            ("/", new) => Operation::Replace { old, new: new.unwrap_or_default(), most: 1 },
            ("//", new) => Operation::Replace { old, new: new.unwrap_or_default(), most: usize::MAX },
            ("/#", Some(new)) => Operation::ReplacePrefix { old, new },
            ("/%", Some(new)) => Operation::ReplaceSuffix { old, new },
            _ => Operation::Value,
        })
    }

    /// Reads the first of `signs` that comes next.
    fn take<'s>(&mut self, signs: &[&'s str]) -> Option<&'s str> {
        let sign = signs.iter().find(|sign| self.rest.starts_with(**sign))?;
        self.rest = &self.rest[sign.len()..];
        Some(sign)
    }

    fn take_while(&mut self, accepts: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|letter| !accepts(letter)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn spend(&mut self, work: usize) -> Result<(), Cause> {
        self.work = self.work.saturating_add(work);
        if self.work > MAX_WORK { Err(Cause::TooMuchWork) } else { Ok(()) }
    }
}

fn lacks(variable: &str, expected: &'static str) -> Cause {
    Cause::Syntax { variable: variable.to_owned(), expected }
}

/// What is done with a variable's value. Lengths and offsets count bytes, and only `Trim` knows wildcards.
enum Operation {
    Value,
    Length,
    Default(String),
    Case { is_upper: bool, is_whole: bool },
    Substring { offset: i64, length: i64 },
    Replace { old: String, new: String, most: usize },
    ReplacePrefix { old: String, new: String },
    ReplaceSuffix { old: String, new: String },
    Trim { pattern: String, is_suffix: bool, is_longest: bool },
}

impl Operation {
    fn cost_per_byte(&self) -> usize {
        match self {
            Self::Trim { pattern, .. } => pattern.len(),
            _ => 1,
        }
    }

    fn apply<'v>(self, name: &str, value: &'v str) -> Result<Cow<'v, str>, Cause> {
        Ok(match self {
            Self::Default(default) if value.is_empty() => default.into(),
            Self::Value | Self::Default(_) => value.into(),
            Self::Length => value.len().to_string().into(),
            Self::Case { is_upper, is_whole } => {
                let change = |(index, letter)| if is_whole || index == 0 { to_case(letter, is_upper) } else { letter };
                value.chars().enumerate().map(change).collect()
            }
            Self::Substring { offset, length } => {
                substring(value, offset, length).ok_or_else(|| Cause::Substring(name.to_owned()))?.into()
            }
            Self::Replace { old, new, most } => {
                let count = value.matches(&old).take(most).count();
                check_size(count.saturating_mul(new.len()))?;
                value.replacen(&old, &new, most).into()
            }
            Self::ReplacePrefix { old, new } => value.strip_prefix(&old).map_or(value.into(), |end| (new + end).into()),
            Self::ReplaceSuffix { old, new } => {
                value.strip_suffix(&old).map_or(value.into(), |start| format!("{start}{new}").into())
            }
            Self::Trim { pattern, is_suffix: false, is_longest } => {
                value[Glob::prefix_length(pattern.chars(), value.chars(), is_longest)..].into()
            }
            // Flux reads the pattern backwards too, so `[a-z]` and `\*` match no suffix.
            Self::Trim { pattern, is_suffix: true, is_longest } => {
                let length = Glob::prefix_length(pattern.chars().rev(), value.chars().rev(), is_longest);
                value[..value.len() - length].into()
            }
        })
    }
}

/// Go changes case one character for one, so `ß` stays as it is.
fn to_case(letter: char, is_upper: bool) -> char {
    match is_upper {
        true if letter.to_uppercase().len() > 1 => letter,
        true => letter.to_uppercase().next().unwrap_or(letter),
        false => letter.to_lowercase().next().unwrap_or(letter),
    }
}

/// A negative offset counts from the end.
fn substring(value: &str, offset: i64, length: i64) -> Option<&str> {
    let size = i64::try_from(value.len()).ok()?;
    let start = if offset < 0 { (size + offset).max(0) } else { offset };
    let end = start.saturating_add(length).min(size);
    value.get(usize::try_from(start.min(size)).ok()?..usize::try_from(end).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables() -> BTreeMap<String, String> {
        let pairs = [("path", "a/b.tar.gz"), ("word", "Éßab"), ("empty", ""), ("two", "2"), ("raw", "${two} $$")];
        pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    fn cause(text: &str) -> Cause {
        substitute(text, &variables(), true).unwrap_err().cause
    }

    #[test]
    fn each_form_gives_what_flux_gives() {
        let cases = [
            ("${two} $two $ \\ }", "2 $two $ \\ }"),
            ("$${two} $$${two} $$$$", "${two} $2 $$"),
            ("${raw}", "${two} $$"),
            ("${#word}", "6"),
            ("${none:=a${two}b} ${empty:-x} ${none=} ${two:+x} ${none:?x}", "a2b x  2 x"),
            ("${word^^} ${word,,} ${word,} ${path^} ${word,^}", "ÉßAB éßab éßab A/b.tar.gz Éßab"),
            ("${path:2} ${path:${two}:1} ${path:${none:--2}} ${path:99}|${path:x}", "b.tar.gz b gz |a/b.tar.gz"),
            (r"${path/./-} ${path//./} ${path/\//$$}", "a/b-tar.gz a/btargz a$b.tar.gz"),
            ("${path/#a/x} ${path/%gz/xz} ${path/#a/} ${path/*/x}", "x/b.tar.gz a/b.tar.xz a/b.tar.gz a/b.tar.gz"),
            ("${path#*.} ${path##*.} ${path%.*} ${path%%.*}", "tar.gz gz a/b.tar a/b"),
            ("${path#[a-c]?} ${path#[^a]} ${path%[a-z]} ${path#*}", "b.tar.gz a/b.tar.gz a/b.tar.gz /b.tar.gz"),
        ];
        for (text, expected) in cases {
            assert_eq!(substitute(text, &variables(), true).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_missing_variable_is_empty_unless_the_mode_is_strict() {
        assert_eq!(substitute("a${none}b", &variables(), false).as_deref(), Ok("ab"));
        let error = substitute("${empty}\n\nb: ${none^^}", &variables(), true).unwrap_err();
        assert_eq!(error.to_string(), r#"line 3: variable not set (strict mode): "none""#);
        assert_eq!(cause("${two:=${none}}"), Cause::NotSet("none".into()));
    }

    #[test]
    fn a_malformed_substitution_names_its_variable_and_no_value() {
        assert_eq!(cause("${}"), Cause::NoName);
        for text in ["${path", "${path-x}", "${path[0]}", "${path:}", "${path/a}", "${path#}", "${path#a${two}}"] {
            assert!(matches!(cause(text), Cause::Syntax { variable, .. } if variable == "path"), "{text}");
        }
        assert_eq!(cause("${path:2:-1}"), Cause::Substring("path".into()));
        assert_eq!(cause("${word:1}"), Cause::Substring("word".into()));
    }

    #[test]
    fn size_depth_and_work_are_bounded() {
        assert_eq!(cause(&"${a:-".repeat(100_000)), Cause::TooDeep);
        let large = BTreeMap::from([("a".to_owned(), "x".repeat(1 << 20))]);
        let cause = |text: &str| substitute(text, &large, true).unwrap_err().cause;
        assert_eq!(cause(&"${a}".repeat(9)), Cause::TooLarge);
        assert_eq!(cause("${a//x/${a}}"), Cause::TooLarge);
        assert_eq!(cause("${a#${a}}"), Cause::TooMuchWork);
        assert_eq!(cause(&format!("${{a:-{}}}", "${a}".repeat(1000))), Cause::TooMuchWork);
    }

    #[test]
    fn text_with_its_dollars_doubled_is_kept_and_no_text_panics() {
        let parts = ["${", "}", "$", "path", "word", ":", "-", "1", "/", "\\", "#", "%", "*", "[", "]", "^", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..9)).map(|_| parts[random.usize(..parts.len())]).collect();
            _ = substitute(&format!("${{word{text}}}"), &variables(), false);
            assert_eq!(substitute(&text.replace('$', "$$"), &variables(), true), Ok(text));
        }
    }

    #[test]
    fn a_name_is_ascii_and_starts_with_no_digit() {
        assert!(["a", "_1", "DB_HOST"].into_iter().all(is_variable_name));
        assert!(!["", "1a", "a-b", "a.b", "é"].into_iter().any(is_variable_name));
    }
}
