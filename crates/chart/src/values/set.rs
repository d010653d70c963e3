//! The `--set` family: `path=value`, several with commas between them.

use std::str::Chars;

use super::file::with_floats;
use crate::{Error, Json, JsonMap};

const MAX_INDEX: usize = 65_536;
/// Keys in one path, and likewise indexes.
const MAX_STEPS: usize = 31;

/// How the text after `=` becomes a value.
#[derive(Clone, Copy)]
pub enum SetKind<'a> {
    /// `--set`: booleans, `null` and whole numbers get their type.
    Typed,
    /// `--set-string`.
    String,
    /// `--set-json`.
    Json,
    /// `--set-file`: the text names a file, which this function reads.
    File(&'a dyn Fn(&str) -> Result<String, String>),
    /// `--set-literal`: one assignment, in which commas, braces and backslashes mean nothing.
    Literal,
}

/// `--set-string`.
pub fn set_string(values: &mut JsonMap, assignment: &str) -> Result<(), Error> {
    set(values, assignment, SetKind::String)
}

/// Applies assignments such as `a.b[0]=x,c={y,z}`.
pub fn set(values: &mut JsonMap, text: &str, kind: SetKind<'_>) -> Result<(), Error> {
    assignments(text, kind).try_for_each(|assignment| assignment?.apply(values))
}

/// Reads a text such as `a.b[0]=x,c={y,z}`. What follows an error means nothing.
pub fn assignments<'a>(text: &'a str, kind: SetKind<'a>) -> impl Iterator<Item = Result<Assignment, Error>> {
    let mut reader = Reader { rest: text.chars(), kind };
    (1..).map_while(move |number| {
        let has_more = !reader.rest.as_str().is_empty();
        has_more.then(|| reader.assignment(number).map_err(|cause| fault(number, cause)))
    })
}

/// A stray comma turns part of a value into a path, so messages give an assignment's number and not its text.
fn fault(number: usize, cause: String) -> Error {
    Error::new(format_args!("assignment {number}"), cause)
}

/// One `path=value`.
pub struct Assignment {
    number: usize,
    /// It starts with a key.
    pub path: Vec<PathStep>,
    /// What goes there.
    pub value: Json,
}

impl Assignment {
    /// Makes the maps and lists that the path leads through, and puts the value at its end.
    pub fn apply(&self, values: &mut JsonMap) -> Result<(), Error> {
        let mut root = Json::Object(std::mem::take(values));
        let outcome = assign(&mut root, &self.path, self.value.clone());
        if let Json::Object(changed) = root {
            *values = changed;
        }
        outcome.map_err(|cause| fault(self.number, cause.into()))
    }
}

/// A part of a path.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathStep {
    /// Into a map.
    Key(String),
    /// Into a list.
    Index(usize),
}

struct Reader<'a> {
    rest: Chars<'a>,
    kind: SetKind<'a>,
}

impl Reader<'_> {
    fn assignment(&mut self, number: usize) -> Result<Assignment, String> {
        Ok(Assignment { number, path: self.path()?, value: self.value()? })
    }

    /// The text up to one of `stops`, and that stop.
    fn until(&mut self, stops: &[char]) -> (String, Option<char>) {
        let (mut text, is_literal) = (String::new(), matches!(self.kind, SetKind::Literal));
        while let Some(character) = self.rest.next() {
            match character {
                '\\' if !is_literal => text.extend(self.rest.next()),
                _ if stops.contains(&character) && !(is_literal && character == ',') => return (text, Some(character)),
                _ => text.push(character),
            }
        }
        (text, None)
    }

    fn skip(&mut self, wanted: char) -> bool {
        self.rest.as_str().starts_with(wanted) && self.rest.next().is_some()
    }

    fn path(&mut self) -> Result<Vec<PathStep>, String> {
        let (mut path, mut keys) = (Vec::new(), 0);
        loop {
            let (key, mut stop) = self.until(&['=', '[', ',', '.']);
            path.push(PathStep::Key(key));
            keys += 1;
            while stop == Some('[') {
                let (digits, _) = self.until(&[']']);
                let index = digits.parse().ok().filter(|index| *index <= MAX_INDEX);
                path.push(PathStep::Index(index.ok_or_else(|| format!("an index must be between 0 and {MAX_INDEX}"))?));
                stop = self.rest.next();
            }
            if keys.max(path.len() - keys) > MAX_STEPS {
                return Err(format!("a path may have {MAX_STEPS} keys and as many indexes"));
            }
            match stop {
                Some('=') => return Ok(path),
                Some('.') => {}
                _ => return Err(r"expected path=value; write a comma in a value as \,".into()),
            }
        }
    }

    fn value(&mut self) -> Result<Json, String> {
        match self.kind {
            SetKind::Json => return self.json(),
            SetKind::Literal => return Ok(self.until(&[]).0.into()),
            _ if self.rest.as_str().is_empty() => return Ok("".into()),
            _ => {}
        }
        if !self.skip('{') {
            let (text, _) = self.until(&[',']);
            return self.scalar(text);
        }
        let mut items = Vec::new();
        loop {
            let (text, stop) = self.until(&[',', '}']);
            items.push(self.scalar(text)?);
            if stop.ok_or("a list must end with `}`")? == '}' {
                self.skip(',');
                return Ok(items.into());
            }
        }
    }

    fn scalar(&self, text: String) -> Result<Json, String> {
        Ok(match self.kind {
            SetKind::File(read) => read(&text)?.into(),
            SetKind::Typed if text.eq_ignore_ascii_case("true") => true.into(),
            SetKind::Typed if text.eq_ignore_ascii_case("false") => false.into(),
            SetKind::Typed if text.eq_ignore_ascii_case("null") => Json::Null,
            SetKind::Typed if text == "0" || !text.starts_with('0') => {
                text.parse::<i64>().map_or(text.into(), Json::from)
            }
            _ => text.into(),
        })
    }

    fn json(&mut self) -> Result<Json, String> {
        let (text, mut value) = (self.rest.as_str().trim_start(), Json::Null);
        self.rest = text.chars();
        if !text.is_empty() && !text.starts_with(',') {
            let mut stream = serde_json::Deserializer::from_str(text).into_iter();
            value = stream.next().transpose().map_err(|error| format!("invalid JSON: {error}"))?.unwrap_or_default();
            self.rest = text[stream.byte_offset()..].trim_start().chars();
        }
        self.skip(',');
        Ok(with_floats(value))
    }
}

