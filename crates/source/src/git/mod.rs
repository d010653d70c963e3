//! Reads one commit of a Git repository, over HTTP or SSH.
//!
//! The protocol and the pack reader are our own, because a tenant chooses the server. Every byte that it sends must
//! count against a limit and a deadline, and no path from it may reach the file system. Git and its libraries clone
//! into a repository on disk instead. The image has no `git` to run, and gix's pack reader alone would add 28 crates.

mod checkout;
mod github_app;
mod known_hosts;
mod pack;
mod packets;
mod protocol;
mod smart_http;
mod ssh;
mod submodules;

use std::collections::BTreeSet;
use std::path::Path;

use reqwest::Url;

use crate::digest::is_hex;
use crate::http::shown;
use crate::versions::Range;
use crate::{Access, Error, Fault, Tree, parse_url};
pub use github_app::{AppToken, GitHubApp, Installation};
use pack::Objects;
use packets::Packets;
use protocol::{Connection, Ref};

const SCHEMES: [&str; 3] = ["https", "http", "ssh"];
const TAGS: &str = "refs/tags/";

/// Which commit is meant.
pub enum Selector {
    Branch(String),
    Tag(String),
    /// The highest tag in a range of versions.
    Range(String),
    /// Such as `refs/pull/1/head`.
    Name(String),
    /// The label is for the revision. Nothing checks that it leads to the commit.
    Commit {
        id: String,
        label: String,
    },
}

#[derive(Clone, serde::Serialize)]
pub struct Commit {
    pub id: String,
    /// The branch, tag or full name that led to it, if any did.
    label: String,
    /// What the server is asked for, which for an annotated tag is the tag.
    wanted: String,
}

impl Commit {
    fn pinned(id: &str, label: &str) -> Self {
        Self { id: id.to_owned(), label: label.to_owned(), wanted: id.to_owned() }
    }

    /// As Flux writes it.
    pub fn revision(&self) -> String {
        format!("{}@sha1:{}", self.label, self.id).trim_start_matches('@').to_owned()
    }
}

pub struct Repository {
    url: Url,
    access: Access,
    connection: Option<Connection>,
}

impl Repository {
    pub fn new(url: &str, access: &Access) -> Result<Self, Error> {
        Ok(Self { url: parse_url(url, &SCHEMES)?, access: access.clone(), connection: None })
    }

    fn connection(&mut self) -> Result<&mut Connection, Error> {
        let connection = self.connection.take().map_or_else(|| Connection::open(&self.url, &self.access), Ok)?;
        Ok(self.connection.insert(connection))
    }

    /// Asks the server, unless the selector is a commit. A range gives several if their versions are equal, and then
    /// the [newest](Self::newest) is meant.
    pub fn resolve(&mut self, selector: &Selector) -> Result<Vec<Commit>, Error> {
        let resolved = match selector {
            Selector::Branch(branch) => self.named(&format!("refs/heads/{branch}"), branch),
            Selector::Tag(tag) => self.named(&format!("{TAGS}{tag}"), tag),
            Selector::Name(name) => self.named(name, name),
            Selector::Range(range) => self.highest(range),
            Selector::Commit { id, label } => match id.to_ascii_lowercase() {
                id if is_hex(&id, 40) => Ok(vec![Commit::pinned(&id, label)]),
                _ => Err(Fault::Reference.because("a commit must be given with all 40 digits")),
            },
        };
        resolved.map_err(|error| error.about(shown(&self.url)))
    }

    fn named(&mut self, name: &str, label: &str) -> Result<Vec<Commit>, Error> {
        // Flux takes Git's spelling for the commit behind a tag as well.
        let name = name.trim_end_matches("^{}");
        let found = self.connection()?.refs(name)?.into_iter().find(|found| found.name == name);
        let found = found.ok_or_else(|| Fault::Reference.because(format_args!("there is no {name}")))?;
        Ok(vec![commit_at(&found, label)])
    }

    fn highest(&mut self, text: &str) -> Result<Vec<Commit>, Error> {
        let (range, tags) = (Range::parse(text)?, self.connection()?.refs(TAGS)?);
        let named = tags.iter().filter_map(|tag| Some((tag.name.strip_prefix(TAGS)?, tag)));
        let versions =
            Vec::from_iter(named.filter_map(|(name, tag)| Some((range.admit_tag(name)?, commit_at(tag, name)))));
        let best = versions.iter().map(|(version, _)| version).max().cloned();
        let best = best.ok_or_else(|| Fault::Reference.because(format_args!("no tag is in the range {text:?}")))?;
        Ok(versions.into_iter().filter(|(version, _)| *version == best).map(|(_, commit)| commit).collect())
    }

