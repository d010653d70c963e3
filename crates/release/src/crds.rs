//! The chart's `crds/` folder. What is missing is created, a CRD may be upgraded, and nothing is ever deleted.

mod upgrade;

use std::time::Duration;

use opwright_apply::{Desired, UNTIL_SCHEMA_IN_FORCE};
use opwright_chart::{Chart, CrdFile};
use opwright_cluster::{Catalog, Client, Detail, Discovery, Name, Resource};
use opwright_manifest::{Access, ObjectId, Rules, crd, objects_of, text};
use serde_json::{Value as Json, json};

use self::upgrade::Decision;
use crate::{CrdPolicy, Error, plan};

/// How long to wait before looking again for a CRD that is not served yet.
pub(crate) const UNTIL_SERVED: Duration = Duration::from_millis(500);

/// Brings a chart's `crds/` folder into the cluster for one revision.
pub(crate) struct CrdInstaller<'a> {
    pub client: &'a Client,
    pub discovery: &'a Discovery,
    pub chart: &'a Chart,
    pub release: &'a Name,
    pub rules: &'a Rules,
    pub policy: CrdPolicy,
    pub is_install: bool,
}

/// What [`CrdInstaller::apply`] would do.
#[derive(Default)]
pub(crate) struct CrdPlan {
    /// CRDs come first.
    pub changes: Vec<CrdChange>,
    pub notices: Vec<String>,
    /// A CRD that exists or will, and of which discovery lacks a version.
    unserved: Option<ObjectId>,
    /// Another pass has only just changed one of the CRDs.
    is_settling: bool,
}

/// One write: to a CRD, or to an object of another kind in the folder.
pub(crate) struct CrdChange {
    pub id: ObjectId,
    /// Null for an object that is created.
    pub before: Json,
    pub after: Json,
}

