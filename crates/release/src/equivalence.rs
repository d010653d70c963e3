//! Tells whether a revision that Helm made is what we would make, so that taking it over needs no new one.

use std::collections::BTreeSet;

use opwright_manifest::{items, text};
use serde_json::Value as Json;

use crate::lookups::Sight;
use crate::record::Body;
use crate::render::{Numbering, Render, Templates, differs_only_by_chance};
use crate::renderer::{Basis, Drawing};
use crate::revision::Revision;
use crate::takeover::is_served;
use crate::{Error, Values};

pub(crate) struct Equivalence<'r, 'a>(pub Templates<'r, 'a>);

impl Equivalence<'_, '_> {
    /// Whether Helm's revision is what we would make, random values aside. If so, it is counted as our render.
    pub async fn matches(&mut self, latest: &mut Revision, values: &Values) -> Result<bool, Error> {
        // To finish an old revision again would repeat its hooks, and undo what the lost ones did.
        if latest.is_restored || self.0.release.history.lacks_deployed() {
            return Ok(false);
        }
        let (numbering, basis) = (latest.numbering(), self.0.basis_of(latest, values).await?);
        let live = self.0.render(values, numbering, (basis, Drawing::Recover), Sight::Live).await?;
        let body = self.0.release.history.body(latest).await?;
        // The chart may render another version of an API that the cluster has dropped since.
        if !is_served(self.0.release, body)? && body.record.manifest != live.rendered.manifest {
            return Ok(false);
        }
        let has_same_values =
            body.record.config.as_ref().map_or(values.map.is_empty(), |config| **config == *values.map);
        let matches = (has_same_values && self.has_same_chart(body, &live))
            || ((has_same_values || self.values_make_no_difference(body, numbering, &live).await)
                && self.renders_alike_in_any_sight(body, values, numbering, &live).await?);
        if matches {
            self.0.count_as(latest, live).await?;
        }
        Ok(matches)
    }

    async fn renders_alike(
        &mut self,
        body: &Body,
        values: &Values,
        numbering: Numbering,
        ours: &Render,
        sight: Sight<'_>,
    ) -> Result<bool, Error> {
        let (stored, reference) = (&body.record.manifest, &ours.rendered.manifest);
        if ours.private.tape.is_empty() {
            return Ok(differs_only_by_chance(stored, reference, reference));
        }
        let variant = self.0.render(values, numbering, (Basis::default(), Drawing::Replay), sight).await?;
        Ok(differs_only_by_chance(stored, reference, &variant.rendered.manifest))
    }

    async fn renders_alike_in_any_sight(
        &mut self,
        body: &Body,
        values: &Values,
        numbering: Numbering,
        live: &Render,
    ) -> Result<bool, Error> {
        if self.renders_alike(body, values, numbering, live, Sight::Hiding(&BTreeSet::new())).await? {
            return Ok(true);
        }
        if !live.looks_up {
            return Ok(false);
        }
        // When Helm rendered, what the chart looks up may not have existed yet.
        match self.0.render(values, numbering, (Basis::default(), Drawing::Replay), Sight::Nothing).await {
            Ok(blind) => self.renders_alike(body, values, numbering, &blind, Sight::Nothing).await,
            Err(_) => Ok(false),
        }
    }

    /// A line with random text in it is not compared, and may hold other values too.
    async fn values_make_no_difference(&mut self, body: &Body, numbering: Numbering, ours: &Render) -> bool {
        if ours.private.tape.is_empty() && !ours.looks_up {
            return true;
        }
        let stored = Values { map: body.record.config.clone().unwrap_or_default(), ..Values::default() };
        let replay = (ours.basis(), Drawing::Replay);
        let theirs = self.0.render(&stored, numbering, replay, Sight::Hiding(&BTreeSet::new())).await;
        theirs.is_ok_and(|theirs| theirs.rendered.manifest == ours.rendered.manifest)
    }

    /// Helm records no subcharts, so what they render is compared instead wherever that is repeatable.
    fn has_same_chart(&self, body: &Body, ours: &Render) -> bool {
        fn from_subcharts(manifest: &str) -> impl Iterator<Item = &str> {
            let is_from_subchart =
                |document: &&str| document.lines().next().is_some_and(|source| source.contains("/charts/"));
            manifest.split("---\n# Source: ").filter(is_from_subchart).map(str::trim_end)
        }
        let is_repeatable = ours.private.tape.is_empty() && !ours.looks_up;
        let (stored, chart) = (body.chart(), &self.0.source.chart);
        (is_same_chart(&stored, &chart.record()) || is_same_chart(&stored, &chart.helms_record()))
            && (!is_repeatable || from_subcharts(&body.record.manifest).eq(from_subcharts(&ours.rendered.manifest)))
    }
}

/// Helm adds the defaults of subcharts to the chart's own, and lists only the dependencies that were enabled.
fn is_same_chart(stored: &Json, ours: &Json) -> bool {
    fn sorted(files: &Json) -> Vec<(&str, &str)> {
        let mut files: Vec<_> = items(files).iter().map(|f| (text(&f["name"]), text(&f["data"]))).collect();
        files.sort_unstable();
        files
    }
    fn covers(stored: &Json, ours: &Json) -> bool {
        match ours {
            Json::Object(fields) => fields.iter().all(|(key, field)| covers(&stored[key], field)),
            Json::Array(members) => {
                let stored = items(stored);
                stored.len() == members.len() && stored.iter().zip(members).all(|(stored, ours)| covers(stored, ours))
            }
            Json::Number(number) => stored.as_f64() == number.as_f64(),
            other => other.is_null() || stored == other,
        }
    }
    ["name", "version", "appVersion"].iter().all(|field| stored["metadata"][field] == ours["metadata"][field])
        && ["templates", "files"].iter().all(|files| sorted(&stored[files]) == sorted(&ours[files]))
        && stored["lock"]["digest"] == ours["lock"]["digest"]
        && items(&stored["metadata"]["dependencies"]).iter().all(|used| {
            items(&ours["metadata"]["dependencies"]).iter().any(|dependency| dependency["version"] == used["version"])
        })
        && covers(&stored["values"], &ours["values"])
}