    /// The one that was committed last, and of equals the last by name. Where they differ, they are downloaded.
    pub fn newest(&mut self, commits: &[Commit], scratch: &Path) -> Result<Commit, Error> {
        let mut newest = || {
            let mut objects = None;
            if commits.iter().any(|commit| commit.id != commits[0].id) {
                let wanted = BTreeSet::from_iter(commits.iter().map(|commit| commit.wanted.clone()));
                objects = Some(self.connection()?.fetch(&Vec::from_iter(wanted), true, scratch)?);
                // A server answers one fetch.
                self.connection = None;
            }
            let time_of =
                |commit: &Commit| objects.as_ref().map(|it| checkout::commit_time(it, &commit.id)).transpose();
            let times = commits.iter().map(time_of).collect::<Result<Vec<_>, _>>()?;
            let newest = times.into_iter().zip(commits).max_by_key(|(time, commit)| (*time, &commit.label));
            newest.map(|(_, commit)| commit.clone()).ok_or_else(|| Fault::Reference.because("there is no commit"))
        };
        newest().map_err(|error: Error| error.about(shown(&self.url)))
    }

    /// `scratch` is a folder for temporary files.
    pub fn check_out(mut self, commit: &Commit, with_submodules: bool, scratch: &Path) -> Result<Tree, Error> {
        let mut tree = Tree::default();
        let mut due = self.add_files(commit, "", &mut tree, scratch)?;
        let mut count = 0;
        while let Some(submodule) = due.pop().filter(|_| with_submodules) {
            count += 1;
            let added = submodule.repository(&self, count).and_then(|mut repository| {
                repository.add_files(
                    &Commit::pinned(&submodule.commit, ""),
                    &format!("{}/", submodule.path),
                    &mut tree,
                    scratch,
                )
            });
            due.extend(added.map_err(|error| error.about(format_args!("the submodule {}", submodule.path)))?);
        }
        Ok(tree)
    }

    fn add_files(
        &mut self,
        commit: &Commit,
        folder: &str,
        tree: &mut Tree,
        scratch: &Path,
    ) -> Result<Vec<submodules::Submodule>, Error> {
        let links =
            self.objects(commit, scratch).and_then(|objects| checkout::add_commit(&objects, &commit.id, folder, tree));
        self.connection = None;
        let links = links.map_err(|error| error.about(shown(&self.url)))?;
        submodules::describe(links, &self.url, folder, tree)
    }

    fn objects(&mut self, commit: &Commit, scratch: &Path) -> Result<Objects, Error> {
        let connection = self.connection()?;
        let may_refuse = !connection.offers(&commit.wanted);
        match connection.fetch(std::slice::from_ref(&commit.wanted), true, scratch) {
            Err(error) if may_refuse && error.fault != Fault::Content && error.retry_after.is_none() => {
                self.access.time_left().map_err(|_| error)?
            }
            outcome => return outcome,
        };
        // Not every server hands out a commit that no name points at. Then it takes the whole history.
        self.connection = None;
        let connection = self.connection()?;
        let mut tips: Vec<_> =
            [connection.refs("refs/heads/")?, connection.refs(TAGS)?].concat().into_iter().map(|tip| tip.id).collect();
        tips.sort();
        tips.dedup();
        if tips.is_empty() {
            return Err(Fault::Reference.because("the repository is empty"));
        }
        connection.fetch(&tips, false, scratch)
    }
}

/// The files of a commit, from a server's answer to a fetch. It lets the fuzzer read packs without a server.
#[doc(hidden)]
pub fn check_out_answer(answer: &[u8], commit: &str, scratch: &Path) -> Result<Tree, Error> {
    let objects = Objects::read(&mut Packets::new(Box::new(answer), &Access::default()), scratch)?;
    let mut tree = Tree::default();
    checkout::add_commit(&objects, commit, "", &mut tree)?;
    Ok(tree)
}

fn commit_at(found: &Ref, label: &str) -> Commit {
    Commit { id: found.peeled.as_ref().unwrap_or(&found.id).clone(), label: label.to_owned(), wanted: found.id.clone() }
}

fn damaged(what: &str) -> Error {
    Fault::Content.because(format_args!("the server sent a damaged {what}"))
}
