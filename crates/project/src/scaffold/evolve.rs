//! Changes a kind that the project has already: gives it a version, and has its CRD follow its chart.

use std::path::PathBuf;

use opwright_manifest::{items, listed};
use serde_json::json;

use super::field::KEEP_UNKNOWN;
use super::merge::Merge;
use super::rewrite::rewrite;
use super::{Api, Draft, Entry, crd};
use crate::files::{parse_yaml, read_text, within};
use crate::project::{WATCHES_FILE, written_crds, written_samples};
use crate::{Document, Error, Json};

const SCHEMA: &str = "/schema/openAPIV3Schema";
const BASES_FOLDER: &str = "config/crd/.generated";
const BASE_HEADING: &str = "# What `opwright create api` last generated, by which it tells your edits of the CRD. Commit it, and do not edit it.\n";

impl Draft<'_> {
    /// The kind's CRD as it is written, wherever the project keeps it.
    pub(super) fn find_crd(&self, api: &Api, entry: &Entry) -> Result<Option<Document>, Error> {
        let (crds, unreadable) = written_crds(self.folder);
        let defines_it = |crd: &Document| {
            crd.object["spec"]["group"] == api.full_group() && crd.object["spec"]["names"]["kind"] == *api.kind
        };
        match (crds.into_iter().find(defines_it), unreadable.into_iter().next()) {
            (Some(old), _) if old.api_version() != "apiextensions.k8s.io/v1" => {
                let error = old.error("apiVersion", "Kubernetes has not served this version since 1.22");
                Err(error.help("convert the CRD to apiextensions.k8s.io/v1").into())
            }
            (Some(crd), _) if items(&crd.object["spec"]["versions"]).iter().all(|it| !it["name"].is_string()) => {
                Err(crd.error("spec.versions", "expected a list of versions, each with a name").into())
            }
            // The file may be the CRD, with additions that must not be lost.
            (None, Some(error)) if entry.exists() => Err(error),
            (found, _) => Ok(found),
        }
    }

    /// Notes what was generated, as the base of the next merge.
    pub(super) fn keep_base(&mut self, generated: &Json, api: &Api) {
        let text = BASE_HEADING.to_owned() + &opwright_yaml::from_json(schema_in(generated));
        let file = self.base_file(api);
        self.changes.edit(file.clone(), text);
        self.made.paths.push(file);
    }

    fn base_file(&self, api: &Api) -> PathBuf {
        within(self.folder, format!("{BASES_FOLDER}/{}_{}.yaml", api.full_group(), api.plural()))
    }

    /// Gives the CRD the API's version, and with `force` the changes of the CRD that is `generated` from the chart.
    pub(super) fn update_crd(
        &mut self,
        written: &Document,
        api: &Api,
        entry: &Entry,
        generated: Option<&Json>,
    ) -> Result<(), Error> {
        let mut crd = written.object.clone();
        let is_new_version = entry.text("version") != api.version;
        if is_new_version {
            move_to_version(&mut crd, entry.text("version"), &api.version);
        }
        if let Some(generated) = generated {
            let (merged, merge) = self.merged(&crd, api, entry, generated)?;
            let advice = "--force brings it up to date, and keeps your additions";
            if self.force || merged == crd {
                self.tell_of(merge, written);
                self.keep_base(generated, api);
                crd = merged;
            } else if is_new_version {
                self.made.warnings.push(format!("{} is behind the chart: {advice}", written.file.display()));
            } else {
                let cause = format!("it is behind the chart, so nothing was written; {advice}");
                return Err(Error::unusable(&written.file, cause));
            }
        }
        if !crd::fits(&crd, 1) {
            let file = written.file.display();
            self.made.warnings.push(format!("{file} is too large for `kubectl apply` without --server-side"));
        }
        self.replace(written, &crd)
    }

    /// With nothing to convert them, all versions are names for the same fields, so all of them follow the chart.
    fn merged(&self, crd: &Json, api: &Api, entry: &Entry, generated: &Json) -> Result<(Json, Merge), Error> {
        let file = self.base_file(api);
        let base = if file.exists() { parse_yaml(&file, &read_text(&file)?)? } else { Json::Null };
        let renamed = entry.renamed().into_iter().flat_map(|(old, new)| [old, new]);
        let mut merge = Merge { pinned: renamed.map(|path| format!("spec.{path}")).collect(), ..Merge::default() };
        let (mut crd, is_converted) = (crd.clone(), crd["spec"]["conversion"]["strategy"] == "Webhook");
        for version in versions_mut(&mut crd).filter(|version| !is_converted || version["name"] == *api.version) {
            if version.pointer(SCHEMA).is_none() {
                version["schema"] = json!({"openAPIV3Schema": null});
            }
            let schema = &mut version["schema"]["openAPIV3Schema"];
            // The fields of a status template are not known beforehand.
            let status = schema.pointer_mut("/properties/status");
            if let Some(status) = status.filter(|it| it.is_object() && it.get("additionalProperties").is_none()) {
                status[KEEP_UNKNOWN] = true.into();
            }
            merge.schema(&base, schema, schema_in(generated));
        }
        Ok((crd, merge))
    }

    fn tell_of(&mut self, Merge { conflicts, left_out, .. }: Merge, crd: &Document) {
        let file = crd.file.display();
        if !conflicts.is_empty() {
            let fields = listed(conflicts);
            self.made.warnings.push(format!("{file} and the chart disagree about {fields}; the CRD's word stands"));
        }
        if !left_out.is_empty() {
            let fields = listed(left_out);
            self.made.warnings.push(format!("{file} allows only the fields that it lists, and lacks {fields}"));
        }
    }

    /// Has the watch and the samples name the API's version.
    pub(super) fn follow_version(&mut self, entry: &Entry, api: &Api) -> Result<(), Error> {
        if entry.text("version") == api.version {
            return Ok(());
        }
        let set_version = |watches: &mut Json| {
            let found = watches.as_array_mut().into_iter().flatten().filter(|other| **other == entry.fields);
            let fields = found.filter_map(Json::as_object_mut).flatten();
            for (_, version) in fields.filter(|(key, _)| key.eq_ignore_ascii_case("version")) {
                *version = api.version.as_str().into();
            }
        };
        self.watches = self.rewritten(within(self.folder, WATCHES_FILE), &self.watches.clone(), set_version)?;
        let is_sample = |sample: &Document| sample.api_version() == entry.api_version() && sample.kind() == api.kind;
        for sample in written_samples(self.folder, is_sample) {
            let mut moved = sample.object.clone();
            moved["apiVersion"] = api.api_version().into();
            self.replace(&sample, &moved)?;
        }
        Ok(())
    }

    /// Puts `new` in the place of the document in its file.
    fn replace(&mut self, document: &Document, new: &Json) -> Result<(), Error> {
        if document.object == *new {
            return Ok(());
        }
        let text = self.rewrites.remove(&document.file).unwrap_or_else(|| document.source.to_string());
        let text = self.rewritten(document.file.clone(), &text, |top| {
            let listed = top.get_mut("items").and_then(Json::as_array_mut).into_iter().flatten();
            listed.filter(|item| **item == document.object).for_each(|item| item.clone_from(new));
            if *top == document.object {
                top.clone_from(new);
            }
        })?;
        self.rewrites.insert(document.file.clone(), text);
        Ok(())
    }

    fn rewritten(&mut self, file: PathBuf, text: &str, change: impl FnMut(&mut Json)) -> Result<String, Error> {
        let rewritten = rewrite(&file, text, change)?;
        if rewritten.has_lost_comments {
            self.made.warnings.push(format!("{} had to be written afresh, without its comments", file.display()));
        }
        Ok(rewritten.text)
    }
}

fn schema_in(generated: &Json) -> &Json {
    &generated["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

fn versions_mut(crd: &mut Json) -> impl Iterator<Item = &mut Json> {
    crd["spec"]["versions"].as_array_mut().into_iter().flatten().filter(|version| version.is_object())
}

/// Has the CRD serve and store the version `new`. If it lacks that, it gets a copy of the `watched` one.
fn move_to_version(crd: &mut Json, watched: &str, new: &str) {
    let Some(versions) = crd["spec"]["versions"].as_array_mut() else { return };
    let named = |name: &str| versions.iter().find(|version| version["name"] == name);
    let model = named(watched).or(versions.iter().find(|version| version["storage"] == true)).or(versions.first());
    if let Some(mut copy) = model.and_then(Json::as_object).filter(|_| named(new).is_none()).cloned() {
        copy.retain(|key, _| !key.starts_with("deprecat"));
        copy.insert("name".to_owned(), new.into());
        versions.push(copy.into());
    }
    for version in versions_mut(crd) {
        let is_new = version["name"] == new;
        version["storage"] = is_new.into();
        version["served"] = (is_new || version["served"] == true).into();
    }
}