fn assign(target: &mut Json, path: &[PathStep], value: Json) -> Result<(), &'static str> {
    let Some((step, rest)) = path.split_first() else {
        *target = value;
        return Ok(());
    };
    let fresh =
        || if matches!(rest.first(), Some(PathStep::Key(_))) { JsonMap::new().into() } else { Json::Array(Vec::new()) };
    let slot = match (step, target) {
        (PathStep::Key(key), _) if key.is_empty() => return Ok(()),
        (PathStep::Key(key), Json::Object(map)) => map.entry(key).or_insert_with(fresh),
        (PathStep::Index(index), Json::Array(items)) => {
            items.resize(items.len().max(index + 1), Json::Null);
            let item = &mut items[*index];
            // An item of a list gives way to a map, where the value of a key does not.
            if item.is_null() || matches!(rest.first(), Some(PathStep::Key(_))) && !item.is_object() {
                *item = fresh();
            }
            item
        }
        (PathStep::Key(_), _) => return Err("the path leads through a value that is not a map"),
        (PathStep::Index(_), _) => return Err("the path indexes a value that is not a list"),
    };
    assign(slot, rest, value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn applied(assignments: &str, kind: SetKind<'_>) -> Result<Json, Error> {
        let mut values = JsonMap::new();
        set(&mut values, assignments, kind).map(|()| values.into())
    }

    #[test]
    fn paths_build_maps_and_lists() {
        let values = applied(r"a.b[1].c=1,a.d\.e={x,TRUE},f=010,g=a\,b,h=null,i=", SetKind::Typed).unwrap();
        let expected =
            json!({"a": {"b": [null, {"c": 1}], "d.e": ["x", true]}, "f": "010", "g": "a,b", "h": null, "i": ""});
        assert_eq!(values, expected);
    }

    #[test]
    fn each_kind_reads_its_value_in_its_own_way() {
        assert_eq!(applied("a=true,b={1}", SetKind::String).unwrap(), json!({"a": "true", "b": ["1"]}));
        assert_eq!(
            applied(r#"a=[1, "x"] ,b=2,c="#, SetKind::Json).unwrap(),
            json!({"a": [1.0, "x"], "b": 2.0, "c": null})
        );
        assert_eq!(applied(r"a.b={x,y}\,c=1", SetKind::Literal).unwrap(), json!({"a": {"b": r"{x,y}\,c=1"}}));
        assert_eq!(applied("a=f", SetKind::File(&|name| Ok(name.repeat(2)))).unwrap(), json!({"a": "ff"}));
    }

    #[test]
    fn a_mistake_quotes_no_value() {
        for assignments in ["a=x,secret", "a={secret", "a=secret,a.b=1", "a[secret]=1", "a[65537]=secret"] {
            assert!(!applied(assignments, SetKind::Typed).unwrap_err().to_string().contains("secret"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_escaped_key_and_text_arrive_unchanged(key in r"[a=,.\[\]{}\\é]{1,6}", text in r"[1=,.\[\]{}\\é]{0,6}") {
            let escaped = |text: &str| text.chars().flat_map(|character| ['\\', character]).collect::<String>();
            let values = applied(&format!("{}={}", escaped(&key), escaped(&text)), SetKind::String);
            prop_assert_eq!(values.unwrap(), json!({key: text}));
        }
    }
}
