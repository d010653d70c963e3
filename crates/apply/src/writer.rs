//! Carries out the decision about one object. In a dry run it sends the same requests.

use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::{self as cluster, Client, Name, Propagation, Resource};
use opwright_manifest::{Fingerprint, ObjectId, Ownership, Write, managed, text};
use serde_json::{Value as Json, json};

use crate::autoscalers::spare_replicas;
use crate::decide::{Remedy, remedy};
use crate::keys::KeptKeys;
use crate::owner::SHARED;
use crate::runs::Launch;
use crate::summary::POD_SPECS;
use crate::yielding::{self, Yielded};
use crate::{
    Action, Cause, Context, Desired, Drift, Entry, Error, Fold, Gate, Identity, Mode, OPERATOR_LABEL, Outcome, Reader,
    Rerun, Summary, decide, set_metadata,
};

/// An object may turn out to exist, and may then change between a read of its keys and the write.
const ATTEMPTS: usize = 3;

/// Writes one object.
pub(crate) struct Writer<'w, 'a> {
    pub reader: &'w mut Reader<'a>,
    pub context: Context<'w>,
    pub wanted: &'w Desired,
    /// All objects of the set, among which an autoscaler may be.
    pub others: &'w [Desired],
    /// It is up to date once the write has succeeded.
    pub entry: Entry,
    /// The answer to the last write, if there was one.
    pub after: Option<Json>,
}

/// Why an object was not written.
pub(crate) enum Refusal {
    NotOurs,
    Request(Cause, Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Request(Cause::of(&error), error)
    }
}

