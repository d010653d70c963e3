//! Lines of `NAME=value`. Nothing is quoted or trimmed, and `\n` stands for a line break.

use super::untyped;
use crate::Error;
use crate::metadata::Fields;
use crate::tree::{File, Member, Value};

pub fn read(text: &str) -> Result<File, Error> {
    // SOPS ends its own lines with a line feed alone. If it wrote these, a carriage return is part of a value.
    let ending = if text.ends_with("\r\n") { "\r\n" } else { "\n" };
    let (mut members, mut metadata) = (Vec::new(), Fields::new());
    for (number, line) in (1..).zip(text.split(ending)).filter(|(_, line)| !line.is_empty()) {
        if let Some(comment) = line.strip_prefix('#') {
            members.push(Member::comment(comment));
            continue;
        }
        let (key, value) =
            line.split_once('=').ok_or_else(|| Error::Damaged(format!("line {number}: expected `=`")))?;
        let value = value.replace("\\n", "\n");
        match key.strip_prefix("sops_") {
            Some(field) => _ = metadata.insert(field.to_owned(), value),
            None => members.push(Member::entry(key, Value::text(&value))),
        }
    }
    Ok(File { documents: vec![members], metadata })
}

pub fn write(members: &[Member]) -> Result<Vec<u8>, &'static str> {
    let mut out = Vec::new();
    for member in members {
        match member {
            Member::Comment { text, .. } => out.extend(format!("#{text}").bytes()),
            Member::Entry { key, value } => {
                out.extend(format!("{key}=").bytes());
                out.extend(untyped(value)?.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\\n"[..]));
            }
        }
        out.push(b'\n');
    }
    Ok(out)
}
