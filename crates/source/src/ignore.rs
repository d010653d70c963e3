//! Ignore rules as Flux reads them. The syntax is Git's, but the last rule to match a file or any folder above it
//! decides, so a file can be brought back from an ignored folder.

use opwright_chart::Glob;

use crate::{Error, Fault};

const MOST_RULES: usize = 2_000;
const GIT_FILES: &str = ".git/ .gitignore .gitmodules .gitattributes";
const CLUTTER: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip \
    .github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml \
    codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";

#[derive(Default)]
pub(crate) struct Rules(Vec<Rule>);

struct Rule {
    /// Empty, or with a slash at the end.
    folder: String,
    /// `None` stands for `**`.
    parts: Vec<Option<Glob>>,
    only_folders: bool,
    brings_back: bool,
}

impl Rules {
    pub fn add(&mut self, folder: &str, text: &str) -> Result<(), Error> {
        for rule in text.trim_start_matches('\u{feff}').lines().filter_map(|line| Rule::parse(folder, line)) {
            if self.0.len() == MOST_RULES {
                return Err(Fault::Content.because(format_args!("over the limit of {MOST_RULES} ignore rules")));
            }
            self.0.push(rule);
        }
        Ok(())
    }

    /// Rules from plain patterns, in which `!` and `#` mean nothing and `{a,b}` is a choice.
    pub fn of_patterns(patterns: &[String]) -> Result<Self, Error> {
        // No path starts with a slash.
        Self::of_choices(patterns.iter().filter(|it| !it.is_empty() && !it.starts_with('/')).cloned().collect())
    }

    /// The same for one pattern, which starts from the root even if it has no slash.
    pub fn of_anchored_pattern(pattern: &str) -> Result<Self, Error> {
        Self::of_choices(vec![format!("/{pattern}")])
    }

    fn of_choices(mut pending: Vec<String>) -> Result<Self, Error> {
        let mut rules = Self::default();
        while let Some(pattern) = pending.pop() {
            if rules.0.len() + pending.len() >= MOST_RULES {
                return Err(Fault::Content.because(format_args!("over the limit of {MOST_RULES} patterns")));
            }
            let innermost = pattern.split_once('}').and_then(|(start, end)| Some((start.rsplit_once('{')?, end)));
            if let Some(((start, choices), end)) = innermost {
                pending.extend(choices.split(',').map(|choice| format!("{start}{choice}{end}")));
                continue;
            }
            let escape = if pattern.starts_with(['!', '#']) { "\\" } else { "" };
            let malformed = || Fault::Reference.because(format_args!("the pattern {pattern:?} is malformed"));
            rules.0.push(Rule::parse("", &format!("{escape}{pattern}")).ok_or_else(malformed)?);
        }
        Ok(rules)
    }

    /// Any rule of the user's takes the place of the list of clutter.
    pub fn with_defaults(self) -> Result<Self, Error> {
        let mut all = Self::default();
        let clutter = if self.0.is_empty() { CLUTTER } else { "" };
        all.add("", &[GIT_FILES, clutter].join(" ").replace(' ', "\n"))?;
        all.0.extend(self.0);
        Ok(all)
    }

    pub fn ignores(&self, file: &str) -> bool {
        let decides = |rule: &&Rule| {
            let reached = rule.reach(file);
            reached.get(1..reached.len() - usize::from(rule.only_folders)).is_some_and(|it| it.contains(&true))
        };
        self.0.iter().rfind(decides).is_some_and(|rule| !rule.brings_back)
    }

    /// As in Git, for a walk that enters no ignored folder: only the rules that match the entry itself count.
    pub fn ignores_entry(&self, path: &str, is_folder: bool) -> bool {
        let decides = |rule: &&Rule| (is_folder || !rule.only_folders) && rule.reach(path).last() == Some(&true);
        self.0.iter().rfind(decides).is_some_and(|rule| !rule.brings_back)
    }
}

impl Rule {
    /// As in Git, a broken pattern matches nothing.
    fn parse(folder: &str, line: &str) -> Option<Self> {
        let line = if line.ends_with("\\ ") { line } else { line.trim_end() };
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        if pattern.is_empty() || line.starts_with('#') {
            return None;
        }
        let mut parts = if pattern.contains('/') { Vec::new() } else { vec![None] };
        for part in pattern.split('/').filter(|part| !part.is_empty()) {
            parts.push(if part == "**" { None } else { Some(Glob::shell(&part.replace("[!", "[^"))?) });
        }
        let (only_folders, brings_back) = (line.ends_with('/'), line.starts_with('!'));
        Some(Self { folder: folder.to_owned(), parts, only_folders, brings_back })
    }

    /// For each count of the path's first names, from none to all, whether the rule matches those.
    fn reach(&self, file: &str) -> Vec<bool> {
        let Some(relative) = file.strip_prefix(&self.folder) else { return vec![false] };
        let names: Vec<&str> = relative.split('/').collect();
        // `reached[n]`: the parts so far match the first `n` names.
        let mut reached: Vec<bool> = (0..=names.len()).map(|count| count == 0).collect();
        for part in &self.parts {
            let Some(first) = reached.iter().position(|is_reached| *is_reached) else { return vec![false] };
            match part {
                None => reached[first..].fill(true),
                Some(glob) => {
                    for (index, name) in names.iter().enumerate().rev() {
                        reached[index + 1] = reached[index] && glob.matches(name);
                    }
                    reached[0] = false;
                }
            }
        }
        reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_match_files_and_the_folders_above_them() {
        for (text, ignored, kept) in [
            ("", "a/b.png .github/w/x.yml a/.git/x .gitignore", "a.yaml .github git/x"),
            ("# only a comment", "b.png", "a.yaml"),
            ("*.md\r\n", "a.md d/a.md a.md/x .git/x", "b.png a.mdx"),
            ("/*\n!/deploy/prod\n/deploy/**/*.md", "a deploy/dev/a deploy/prod/x/a.md", "deploy/prod/a"),
            ("build/", "build/a x/build/a", "build x/build"),
            ("a/b", "a/b a/b/c", "x/a/b"),
            ("[!a]?", "bc", "ac b"),
        ] {
            let mut rules = Rules::default();
            rules.add("", text).unwrap();
            let rules = rules.with_defaults().unwrap();
            assert_eq!(ignored.split(' ').find(|file| !rules.ignores(file)), None, "{text}");
            assert_eq!(kept.split(' ').find(|file| rules.ignores(file)), None, "{text}");
        }
    }
}
