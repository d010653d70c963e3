//! The chart's `crds/` folder. As with Helm, what is missing is created, and nothing is deleted. Only a
//! supervised release may skip or replace them.

use std::time::Duration;

use opwright_chart::CrdFile;
use opwright_cluster::{ApplyOptions, Detail};
use opwright_manifest::{ObjectId, items, objects_of, text};

use crate::capabilities::crd_resource;
use crate::owner::{CHART_LABEL, set_metadata};
use crate::{CrdPolicy, Error, Front, Pass};

const UNTIL_SERVED: Duration = Duration::from_millis(500);

impl<F: Front> Pass<'_, F> {
    /// Succeeds once every CRD is served, so that the render that follows sees them among the capabilities.
    pub(crate) async fn install_crds(&mut self, files: &[CrdFile]) -> Result<(), Error> {
        let catalog = self.releases.discovery.catalog();
        let mut awaited = None;
        let policy = self.manner.map_or(CrdPolicy::Create, |manner| manner.crds);
        for file in files.iter().filter(|_| policy != CrdPolicy::Skip) {
            let invalid = |error| Error::Render(format!("{}: {error}", file.path));
            for mut crd in objects_of(&file.text).map_err(invalid)? {
                let (id, spec) = (ObjectId::of(&crd), &crd["spec"]);
                let is_served = catalog.preferred(text(&spec["group"]), text(&spec["names"]["kind"])).is_some();
                if id.is_crd() && is_served && policy == CrdPolicy::CreateReplace {
                    self.replace_crd(&id, crd).await?;
                    continue;
                }
                if !id.is_crd() || is_served {
                    continue;
                }
                let will_be_served = items(&spec["versions"]).iter().any(|version| version["served"] == true);
                if !crd["metadata"].is_object() {
                    return Err(Error::BadObject(format!("a CRD with no metadata in {}", file.path)));
                }
                if self.target.supervision.is_none() {
                    set_metadata(&mut crd, "labels", CHART_LABEL, self.target.chart.name());
                }
                match self.client().create(&crd_resource(), &crd, Detail::Metadata).await {
                    Err(error) if !error.is_conflict() => return Err(Error::of("create", &id)(error)),
                    _ if will_be_served => awaited = Some(id),
                    _ => {}
                }
            }
        }
        let Some(id) = awaited else { return Ok(()) };
        self.releases.discovery.no_older_than(Duration::ZERO).await?;
        self.again_in(UNTIL_SERVED);
        Err(Error::Waiting(format!("{id} is not served yet")))
    }

    async fn replace_crd(&mut self, id: &ObjectId, mut crd: serde_json::Value) -> Result<(), Error> {
        let (resource, detail) = (crd_resource(), Detail::Metadata);
        opwright_manifest::normalize(&mut crd);
        self.client().fold_managers(&resource, &id.into(), &[], detail).await.map_err(Error::of("replace", id))?;
        let options = ApplyOptions { detail, only_create: false, dry_run: false };
        self.client().apply(&resource, crd, options).await.map(drop).map_err(Error::of("replace", id))
    }
}
