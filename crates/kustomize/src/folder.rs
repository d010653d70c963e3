//! The folder of one kustomization, and what it may load.

use std::rc::Rc;
use std::sync::Arc;

use crate::Options;
use crate::amendment::read_amended;
use crate::context::Context;
use crate::documents::Source;
use crate::error::{At, Location, Result, Unlocated};
use crate::files::{Decrypt, Files, Found, Usage, append, is_within, join};
use crate::kustomization::{FILE_NAMES, Kustomization};
use crate::limits::{MAX_FILE_BYTES, MAX_NESTING};
use crate::origin::Origin;
use crate::remote::{Remote, RemoteBase, Repository, is_download, shown};
use crate::setting::Located;

pub struct Folder<'a> {
    pub context: &'a Context,
    remote: Option<&'a dyn Remote>,
    decrypt: Option<&'a dyn Decrypt>,
    local: &'a dyn Files,
    /// Set in a remote base, and in its own bases.
    checkout: Option<Rc<Checkout>>,
    /// The folder whose kustomization named this one.
    parent: Option<&'a Folder<'a>>,
    path: String,
    /// The path for messages, within the checkout if there is one.
    shown: String,
    allows_outside_files: bool,
    /// Set if the build records where objects come from.
    pub origin: Option<Origin>,
}

struct Checkout {
    repository: Repository,
    files: Rc<dyn Files>,
}

pub struct File {
    name: Arc<str>,
    pub content: Vec<u8>,
}

impl File {
    pub fn source(&self) -> Result<Source<'_>> {
        Source::file(&self.name, &self.content)
    }

    pub fn at_line(&self, line: usize) -> Location {
        Location::new(&self.name, line)
    }
}

impl<'a> Folder<'a> {
    pub fn top(files: &'a dyn Files, path: &str, options: &Options<'a>, context: &'a Context) -> Unlocated<Self> {
        let top = Self {
            context,
            remote: options.remote,
            decrypt: options.decrypt,
            local: files,
            checkout: None,
            parent: None,
            path: String::new(),
            shown: append("", path),
            allows_outside_files: options.allows_outside_files,
            origin: None,
        };
        match RemoteBase::parse(path) {
            Some(base) => top.check_out(base),
            None => Ok(Self { path: top.find_folder(path, "it")?, ..top }),
        }
    }

    /// The folder of a base or a component.
    pub fn enter(&'a self, path: &str) -> Unlocated<Self> {
        let origin = self.origin.as_ref().map(|origin| origin.append(path));
        let (checkout, shown) = (self.checkout.clone(), append(&self.shown, path));
        let inner = Self { checkout, parent: Some(self), path: String::new(), shown, origin, ..*self };
        let inner = match RemoteBase::parse(path) {
            Some(base) => inner.check_out(base)?,
            None if path.starts_with('/') => {
                return Err(format!("the path of a folder must be relative, and {path} is not"));
            }
            None => Self { path: self.find_folder(&self.resolve(path)?, &shown_path(path))?, ..inner },
        };
        let ancestors = || std::iter::successors(Some(self), |folder| folder.parent);
        if let Some(visited) = ancestors()
            .find(|visited| visited.repository() == inner.repository() && is_within(&visited.path, &inner.path))
        {
            let relation = if visited.path == inner.path { "is" } else { "contains" };
            return Err(format!(
                "this makes a cycle: {} {relation} {}, which is being built",
                shown_path(path),
                visited.name("")
            ));
        }
        if ancestors().count() >= MAX_NESTING {
            return Err(format!("bases nest deeper than the limit of {MAX_NESTING} levels"));
        }
        Ok(inner)
    }

    fn check_out(self, RemoteBase { repository, folder }: RemoteBase) -> Unlocated<Self> {
        let address = shown(&repository.url);
        let files = self.remote(&address)?.check_out(&repository)?;
        let inner =
            Self { checkout: Some(Rc::new(Checkout { repository, files })), allows_outside_files: false, ..self };
        let path = inner.find_folder(&format!("/{folder}"), &format!("{address}//{folder}"))?;
        Ok(Self { path, shown: folder, ..inner })
    }

