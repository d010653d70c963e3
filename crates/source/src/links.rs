//! The symbolic links of a source. As in Flux, no archive holds them, but a chart that is packaged follows them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::limits::too_large;
use crate::tree::{below, within};
use crate::{Error, clean_path};

/// They stay in memory for as long as their artifact does.
const MOST_BYTES: usize = 1 << 20;
/// Linux's limit.
const MOST_HOPS: usize = 40;

/// Each link's path, and its target from the root. A target outside the source is none.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Links {
    targets: BTreeMap<String, Option<String>>,
    #[serde(skip)]
    bytes: usize,
}

impl PartialEq for Links {
    fn eq(&self, other: &Self) -> bool {
        self.targets == other.targets
    }
}

impl Links {
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.targets.keys().map(String::as_str)
    }

    /// `target` is as the link gives it.
    pub(crate) fn add(&mut self, path: String, target: &str) -> Result<(), Error> {
        let target = clean_path(&format!("{path}/../{target}")).filter(|_| !target.starts_with('/'));
        self.insert(path, target)
    }

    fn insert(&mut self, path: String, target: Option<String>) -> Result<(), Error> {
        self.bytes += path.len() + target.as_ref().map_or(0, String::len);
        if self.bytes > MOST_BYTES {
            return Err(too_large("the paths and targets of symbolic links", MOST_BYTES as u64));
        }
        self.targets.insert(path, target);
        Ok(())
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.targets.retain(|path, _| keep(path));
    }

    /// Takes the links of another tree's folder `from` into `to`. What lay outside that folder does not come along.
    pub(crate) fn graft(&mut self, other: &Self, from: &str, to: &str) -> Result<(), Error> {
        let moved = |path: &str| clean_path(&format!("{to}/{}", within(from, path)?));
        for (path, target) in &other.targets {
            if let Some(path) = moved(path).filter(|path| !path.is_empty()) {
                self.insert(path, target.as_deref().and_then(moved))?;
            }
        }
        Ok(())
    }

    /// Those in a folder, each with its path from there.
    pub(crate) fn below<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        below(&self.targets, folder).map(|(path, relative, _)| (path, relative))
    }

    /// The path that a clean one stands for; none if it leaves the source or goes round in a circle.
    pub(crate) fn resolve(&self, path: &str) -> Option<String> {
        let mut path = path.to_owned();
        for _ in 0..=MOST_HOPS {
            let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
            let Some((target, end)) = ends.find_map(|end| Some((self.targets.get(&path[..end])?, end))) else {
                return Some(path);
            };
            path = clean_path(&format!("{}{}", target.as_ref()?, &path[end..]))?;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn links_of(links: &[(&str, &str)]) -> Links {
        let mut all = Links::default();
        links.iter().for_each(|(path, target)| all.add(path.to_string(), target).unwrap());
        all
    }

    #[test]
    fn a_path_is_followed_through_every_link_but_never_out_of_the_source() {
        let links = links_of(&[("a/l", "../b"), ("b", "c/d"), ("up", "../x"), ("root", "/etc"), ("ring", "ring/x")]);
        assert_eq!(links.resolve("a/l/f").as_deref(), Some("c/d/f"));
        assert_eq!(links.resolve("a/long").as_deref(), Some("a/long"));
        assert_eq!(["up", "root/passwd", "ring"].map(|path| links.resolve(path)), [None, None, None]);
    }

    #[test]
    fn a_grafted_link_cannot_point_into_its_new_tree() {
        let mut links = Links::default();
        links.graft(&links_of(&[("a/near", "f"), ("a/far", "../f"), ("b", "a")]), "a", "x/y").unwrap();
        assert_eq!(Vec::from_iter(links.paths()), ["x/y/far", "x/y/near"]);
        assert_eq!([links.resolve("x/y/near"), links.resolve("x/y/far")], [Some("x/y/f".into()), None]);
    }
}
