//! From a source's files to a Kustomization's objects: Kustomize, then decryption, then variables. No I/O.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Read;

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::read::DeflateEncoder;
use opwright_kustomize::{AMENDMENT, Built, Decrypt, FILE_NAMES, Files, Found, Options, Overlay, Remote};
use opwright_manifest::{ObjectId, Secrets, text};
use opwright_source::{Tree, clean_path, digest_of};
use serde_json::Value as Json;

use super::decrypt::Decryptor;
use super::inputs::Inputs;
use super::spec::Spec;
use super::{ARTIFACT_FAILED, BUILD_FAILED, Halt, generate};
use crate::Settings;
use crate::variables::{self, Cause, substitute};

/// All objects together, once their variables are filled in.
const MOST_BYTES: usize = 128 << 20;

/// What a build is made from.
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    pub tree: &'a Tree,
    pub spec: &'a Spec,
    pub inputs: &'a Inputs,
    pub remote: Option<&'a dyn Remote>,
    /// A variable without a value or a default is an error.
    pub is_strict: bool,
    /// Placeholders stand for what no key opens.
    pub allows_placeholders: bool,
}

/// It stays in memory, so that a repair needs neither a build nor the server of a remote base.
pub struct Build {
    /// The objects, as compressed JSON.
    packed: Box<[u8]>,
    /// Of their YAML, as in Flux's history.
    pub digest: String,
    pub namespaces: BTreeSet<String>,
    pub secrets: Secrets,
    pub notice: Option<String>,
    /// They stand for some encrypted values.
    pub has_placeholders: bool,
}

impl Build {
    pub fn objects(&self) -> Result<Vec<Json>, String> {
        let mut json = Vec::new();
        DeflateDecoder::new(&self.packed[..]).read_to_end(&mut json).map_err(|error| error.to_string())?;
        serde_json::from_slice(&json).map_err(|error| error.to_string())
    }
}

impl<'a> Builder<'a> {
    pub fn new(
        tree: &'a Tree,
        spec: &'a Spec,
        inputs: &'a Inputs,
        settings: &Settings,
        remote: &'a dyn Remote,
    ) -> Self {
        Self {
            tree,
            spec,
            inputs,
            remote: (!settings.no_remote_bases).then_some(remote),
            is_strict: settings.feature_gates.strict_post_build_substitutions,
            allows_placeholders: settings.working_tree.is_some(),
        }
    }

    pub fn build(self) -> Result<Build, Halt> {
        let folder = self.folder().map_err(|cause| Halt::Fail(ARTIFACT_FAILED, cause))?;
        let decryptor = self
            .spec
            .decryption
            .as_ref()
            .map(|_| Decryptor::new(self.tree, &self.inputs.keys, self.allows_placeholders));
        let decryptor = decryptor.transpose().map_err(|cause| Halt::Fail(BUILD_FAILED, cause))?;
        let built = self.objects(&folder, decryptor.as_ref());
        let mut secrets = self.inputs.secrets.clone();
        decryptor.iter().for_each(|decryptor| secrets.extend(&decryptor.secrets()));
        let build = built.and_then(|(objects, notice)| pack(objects, secrets.clone(), notice));
        let has_placeholders = decryptor.as_ref().is_some_and(|decryptor| !decryptor.unopened().is_empty());
        let build = build.map(|build| Build { has_placeholders, ..build });
        build.map_err(|cause| match decryptor.is_some_and(|decryptor| decryptor.needs_key_service()) {
            true => Halt::Stall("Unsupported", secrets.mask(&cause)),
            false => Halt::Fail(BUILD_FAILED, secrets.mask(&cause)),
        })
    }

    fn folder(self) -> Result<String, String> {
        let path = &self.spec.path;
        let folder = clean_path(path).ok_or_else(|| format!("spec.path: {path} leaves the source"))?;
        match self.tree.find(&folder).map_err(|error| error.to_string())? {
            Some(Found::Folder(_)) => Ok(folder),
            Some(Found::File(_)) => Err(format!("spec.path: {path} is a file, not a folder")),
            None => Err(format!("kustomization path not found: the source has no folder {path}")),
        }
    }