impl CrdInstaller<'_> {
    /// The dry run: writes nothing, and fails if an upgrade would do harm or the API server would refuse a write.
    pub async fn plan(&self, files: &[CrdFile]) -> Result<CrdPlan, Error> {
        let mut plan = CrdPlan::default();
        if self.policy == CrdPolicy::Skip {
            return Ok(plan);
        }
        let (crds, others): (Vec<_>, Vec<_>) = self.read(files)?.into_iter().partition(|(id, _)| id.is_crd());
        for (id, crd) in crds {
            self.plan_crd(id, crd, &mut plan).await?;
        }
        for (id, object) in others {
            match self.plan_other(&id, object, &mut plan).await {
                // Helm creates these only at an install, so the lack of a right must not stop a release that runs.
                Err(error) if !self.is_install && error.cluster_cause().is_some_and(|it| it.is_forbidden()) => {
                    plan.notices.push(format!("{id} of crds/ is left out: {error}"));
                }
                result => result?,
            }
        }
        Ok(plan)
    }

    /// Makes the changes. If it returns a CRD, wait [`UNTIL_SERVED`] and then render and plan again, as the chart has
    /// yet to see that CRD among the capabilities.
    pub async fn apply(&self, plan: &CrdPlan) -> Result<Option<ObjectId>, Error> {
        let (crds, others): (Vec<_>, Vec<_>) = plan.changes.iter().partition(|change| change.id.is_crd());
        for change in &crds {
            self.write(change).await?;
        }
        if plan.is_settling || crds.iter().any(|change| !change.before.is_null()) {
            tokio::time::sleep(UNTIL_SCHEMA_IN_FORCE).await;
        }
        if plan.unserved.is_some() {
            self.discovery.no_older_than(Duration::ZERO).await?;
            return Ok(plan.unserved.clone());
        }
        for change in others {
            self.write(change).await?;
        }
        Ok(None)
    }

    /// Each object in its namespace. Of two with one name the first counts, as Helm finds that it exists.
    fn read(&self, files: &[CrdFile]) -> Result<Vec<(ObjectId, Json)>, Error> {
        let catalog = self.discovery.catalog();
        let mut objects: Vec<(ObjectId, Json)> = Vec::new();
        for file in files {
            for object in objects_of(&file.text).map_err(|error| Error::Render(format!("{}: {error}", file.path)))? {
                let Desired { entry, json, .. } = plan::desired(object, self.release, 0, &catalog)?;
                if objects.iter().all(|(known, _)| *known != entry.id) {
                    objects.push((entry.id, json));
                }
            }
        }
        Ok(objects)
    }

    async fn plan_crd(&self, id: ObjectId, mut wanted: Json, plan: &mut CrdPlan) -> Result<(), Error> {
        let catalog = self.discovery.catalog();
        let is_served = is_kind_served(&catalog, &wanted);
        if is_served && self.policy == CrdPolicy::Create {
            return Ok(());
        }
        let live = match self.client.get(&Resource::crds(), &(&id).into(), Detail::Full).await {
            Err(error) if error.is_forbidden() && self.policy != CrdPolicy::CreateReplace => None,
            result => result.map_err(Error::of("read", &id))?,
        };
        let Some(live) = live else {
            // The kind may be an extension server's, or its CRD one that we may not read.
            if is_served && is_kind_served(&*self.discovery.no_older_than(UNTIL_SERVED).await?, &wanted) {
                return Ok(());
            }
            if self.policy == CrdPolicy::Upgrade {
                upgrade::mark(&mut wanted, self.chart);
            }
            plan.await_versions(&id, &wanted, &catalog);
            return match self.client.dry_run().create(&Resource::crds(), &wanted, Detail::Metadata).await {
                Err(error) if error.is_conflict() => Ok(()),
                Err(error) => Err(Error::of("create", &id)(error)),
                Ok(_) => {
                    plan.changes.push(CrdChange { id, before: Json::Null, after: wanted });
                    Ok(())
                }
            };
        };
        plan.is_settling |= upgrade::has_just_changed(&live);
        let decision = match self.policy {
            CrdPolicy::Upgrade => upgrade::decide(&live, &wanted, self.chart),
            CrdPolicy::CreateReplace => upgrade::replace(&live, &wanted),
            CrdPolicy::Create | CrdPolicy::Skip => Decision::Keep,
        };
        match decision {
            Decision::Keep => {}
            Decision::KeepOutdated(notice) => plan.notices.push(notice),
            Decision::Refuse(message) => return Err(Error::Failed(message)),
            Decision::Update(next) => return self.plan_update(id, live, &next, plan).await,
        }
        plan.await_versions(&id, &live, &catalog);
        Ok(())
    }

    async fn plan_update(&self, id: ObjectId, before: Json, next: &Json, plan: &mut CrdPlan) -> Result<(), Error> {
        let after = self.client.dry_run().patch(&Resource::crds().path(&(&id).into()), &patch_to(next)).await;
        let after = after.map_err(Error::of("upgrade", &id))?;
        plan.await_versions(&id, &after, &self.discovery.catalog());
        if patch_to(&after) != patch_to(&before) {
            plan.changes.push(CrdChange { id, before, after });
        }
        Ok(())
    }

    async fn plan_other(&self, id: &ObjectId, object: Json, plan: &mut CrdPlan) -> Result<(), Error> {
        if !self.rules.reaches(id, &self.release.namespace, Access::Write) {
            plan.notices.push(format!("{id} of crds/ is left out, as it is outside this resource's namespace"));
            return Ok(());
        }
        // Its CRD, its namespace or its role may be among the earlier changes, which a dry run does not see.
        let may_lack_prerequisite = !plan.changes.is_empty() || plan.unserved.is_some();
        let checked = async {
            let resource = self.discovery.resolve(text(&object["apiVersion"]), &id.kind).await?;
            match self.client.get(&resource, &id.into(), Detail::Metadata).await {
                Ok(Some(_)) => Ok(false),
                Err(error) if !error.is_forbidden() => Err(error),
                _ => self.client.dry_run().create(&resource, &object, Detail::Metadata).await.map(|_| true),
            }
        };
        let is_missing = match checked.await {
            Err(error) if error.is_conflict() => false,
            Err(opwright_cluster::Error::UnknownKind { .. }) if plan.unserved.is_some() => true,
            Err(error) if error.is_not_found() && may_lack_prerequisite => true,
            result => result.map_err(Error::of("create", id))?,
        };
        plan.changes.extend(is_missing.then(|| CrdChange { id: id.clone(), before: Json::Null, after: object }));
        Ok(())
    }

    async fn write(&self, CrdChange { id, before, after }: &CrdChange) -> Result<(), Error> {
        if !before.is_null() {
            let patched = self.client.patch(&Resource::crds().path(&id.into()), &patch_to(after)).await;
            return patched.map(drop).map_err(Error::of("upgrade", id));
        }
        let resource = self.discovery.resolve(text(&after["apiVersion"]), &id.kind).await;
        match self.client.create(&*resource.map_err(Error::of("create", id))?, after, Detail::Metadata).await {
            Err(error) if !error.is_conflict() => Err(Error::of("create", id)(error)),
            _ => Ok(()),
        }
    }
}

impl CrdPlan {
    /// Whether the cluster has yet to serve a version of one of the CRDs.
    pub fn awaits_kind(&self) -> bool {
        self.unserved.is_some()
    }

    /// The objects as they would be written.
    pub fn objects(&self) -> Vec<Json> {
        self.changes.iter().map(|change| change.after.clone()).collect()
    }

    fn await_versions(&mut self, id: &ObjectId, crd: &Json, catalog: &Catalog) {
        let (group, kind) = (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]));
        let is_unlisted = |version: &crd::Version| catalog.find(&format!("{group}/{}", version.name), kind).is_none();
        if crd::versions(crd).iter().filter(|version| version.is_served).any(is_unlisted) {
            self.unserved = Some(id.clone());
        }
    }
}

fn is_kind_served(catalog: &Catalog, crd: &Json) -> bool {
    catalog.preferred(text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"])).is_some()
}

/// A JSON patch that makes a CRD into `next`. It conflicts if the CRD has changed since it was judged.
fn patch_to(next: &Json) -> Json {
    let paths = ["/metadata/resourceVersion", "/metadata/labels", "/metadata/annotations", "/spec"];
    let value = |path| next.pointer(path).cloned().unwrap_or_else(|| json!({}));
    paths.into_iter().map(|path| json!({"op": "add", "path": path, "value": value(path)})).collect()
}
