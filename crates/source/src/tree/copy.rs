//! The copy operations of Flux's ArtifactGenerator, which work much like `cp -r`.

use std::collections::BTreeSet;
use std::path::Path;

use opwright_chart::{Glob, HelmVersion, merge_values_file};
use serde::Deserialize;

use super::{Entry, Tree, below, inside, within};
use crate::ignore::Rules;
use crate::scratch::Scratch;
use crate::{Error, Fault};

const WILDCARDS: [char; 4] = ['*', '?', '[', ']'];

/// One operation, with its paths from the roots of the two trees.
pub struct CopyOperation<'a> {
    /// A file, a folder or a pattern.
    pub from: &'a str,
    pub to: &'a str,
    pub exclude: &'a [String],
    pub strategy: Strategy,
}

/// What becomes of a file that an operation names or matches. Those inside a folder are always overwritten.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum Strategy {
    #[default]
    Overwrite,
    /// It is merged into the file that is there, as a chart's values are.
    Merge,
    /// It is a gzipped tar archive, which is unpacked.
    Extract,
}

struct Exclusions {
    rules: Rules,
    /// A pattern may start from here as well as from the root.
    base: String,
}

impl Exclusions {
    fn has(&self, path: &str) -> bool {
        let spellings = [Some(path), within(&self.base, path)].into_iter().flatten();
        spellings.filter(|path| !path.is_empty()).any(|path| self.rules.ignores_entry(path, false))
    }

    /// Whether it has the file, or a folder between `top` and the file.
    fn hides(&self, top: &str, file: &str) -> bool {
        self.has(file) || folders_above(file).any(|folder| folder.len() > top.len() && self.has(folder))
    }
}

fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_archive(path: &str) -> bool {
    [".tar.gz", ".tgz"].iter().any(|ending| path.to_ascii_lowercase().ends_with(ending))
}

impl Tree {
    /// `scratch` is a folder for temporary files.
    pub fn copy(&mut self, source: &Self, operation: &CopyOperation<'_>, scratch: &Path) -> Result<(), Error> {
        let (rules, to) = (Rules::of_patterns(operation.exclude)?, inside(operation.to)?);
        let is_extracted = operation.strategy == Strategy::Extract;
        let (selected, exclusions) = if operation.from.contains(WILDCARDS) {
            let base = Vec::from_iter(operation.from.split('/').take_while(|name| !name.contains(WILDCARDS))).join("/");
            let exclusions = Exclusions { rules, base };
            (source.select_matches(operation, &to, &exclusions)?, exclusions)
        } else {
            let from = inside(operation.from)?;
            let is_file = source.has_file(&from);
            if !is_file && !source.has_folder(&from) {
                return Err(Fault::Reference.because("the source has no such file or folder"));
            }
            let exclusions = Exclusions { rules, base: if is_file { String::new() } else { from.clone() } };
            if is_file && exclusions.has(&from) {
                return Ok(());
            }
            if is_extracted && !(is_file && is_archive(&from)) {
                return Err(Fault::Reference.because("only a .tar.gz or .tgz file can be extracted"));
            }
            let keeps_name = !is_file || operation.to.ends_with('/') || self.has_folder(&to);
            let target = if keeps_name { format!("{to}/{}", name_of(&from)) } else { to.clone() };
            (vec![(from, target)], exclusions)
        };
        for (path, target) in selected {
            match source.files.get(&path) {
                Some(file) if is_extracted && is_archive(&path) => {
                    let unpacked = Self::unpack(file.content.clone(), scratch).map_err(|error| error.about(&path))?;
                    unpacked.files.into_iter().try_for_each(|(path, file)| self.put(&format!("{to}/{path}"), file))?;
                }
                _ if is_extracted => {}
                Some(file) if operation.strategy == Strategy::Merge => self.merge(&target, (&path, file), scratch)?,
                Some(file) => self.put(&target, file.clone())?,
                None => below(&source.files, &path)
                    .filter(|(whole, ..)| !exclusions.hides(&path, whole))
                    .try_for_each(|(_, relative, file)| self.put(&format!("{target}/{relative}"), file.clone()))?,
            }
        }
        Ok(())
    }

    /// Drops Git's files and the usual clutter. No `.sourceignore` is read.
    pub fn ignore_clutter(&mut self) -> Result<(), Error> {
        let rules = Rules::default().with_defaults()?;
        self.retain(|path| !rules.ignores(path));
        Ok(())
    }

    /// Every folder but the root.
    pub fn folders(&self) -> BTreeSet<&str> {
        self.files.keys().flat_map(|path| folders_above(path)).collect()
    }

    /// The files and folders that the pattern matches, each with the path that it gets.
    fn select_matches(
        &self,
        &CopyOperation { from: pattern, strategy, .. }: &CopyOperation<'_>,
        to: &str,
        exclusions: &Exclusions,
    ) -> Result<Vec<(String, String)>, Error> {
        let mut matches = self.folders();
        matches.extend(self.files.keys().map(String::as_str));
        if strategy == Strategy::Extract {
            let rules = Rules::of_anchored_pattern(pattern)?;
            matches.retain(|path| rules.ignores_entry(path, false));
        } else {
            // As in Flux, `**` matches one name here. It still takes all below, since a folder is copied whole.
            let globs: Option<Vec<_>> = pattern.split('/').map(Glob::shell).collect();
            let globs = globs.ok_or_else(|| Fault::Reference.because("the pattern is malformed"))?;
            matches.retain(|path| {
                path.split('/').count() == globs.len() && path.split('/').zip(&globs).all(|(it, glob)| glob.matches(it))
            });
        }
        if matches.is_empty() {
            return Err(Fault::Reference.because("the pattern matches no file"));
        }
        matches.retain(|path| !exclusions.has(path));
        if matches.is_empty() {
            return Err(Fault::Reference.because("all that the pattern matches is excluded"));
        }
        let top = pattern.strip_suffix("/**").unwrap_or_default();
        let with_target = |path: &str| (path.to_owned(), format!("{to}/{}", within(top, path).unwrap_or(path)));
        Ok(matches.into_iter().map(with_target).collect())
    }

