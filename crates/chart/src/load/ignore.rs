//! `.helmignore`.

use opwright_yaml::Span;

use crate::{Error, Glob};

/// The rules of a `.helmignore`.
pub struct HelmIgnore(Vec<Rule>);

struct Rule {
    pattern: Glob,
    /// Without a slash, a pattern is compared with a file's name, not with its path.
    has_slash: bool,
    only_folders: bool,
    /// Unlike in Git, `!pattern` ignores everything that does not match, and brings nothing back.
    is_negated: bool,
}

impl HelmIgnore {
    pub fn parse(file: &str, text: &str) -> Result<Self, Error> {
        let (mut rules, mut offset) = (Vec::new(), 0);
        for line in text.split_inclusive('\n') {
            let span = Span::new(offset, offset + line.len());
            offset = span.end;
            let line = line.trim();
            if !line.is_empty() && !line.starts_with('#') {
                rules.push(Rule::parse(line).map_err(|cause| Error::at(file, text, span, cause))?);
            }
        }
        // Editors leave hidden files among the templates.
        rules.extend(Rule::parse("templates/.?*"));
        Ok(Self(rules))
    }

    /// Whether neither the file nor a folder above it is ignored.
    pub fn leaves(&self, file: &str) -> bool {
        !self.ignores(file, false) && !file.match_indices('/').any(|(end, _)| self.ignores(&file[..end], true))
    }

    pub(super) fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        self.0.iter().any(|rule| {
            let subject = if rule.has_slash { path } else { name };
            rule.is_negated != ((is_folder || !rule.only_folders) && rule.pattern.matches(subject))
        })
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self, &'static str> {
        if line.contains("**") {
            return Err("Helm does not allow `**` here");
        }
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        Ok(Self {
            pattern: Glob::shell(pattern.strip_prefix('/').unwrap_or(pattern)).ok_or("invalid pattern")?,
            has_slash: pattern.contains('/'),
            only_folders: line.ends_with('/'),
            is_negated: line.starts_with('!'),
        })
    }
}
