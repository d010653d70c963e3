//! Reads JSON. `fromJson` hands its complaints to the template as data, so they are Go's to the letter.

use crate::budget::check_text;
use crate::go::{strconv, utf8};
use crate::{Budget, Limit, List, Map, Str, Value};

pub(crate) enum Decoded {
    Value(Value),
    /// The value with nil for each number too large for a `float64`, and the complaint about the first.
    Overflowed(Value, String),
    Malformed(String),
}

enum Stop {
    Limit(Limit),
    Malformed(String),
}

impl From<Limit> for Stop {
    fn from(limit: Limit) -> Self {
        Stop::Limit(limit)
    }
}

pub(crate) fn decode(budget: &mut Budget, text: &[u8]) -> Result<Decoded, Limit> {
    budget.scan(text.len())?;
    let mut decoder = Decoder { budget, rest: text, overflow: None, unfinished_items: 0 };
    let decoded = decoder.value(0).and_then(|value| match decoder.peek_token() {
        None => Ok(value),
        Some(_) => decoder.unexpected("after top-level value"),
    });
    match (decoded, decoder.overflow) {
        (Ok(value), None) => Ok(Decoded::Value(value)),
        (Ok(value), Some(complaint)) => Ok(Decoded::Overflowed(value, complaint)),
        (Err(Stop::Malformed(complaint)), _) => Ok(Decoded::Malformed(complaint)),
        (Err(Stop::Limit(limit)), _) => Err(limit),
    }
}

struct Decoder<'a> {
    budget: &'a mut Budget,
    rest: &'a [u8],
    overflow: Option<String>,
    /// Members of the arrays and objects that are still open, whose memory is not counted yet.
    unfinished_items: usize,
}