    fn objects(self, folder: &str, decryptor: Option<&Decryptor<'_>>) -> Result<(Vec<Built>, Option<String>), String> {
        let mut files = Overlay::over(self.tree);
        if let Some(generated) = generate::kustomization(self.tree, folder) {
            files.insert(&format!("{folder}/{}", FILE_NAMES[0]), generated.to_string());
        }
        let options = Options {
            remote: self.remote,
            allows_outside_files: true,
            amendment: Some(&generate::amendment(self.spec, self.tree, folder)?),
            decrypt: decryptor.map(|decryptor| decryptor as &dyn Decrypt),
            ..Options::default()
        };
        let output = opwright_kustomize::build(&files, &format!("./{folder}"), &options);
        let mut output = output.map_err(|error| match &*error.location.file {
            AMENDMENT => format!("kustomize build failed: spec.{}: {}", error.location.field, error.message),
            _ => format!("kustomize build failed: {error}"),
        })?;
        let (mut room, mut unfilled) = (MOST_BYTES, BTreeSet::new());
        for built in &mut output.objects {
            let about = format!("{}: {}", built.location, ObjectId::of(&built.object));
            let decrypted = decryptor.map_or(Ok(()), |decryptor| decryptor.open(built));
            decrypted.map_err(|cause| format!("decryption failed for {about}: {cause}"))?;
            self.fill_in(built, &mut room, &mut unfilled)
                .map_err(|cause| format!("post build failed for {about}: {cause}"))?;
        }
        let naming = |what: &str, names: BTreeSet<String>| {
            (!names.is_empty()).then(|| format!("{what}: {}", Vec::from_iter(names).join(", ")))
        };
        let notices = [
            output.tolerated.map(|fault| format!("{fault}; this is passed over")),
            decryptor.and_then(|it| naming("placeholders stand for what is not decrypted", it.unopened())),
            naming("these variables are not filled in", unfilled),
        ];
        Ok((output.objects, notices.into_iter().flatten().reduce(|all, next| format!("{all}\n{next}"))))
    }

    /// Variables are put into the object's YAML, so that one can stand for a number.
    fn fill_in(self, built: &mut Built, room: &mut usize, unfilled: &mut BTreeSet<String>) -> Result<(), String> {
        let (Some(post_build), variables) = (&self.spec.post_build, &self.inputs.variables) else { return Ok(()) };
        let is_exempt =
            |section| built.object["metadata"][section]["kustomize.toolkit.fluxcd.io/substitute"] == "disabled";
        if (variables.is_empty() && !self.inputs.is_partial && post_build.substitute_strategy != "Always")
            || is_exempt("labels")
            || is_exempt("annotations")
        {
            return Ok(());
        }
        let yaml = built.to_yaml().map_err(|error| error.message)?;
        if yaml.contains('$') {
            let yaml = self.substitute(&yaml, unfilled).map_err(|error| error.to_string())?;
            let over = || format!("the objects exceed the size limit of {} MiB", MOST_BYTES >> 20);
            *room = room.checked_sub(yaml.len()).ok_or_else(over)?;
            let unreadable =
                |error: opwright_yaml::Error| format!("with its variables it is no YAML: {}", error.cause());
            built.object = opwright_yaml::to_json(&yaml).map_err(unreadable)?;
        }
        Ok(())
    }

    /// Where some variables are not known, each that has no default stands for itself.
    fn substitute(self, yaml: &str, unfilled: &mut BTreeSet<String>) -> Result<String, variables::Error> {
        let (mut variables, is_partial) = (Cow::Borrowed(&self.inputs.variables), self.inputs.is_partial);
        loop {
            match substitute(yaml, &variables, self.is_strict || is_partial) {
                Err(variables::Error { cause: Cause::NotSet(name), .. })
                    if is_partial && !variables.contains_key(&name) =>
                {
                    variables.to_mut().insert(name.clone(), format!("${{{name}}}"));
                    unfilled.insert(name);
                }
                outcome => return outcome,
            }
        }
    }
}

fn pack(objects: Vec<Built>, mut secrets: Secrets, notice: Option<String>) -> Result<Build, String> {
    let documents = objects.iter().map(|built| built.to_yaml().map_err(|error| error.to_string()));
    let digest = digest_of(documents.collect::<Result<Vec<_>, _>>()?.join("---\n").as_bytes());
    let objects: Vec<Json> = objects.into_iter().map(|built| built.object).collect();
    objects.iter().for_each(|object| secrets.add_object(object));
    let namespaces = objects.iter().map(|object| text(&object["metadata"]["namespace"]));
    let namespaces = namespaces.filter(|namespace| !namespace.is_empty()).map(str::to_owned).collect();
    let (json, mut packed) = (serde_json::to_vec(&objects).map_err(|error| error.to_string())?, Vec::new());
    DeflateEncoder::new(&json[..], Compression::fast()).read_to_end(&mut packed).map_err(|error| error.to_string())?;
    Ok(Build { packed: packed.into(), digest, namespaces, secrets, notice, has_placeholders: false })
}