impl<'a> Writer<'_, 'a> {
    pub async fn write(&mut self, mut live: Option<Arc<Summary>>) -> Result<Outcome, Refusal> {
        let id = self.wanted.id();
        if live.is_none() && (self.entry.inherited || self.context.identity.may_be_unmarked(&self.entry)) {
            live = self.reader.read(id).await?;
        }
        let mut attempt = 1;
        let error = loop {
            match self.act(live.as_deref()).await {
                Err(Refusal::Request(_, error)) if error.cause().is_conflict() && attempt < ATTEMPTS => attempt += 1,
                Err(Refusal::Request(_, error)) => break error,
                outcome => return outcome,
            }
            live = self.reader.read(id).await?;
        };
        // If the cluster has dropped this version of the kind, discovery tells that better than the bare refusal.
        if error.cause().is_unknown_path() {
            self.reader.informers.discovery.no_older_than(Duration::ZERO).await.map_err(Error::from)?;
            self.reader.resource_to_write(id, &self.wanted.json).await?;
        }
        match live {
            // No consent replaces a Job that has a rule for when it runs.
            _ if self.entry.run.is_some() => Err(error.into()),
            Some(live) if error.cause().is_immutable() || Cause::of(&error) == Cause::Invalid => {
                Box::pin(self.after_refusal(&live, error)).await
            }
            _ => Err(error.into()),
        }
    }

    async fn act(&mut self, live: Option<&Summary>) -> Result<Outcome, Refusal> {
        let (wanted, id) = (self.wanted, self.wanted.id());
        let action = decide(wanted, &self.entry, live, self.context);
        let must_outlive_owner = |live: &&Summary| action == Action::Refuse || live.is_kept || !wanted.is_collectable;
        let disowned = match live.filter(must_outlive_owner) {
            Some(live) => self.gate().disown(id, live).await?,
            None => None,
        };
        match (action, disowned.as_ref().or(live)) {
            (Action::Refuse, _) => return Err(Refusal::NotOurs),
            (Action::AwaitDeletion, _) => return Ok(Outcome::Terminating),
            (Action::Skip, _) => {
                let rerun = if self.entry.has_run_as(wanted) { Rerun::No } else { self.entry.rerun };
                let (fields, entry) = (Some(Fingerprint::default()), std::mem::take(&mut self.entry));
                self.entry = Entry { fields, inherited: false, rerun, notice: None, ..entry };
                return Ok(Outcome::Unchanged);
            }
            (Action::Leave, live) => self.note_untouched(live.map(|live| live.fields).unwrap_or_default()),
            (Action::Mark, _) => {
                let fields = self.mark().await?;
                self.note_untouched(fields);
            }
            (Action::Adopt, _) => {
                let marked = self.mark().await?;
                let fields = self.fold().await?.map_or(marked, |folded| folded.fields);
                (self.entry.fields, self.entry.inherited) = (Some(fields), false);
            }
            (Action::Replace, live) => return self.replace_run(live).await,
            (Action::Create(ownership), _) => {
                self.send(ownership, None, false, Fold::Never).await?;
                return Ok(Outcome::Created);
            }
            (Action::Update { ownership, replace, fold }, live) => self.send(ownership, live, replace, fold).await?,
        }
        Ok(Outcome::Configured)
    }

    /// Deletes an earlier run of a Job, pods first, so that two runs never overlap.
    async fn replace_run(&mut self, live: Option<&Summary>) -> Result<Outcome, Refusal> {
        let (id, object) = (self.wanted.id(), &self.wanted.json);
        let resource = self.reader.resource_to_write(id, object).await?;
        self.reader.client.check_creation(&resource, object.clone()).await.map_err(Error::of("re-create", id))?;
        let mut gate = self.gate();
        gate.propagation = Propagation::Foreground;
        if let Some(live) = live {
            gate.delete_to_recreate(id, live).await?;
        }
        self.after = Some(object.clone());
        Ok(Outcome::Recreating("it runs again whenever it changes".into()))
    }

    /// Applies the object over one that the caller knows to be ours.
    pub async fn update(&mut self, live: &Summary) -> Result<(), Error> {
        let fold = if live.needs_folding { Fold::Before } else { Fold::Never };
        self.send(Ownership::Owned, Some(live), false, fold).await
    }

    /// Applies the object over `live`, or creates it.
    async fn send(
        &mut self,
        ownership: Ownership,
        live: Option<&Summary>,
        replace: bool,
        fold: Fold,
    ) -> Result<(), Error> {
        let (wanted, id, identity) = (self.wanted, self.wanted.id(), self.context.identity);
        let mut object = identity.marked(wanted, ownership, live);
        // A dry run is to show, and to check, the Job as it will be in the end.
        if let Some(rule) = self.entry.run.as_ref().filter(|_| self.reader.mode == Mode::Apply) {
            Launch::prepare(&mut object, rule, &self.context.set.runs);
        }
        let resource = self.reader.resource_to_write(id, &object).await?;
        let (mut is_autoscaled, mut yielded) = (false, Vec::new());
        if let Some(live) = live {
            yielded = self.keep_live_values(&mut object, ownership, live).await?;
            is_autoscaled = spare_replicas(self.reader, self.context.set, self.others, &mut object, live).await;
            clear_service_account(&mut object, live);
        }
        let (client, detail) = (identity.writer(&self.reader.writer(), ownership), self.reader.detail_of_answer(id));
        let replaced = match replace {
            true => client.replace_live(&resource, object.clone(), detail).await.map_err(Error::of("replace", id))?,
            false => None,
        };
        let foreign = yielded.iter().filter(|field| field.manager != self.reader.marks.manager());
        foreign.for_each(|field| yielding::remove_at(&mut object, &field.pointer));
        let is_marked = live.is_some_and(|live| live.is_labelled_for(&identity.owner));
        let predecessor = wanted.predecessor.as_ref().filter(|_| !is_marked);
        let succeeds = (fold == Fold::Before).then(|| predecessor.map_or(&[][..], |it| &it.field_managers));
        let options = cluster::ApplyOptions { detail, only_create: live.is_none(), succeeds };
        let mut applied = match replaced.filter(|_| self.reader.mode != Mode::Apply) {
            // The apply that follows a replacement only takes the fields, so a dry run can do without it.
            Some(object) => cluster::Applied { object, unknown_fields: Vec::new() },
            None => client.apply(&resource, object, options).await.map_err(Error::of("apply", id))?,
        };
        if self.entry.write == Write::Whole {
            self.remove_foreign_keys(&resource, &mut applied.object).await?;
        }
        let mut now = self.reader.wrote(id, &applied.object).await;
        self.after = Some(applied.object);
        if fold == Fold::After && now.needs_folding {
            now = self.fold().await?.unwrap_or(now);
        }
        if let Some(run) = now.run.as_ref().filter(|_| self.reader.mode == Mode::Apply) {
            self.reader.informers.wakers.saw_job(&identity.owner.uid, &id.into(), run);
        }
        let unknown = applied.unknown_fields.join(", ");
        let unknown = (!unknown.is_empty()).then(|| format!("{id} has no field {unknown}, so it is left out"));
        self.entry = Entry {
            fields: Some(now.fields_of(&identity.owner)),
            // A webhook may have changed the count.
            replicas: wanted.entry.replicas.and_then(|count| if is_autoscaled { Some(count) } else { now.replicas }),
            fixed_spec: wanted.fixed_spec.filter(|_| self.entry.run.is_none()),
            is_new: self.entry.is_new,
            end: self.entry.end.take().filter(|_| live.is_some()),
            notice: unknown.into_iter().chain(yielding::notice(wanted, &yielded)).reduce(|a, b| format!("{a}; {b}")),
            ..wanted.entry.clone()
        };
        Ok(())
    }

    /// Gives generated keys, ignored paths and yielded fields their live values, and returns the last of these.
    async fn keep_live_values(
        &mut self,
        object: &mut Json,
        ownership: Ownership,
        seen: &Summary,
    ) -> Result<Vec<Yielded>, Error> {
        let wanted = self.wanted;
        let keys = KeptKeys::of(wanted, self.context.set, ownership);
        let ignored = if self.context.options.drift == Drift::Reapply { &[][..] } else { &wanted.ignored_paths };
        let keeps_size = self.context.options.keeps_claim_sizes && wanted.id().is("", "PersistentVolumeClaim");
        let may_yield = (seen.rival.is_some() || keeps_size) && !yielding::candidates(wanted).is_empty();
        if keys.is_empty() && ignored.is_empty() && !may_yield {
            return Ok(Vec::new());
        }
        let live = self.reader.read_whole(wanted.id(), wanted.api_version()).await?;
        if live.is_null() {
            return Ok(Vec::new());
        }
        keys.copy(object, &live);
        let yielded = yielding::yielded(wanted, &live, self.reader.marks, keeps_size);
        // To leave an ignored field out would remove it while it is still ours alone.
        let pointers = ignored.iter().chain(yielded.iter().map(|field| &field.pointer));
        pointers.filter(|pointer| !pointer.is_empty()).for_each(|pointer| yielding::copy_at(object, pointer, &live));
        Ok(yielded)
    }

    async fn remove_foreign_keys(&self, resource: &Resource, object: &mut Json) -> Result<(), Error> {
        let (id, mut patch) = (self.wanted.id(), Json::Null);
        managed::foreign_keys(object).for_each(|(section, key)| patch[section][key] = Json::Null);
        if patch.is_null() {
            return Ok(());
        }
        if self.reader.mode != Mode::Apply {
            // The server would patch the live object, and not the answer to our dry run.
            opwright_manifest::PatchType::Merge.apply(object, &patch).ok();
            return Ok(());
        }
        patch["metadata"] = json!({"uid": object["metadata"]["uid"]});
        let patched =
            self.reader.client.merge(&resource.path(&id.into()), &patch, self.reader.detail_of_answer(id)).await;
        *object = patched.map_err(Error::of("apply", id))?;
        Ok(())
    }

    /// An update that is refused where a creation is not has met a field that cannot change, whatever the words.
    async fn after_refusal(&mut self, live: &Summary, error: Error) -> Result<Outcome, Refusal> {
        let (wanted, id) = (self.wanted, self.wanted.id());
        let remedy = remedy(wanted, &self.entry, live, self.context);
        let is_settled = error.cause().is_immutable() && remedy != Remedy::Recreate;
        if !is_settled {
            let resource = self.reader.resource_to_write(id, &wanted.json).await?;
            match self.reader.client.check_creation(&resource, wanted.json.clone()).await {
                Ok(()) => {}
                // Nothing is deleted for an object that could not take its place.
                Err(cause) if error.cause().is_immutable() => return Err(Error::of("re-create", id)(cause).into()),
                Err(_) => return Err(error.into()),
            }
        }
        match remedy {
            Remedy::Leave => {
                let advice =
                    if self.entry.end.is_none() { "; delete it before it ends to have it made anew" } else { "" };
                let fields = self.mark().await?;
                self.note_untouched(fields);
                self.entry.notice =
                    Some(format!("{id} is left as it is: its pods cannot change once it exists{advice}"));
                Ok(Outcome::Configured)
            }
            Remedy::Recreate => {
                self.gate().delete_to_recreate(id, live).await?;
                self.after = Some(wanted.json.clone());
                Ok(Outcome::Recreating(error.cause().to_string()))
            }
            Remedy::Fail => Err(Refusal::Request(Cause::Immutable, error)),
        }
    }

    /// For an object whose content was not written.
    fn note_untouched(&mut self, fields: Fingerprint) {
        let (fixed_spec, end) = (self.entry.fixed_spec, self.entry.end.take());
        self.entry = Entry { fields: Some(fields), fixed_spec, end, ..self.wanted.entry.clone() };
    }

    /// Writes the object's metadata alone, and returns the fields that we then own.
    async fn mark(&mut self) -> Result<Fingerprint, Error> {
        let (id, object) = (self.wanted.id(), &self.wanted.json);
        let path = self.reader.resource_to_write(id, object).await?.path(&id.into());
        let patch = json!({"metadata": object["metadata"]});
        let patched = self.reader.writer().merge(&path, &patch, self.reader.detail_of_answer(id)).await;
        let patched = self.after.insert(patched.map_err(Error::of("apply", id))?);
        Ok(self.reader.wrote(id, patched).await.fields)
    }

    /// Makes the fields of earlier programs ours, and returns the object if it still exists.
    async fn fold(&mut self) -> Result<Option<Arc<Summary>>, Error> {
        let id = self.wanted.id();
        let (resource, name) = (self.reader.resource_to_write(id, &self.wanted.json).await?, Name::from(id));
        let folded = self.reader.writer().fold_managers(&resource, &name, &[], self.reader.detail_of_answer(id)).await;
        match folded.map_err(Error::of("apply", id))? {
            Some(object) => Ok(Some(self.reader.wrote(id, &object).await)),
            None => Ok(None),
        }
    }

    fn gate(&mut self) -> Gate<'_, 'a> {
        Gate::new(self.reader, self.context.identity)
    }
}

