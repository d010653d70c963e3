//! Takes over a release that Helm or helm-operator made.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use opwright_manifest::{items, text};
use serde_json::Value as Json;

use crate::lookups::Sight;
use crate::plan::Plan;
use crate::record::Body;
use crate::render::{Numbering, Render, differs_only_by_chance};
use crate::renderer::{Basis, Drawing};
use crate::revision::{Revision, Status, Stored};
use crate::state::{Entry, FORMAT, Stage, State};
use crate::{Error, Front, Pass, Values};

/// Helm's own default timeout: after it, a command that has not finished was killed.
const PATIENCE_WITH_HELM: Duration = Duration::from_secs(300);

impl<F: Front> Pass<'_, F> {
    /// The latest revision, with a state made up for it if Helm wrote it.
    pub(crate) async fn latest(&mut self) -> Result<Option<Revision>, Error> {
        let Some(stored) = self.history.last().cloned() else { return Ok(None) };
        let mut latest = match self.open(&stored)? {
            Some(ours) => {
                self.memo.last_ours = Some(std::time::Instant::now());
                ours
            }
            None => Box::pin(self.inherit(stored)).await?,
        };
        self.notice_restore(&mut latest).await?;
        self.claimant.restored_from.clone_from(&latest.state.restored_from);
        Ok(Some(latest))
    }

    /// Gives way to a Helm command that began while we were running.
    pub(crate) fn wait_for_helm(&mut self) -> Result<(), Error> {
        let is_busy = |stored: &Stored| stored.status.is_pending() || stored.status == Status::Uninstalling;
        match (self.history.last(), self.memo.last_ours.map(|seen| seen + PATIENCE_WITH_HELM)) {
            (Some(last), Some(until)) if last.state.is_none() && is_busy(last) && until > std::time::Instant::now() => {
                let message = format!("another Helm client is working on revision {}", last.number);
                self.again_in(Duration::from_secs(2));
                Err(Error::Waiting(message))
            }
            _ => Ok(()),
        }
    }

    async fn inherit(&mut self, stored: Arc<Stored>) -> Result<Revision, Error> {
        let body = self.read_body(stored.number).await?;
        let chart = text(&body.chart()["metadata"]["name"]).to_owned();
        let is_unclaimed = stored.controller.is_none() && stored.owner.is_none();
        if is_unclaimed && self.target.supervision.is_none() && chart != self.target.chart.name() {
            let name = self.target.release.name.clone();
            self.history.clear();
            self.step = crate::Step::Install;
            return Err(Error::NameTaken { name, reason: format!("is of the chart {chart}") });
        }
        // Which rotation it has had is not known, and not knowing changes no password.
        let mut state = State { format: FORMAT, rotation: self.target.options.rotation, ..State::default() };
        // Later records of ours may have been deleted.
        state.stale = self.search_by_label().await?;
        // Whatever was applied since the last complete revision may exist.
        let since = self.deployed().map_or(0, |deployed| deployed.number);
        for earlier in self.history.clone().iter().filter(|other| (since..stored.number).contains(&other.number)) {
            match self.open(earlier)? {
                Some(ours) => state.stale.extend(ours.state.inventory.into_iter().chain(ours.state.stale)),
                None => {
                    let body = self.read_body(earlier.number).await?;
                    state.stale.extend(inherited(&self.read_plan(&body)?));
                }
            }
        }
        let plan = self.read_plan(&body)?;
        state.aim_at(inherited(&plan));
        state.note_hooks(&plan);
        state.is_automatic = true;
        state.is_install = self.history.iter().all(|other| other.number == stored.number || !was_deployed(other))
            && (stored.number == 1 || stored.status != Status::Deployed);
        state.stage = match stored.status {
            Status::Deployed => Stage::Done,
            Status::Uninstalling | Status::Uninstalled => Stage::Delete,
            _ => Stage::BeforeApply,
        };
        let mut revision = Revision::new(stored, state, Some(body));
        self.publish(&mut revision);
        Ok(revision)
    }

    /// Whether Helm's revision is what we would make, random values aside. If so, it is counted as our render.
    pub(crate) async fn matches_record(&mut self, latest: &mut Revision, values: &Values) -> Result<bool, Error> {
        if latest.is_restored {
            return Ok(false);
        }
        let (numbering, basis) = (latest.numbering(), self.basis_of(latest, values).await?);
        let live = self.render(values, numbering, (basis, Drawing::Recover), Sight::Live).await?;
        let body = self.body(latest).await?;
        let has_same_values =
            body.record.config.as_ref().map_or(values.map.is_empty(), |config| **config == *values.map);
        let matches = (has_same_values && self.has_same_chart(body, &live))
            || ((has_same_values || self.values_make_no_difference(body, numbering, &live).await)
                && self.renders_alike_in_any_sight(body, values, numbering, &live).await?);
        if matches {
            self.count_as(latest, live).await?;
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
        let variant = self.render(values, numbering, (Basis::default(), Drawing::Replay), sight).await?;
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
        match self.render(values, numbering, (Basis::default(), Drawing::Replay), Sight::Nothing).await {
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
        let theirs = self.render(&stored, numbering, replay, Sight::Hiding(&BTreeSet::new())).await;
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
        let (stored, chart) = (body.chart(), &self.target.chart);
        (is_same_chart(&stored, &chart.record()) || is_same_chart(&stored, &chart.helms_record()))
            && (!is_repeatable || from_subcharts(&body.record.manifest).eq(from_subcharts(&ours.rendered.manifest)))
    }
}

pub(crate) fn was_deployed(stored: &Stored) -> bool {
    matches!(stored.status, Status::Deployed | Status::Superseded)
}

fn inherited(plan: &Plan) -> impl Iterator<Item = Entry> {
    plan.objects.iter().map(|object| Entry { inherited: true, fixed_spec: object.fixed_spec, ..object.entry.clone() })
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