impl Decoder<'_> {
    fn peek_token(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\r' | b'\n', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    fn eat(&mut self, is_wanted: impl Fn(u8) -> bool) -> bool {
        let found = self.rest.first().is_some_and(|byte| is_wanted(*byte));
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn eat_token(&mut self, token: u8) -> bool {
        self.peek_token();
        self.eat(|byte| byte == token)
    }

    fn unexpected<T>(&self, place: &str) -> Result<T, Stop> {
        match self.rest.first() {
            Some(byte) => Err(invalid_character(*byte, place)),
            None => Err(Stop::Malformed("unexpected end of JSON input".into())),
        }
    }

    /// Inside a token, Go sees the end of the text as a space.
    fn unexpected_in_token<T>(&self, place: &str) -> Result<T, Stop> {
        Err(invalid_character(self.rest.first().copied().unwrap_or(b' '), place))
    }

    fn value(&mut self, depth: usize) -> Result<Value, Stop> {
        self.budget.visit(depth)?;
        self.budget.spend(2)?;
        self.budget.check_memory(self.unfinished_items * size_of::<(Str, Value)>())?;
        match self.peek_token() {
            Some(b'{') => self.object(depth),
            Some(b'[') => self.array(depth),
            Some(b'"') => self.string().map(Value::Str),
            Some(b't') => self.literal("true", true.into()),
            Some(b'f') => self.literal("false", false.into()),
            Some(b'n') => self.literal("null", Value::Nil),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ => self.unexpected("looking for beginning of value"),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Value, Stop> {
        self.eat_token(b'{');
        let mut entries = Vec::new();
        while !self.eat_token(b'}') {
            if !entries.is_empty() && !self.eat_token(b',') {
                return self.unexpected("after object key:value pair");
            }
            if self.peek_token() != Some(b'"') {
                return self.unexpected("looking for beginning of object key string");
            }
            let key = self.string()?;
            if !self.eat_token(b':') {
                return self.unexpected("after object key");
            }
            self.budget.spend(4)?;
            entries.push((key, self.value(depth + 1)?));
            self.unfinished_items += 1;
        }
        self.unfinished_items -= entries.len();
        Ok(Map::from_entries(entries).into())
    }

    fn array(&mut self, depth: usize) -> Result<Value, Stop> {
        self.eat_token(b'[');
        let mut items = Vec::new();
        while !self.eat_token(b']') {
            if !items.is_empty() && !self.eat_token(b',') {
                return self.unexpected("after array element");
            }
            items.push(self.value(depth + 1)?);
            self.unfinished_items += 1;
        }
        self.unfinished_items -= items.len();
        Ok(List::new(items).into())
    }

    fn literal(&mut self, word: &str, value: Value) -> Result<Value, Stop> {
        match word.chars().find(|letter| !self.eat(|byte| char::from(byte) == *letter)) {
            Some(letter) => self.unexpected_in_token(&format!("in literal {word} (expecting '{letter}')")),
            None => Ok(value),
        }
    }

    fn digits(&mut self, place: &str) -> Result<(), Stop> {
        match self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => return self.unexpected_in_token(place),
            count => self.rest = &self.rest[count..],
        }
        Ok(())
    }

    fn number(&mut self) -> Result<Value, Stop> {
        let start = self.rest;
        self.eat(|byte| byte == b'-');
        if !self.eat(|byte| byte == b'0') {
            self.digits("in numeric literal")?;
        }
        if self.eat(|byte| byte == b'.') {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.eat(|byte| matches!(byte, b'e' | b'E')) {
            self.eat(|byte| matches!(byte, b'+' | b'-'));
            self.digits("in exponent of numeric literal")?;
        }
        let text = utf8::lossy(&start[..start.len() - self.rest.len()]);
        Ok(text.parse().ok().filter(|number: &f64| number.is_finite()).map_or_else(
            || {
                self.overflow.get_or_insert_with(|| {
                    format!("json: cannot unmarshal number {text} into Go value of type float64")
                });
                Value::Nil
            },
            Value::Float,
        ))
    }

    fn string(&mut self) -> Result<Str, Stop> {
        self.eat(|byte| byte == b'"');
        let mut text = Vec::new();
        loop {
            let length = self.rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count();
            let plain = utf8::lossy_within_limit(&self.rest[..length])?;
            self.rest = &self.rest[length..];
            if text.is_empty() && self.eat(|byte| byte == b'"') {
                return Ok(Str::new(plain.as_bytes()));
            }
            check_text(text.len() + plain.len())?;
            text.extend_from_slice(plain.as_bytes());
            if self.eat(|byte| byte == b'"') {
                return Ok(text.into());
            } else if self.eat(|byte| byte == b'\\') {
                self.budget.spend(1)?;
                utf8::push(&mut text, self.escape()?);
            } else {
                return self.unexpected("in string literal");
            }
        }
    }

    fn escape(&mut self) -> Result<char, Stop> {
        let character = match self.rest.first() {
            Some(byte @ (b'"' | b'\\' | b'/')) => char::from(*byte),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{C}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'u') => return self.unicode_escape(),
            _ => return self.unexpected_in_token("in string escape code"),
        };
        self.rest = &self.rest[1..];
        Ok(character)
    }

    fn unicode_escape(&mut self) -> Result<char, Stop> {
        let unit =
            |digits: &[u8]| digits.iter().try_fold(0, |sum, byte| Some(sum << 4 | char::from(*byte).to_digit(16)?));
        let digits = &self.rest[1..];
        self.rest = digits;
        if !(0..4).all(|_| self.eat(|byte| byte.is_ascii_hexdigit())) {
            return self.unexpected_in_token("in \\u hexadecimal character escape");
        }
        let mut code = unit(&digits[..4]).unwrap_or_default();
        let next = self.rest.strip_prefix(b"\\u").and_then(|digits| unit(digits.get(..4)?));
        if let (0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) = (code, next) {
            code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
            self.rest = &self.rest[6..];
        }
        Ok(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
    }
}

fn invalid_character(byte: u8, place: &str) -> Stop {
    let mut quoted = Vec::new();
    strconv::quote(&mut quoted, char::from(byte).to_string().as_bytes(), b'\'', false);
    Stop::Malformed(format!("invalid character {} {place}", utf8::lossy(&quoted)))
}
