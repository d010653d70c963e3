//! Secrets and ConfigMaps whose keys are not all simply enforced.

use std::time::Duration;

use opwright_chart::Tape;
use opwright_cluster::{Detail, Resource};
use opwright_manifest::{ObjectId, managed};
use serde_json::{Value as Json, json};

use crate::child::Child;
use crate::hooks::now;
use crate::observe::detail_for;
use crate::plan::GENERATE_ONCE;
use crate::revision::Revision;
use crate::{Error, Front, Pass};

/// A JSON map from `generateOnce` keys to a value that stands for what each was made from.
const GENERATED_FROM: &str = "opwright.dev/generated-from";

/// The keys that the chart now makes from something else than the live object says. They are written once more.
fn outdated_keys(object: &Json, live: &Json) -> Vec<String> {
    let [wanted, written] = [object, live].map(|object| {
        let sources = object["metadata"]["annotations"][GENERATED_FROM].as_str().unwrap_or_default();
        serde_json::from_str::<serde_json::Map<String, Json>>(sources).unwrap_or_default()
    });
    let outdated = wanted.into_iter().filter(|(key, source)| written.get(key).is_some_and(|old| old != source));
    outdated.map(|(key, _)| key).collect()
}

/// Puts the live values of these keys in the place of ours, on the condition that the object stays as it was read.
pub(crate) fn keep_generated(keys: &[String], object: &mut Json, live: &Json) {
    if keys.is_empty() || live.is_null() {
        return;
    }
    let outdated = outdated_keys(object, live);
    for section in ["data", "binaryData"] {
        let entries = object.get_mut(section).and_then(Json::as_object_mut).into_iter().flatten();
        for (key, value) in entries.filter(|(key, _)| !outdated.contains(key)) {
            if let Some(kept) = live[section].get(key).filter(|_| keys.iter().any(|name| name == key || name == "*")) {
                value.clone_from(kept);
            }
        }
    }
    object["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
}

impl<F: Front> Pass<'_, F> {
    pub(crate) async fn keep_generated(
        &mut self,
        resource: &Resource,
        keys: &[String],
        object: &mut Json,
    ) -> Result<(), Error> {
        let id = ObjectId::of(object);
        if !keys.is_empty()
            && let Some(live) =
                self.client().get(resource, &(&id).into(), Detail::Full).await.map_err(Error::of("read", &id))?
        {
            self.secrets.add_object(&live);
            keep_generated(keys, object, &live);
        }
        Ok(())
    }

    /// Returns the object as it is afterwards.
    pub(crate) async fn remove_foreign_keys(
        &self,
        resource: &Resource,
        id: &ObjectId,
        live: Json,
    ) -> Result<Json, Error> {
        let mut patch = Json::Null;
        managed::foreign_keys(&live).for_each(|(section, key)| patch[section][key] = Json::Null);
        if patch.is_null() {
            return Ok(live);
        }
        patch["metadata"] = json!({"uid": live["metadata"]["uid"]});
        self.client().merge(&resource.path(&id.into()), &patch, detail_for(id)).await.map_err(Error::of("apply", id))
    }

    /// Deletes a Secret that has reached its age. Its repair makes the new one.
    pub(crate) async fn renew_if_due(&mut self, id: &ObjectId, live: Option<&Child>) -> Result<(), Error> {
        let Some((live, due)) = live.and_then(|live| Some((live, live.renew_at?))) else { return Ok(()) };
        if !id.is("", "Secret") || live.is_deleting || !live.is_labelled_for(&self.target.owner) {
            return Ok(());
        }
        match u64::try_from(due - now()) {
            Ok(left @ 1..) => self.again_in(Duration::from_secs(left)),
            _ => Box::pin(self.delete(id, live)).await?,
        }
        Ok(())
    }

    /// The random values and times that the next revision takes over although its inputs are new.
    pub(crate) async fn lasting_draws(&mut self, latest: &mut Revision) -> Result<Tape, Error> {
        let rules = &self.target.rules;
        if rules.objects.is_empty() && !self.target.chart.mentions(GENERATE_ONCE) {
            return Ok(Tape::default());
        }
        let body = self.body(latest).await?;
        let plan = self.read_plan(body)?;
        let lasting = plan.objects.iter().filter(|object| object.handling_by(rules).keeps_draws());
        Ok(body.private.tape.of_templates(&lasting.map(|object| object.source.as_str()).collect::<Vec<_>>()))
    }
}
