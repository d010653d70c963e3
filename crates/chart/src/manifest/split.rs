//! Splits a file into documents by Helm's rule, which is not YAML's: any line that starts with `---` divides.

use std::ops::Range;

use crate::HelmVersion;

/// Where the documents of `text` are. Helm 3 trims each; Helm 4 keeps the white space that ends the last.
pub fn split_documents(text: &str, helm: HelmVersion) -> impl Iterator<Item = Range<usize>> {
    let trim_end: fn(&str) -> &str = if helm == HelmVersion::V3 { str::trim_end } else { |text| text };
    let text = trim_end(text);
    let is_space = |character: char| character.is_ascii_whitespace();
    let first = text.trim_start();
    let mut rest = Some(first.strip_prefix("---").map_or(first, |after| after.trim_start_matches(is_space)));
    let separator = memchr::memmem::Finder::new("\n---");
    let parts = std::iter::from_fn(move || {
        let current = rest.take()?;
        let Some(at) = separator.find(current.as_bytes()) else { return Some((current, current)) };
        // A separator swallows the line break after it, so one that follows at once stays in the document.
        rest = Some(current[at + 4..].trim_start_matches(is_space));
        Some((current, current[..at].trim_end_matches(is_space)))
    });
    parts.filter(|(_, part)| !part.is_empty()).map(move |(tail, part)| {
        let start = text.len() - tail.len() + part.len() - part.trim_start().len();
        start..start + trim_end(part.trim_start()).len()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str, helm: HelmVersion) -> Vec<&str> {
        split_documents(text, helm).map(|range| &text[range]).collect()
    }

    #[test]
    fn any_line_that_starts_with_three_dashes_divides() {
        assert_eq!(
            split("\n ---\na: 1 \n\n---b: 2\n---\n---\nc\n ---\n", HelmVersion::V3),
            ["a: 1", "b: 2", "---\nc\n ---"]
        );
        assert!(split(" \n---\n", HelmVersion::V3).is_empty());
    }

    #[test]
    fn helm_4_keeps_the_white_space_that_ends_a_file() {
        assert_eq!(split("a\n\n---\nb\n\n", HelmVersion::V4), ["a", "b\n\n"]);
    }
}
