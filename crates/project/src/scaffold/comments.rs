//! Descriptions from the comments of a `values.yaml`.

use std::collections::HashMap;
use std::sync::LazyLock;

use opwright_yaml::Entry;
use regex::Regex;

const LONGEST_DESCRIPTION: usize = 400;

/// Bitnami's `## @param image.tag [string] The tag`, which need not stand above its key.
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[ \t]*#+ @param (\S+)[ \t]+(?:\[[^\]\n]*\][ \t]*)?(.*)$").expect("the pattern is valid")
});
/// A line of YAML that was commented out, or one that announces it.
static EXAMPLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(- |  |[a-z][\w./-]*:( [^ ]*| ["'\[{].*)?$|(?i:e\.?g\.?|examples?):?$)"#)
        .expect("the pattern is valid")
});

pub(super) struct Comments<'a> {
    source: &'a str,
    parameters: HashMap<&'a str, &'a str>,
}

impl<'a> Comments<'a> {
    pub fn of(source: &'a str) -> Self {
        Self { source, parameters: PARAMETER.captures_iter(source).map(|found| found.extract().1.into()).collect() }
    }

    /// `path` is the entry's, with dots between the keys.
    pub fn describe(&self, path: &str, entry: &Entry) -> Option<String> {
        let named = self.parameters.get(path).map(|text| text.trim().to_owned());
        let texts = named.into_iter().chain(self.above(entry)).chain(self.beside(entry));
        texts.map(|text| shortened(&text)).find(|text| text.contains(char::is_alphabetic))
    }

    fn above(&self, entry: &Entry) -> Option<String> {
        let before = self.source.get(..entry.key_span.start)?;
        let (earlier, indent) = before.rsplit_once('\n').filter(|(_, indent)| indent.trim().is_empty())?;
        // A comment that is indented further belongs to the key before.
        let comments = earlier.rsplit('\n').map_while(|line| line.strip_prefix(indent)?.strip_prefix('#'));
        let mut lines: Vec<_> = comments.map(|line| line.trim_start_matches('#').trim_end()).collect();
        lines.reverse();
        let mut lines: Vec<_> = lines.iter().map(|line| line.strip_prefix(' ').unwrap_or(line)).collect();
        // In helm-docs' style the description starts at `--`.
        if let Some(start) = lines.iter().rposition(|line| line.starts_with("-- ")) {
            lines[start] = &lines[start][3..];
            lines.drain(..start);
        }
        let is_prose = |line: &&str| !EXAMPLE.is_match(line);
        let meaningful =
            lines.into_iter().filter(|line| line.contains(char::is_alphanumeric) && !line.starts_with('@'));
        Some(meaningful.skip_while(|line| !is_prose(line)).take_while(is_prose).collect::<Vec<_>>().join(" "))
    }

    fn beside(&self, entry: &Entry) -> Option<String> {
        let line = self.source.get(entry.key_span.end..)?.lines().next()?;
        let value_end = entry.value.span.end.saturating_sub(entry.key_span.end);
        let (_, comment) = line.get(value_end..)?.split_once(" #")?;
        Some(comment.trim_matches(['#', '-', ' ']).to_owned()).filter(|comment| !comment.starts_with('@'))
    }
}

pub(super) fn shortened(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match text.floor_char_boundary(LONGEST_DESCRIPTION) {
        end if end == text.len() => text,
        end => format!("{} …", text[..end].rsplit_once(' ').map_or(&text[..end], |(words, _)| words)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_common_style_gives_the_description_without_its_examples() {
        let source = "\
# How many pods
# to run.
# e.g:
# plain: 2
plain: {}
  # example: of the key above
none: 'a # b'
# A heading
# -- The image.
# @default -- none
docs: 1
## @section Things
## @param first [object] The first.
## @param second The second.
##
first: 1
second: 2
beside: 1 # In seconds.
";
        for source in [source.to_owned(), source.replace('\n', "\r\n")] {
            let (comments, root) = (Comments::of(&source), opwright_yaml::parse(&source).unwrap().remove(0));
            let found =
                root.as_map().unwrap().iter().map(|entry| comments.describe(&entry.key, entry).unwrap_or_default());
            let expected = ["How many pods to run.", "", "The image.", "The first.", "The second.", "In seconds."];
            assert_eq!(found.collect::<Vec<_>>(), expected);
        }
    }
}
