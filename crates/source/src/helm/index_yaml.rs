//! Cuts an index in block-style YAML into entries by their indentation, and parses only the wanted ones.

use std::io::{BufRead, Read};

use opwright_manifest::items;

use super::index::Visit;

const LONGEST_ENTRY: usize = 1 << 20;

#[derive(Default)]
struct Cutter {
    has_api_version: bool,
    is_in_entries: bool,
    /// That of the charts' names, once one was seen.
    name_indent: Option<usize>,
    is_wanted: bool,
    /// That of the dashes before the wanted chart's entries.
    dash_indent: Option<usize>,
    entry: Vec<u8>,
}

pub(super) fn read(mut source: impl BufRead, chart: &str, visit: &mut Visit) -> Result<(), String> {
    let (mut cutter, mut line) = (Cutter::default(), Vec::new());
    for number in 1.. {
        line.clear();
        let length = (&mut source).take(LONGEST_ENTRY as u64 + 1).read_until(b'\n', &mut line);
        let outcome = match length.map_err(|error| error.to_string())? {
            0 => break,
            length if length + cutter.entry.len() > LONGEST_ENTRY => Err("an entry is larger than 1 MiB".to_owned()),
            _ => cutter.take_line(&line, chart, visit),
        };
        outcome.map_err(|cause| format!("line {number}: {cause}"))?;
    }
    cutter.end_entry(visit)?;
    if cutter.has_api_version { Ok(()) } else { Err("it has no apiVersion".into()) }
}

impl Cutter {
    fn take_line(&mut self, line: &[u8], chart: &str, visit: &mut Visit) -> Result<(), String> {
        let (indent, content) = (line.iter().take_while(|byte| **byte == b' ').count(), line.trim_ascii());
        let is_dash = content == b"-" || content.starts_with(b"- ");
        if content.is_empty() || content.starts_with(b"#") {
            // It may be part of a block of text.
        } else if indent == 0 {
            self.end_entry(visit)?;
            self.is_wanted = false;
            let key = if is_dash || content.starts_with(b"%") || content == b"---" || content == b"..." {
                String::new()
            } else {
                top_key(content)?
            };
            self.has_api_version |= key == "apiVersion";
            self.is_in_entries = key == "entries";
        } else if !self.is_in_entries {
            return Ok(());
        } else if indent <= *self.name_indent.get_or_insert(indent) && !is_dash {
            self.end_entry(visit)?;
            let (name, versions) = pair(content)?;
            (self.is_wanted, self.dash_indent) = (name == chart, None);
            items(&versions).iter().filter(|_| self.is_wanted).cloned().for_each(visit);
            return Ok(());
        } else if self.is_wanted && is_dash && indent == *self.dash_indent.get_or_insert(indent) {
            self.end_entry(visit)?;
        }
        if self.is_wanted {
            self.entry.extend_from_slice(line);
        }
        Ok(())
    }

    fn end_entry(&mut self, visit: &mut Visit) -> Result<(), String> {
        if !self.entry.is_empty() {
            let list = opwright_yaml::to_json(&String::from_utf8_lossy(&self.entry));
            items(&list.map_err(|_| "the entry before it is not valid YAML")?).iter().cloned().for_each(visit);
            self.entry.clear();
        }
        Ok(())
    }
}

fn top_key(line: &[u8]) -> Result<String, String> {
    let (key, value) = pair(line)?;
    let is_empty = value.is_null() || value.as_object().is_some_and(|map| map.is_empty());
    if key == "entries" && !is_empty { Err("the entries are not a map in block style".into()) } else { Ok(key) }
}

fn pair(line: &[u8]) -> Result<(String, crate::Json), String> {
    match opwright_yaml::to_json(&String::from_utf8_lossy(line)) {
        Ok(crate::Json::Object(map)) => map.into_iter().next(),
        _ => None,
    }
    .ok_or_else(|| "expected a key and a colon".to_owned())
}
