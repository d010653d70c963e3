//! Reads an index in JSON, and builds only the wanted entries.

use std::fmt;
use std::io::Read;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::index::Visit;

pub(super) fn read(source: impl Read, chart: &str, visit: &mut Visit) -> Result<(), String> {
    let mut json = serde_json::Deserializer::from_reader(source);
    // Its own messages may quote a text of any length.
    let outcome = Reader { level: Level::Index, chart, visit }.deserialize(&mut json).and_then(|()| json.end());
    outcome.map_err(|error| format!("line {}: broken JSON, or no apiVersion", error.line()))
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Index,
    Charts,
    Versions,
}

struct Reader<'a, 'v> {
    level: Level,
    chart: &'a str,
    visit: &'a mut Visit<'v>,
}

impl<'de> DeserializeSeed<'de> for Reader<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_, '_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an index")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut is_complete = self.level == Level::Charts;
        while let Some(key) = map.next_key::<String>()? {
            is_complete |= key == "apiVersion";
            let level = match self.level {
                Level::Index if key == "entries" => Level::Charts,
                Level::Charts if key == self.chart => Level::Versions,
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            map.next_value_seed(Reader { level, chart: self.chart, visit: self.visit })?;
        }
        if is_complete { Ok(()) } else { Err(A::Error::missing_field("apiVersion")) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if self.level != Level::Versions {
            return Err(A::Error::custom("expected a map"));
        }
        while let Some(entry) = list.next_element()? {
            (self.visit)(entry);
        }
        Ok(())
    }
}
