//! Secrets and ConfigMaps whose keys are not all simply enforced.

use std::time::Duration;

use opwright_cluster::{Detail, Resource};
use opwright_manifest::{ObjectId, managed};
use serde_json::{Map, Value as Json, json};

use crate::child::Child;
use crate::hooks::now;
use crate::observe::detail_for;
use crate::plan::Planned;
use crate::revision::Revision;
use crate::state::{Entry, State};
use crate::tenure::Tenure;
use crate::{Error, Front, Pass, Write};

/// A JSON map from `generateOnce` keys to a value that stands for what each was made from.
const GENERATED_FROM: &str = "opwright.dev/generated-from";

/// The keys that the chart now makes from something else than the live object says. They are written once more.
fn outdated_keys(object: &Json, live: &Json) -> Vec<String> {
    let [wanted, written] = [object, live].map(|object| {
        let sources = object["metadata"]["annotations"][GENERATED_FROM].as_str().unwrap_or_default();
        serde_json::from_str::<Map<String, Json>>(sources).unwrap_or_default()
    });
    let outdated = wanted.into_iter().filter(|(key, source)| written.get(key).is_some_and(|old| old != source));
    outdated.map(|(key, _)| key).collect()
}

/// Takes those keys out of an earlier form of the object, so that no draw is recovered from them.
pub(crate) fn drop_outdated_keys(object: &Json, earlier: &mut Json) {
    let outdated = outdated_keys(object, earlier);
    if let Some(data) = earlier.get_mut("data").and_then(Json::as_object_mut) {
        data.retain(|key, _| !outdated.contains(key));
    }
}

/// The keys of an object whose live values stay.
pub(crate) struct KeptKeys<'a> {
    /// `*` stands for all.
    names: Vec<&'a str>,
    /// Those that are being drawn anew.
    except: Vec<&'a str>,
    /// Nothing of the object is written while it exists.
    pub is_untouched: bool,
}

impl<'a> KeptKeys<'a> {
    pub fn of(planned: &'a Planned, state: &'a State, tenure: Tenure) -> Self {
        let id = &planned.entry.id;
        let replaced = state.replaced.iter().filter(|(object, _)| object == id && tenure != Tenure::Borrower);
        let except: Vec<&str> = replaced.map(|(_, key)| key.as_str()).collect();
        let is_written_once = planned.entry.write == Write::Once || state.guarded.contains(id);
        let names = match is_written_once && !except.is_empty() {
            true => vec!["*"],
            false => planned.handling.generate_once.iter().map(String::as_str).collect(),
        };
        Self { names, is_untouched: is_written_once && except.is_empty(), except }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Puts the live values in the place of ours, on the condition that the object stays as it was read.
    pub fn copy(&self, object: &mut Json, live: &Json) {
        if self.is_empty() || live.is_null() {
            return;
        }
        let outdated = outdated_keys(object, live);
        let is_named = |key: &str| self.names.contains(&key) || self.names.contains(&"*");
        let is_kept = |key: &String| is_named(key) && !self.except.contains(&key.as_str()) && !outdated.contains(key);
        for section in ["data", "binaryData"] {
            for (key, value) in object.get_mut(section).and_then(Json::as_object_mut).into_iter().flatten() {
                if let Some(kept) = live[section].get(key).filter(|_| is_kept(key)) {
                    value.clone_from(kept);
                }
            }
        }
        object["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    }
}

impl<F: Front> Pass<'_, F> {
    pub(crate) async fn keep_generated(
        &mut self,
        resource: &Resource,
        keys: &KeptKeys<'_>,
        object: &mut Json,
    ) -> Result<(), Error> {
        let id = ObjectId::of(object);
        if !keys.is_empty()
            && let Some(live) =
                self.client().get(resource, &(&id).into(), Detail::Full).await.map_err(Error::of("read", &id))?
        {
            self.secrets.add_object(&live);
            keys.copy(object, &live);
        }
        Ok(())
    }

    /// Brings newly drawn values to the Secrets that hooks have left, which no upgrade would otherwise write.
    pub(crate) async fn replace_keys_of_hooks(&mut self, revision: &mut Revision) -> Result<(), Error> {
        if revision.state.replaced.is_empty() {
            return Ok(());
        }
        let plan = self.plan(revision).await?;
        for Planned { entry: Entry { id, .. }, json, .. } in plan.hooks.iter().map(|hook| &hook.object) {
            let keys = revision.state.replaced.iter().filter(|(object, _)| object == id).map(|(_, key)| key);
            let mut data: Map<String, Json> =
                keys.filter_map(|key| Some((key.clone(), json["data"].get(key)?.clone()))).collect();
            if data.is_empty() {
                continue;
            }
            let live = self.read_whole(id, "").await?;
            data.retain(|key, value| live["data"][key] != *value);
            if !live.is_null() && !data.is_empty() && self.is_our_hook(&Child::of(&live)) {
                let path = self.resource_to_write(id, json).await?.path(&id.into());
                let patch = json!({"metadata": {"uid": live["metadata"]["uid"]}, "data": data});
                self.client().merge(&path, &patch, Detail::Metadata).await.map_err(Error::of("update", id))?;
            }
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
    pub(crate) async fn renew_if_due(&mut self, entry: &Entry, live: Option<&Child>) -> Result<(), Error> {
        let Some((live, due)) = live.and_then(|live| Some((live, live.renew_at?))) else { return Ok(()) };
        if !entry.id.is("", "Secret") || live.is_deleting || !live.is_labelled_for(&self.target.owner) {
            return Ok(());
        }
        match u64::try_from(due - now()) {
            Ok(left @ 1..) => self.again_in(Duration::from_secs(left)),
            _ => Box::pin(self.delete_to_recreate(entry, live)).await?,
        }
        Ok(())
    }
}
