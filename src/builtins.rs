//! The operators that are part of the program: one for each folder of `operators/`.

use std::path::Path;

use anyhow::Result;
use opwright_engine::FrontEnd;
use opwright_flux::Flux;
use opwright_manifest::closest;
use opwright_project::{Embedded, Project};

use crate::commands::run::FluxArgs;
use crate::platform::PlatformArgs;

const FOLDERS: &[Embedded] = include!(concat!(env!("OUT_DIR"), "/operators.rs"));

/// The built-ins that are written in Rust, by the name of their folder. That needs no `watches.yaml`: it holds their
/// CRDs in `config/crd/bases`, and their rights in `config/rbac/extra_role.yaml`.
const FRONT_ENDS: &[(&str, NewFrontEnd)] =
    &[("cluster-version", |_, platform| platform.front_end()), ("flux", |flux, _| Box::new(Flux(flux.settings())))];

type NewFrontEnd = fn(&FluxArgs, &PlatformArgs) -> Box<dyn FrontEnd>;

#[derive(clap::Args, Clone)]
pub struct BuiltinArgs {
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = find)]
    #[arg(help = format!("Built-in operators: {}", names()))]
    builtin: Vec<Embedded>,
}

impl BuiltinArgs {
    pub fn is_empty(&self) -> bool {
        self.builtin.is_empty()
    }

    /// Each once, in the order of their names.
    pub fn chosen(&self) -> Vec<Embedded> {
        FOLDERS.iter().copied().filter(|folder| self.has(folder.name)).collect()
    }

    pub fn front_ends(&self, flux: &FluxArgs, platform: &PlatformArgs) -> Vec<Box<dyn FrontEnd>> {
        FRONT_ENDS.iter().filter(|(name, _)| self.has(name)).map(|(_, new)| new(flux, platform)).collect()
    }

    /// Beside built-ins, a project on disk takes part only if it is named.
    pub fn own_folder<'a>(&self, folder: Option<&'a Path>, watches_file: Option<&Path>) -> Option<&'a Path> {
        folder.or((self.is_empty() || watches_file.is_some()).then_some(Path::new(".")))
    }

    /// The built-ins, joined to a project on disk if there is one.
    pub fn project(&self, own: Option<Project>) -> Result<Project> {
        Ok(Project::with_builtins(own, &self.chosen())?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.builtin.iter().any(|chosen| chosen.name == name)
    }
}

/// The built-in that serves a Flux repository.
pub fn flux() -> Result<Embedded> {
    find("flux").map_err(anyhow::Error::msg)
}

fn names() -> String {
    FOLDERS.iter().map(|folder| folder.name).collect::<Vec<_>>().join(", ")
}

fn find(name: &str) -> Result<Embedded, String> {
    let name = name.trim();
    FOLDERS.iter().copied().find(|folder| folder.name == name).ok_or_else(|| {
        let all = || FOLDERS.iter().map(|folder| folder.name);
        match closest(name, all()).or_else(|| all().find(|known| !name.is_empty() && known.contains(name))) {
            Some(meant) => format!("there is no such built-in; did you mean `{meant}`?"),
            None => format!("the built-ins are {}", names()),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_loads_without_a_warning_and_serves_something() {
        for folder in FOLDERS {
            let project = Project::with_builtins(None, &[*folder]).unwrap();
            project.check_crds().unwrap();
            assert!(project.warnings.is_empty(), "{}", project.warnings[0]);
            assert!(!project.watches.is_empty() || FRONT_ENDS.iter().any(|(name, _)| *name == folder.name));
        }
        assert!(FRONT_ENDS.iter().all(|(name, _)| find(name).is_ok()));
    }
}
