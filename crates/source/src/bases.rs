//! Serves a Kustomize build: a tree as its files, and its remote files and bases.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::rc::Rc;

use opwright_kustomize::{Files, Found, Remote, Repository};

use crate::digest::is_hex;
use crate::git::{self, Selector};
use crate::http::{Http, shown};
use crate::{Access, Error, Fault, Tree, clean_path, parse_url};

/// SSH would need a key, and a base's address cannot give one.
const SCHEMES: [&str; 2] = ["https", "http"];

impl Files for Tree {
    fn find(&self, path: &str) -> io::Result<Option<Found>> {
        let path = clean_path(path).ok_or_else(|| io::Error::other("it leaves the source"))?;
        let real = format!("/{path}");
        Ok(if self.has_file(&path) {
            Some(Found::File(real))
        } else {
            self.has_folder(&path).then_some(Found::Folder(real))
        })
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        Tree::read(self, path, limit as u64)?.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

/// Fetches for one build, and each commit only once. A login can only be part of an address.
pub struct RemoteBases {
    access: Access,
    scratch: PathBuf,
    checkouts: RefCell<HashMap<Repository, Rc<Tree>>>,
}

impl RemoteBases {
    /// `scratch` is a folder for temporary files.
    pub fn new(scratch: PathBuf, deadline: Option<std::time::Instant>) -> Self {
        Self { access: Access { deadline, ..Access::default() }, scratch, checkouts: RefCell::default() }
    }

    fn fetch(&self, wanted: &Repository) -> Result<Tree, Error> {
        if !wanted.url.split_once("://").is_some_and(|(scheme, _)| SCHEMES.contains(&scheme)) {
            return Err(Fault::Address.because("a remote base must be served over HTTPS or HTTP"));
        }
        let mut repository = git::Repository::new(&wanted.url, &self.access)?;
        let candidates = match wanted.reference.as_str() {
            "" | "HEAD" => repository.resolve(&Selector::Name("HEAD".into())),
            id if is_hex(id, 40) => repository.resolve(&Selector::Commit { id: id.into(), label: String::new() }),
            name if name.starts_with("refs/") => repository.resolve(&Selector::Name(name.into())),
            // As in Git, a tag goes before a branch of the same name.
            name => match repository.resolve(&Selector::Tag(name.into())) {
                Err(error) if error.fault == Fault::Reference => repository.resolve(&Selector::Branch(name.into())),
                outcome => outcome,
            },
        };
        let commit = repository.newest(&candidates?, &self.scratch)?;
        repository.check_out(&commit, wanted.with_submodules, &self.scratch)
    }
}

impl Remote for RemoteBases {
    fn download(&self, url: &str, limit: usize) -> Result<Vec<u8>, String> {
        let url = parse_url(url, &SCHEMES).map_err(|error| error.to_string())?;
        let mut body = Vec::new();
        let answer = Http::new(&url, &self.access).get(&url);
        let read = answer.and_then(|answer| Ok(answer.take(limit as u64 + 1).read_to_end(&mut body)?));
        read.map(|_| body).map_err(|error| error.about(shown(&url)).to_string())
    }

    fn check_out(&self, repository: &Repository) -> Result<Rc<dyn Files>, String> {
        if let Some(tree) = self.checkouts.borrow().get(repository) {
            return Ok(tree.clone());
        }
        let tree = Rc::new(self.fetch(repository).map_err(|error| error.to_string())?);
        self.checkouts.borrow_mut().insert(repository.clone(), tree.clone());
        Ok(tree)
    }
}
