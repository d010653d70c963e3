//! What the watches file already says of a kind.
//!
//! It is read leniently, as it may describe a chart that is about to arrive.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use opwright_chart::{Chart, ValuePath};
use opwright_manifest::{listed, text};
use opwright_watches::{Rename, SETTINGS};
use opwright_yaml::Node;

use super::{Api, NewApi};
use crate::files::within;
use crate::project::{CHARTS_FOLDER, WATCHES_FILE};
use crate::{Error, Json};

/// One entry of the watches file. The default stands for a kind that has none.
#[derive(Clone, Default)]
pub(super) struct Entry {
    pub fields: Json,
    renamed: Vec<Rename>,
}

impl Entry {
    /// Those of a watches file's text.
    pub fn all(file: &Path, text: &str) -> Result<Vec<Self>, Error> {
        let name = file.display().to_string();
        let documents = opwright_yaml::parse(text).map_err(|bad| bad.diagnostic(&name, text))?;
        let read = |node: &Node| {
            let renamed =
                node.as_map().unwrap_or_default().iter().find(|field| field.key.eq_ignore_ascii_case("renamed"));
            let renamed = renamed.filter(|field| !field.value.is_null());
            let renamed = renamed.map(|field| opwright_watches::read_renames(&name, text, &field.value)).transpose()?;
            Ok(Self { fields: node.to_json(), renamed: renamed.unwrap_or_default() })
        };
        documents.first().and_then(Node::as_list).unwrap_or_default().iter().map(read).collect()
    }

    /// The entry that a request is about: that of its kind, or else of its chart, or else the only one.
    pub fn meant(
        folder: &Path,
        watches: &[Self],
        request: &NewApi,
        domain: &str,
        chart: Option<&Chart>,
    ) -> Result<Option<Self>, Error> {
        let is_in_group = |entry: &Self| {
            let group = entry.text("group");
            request.group.iter().all(|given| group == given || group == Api::join(given, domain))
        };
        let is_meant = |entry: &Self| match (&request.kind, chart) {
            (Some(kind), _) => entry.text("kind") == kind,
            (None, Some(chart)) => entry.has_chart_named(folder, chart.name()),
            (None, None) => true,
        };
        let mut found: Vec<_> = watches.iter().filter(|entry| is_in_group(entry) && is_meant(entry)).cloned().collect();
        if BTreeSet::from_iter(found.iter().map(|entry| (entry.text("group"), entry.text("kind")))).len() == 1
            && let Some(exact) = found.iter().find(|entry| request.version.as_deref() == Some(entry.text("version")))
        {
            return Ok(Some(exact.clone()));
        }
        if found.len() > 1 {
            let name = |entry: &Self| format!("{} in {}", entry.text("kind"), entry.api_version());
            let cause = format!(
                "{} could each be meant: choose one with --kind, --group and --version",
                listed(found.iter().map(name))
            );
            return Err(Error::unusable(&within(folder, WATCHES_FILE), cause));
        }
        Ok(found.pop())
    }

    /// The kind's names, in the version that is asked for or else in the watched one.
    pub fn api(&self, request: &NewApi, domain: &str) -> Result<Api, Error> {
        let group = self.text("group");
        let (group, domain) = match group.strip_suffix(&format!(".{domain}")) {
            Some(short) => (short, domain),
            None if group == domain => ("", domain),
            None => (group, ""),
        };
        let version = request.version.as_deref().unwrap_or(self.text("version"));
        let [group, version, kind] = [group, version, self.text("kind")].map(|name| Some(name.to_owned()));
        Api::new(&NewApi { group, version, kind, ..NewApi::default() }, domain, None)
    }

    pub fn exists(&self) -> bool {
        !self.fields.is_null()
    }

    fn get(&self, key: &str) -> &Json {
        let mut fields = self.fields.as_object().into_iter().flatten();
        fields.find(|(known, _)| known.eq_ignore_ascii_case(key)).map_or(&Json::Null, |(_, value)| value)
    }

    pub fn text(&self, key: &str) -> &str {
        text(self.get(key))
    }

    pub fn api_version(&self) -> String {
        format!("{}/{}", self.text("group"), self.text("version"))
    }

    /// Its chart, from the project's folder.
    pub fn chart(&self) -> Option<PathBuf> {
        let written = Path::new(self.get("chart").as_str()?);
        let parts = written.strip_prefix("/opt/helm").unwrap_or(written).components();
        Some(parts.filter(|part| *part != Component::CurDir).collect())
    }

    pub fn has_chart_named(&self, folder: &Path, name: &str) -> bool {
        self.chart().is_some_and(|path| {
            path == Path::new(CHARTS_FOLDER).join(name)
                || Chart::open(&within(folder, path)).is_ok_and(|chart| chart.name() == name)
        })
    }

    /// Each old path of the spec, with the one that took its place.
    pub fn renamed(&self) -> Vec<(ValuePath, ValuePath)> {
        self.renamed.iter().map(|rename| (ValuePath::of_keys(&rename.old), ValuePath::of_keys(&rename.new))).collect()
    }

    /// The values that a chart may get although a resource's spec lacks them.
    pub fn supplied(&self) -> Vec<ValuePath> {
        let overrides = self.get("overrideValues").as_object().into_iter().flat_map(|values| values.keys());
        let overrides = overrides.map(|key| key.split('[').next().unwrap_or_default());
        let given = overrides.chain(self.get(SETTINGS).is_object().then_some(SETTINGS)).map(ValuePath::of_keys);
        given.chain(self.renamed().into_iter().map(|(_, new)| new)).collect()
    }
}
