//! The chart's `crds/` folder. As with Helm, what is missing is created, and nothing is changed or deleted.

use std::time::Duration;

use opwright_chart::CrdFile;
use opwright_cluster::Detail;
use opwright_manifest::{ObjectId, items, objects_of, text};

use crate::capabilities::crd_resource;
use crate::owner::{CHART_LABEL, set_metadata};
use crate::{Error, Front, Pass};

const UNTIL_SERVED: Duration = Duration::from_millis(500);

impl<F: Front> Pass<'_, F> {
    /// Succeeds once every CRD is served, so that the render that follows sees them among the capabilities.
    pub(crate) async fn install_crds(&mut self, files: &[CrdFile]) -> Result<(), Error> {
        let catalog = self.releases.discovery.catalog();
        let mut awaited = None;
        for file in files {
            let invalid = |error| Error::Render(format!("{}: {error}", file.path));
            for mut crd in objects_of(&file.text).map_err(invalid)? {
                let (id, spec) = (ObjectId::of(&crd), &crd["spec"]);
                if !id.is_crd() || catalog.preferred(text(&spec["group"]), text(&spec["names"]["kind"])).is_some() {
                    continue;
                }
                let will_be_served = items(&spec["versions"]).iter().any(|version| version["served"] == true);
                if !crd["metadata"].is_object() {
                    return Err(Error::BadObject(format!("a CRD with no metadata in {}", file.path)));
                }
                set_metadata(&mut crd, "labels", CHART_LABEL, self.target.chart.name());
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
}
