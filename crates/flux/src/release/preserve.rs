//! `upgrade.preserveValues`, which is `helm upgrade --reuse-values`.

use std::sync::Arc;

use opwright_chart::Chart;
use opwright_manifest::overlay;
use opwright_release::{Actions, Phase, Release, Values};
use serde_json::{Map, Value as Json};

use super::front::ReleaseFront;
use super::values::with_floats;
use super::{Controller, Halt, Memo, Visit, options};

/// What an upgrade takes over from the revision before it.
pub(super) struct Preserved {
    /// The latest revision's number and phase when this was read.
    read_at: (u32, Phase),
    values: Map<String, Json>,
    /// They take the place of the new chart's.
    pub defaults: Arc<Map<String, Json>>,
}

impl Preserved {
    /// The new values over the old. Doing that again changes nothing, so the release settles.
    pub fn under(&self, new: Values) -> Values {
        let (mut map, mut secrets) = (self.values.clone(), new.secrets);
        map.iter().for_each(|(key, value)| secrets.add_if_named_so(key, value));
        overlay(&mut map, Map::clone(&new.map));
        Values { map: Arc::new(map), secrets }
    }
}

impl Controller {
    /// None unless the spec asks for it and there is a release.
    pub(super) async fn preserved(
        &self,
        visit: &Visit<'_>,
        memo: &mut Memo,
        (chart, values): (&Arc<Chart>, &Values),
    ) -> Result<Option<Arc<Preserved>>, Halt> {
        let (Visit { name, subject, spec, ledger, .. }, known) = (visit, memo.preserved.take());
        if !spec.upgrade.preserve_values {
            return Ok(None);
        }
        let options = options::of_actions(spec, &ledger.status, subject.generation).map_err(Halt::invalid)?;
        let target = self.target(name, subject, spec, spec.place(name)).map_err(Halt::invalid)?;
        let source = options::chart_source(chart.clone(), name, spec);
        let front = ReleaseFront::new(&self.kind, subject, spec, &target.storage_namespace);
        let release = Release::new(&self.releases, &target, &front, &mut memo.release, &self.kind.waker(name));
        let mut actions = Actions::new(release, &source, values, &options);
        let unknown = |cause| Halt::Fail("StateError", format!("cannot read the values to preserve: {cause}"));

        let latest = actions.latest().await.map_err(unknown)?;
        let Some(latest) = latest.filter(|it| !matches!(it.phase, Phase::Uninstalling | Phase::Uninstalled)) else {
            return Ok(None);
        };
        let read_at = (latest.revision, latest.phase.clone());
        let preserved = match known.filter(|known| known.read_at == read_at) {
            Some(known) => known,
            None => {
                // As in Helm, what a failed upgrade added is not kept.
                let base = latest.fallback.filter(|_| latest.phase != Phase::Deployed).unwrap_or(latest.revision);
                let snapshot = actions.snapshot(base).await.map_err(unknown)?;
                Arc::new(Preserved {
                    read_at,
                    values: with_floats(&snapshot.values),
                    defaults: Arc::new(snapshot.defaults),
                })
            }
        };
        Ok(Some(memo.preserved.insert(preserved).clone()))
    }
}
