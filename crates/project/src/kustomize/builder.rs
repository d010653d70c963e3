//! Builds the folders of one project, and notes which files that took.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, io};

use opwright_kustomize::{FILE_NAMES, Files, Found, Location, Remote, Repository};
use opwright_source::RemoteBases;
use serde_json::json;

use super::{Disk, Failure, Options, origins};
use crate::bundle::{BASES_FOLDER, CSV};
use crate::files::{parse_yaml, read_text, within};
use crate::{Document, Json};

const BASE_ENDING: &str = ".clusterserviceversion.yaml";

pub(super) struct Builder<'a> {
    project: &'a Path,
    options: &'a Options,
    disk: Disk,
    remote: RemoteBases,
    /// Whether the last build asked for something remote that it may not have.
    was_refused: Cell<bool>,
    /// By their real paths. They hide the files on disk.
    stand_ins: RefCell<BTreeMap<String, String>>,
    /// Every path that was asked for and is no folder, whether or not it exists.
    pub asked: RefCell<BTreeSet<PathBuf>>,
    /// Real paths.
    pub read: RefCell<BTreeSet<PathBuf>>,
    pub warnings: RefCell<Vec<String>>,
}

impl<'a> Builder<'a> {
    pub fn new(project: &'a Path, options: &'a Options) -> Self {
        let (disk, was_refused, stand_ins, asked, read, warnings) = Default::default();
        let remote = RemoteBases::new(env::temp_dir(), None);
        Self { project, options, disk, remote, was_refused, stand_ins, asked, read, warnings }
    }

    /// The kustomization in a folder of the project, if there is one.
    pub fn kustomization(&self, folder: &str) -> Option<PathBuf> {
        let files = FILE_NAMES.map(|name| within(self.project, folder).join(name));
        self.asked.borrow_mut().extend(files.clone());
        files.into_iter().find(|file| file.is_file())
    }

    pub fn build(&self, folder: &str) -> Result<Vec<Document>, Failure> {
        let options = opwright_kustomize::Options {
            remote: Some(self),
            allows_outside_files: self.options.allows_outside_files,
            sorts: true,
            ..Default::default()
        };
        // Without the dot, a folder such as `github.com/a/b` would be taken for an address.
        let path = Path::new(".").join(self.project).join(folder);
        let output = opwright_kustomize::build(self, &path.to_string_lossy(), &options)
            .map_err(|error| Failure { error, needs_network: self.was_refused.take() })?;
        let mut warnings = self.warnings.borrow_mut();
        // A stand-in has other lines than its file, whose warnings an earlier build gave.
        for warning in output.warnings.iter().filter(|warning| !self.is_stand_in(&warning.location)) {
            if !warnings.contains(&warning.to_string()) {
                warnings.push(warning.to_string());
            }
        }
        let mut documents = origins::documents(output.objects, self.project, &self.read.borrow());
        documents.retain(|document| !self.is_blank_base(document));
        Ok(documents)
    }

    /// Builds as after `kustomize edit set namespace`, so that replacements and vars follow too.
    pub fn build_in(&self, folder: &str, namespace: &str) -> Result<Vec<Document>, Failure> {
        let edited = || {
            let file = self.kustomization(folder)?.canonicalize().ok()?;
            let mut settings = parse_yaml(&file, &read_text(&file).ok()?).ok().filter(Json::is_object)?;
            // Kustomize reads keys in any case.
            settings.as_object_mut()?.retain(|key, _| !key.eq_ignore_ascii_case("namespace"));
            settings["namespace"] = namespace.into();
            Some((file.to_str()?.to_owned(), opwright_yaml::from_json(&settings)))
        };
        let Some((file, text)) = edited() else {
            let file = within(self.project, folder).to_string_lossy().into();
            let location = Location { file, ..Location::default() };
            let error = opwright_kustomize::Error { location, message: "cannot set its namespace".into() };
            return Err(Failure { error, needs_network: false });
        };
        self.stand_ins.borrow_mut().insert(file, text);
        self.build(folder)
    }

    fn is_stand_in(&self, location: &Location) -> bool {
        let real = Path::new(&*location.file).canonicalize().unwrap_or_default();
        self.stand_ins.borrow().contains_key(&*real.to_string_lossy())
    }

    /// Whether it is a stand-in for a missing base, to which no patch has added anything.
    fn is_blank_base(&self, document: &Document) -> bool {
        document.kind() == CSV
            && !document.file.exists()
            && document.object["spec"] == json!({})
            && document.object["metadata"]["annotations"] == Json::Null
    }

    /// A new project's `config/manifests` names a base that Operator SDK writes only in the first `make bundle`.
    fn stand_in_for_base(&self, path: &str) -> Option<Found> {
        let name = Path::new(path).file_name()?.to_str()?.strip_suffix(BASE_ENDING)?;
        Path::new(path).parent().filter(|folder| folder.ends_with(BASES_FOLDER))?;
        let metadata = json!({"name": format!("{name}.v0.0.0"), "namespace": "placeholder"});
        let base =
            json!({"apiVersion": "operators.coreos.com/v1alpha1", "kind": CSV, "metadata": metadata, "spec": {}});
        self.stand_ins.borrow_mut().insert(path.to_owned(), opwright_yaml::from_json(&base));
        Some(Found::File(path.to_owned()))
    }

    fn remote(&self) -> Result<&RemoteBases, String> {
        self.was_refused.set(!self.options.fetches_remote_bases);
        let allowed = self.options.fetches_remote_bases.then_some(&self.remote);
        allowed.ok_or_else(|| "this is remote, and remote bases are switched off".to_owned())
    }
}

impl Files for Builder<'_> {
    fn find(&self, path: &str) -> io::Result<Option<Found>> {
        let found = self.disk.find(path);
        if !matches!(found, Ok(Some(Found::Folder(_)))) {
            self.asked.borrow_mut().insert(path.into());
        }
        Ok(found?.or_else(|| self.stand_in_for_base(path)))
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        self.read.borrow_mut().insert(path.into());
        self.stand_ins.borrow().get(path).map_or_else(|| self.disk.read(path, limit), |text| Ok(text.clone().into()))
    }
}

impl Remote for Builder<'_> {
    fn download(&self, url: &str, limit: usize) -> Result<Vec<u8>, String> {
        self.remote()?.download(url, limit)
    }

    fn check_out(&self, repository: &Repository) -> Result<Rc<dyn Files>, String> {
        self.remote()?.check_out(repository)
    }
}