    fn remote(&self, address: &str) -> Unlocated<&'a dyn Remote> {
        self.remote.ok_or_else(|| format!("{address} is remote, and remote bases are switched off"))
    }

    fn repository(&self) -> Option<&Repository> {
        self.checkout.as_ref().map(|checkout| &checkout.repository)
    }

    fn files(&self) -> &dyn Files {
        self.checkout.as_ref().map_or(self.local, |checkout| &*checkout.files)
    }

    fn resolve(&self, path: &str) -> Unlocated<String> {
        join(&self.path, path).ok_or_else(|| format!("{} leaves the source", shown_path(path)))
    }

    fn find(&self, path: &str, name: &str) -> Unlocated<Found> {
        let found = self.files().find(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        found.ok_or_else(|| format!("{name} does not exist"))
    }

    fn find_folder(&self, path: &str, name: &str) -> Unlocated<String> {
        match self.find(path, name)? {
            Found::Folder(real) => Ok(real),
            Found::File(_) => Err(format!("{name} is a file, not a folder")),
        }
    }

    fn name(&self, path: &str) -> String {
        let path = append(&self.shown, path);
        match self.repository() {
            Some(repository) => format!("{}//{path}", shown(&repository.url)),
            None => crate::id::or(&path, ".").to_owned(),
        }
    }

    pub fn base_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn look_up(&self, path: &str) -> Option<Found> {
        self.files().find(&self.resolve(path).ok()?).ok()?
    }

    pub fn has_file(&self, path: &str) -> bool {
        matches!(self.look_up(path), Some(Found::File(_)))
    }

    pub fn load(&self, path: &Located<String>) -> Result<File> {
        self.read(&path.value).at(&path.location)
    }

    pub fn read(&self, path: &str) -> Unlocated<File> {
        self.context.budget.count_file()?;
        let (name, content) = if is_download(path) {
            (shown(path), self.remote(&shown(path))?.download(path, MAX_FILE_BYTES)?)
        } else {
            (self.name(path), self.read_local(path)?)
        };
        if content.len() > MAX_FILE_BYTES {
            return Err(format!("{name} exceeds the size limit of {} MiB", MAX_FILE_BYTES >> 20));
        }
        self.context.budget.grow(content.len())?;
        Ok(File { name: name.into(), content })
    }

    /// `name` tells the file's format.
    pub fn decrypted(&self, file: File, usage: Usage, name: &str) -> Result<File> {
        let Some(decrypt) = self.decrypt else { return Ok(file) };
        let location = file.at_line(0);
        Ok(File { content: decrypt.decrypt(usage, name, file.content).at(&location)?, ..file })
    }

    fn read_local(&self, path: &str) -> Unlocated<Vec<u8>> {
        let name = shown_path(path);
        let Found::File(real) = self.find(&self.resolve(path)?, &name)? else {
            return Err(format!("{name} is a folder, not a file"));
        };
        if !self.allows_outside_files && !is_within(&real, &self.path) {
            return Err(format!("{name} lies outside the kustomization's folder, which the load restrictor forbids"));
        }
        self.files().read(&real, MAX_FILE_BYTES).map_err(|error| format!("cannot read {name}: {error}"))
    }

    /// The kustomization and the name of its file. `asked_at` is the setting that named the folder.
    pub fn kustomization(
        &self,
        asked_at: &Location,
        amendment: Option<&serde_json::Value>,
    ) -> Result<(Kustomization, &'static str)> {
        let name = match FILE_NAMES.into_iter().filter(|name| self.has_file(name)).collect::<Vec<_>>()[..] {
            [name] => name,
            [] => return Err(asked_at.error(format!("the folder {} has no {}", self.name(""), FILE_NAMES[0]))),
            [first, second, ..] => {
                return Err(asked_at.error(format!("the folder {} has both {first} and {second}", self.name(""))));
            }
        };
        let file = self.read(name).at(asked_at)?;
        let kustomization = match amendment {
            Some(amendment) => read_amended(&file.source()?, amendment, self.context)?,
            None => Kustomization::read(&file.source()?, self.context)?,
        };
        Ok((kustomization, name))
    }
}

/// Whether a setting that takes a path or YAML holds YAML. That may be secret, so it is never quoted.
pub fn is_inline(text: &str) -> bool {
    text.contains('\n') || text.contains(": ") || text.starts_with('{') || text.trim().is_empty()
}

fn shown_path(path: &str) -> String {
    if is_inline(path) { "the path".to_owned() } else { shown(path) }
}
