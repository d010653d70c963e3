//! A Kustomization as a repository has it, built and planned by the code that serves one.

use std::sync::Arc;
use std::time::Instant;

use opwright_apply::Desired;
use opwright_cluster::Name;
use opwright_engine::values_from::Kind;
use opwright_kustomize::Remote;
use opwright_manifest::{ObjectId, POD_OVERRIDES_ANNOTATION, PodOverrides, Secrets};
use opwright_source::{RemoteBases, clean_path};
use serde_json::Value as Json;

use super::build::{Build, Builder};
use super::building::Postponed;
use super::inputs::{Inputs, Wanted};
use super::plan::{Plan, plan};
use super::spec::Spec;
use super::{GROUP, Halt, KIND, check, source_of};
use crate::common::namespace_or;
use crate::repository::{Site, Trouble};
use crate::sources::SourceRef;

pub struct Written {
    pub name: Name,
    pub object: Json,
    pub(super) spec: Arc<Spec>,
}

/// What a Kustomization would apply.
pub struct Planned {
    pub(super) plan: Plan,
    pub secrets: Secrets,
    pub notices: Vec<String>,
    /// Placeholders stand for some encrypted values.
    pub has_placeholders: bool,
}

impl Planned {
    pub fn objects(&self) -> impl Iterator<Item = &Json> {
        self.plan.objects.iter().map(|Desired { json, .. }| json)
    }
}

impl From<Halt> for Trouble {
    fn from(halt: Halt) -> Self {
        Self::Failed(match halt {
            Halt::Stall(_, message) | Halt::Hold(_, message) | Halt::Fail(_, message) | Halt::Retry(_, message) => {
                message
            }
            Halt::Progress(message) => message,
            Halt::Pending | Halt::Yield => "it is not served".into(),
        })
    }
}

impl Written {
    pub fn is_one(object: &Json) -> bool {
        ObjectId::of(object).is(GROUP, KIND)
    }

    pub fn read(object: &Json) -> Result<Self, String> {
        let spec = serde_json::from_str(&object["spec"].to_string());
        let spec = spec.map_err(|error| format!("cannot read the spec: {error}"))?;
        Ok(Self { name: Name::of(object), object: object.clone(), spec: Arc::new(spec) })
    }

    pub fn source(&self, site: &Site) -> Result<SourceRef, Trouble> {
        Ok(source_of(&site.settings, &self.name, &self.spec)?)
    }

    /// Whether it applies this folder of the working tree.
    pub fn applies(&self, site: &Site, folder: &str) -> bool {
        clean_path(&self.spec.path).is_some_and(|path| path == folder)
            && self.source(site).is_ok_and(|source| site.sources.is_working_tree(&source))
    }

    pub fn dependencies(&self) -> impl Iterator<Item = Name> {
        self.spec.depends_on.iter().map(|it| Name::new(namespace_or(&it.namespace, &self.name), &it.name))
    }

    fn wanted(&self) -> Vec<Wanted> {
        Wanted::all(&self.spec, &self.name, None)
    }

    /// Whether all objects with its variables are written: those that it needs, or also those that it can do without.
    pub fn has_variables(&self, site: &Site, with_optional: bool) -> bool {
        let mut awaited = self.wanted().into_iter().filter(|it| !it.holds_keys && (with_optional || !it.is_optional));
        awaited.all(|wanted| site.objects().written(&wanted.resource().id(&wanted.name)).is_some())
    }

    pub async fn plan(&self, site: &Site) -> Result<Planned, Trouble> {
        let mut notices = Vec::new();
        let build = self.build(site, &mut notices).await?;
        let overrides = self.object["metadata"]["annotations"][POD_OVERRIDES_ANNOTATION].as_str();
        let overrides = PodOverrides::of_resource(None, overrides).map_err(|fault| fault.to_string())?;
        let (shape, objects) = (site.shape(overrides, &build.namespaces).await?, build.objects()?);
        let catalog = site.catalog_with(&objects);
        let plan = plan(objects, (&self.spec, &self.name), &catalog, &shape).map_err(|it| build.secrets.mask(&it))?;
        notices.extend(build.notice.into_iter().chain(plan.outline.notices.iter().cloned()));
        Ok(Planned { plan, secrets: build.secrets, notices, has_placeholders: build.has_placeholders })
    }

    /// Its objects before their variables are filled in, without the Secrets if a cluster knows those better.
    pub async fn peek(&self, site: &Site) -> Result<Vec<Json>, Trouble> {
        let mut object = self.object.clone();
        object["spec"]["postBuild"].take();
        let build = Self::read(&object)?.build(site, &mut Vec::new()).await?;
        let mut objects = build.objects()?;
        objects.retain(|object| site.takes(object, build.has_placeholders));
        Ok(objects)
    }

    async fn build(&self, site: &Site, notices: &mut Vec<String>) -> Result<Build, Trouble> {
        check(&self.spec)?;
        let timeout = self.spec.times()?.timeout;
        let artifact = site.fetch(&self.source(site)?, &self.name).await?;
        let (tree, inputs) = (site.sources.tree(&artifact).await?, self.inputs(site, notices).await?);
        let (spec, settings, scratch) = (self.spec.clone(), site.settings.clone(), site.sources.scratch());
        let is_offline = site.sources.is_offline();
        let build = move || {
            let (postponed, bases) =
                (Postponed::default(), RemoteBases::new(scratch, Instant::now().checked_add(timeout)));
            let remote: &dyn Remote = if is_offline { &postponed } else { &bases };
            let built = Builder::new(&tree, &spec, &inputs, &settings, remote).build();
            match postponed.0.get() {
                true => Err(Trouble::Offline("it has a remote base".into())),
                false => Ok(built?),
            }
        };
        tokio::task::spawn_blocking(build).await.map_err(|error| error.to_string())?
    }

    async fn inputs(&self, site: &Site, notices: &mut Vec<String>) -> Result<Inputs, String> {
        let (all, mut found, mut is_partial) = (self.wanted(), Vec::new(), false);
        for wanted in &all {
            let kind = if wanted.kind == Kind::Secret { "Secret" } else { "ConfigMap" };
            match site.objects().get(kind, &wanted.name).await {
                // The user may have the key without the right to read the cluster's.
                Err(error) if error.is_forbidden() && wanted.holds_keys => {}
                Err(error) => return Err(wanted.unread(error)),
                // Only a cluster could tell that it is really missing.
                Ok(None) if site.host.is_none() && !wanted.is_optional && !wanted.holds_keys => {
                    let name = &wanted.name;
                    notices.push(format!("the repository has no {kind} {name} with variables; give it with --with"));
                    is_partial = true;
                }
                Ok(object) => found.push((wanted, object)),
            }
        }
        Ok(Inputs { is_partial, ..Inputs::of(&self.spec, &found, &site.settings)? })
    }
}
