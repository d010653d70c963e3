//! Collects a chart's files from a tree.

use std::collections::BTreeSet;

use opwright_chart::limits::{MAX_CHART_BYTES, MAX_FILE_BYTES};
use opwright_chart::{Files, HelmIgnore};

use super::{Tree, below, inside, within};
use crate::limits::{MAX_FILES, MAX_RECORD_BYTES, too_large};
use crate::{Error, Fault};

impl Tree {
    /// The files of a chart's folder that its `.helmignore` leaves, or those of a chart's archive. As in Helm, links are
    /// followed. Those that lead to nothing in the tree, or in a circle, are added to `broken_links`.
    pub fn chart(&self, path: &str, broken_links: &mut BTreeSet<String>) -> Result<Files, Error> {
        let missing = || Fault::Reference.because(format_args!("the source has no chart at {path:?}"));
        let folder = self.links.resolve(&inside(path)?).ok_or_else(missing)?;
        if let Some(archive) = self.files.get(&folder) {
            return Ok(opwright_chart::read_archive(path, archive.content.clone())?);
        }
        self.entry(&format!("{folder}/Chart.yaml"))?.ok_or_else(missing)?;
        let rules_path = format!("{folder}/.helmignore");
        let rules = self.read(&rules_path, MAX_RECORD_BYTES)?.unwrap_or_default();
        let rules = HelmIgnore::parse(&rules_path, &String::from_utf8_lossy(&rules))?;

        let (mut files, mut budget) = (Files::new(), Budget::default());
        // Each is a place in the tree, its name in the chart, and the links that led there.
        let mut due = vec![(folder, String::new(), Vec::new())];
        while let Some((place, prefix, followed)) = due.pop() {
            let name_of = |relative: &str| format!("{prefix}/{relative}").trim_matches('/').to_owned();
            for (path, relative, entry) in below(&self.files, &place) {
                let name = name_of(relative);
                budget.spend(name.len() as u64)?;
                if rules.leaves(&name) {
                    budget.bytes += entry.content.length;
                    budget.check()?;
                    files.extend(self.read(path, MAX_FILE_BYTES as u64)?.map(|content| (name, content)));
                }
            }
            for (link, relative) in self.links.below(&place) {
                let (name, way) = (name_of(relative), [&followed[..], &[link.to_owned()]].concat());
                budget.spend(way.iter().chain([&name]).map(|path| path.len() as u64).sum())?;
                let is_sound = |target: &String| {
                    below(&self.files, target).next().is_some() && way.iter().all(|link| within(target, link).is_none())
                };
                match self.links.resolve(link).filter(is_sound) {
                    _ if !rules.leaves(&name) => {}
                    Some(target) => due.push((target, name, way)),
                    None => drop(broken_links.insert(link.to_owned())),
                }
            }
        }
        files.sort();
        Ok(files)
    }
}

/// Links can multiply what a small tree holds.
#[derive(Default)]
struct Budget {
    entries: usize,
    bytes: u64,
}

impl Budget {
    fn spend(&mut self, name_bytes: u64) -> Result<(), Error> {
        self.entries += 1;
        self.bytes += name_bytes;
        self.check()
    }

    fn check(&self) -> Result<(), Error> {
        if self.entries > MAX_FILES {
            return Err(
                Fault::Content.because(format_args!("over the limit of {MAX_FILES} files and links in a chart"))
            );
        }
        if self.bytes > MAX_CHART_BYTES as u64 { Err(too_large("a chart", MAX_CHART_BYTES as u64)) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use crate::tree::tests::tree_of;

    #[test]
    fn links_that_multiply_end_at_a_limit() {
        let folders = Vec::from_iter((0..30).map(|level| format!("d{level}/file")));
        let files = folders.iter().map(|path| (path.as_str(), "")).chain([("d0/Chart.yaml", "")]);
        let mut tree = tree_of(&Vec::from_iter(files));
        for (level, name) in (0..29).flat_map(|level| [(level, "a"), (level, "b")]) {
            tree.links.add(format!("d{level}/{name}"), &format!("../d{}", level + 1)).unwrap();
        }
        let error = tree.chart("d0", &mut Default::default()).unwrap_err();
        assert!(error.to_string().starts_with("over the"), "{error}");
    }
}
