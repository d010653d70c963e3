//! Projects that are part of the program, and so are read from memory.

use std::fs;
use std::path::{Path, PathBuf};

use opwright_watches::{self as watches, Files, Watch, Watches};
use tempfile::TempDir;

use crate::project::{EXTRA_ROLE_FILE, WATCHES_FILE, is_of, tidy_name};
use crate::{Document, Error, Project, documents};

#[derive(Clone, Copy)]
pub struct Embedded {
    pub name: &'static str,
    pub files: &'static Files<'static>,
}

impl Embedded {
    /// Stands in messages for the folder that holds them.
    pub const FOLDER: &str = "<built-in>";

    /// The flag with which `run` serves them.
    pub fn flag(all: &[Self]) -> String {
        format!("--builtin={}", all.iter().map(|each| each.name).collect::<Vec<_>>().join(","))
    }

    pub fn has_watches(&self) -> bool {
        self.files.iter().any(|(path, _)| *path == WATCHES_FILE)
    }

    /// Adds its watches to those of a process, in which each kind can have one operator.
    pub fn add_watches(&self, to: &mut Vec<Watch>) -> Result<Vec<opwright_yaml::Diagnostic>, Error> {
        if !self.has_watches() {
            return Ok(Vec::new());
        }
        let (folder, variable) = (self.folder(), |name: &str| std::env::var(name).ok());
        let Watches { entries, warnings, .. } =
            watches::load_embedded(&folder.to_string_lossy(), self.files, &variable)?;
        let is_served = |new: &&Watch| to.iter().any(|old| (&old.group, &old.kind) == (&new.group, &new.kind));
        if let Some(watch) = entries.iter().find(is_served) {
            return Err(Error::ServedTwice { builtin: self.name, kind: watch.kind.clone() });
        }
        to.extend(entries);
        Ok(warnings)
    }

    pub fn crds(&self) -> Result<Vec<Document>, Error> {
        self.documents("config/crd/bases")
    }

    /// A folder with a subfolder for each, for what can only read files.
    pub fn unpack(all: &[Self]) -> Result<TempDir, Error> {
        let folder = tempfile::tempdir().map_err(Error::writing(&std::env::temp_dir()))?;
        for embedded in all {
            for (path, content) in embedded.files {
                let file = folder.path().join(embedded.name).join(path);
                let written =
                    fs::create_dir_all(file.parent().unwrap_or(&file)).and_then(|()| fs::write(&file, content));
                written.map_err(Error::writing(&file))?;
            }
        }
        Ok(folder)
    }

    fn folder(&self) -> PathBuf {
        Path::new(Self::FOLDER).join(self.name)
    }

    fn documents(&self, place: &str) -> Result<Vec<Document>, Error> {
        let files = self.files.iter().filter(|(path, _)| Path::new(path).starts_with(place) && path.ends_with(".yaml"));
        let parsed =
            files.map(|(path, text)| documents::parse(&self.folder().join(path), &String::from_utf8_lossy(text)));
        Ok(parsed.collect::<Result<Vec<_>, _>>()?.concat())
    }
}

impl Project {
    /// One operator that serves the built-ins, and a project on disk too if there is one.
    pub fn with_builtins(own: Option<Self>, builtins: &[Embedded]) -> Result<Self, Error> {
        // The bare names are those of the objects that the operators which these replace have installed.
        let name = builtins.iter().fold("opwright".to_owned(), |name, each| format!("{name}-{}", each.name));
        let mut project =
            own.unwrap_or_else(|| Self { folder: Embedded::FOLDER.into(), name: tidy_name(&name), ..Self::default() });
        for builtin in builtins {
            project.warnings.extend(builtin.add_watches(&mut project.watches)?);
            project.crds.extend(builtin.crds()?);
            project.extra_roles.extend(builtin.documents(EXTRA_ROLE_FILE)?);
            for document in builtin.documents("config/samples")? {
                let is_sample = project.watches.iter().any(|watch| is_of(&document, watch));
                if is_sample { &mut project.samples } else { &mut project.beside_samples }.push(document);
            }
            project.builtins.push(*builtin);
        }
        Ok(project)
    }

    pub fn serves_flux(&self) -> bool {
        self.builtins.iter().any(|builtin| builtin.name == "flux")
    }

    pub fn is_on_disk(&self) -> bool {
        self.folder != Path::new(Embedded::FOLDER)
    }

    /// What `run` must be told beyond an image's entry point.
    pub fn builtin_flags(&self) -> Vec<String> {
        let builtins = (!self.builtins.is_empty()).then(|| Embedded::flag(&self.builtins));
        // The image may hold some project, which these rights were not made for.
        builtins.into_iter().chain((!self.is_on_disk()).then(|| "--watches-file=".to_owned())).collect()
    }
}