/// The server copies `serviceAccountName` to an older field and back, so merely leaving it out would not remove it.
fn clear_service_account(object: &mut Json, live: &Summary) {
    let path = POD_SPECS.iter().map(|(path, _)| path).find(|path| object.pointer(path).is_some());
    if let Some(Json::Object(pod)) = path.filter(|_| live.sets_service_account).and_then(|it| object.pointer_mut(it)) {
        let names = ["serviceAccountName", "serviceAccount"];
        if names.iter().all(|name| pod.get(*name).is_none_or(|account| account == "")) {
            pod.extend(names.map(|name| (name.to_owned(), "".into())));
        }
    }
}

impl Identity {
    /// Each sharer is a field manager of its own, so that the API server keeps their parts apart.
    pub(crate) fn writer(&self, client: &Client, ownership: Ownership) -> Client {
        match ownership {
            Ownership::Owned => client.clone(),
            _ => client.as_manager(&format!("{}{}", managed::SHARER, self.owner.uid)),
        }
    }

    /// The object with the marks that go with the terms on which we hold it.
    fn marked(&self, wanted: &Desired, ownership: Ownership, live: Option<&Summary>) -> Json {
        let mut object = match (ownership, &wanted.unmarked) {
            (Ownership::Owned, _) | (_, None) => wanted.json.clone(),
            (_, Some(unmarked)) => self.marked_as_part(wanted, unmarked, ownership, live),
        };
        if let Some(Json::Array(owners)) = object.pointer_mut("/metadata/ownerReferences") {
            owners.retain(|owner| !live.is_some_and(|live| live.is_kept) || owner["uid"] != self.owner.uid);
        }
        object
    }

    fn marked_as_part(&self, wanted: &Desired, unmarked: &Json, ownership: Ownership, live: Option<&Summary>) -> Json {
        let has_nothing_to_add = ownership == Ownership::Borrowed && wanted.entry.write == Write::Once;
        let mut object =
            if has_nothing_to_add { bare(wanted.id(), text(&unmarked["apiVersion"])) } else { unmarked.clone() };
        set_metadata(&mut object, "labels", OPERATOR_LABEL, &self.owner.operator);
        if ownership == Ownership::Shared {
            set_metadata(&mut object, "annotations", SHARED, "true");
            if wanted.is_collectable {
                self.owner.add_reference(&mut object, wanted.id(), false);
            }
        } else if let Some(live) = live {
            // With a UID, an apply cannot create what has just been deleted.
            object["metadata"]["uid"] = live.uid.to_string().into();
        }
        object
    }
}

/// An object that declares nothing but which it is.
pub(crate) fn bare(id: &ObjectId, api_version: &str) -> Json {
    let mut object = json!({"apiVersion": api_version, "kind": id.kind, "metadata": {"name": id.name}});
    if !id.namespace.is_empty() {
        object["metadata"]["namespace"] = id.namespace.as_str().into();
    }
    object
}