    fn put(&mut self, path: &str, file: Entry) -> Result<(), Error> {
        let path = inside(path)?;
        self.check_room_for(&path)?;
        self.meet(&path, file.content.length)?;
        self.files.insert(path, file);
        Ok(())
    }

    fn merge(&mut self, target: &str, (path, file): (&str, &Entry), scratch: &Path) -> Result<(), Error> {
        let Some(earlier) = self.files.get(&inside(target)?) else { return self.put(target, file.clone()) };
        let mut values = serde_json::Map::new();
        for (name, part) in [(target.trim_start_matches('/'), earlier), (path, file)] {
            merge_values_file(&mut values, name, &part.content.record("a file to merge")?, HelmVersion::V4)?;
        }
        let content = Scratch::new(scratch)?.copy(opwright_yaml::from_json(&values.into()).as_bytes())?;
        self.put(target, Entry { content, is_executable: false })
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::tree_of;
    use super::*;

    fn copy(tree: &mut Tree, source: &Tree, [from, to, exclude]: [&str; 3], strategy: Strategy) -> String {
        let exclude = &Vec::from_iter(exclude.split_whitespace().map(str::to_owned));
        match tree.copy(source, &CopyOperation { from, to, exclude, strategy }, &std::env::temp_dir()) {
            Ok(()) => Vec::from_iter(tree.paths_in("")).join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn files_folders_and_patterns_land_where_flux_puts_them() {
        let source = tree_of(&[("apps/a.yaml", ""), ("apps/b.md", ""), ("apps/sub/c.yaml", ""), ("top.yaml", "")]);
        for (operation, expected) in [
            (["apps/a.yaml", "x.yaml", ""], "x.yaml"),
            (["apps/a.yaml", "x/", ""], "x/a.yaml"),
            (["apps/a.yaml", "", ""], "a.yaml"),
            (["apps/a.yaml", "", "*.yaml"], ""),
            (["apps/sub/", "x/", ""], "x/sub/c.yaml"),
            (["", "x", "apps"], "x/top.yaml"),
            (["apps/**", "x/", ""], "x/a.yaml x/b.md x/sub/c.yaml"),
            (["**", "", "*.{md,txt} sub"], "apps/a.yaml top.yaml"),
            (["apps/*.yaml", "x/", ""], "x/apps/a.yaml"),
            (["apps/**/*.yaml", "", ""], "apps/sub/c.yaml"),
            (["*/sub/**", "", ""], "apps/sub/c.yaml"),
            (["apps/**", "", "sub/** apps/b.md"], "a.yaml"),
            (["apps/**", "", "apps **/c.yaml !b.md"], "a.yaml b.md"),
            (["absent", "", ""], "the source has no such file or folder"),
            (["absent/**", "", ""], "the pattern matches no file"),
            (["apps/*.md", "", "*.md"], "all that the pattern matches is excluded"),
            (["apps/[", "", ""], "the pattern is malformed"),
            (["apps", "", "["], r#"the pattern "[" is malformed"#),
            (["../apps", "", ""], r#"the path "../apps" lies outside the source"#),
            (["apps", "../x", ""], r#"the path "../x" lies outside the source"#),
        ] {
            assert_eq!(copy(&mut Tree::default(), &source, operation, Strategy::Overwrite), expected, "{operation:?}");
        }
        let clash = copy(&mut tree_of(&[("x", "")]), &source, ["apps", "x", ""], Strategy::Overwrite);
        assert_eq!(clash, r#""x" would be both a file and a folder"#);
    }

    #[test]
    fn a_later_file_replaces_an_earlier_one_or_is_merged_into_it() {
        let (earlier, later) = ("a: {b: 1, c: [1]}", "a: {c: [2]}\n---\nd: 3");
        for (strategy, expected) in [(Strategy::Overwrite, later), (Strategy::Merge, "a:\n  b: 1\n  c:\n  - 2\nd: 3\n")]
        {
            let mut tree = tree_of(&[("values.yaml", earlier)]);
            copy(&mut tree, &tree_of(&[("more.yaml", later)]), ["more.yaml", "values.yaml", ""], strategy);
            assert_eq!(tree.read("values.yaml", 100).unwrap().unwrap(), expected.as_bytes());
        }
    }

    #[test]
    fn archives_are_extracted_from_any_depth() {
        let (mut source, mut archive) = (tree_of(&[("a/notes", "")]), Vec::new());
        tree_of(&[("chart/Chart.yaml", "")]).pack(&mut archive).unwrap();
        let content = Scratch::new(&std::env::temp_dir()).unwrap().copy(&archive[..]).unwrap();
        source.insert("a/b/c.tgz".into(), content, false);
        for (from, expected) in [
            ("a/b/c.tgz", "x/chart/Chart.yaml"),
            ("**/*", "x/chart/Chart.yaml"),
            ("a/notes", "only a .tar.gz or .tgz file can be extracted"),
        ] {
            assert_eq!(copy(&mut Tree::default(), &source, [from, "x/", ""], Strategy::Extract), expected);
        }
    }
}
