//! INI files. Each section is a map, which starts with the section's comment and has a key's comment after that key.

use super::{check_size, untyped, with_metadata};
use crate::Error;
use crate::tree::{File, Member, Value, entries};

/// The section of the keys that come before any heading.
const DEFAULT: &str = "DEFAULT";
const LONG_QUOTE: &str = "\"\"\"";

pub fn read(text: &str) -> Result<File, Error> {
    let mut sections = Vec::new();
    let (mut name, mut members, mut comment) = (DEFAULT, Vec::new(), Vec::new());
    let mut lines = (1..).zip(text.lines());
    while let Some((number, line)) = lines.next() {
        let expected = |what| Error::Damaged(format!("line {number}: expected {what}"));
        let line = line.trim_start();
        if line.is_empty() || line.starts_with([';', '#']) {
            comment.extend(Some(line).filter(|line| !line.is_empty()));
            continue;
        }
        if let Some(heading) = line.strip_prefix('[') {
            sections.push(Member::entry(name, Value::Map(std::mem::take(&mut members))));
            name = heading.rsplit_once(']').ok_or_else(|| expected("`]`"))?.0;
        } else {
            let (key, rest) = split_key(line).ok_or_else(|| expected("`=`"))?;
            let value = read_value(rest.trim_start(), &mut lines.by_ref().map(|(_, line)| line));
            members.push(Member::entry(key, Value::text(&value.ok_or_else(|| expected("a closing quote"))?)));
        }
        let above = std::mem::take(&mut comment).join("\n");
        if let Some(sign) = above.chars().next() {
            members.push(Member::comment(above.trim_end().trim_start_matches([sign, ' '])));
        }
    }
    sections.push(Member::entry(name, Value::Map(members)));
    let mut file = with_metadata(vec![sections]);
    file.metadata.values_mut().for_each(|value| *value = value.replace("\\n", "\n"));
    Ok(file)
}

fn opening_quote(text: &str) -> Option<(&'static str, &str)> {
    [LONG_QUOTE, "`"].into_iter().find_map(|quote| Some((quote, text.strip_prefix(quote)?)))
}

fn split_key(line: &str) -> Option<(&str, &str)> {
    match opening_quote(line) {
        Some((quote, rest)) => {
            let (key, rest) = rest.split_once(quote)?;
            Some((key, rest.split_once(['=', ':'])?.1))
        }
        None => line.split_once(['=', ':']).map(|(key, rest)| (key.trim_end(), rest)),
    }
}

fn read_value<'a>(first: &'a str, further: &mut impl Iterator<Item = &'a str>) -> Option<String> {
    let Some((quote, mut line)) = opening_quote(first) else {
        let value = first.split([';', '#']).next()?.trim_end();
        let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote).filter(|it: &&str| !it.contains(quote));
        return Some(inside('"').or_else(|| inside('\'')).unwrap_or(value).to_owned());
    };
    let mut value = String::new();
    loop {
        match line.rsplit_once(quote) {
            Some((last, _)) => return Some(value + last),
            None => value.extend([line, "\n"]),
        }
        line = further.next()?;
    }
}

pub fn write(documents: &[Vec<Member>]) -> Result<Vec<u8>, &'static str> {
    let mut out = Vec::new();
    for (index, (name, section)) in documents.iter().flat_map(|document| entries(document)).enumerate() {
        let Value::Map(members) = section else { return Err("it has a value outside any section") };
        if !out.is_empty() {
            out.push(b'\n');
        }
        out.extend(comment_lines(members.first()).bytes());
        if index > 0 || !name.eq_ignore_ascii_case(DEFAULT) {
            out.extend(format!("[{name}]\n").bytes());
        }
        write_keys(members, &mut out)?;
    }
    Ok(out)
}

fn write_keys(members: &[Member], out: &mut Vec<u8>) -> Result<(), &'static str> {
    let width = entries(members).map(|(key, _)| quoted_key(key).len()).max().unwrap_or(0);
    for (index, member) in members.iter().enumerate() {
        let Member::Entry { key, value } = member else { continue };
        check_size(out.len())?;
        let (key, value) = (quoted_key(key), untyped(value)?);
        let quote = match String::from_utf8_lossy(&value) {
            text if text.contains(['\n', '`']) => LONG_QUOTE,
            text if text.contains([';', '#']) => "`",
            text if text.trim() != text => "\"",
            _ => "",
        };
        let (comment, padding) = (comment_lines(members.get(index + 1)), " ".repeat(width - key.len()));
        out.extend(format!("{comment}{key}{padding} = {quote}").bytes());
        out.extend(value.into_iter().chain(quote.bytes()).chain([b'\n']));
    }
    Ok(())
}

fn quoted_key(key: &str) -> String {
    match key {
        _ if key.contains(['"', '=', ':']) => format!("`{key}`"),
        _ if key.contains('`') => format!("{LONG_QUOTE}{key}{LONG_QUOTE}"),
        _ => key.to_owned(),
    }
}

fn comment_lines(member: Option<&Member>) -> String {
    let Some(Member::Comment { text, .. }) = member else { return String::new() };
    let line = |line: &str| match line.split_at_checked(1) {
        Some((sign @ (";" | "#"), rest)) => format!("{sign} {}\n", rest.trim()),
        _ => format!("; {}\n", line.trim()),
    };
    text.lines().map(line).collect()
}
