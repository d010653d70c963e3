//! Client-side apply, for what server-side apply refuses: lists with duplicate keys, and a declaration that is at odds
//! with a hand edit or with a default of the server's.

use http::Method;
use opwright_manifest::managed::{FieldSets, SHARER};
use opwright_manifest::{Merged, difference};
use serde_json::Value as Json;

use crate::client::APPLY_PATCH;
use crate::{ApplyOptions, Client, Detail, Error, Name, Resource};

/// How many undeclared fields are tried for each fault.
const MOST_SUSPECTS: usize = 12;
/// A controller may be busy writing the object's status.
const ATTEMPTS: usize = 3;

pub(crate) struct ClientSideApply<'a> {
    pub client: &'a Client,
    pub resource: &'a Resource,
    pub wanted: &'a Json,
    pub options: ApplyOptions<'a>,
}

impl ClientSideApply<'_> {
    pub async fn create_or_patch(&self) -> Result<Json, Error> {
        if !self.options.only_create
            && let Some(patched) = self.patch().await?
        {
            return Ok(patched);
        }
        let mut object = self.wanted.clone();
        object["metadata"]["resourceVersion"] = Json::Null;
        self.client.create(self.resource, &object, self.options.detail).await
    }

    /// Puts our declaration in force although the object, once merged with it, was found invalid.
    pub async fn overrule(&self, refusal: Error) -> Result<Json, Error> {
        let Some(patched) = self.patch().await? else { return Err(refusal) };
        if self.client.is_dry_run {
            return Ok(patched);
        }
        // A patch owns only the fields that it changed, and drift is seen only in those that we own.
        let mut object = self.wanted.clone();
        object["metadata"]["resourceVersion"] = patched["metadata"]["resourceVersion"].clone();
        let path = self.resource.path(&Name::of(self.wanted));
        Ok(self.client.write(Method::PATCH, &path, APPLY_PATCH, &object, self.options.detail).await.unwrap_or(patched))
    }

    /// None if there is no such object.
    async fn patch(&self) -> Result<Option<Json>, Error> {
        let mut attempt = 1;
        loop {
            let live = self.client.get(self.resource, &Name::of(self.wanted), Detail::Full).await?;
            let Some(live) = live else { return Ok(None) };
            match self.patch_over(&live).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => attempt += 1,
                outcome => return outcome.map(Some),
            }
        }
    }

    /// Drops an undeclared field only where the server shows that this mends a fault. A refused patch changes nothing.
    async fn patch_over(&self, live: &Json) -> Result<Json, Error> {
        let sets = FieldSets::of(live, &self.client.manager, self.options.succeeds.unwrap_or_default());
        let mut merged = Merged::new(live, self.wanted, &sets);
        let mut refusal = match self.send(live, &merged.object).await {
            Err(error) if self.may_overrule(&error).await => error,
            outcome => return outcome,
        };
        loop {
            let (faults, mut better) = (refusal.invalid_fields().len(), None);
            for trial in merged.without_each_suspect(refusal.invalid_fields()).take(MOST_SUSPECTS) {
                match self.send(live, &trial).await {
                    Err(error) if (1..faults).contains(&error.invalid_fields().len()) => {
                        better = Some((trial, error));
                        break;
                    }
                    Err(error) if !error.invalid_fields().is_empty() => {}
                    outcome => return outcome,
                }
            }
            let Some((trial, error)) = better else { return Err(refusal) };
            (merged, refusal) = (Merged::new(&trial, self.wanted, &sets), error);
        }
    }

    /// Only the owner of an object overrules others, and only with a declaration that is valid by itself.
    async fn may_overrule(&self, refusal: &Error) -> bool {
        if refusal.invalid_fields().is_empty() || refusal.is_immutable() || self.client.manager.starts_with(SHARER) {
            return false;
        }
        let alone = self.client.check_creation(self.resource, self.wanted.clone()).await;
        !alone.is_err_and(|error| !error.invalid_fields().is_empty())
    }

    async fn send(&self, live: &Json, merged: &Json) -> Result<Json, Error> {
        let mut patch = difference(live, merged);
        // Lists are sent whole, so they must not have changed since they were read.
        patch["metadata"]["resourceVersion"] = merged["metadata"]["resourceVersion"].clone();
        self.client.merge(&self.resource.path(&Name::of(live)), &patch, self.options.detail).await
    }
}
