//! A Flux repository on disk: from one cluster's folder, through its Kustomizations and HelmReleases, to the objects.

mod entry;
mod site;
mod walk;

use std::collections::HashSet;
use std::sync::Arc;

use opwright_apply::Diff;
use opwright_chart::Capabilities;
use opwright_cluster::{Client, Detail, Name, Resource};
use opwright_engine::Host;
use opwright_manifest::{MASK, ObjectId, Policy, Secrets, items, text};
use serde_json::Value as Json;

pub(crate) use self::site::Site;
use self::walk::{Step, Walk};
use crate::Settings;
use crate::kustomization::Comparison;
use crate::release::{self, Comparer};
use crate::sources::{SourceKind, SourceRef, Sources, generator};

/// One cluster's folder in the [working tree](Settings::working_tree).
pub struct Repository {
    site: Site,
    /// From the root, without dots.
    folder: String,
}

/// What came of one Kustomization or HelmRelease.
pub struct Outcome<T> {
    pub owner: ObjectId,
    pub result: Result<T, Trouble>,
}

/// Why a Kustomization or HelmRelease has no result.
#[derive(Clone, Debug)]
pub enum Trouble {
    /// It needs a server, and none may be asked.
    Offline(String),
    Failed(String),
}

/// The objects of one Kustomization or HelmRelease.
pub struct Rendering {
    /// Those of a chart's `crds/` folder.
    pub crds: Vec<Json>,
    pub objects: Vec<Json>,
    pub notices: Vec<String>,
}

impl From<String> for Trouble {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}

impl Trouble {
    fn into_message(self) -> String {
        match self {
            Self::Offline(cause) => format!("{cause}, and --offline is given"),
            Self::Failed(message) => message,
        }
    }
}

impl<T> Outcome<T> {
    fn new(owner: ObjectId, result: Result<T, Trouble>, secrets: &Secrets) -> Self {
        let result = result.map_err(|trouble| match trouble {
            Trouble::Failed(message) => {
                let mut secrets = secrets.clone();
                secrets.forget_parts_of(&owner.to_string());
                Trouble::Failed(secrets.mask(&message))
            }
            offline => offline,
        });
        Self { owner, result }
    }
}

impl Repository {
    /// `given` are objects that the cluster has and the repository lacks. They come before those of a `client`.
    pub async fn open(
        folder: &str,
        (settings, policies): (Settings, Vec<Arc<Policy>>),
        given: &[Json],
        client: Option<&Client>,
    ) -> Result<Self, String> {
        let host = match client {
            Some(client) => Some(Host::for_preview(client, release::OPERATOR, policies.clone()).await),
            None => None,
        };
        let host = host.transpose().map_err(|error| error.to_string())?;
        let sources = Sources::for_preview(host.as_ref().map(|host| host.client.clone()), &settings)?;
        for source in entry::usual_sources() {
            SourceKind::of(&source).inspect(|kind| sources.assume(*kind, &source));
        }
        if let Some(host) = &host {
            sources.assume_listed(host, "").await.map_err(|error| format!("cannot list the sources: {error}"))?;
        }
        let site = Site { settings: Arc::new(settings), sources, host, policies };
        let generators = site.live(generator::GROUP, generator::KIND).await?;
        generators.iter().for_each(|object| site.sources.assume_generator(object));
        given.iter().for_each(|object| site.add(object));
        Ok(Self { site, folder: folder.to_owned() })
    }

    /// Whether the object is a source for which the working tree stands in.
    pub fn is_working_tree(&self, object: &Json) -> bool {
        SourceKind::of(object).is_some_and(|kind| {
            self.site.sources.assume(kind, object);
            self.site.sources.is_working_tree(&SourceRef { kind, name: Name::of(object) })
        })
    }

    /// The Kustomizations, and then the HelmReleases. The thread needs [`opwright_chart::RENDER_STACK_BYTES`] of stack.
    pub async fn render(
        &self,
        mut capabilities: Capabilities,
        seed: Option<u64>,
    ) -> Result<Vec<Outcome<Rendering>>, String> {
        let walk = self.walk().await?;
        let rendering = |Step { id, outcome, notices }: &Step| {
            let result = outcome.as_ref().map_err(Trouble::clone).map(|(_, planned)| Rendering {
                crds: Vec::new(),
                objects: planned.objects().cloned().collect(),
                notices: [&planned.notices[..], notices].concat(),
            });
            Outcome::new(id.clone(), result, &walk.secrets)
        };
        let mut outcomes: Vec<_> = walk.steps.iter().map(rendering).collect();
        let mut known = self.site.objects().all_written(|_| true);
        known.iter().for_each(|object| add_api_versions(&mut capabilities, object));
        for written in self.releases(&walk) {
            let result = release::sketch(&self.site, &written, (&capabilities, seed), &known).await.map(|sketch| {
                let objects = sketch.parts.into_iter().map(|part| part.object).collect();
                Rendering { crds: sketch.crds, objects, notices: sketch.notices }
            });
            let made = result.iter().flat_map(|rendering| rendering.crds.iter().chain(&rendering.objects));
            for crd in made.filter(|object| ObjectId::of(object).is_crd()) {
                add_api_versions(&mut capabilities, crd);
                known.push(crd.clone());
            }
            outcomes.push(Outcome::new(ObjectId::of(&written), result, &walk.secrets));
        }
        Ok(outcomes)
    }

    /// What the Kustomizations, and then the HelmReleases, would change in the cluster. No text holds a secret.
    pub async fn compare(&self) -> Result<Vec<Outcome<Diff>>, String> {
        let (site, walk) = (&self.site, self.walk().await?);
        let host = site.host.as_ref().ok_or("there is no cluster to compare with")?;
        let secrets = &secrets_of(host, &walk).await;
        let changing = walk.objects().filter(|it| ObjectId::of(it).is("", "Namespace")).cloned().collect();
        let (mut comparison, mut outcomes) = (Comparison { host, settings: &site.settings, secrets, changing }, vec![]);
        let wanted: HashSet<_> = walk.objects().map(ObjectId::of).collect();
        for Step { id, outcome, notices } in &walk.steps {
            let result = match outcome {
                Ok((_, planned)) if planned.has_placeholders => Err(Trouble::Failed(format!(
                    "it cannot be compared without its key; set SOPS_AGE_KEY_FILE, or give the Secret with --with: {}",
                    planned.notices.join("; ")
                ))),
                Ok((written, planned)) => comparison.compare(written, planned).await.map_err(Trouble::Failed),
                Err(trouble) => Err(trouble.clone()),
            };
            let result = result.map(|mut diff| {
                let pruned = diff.differences.iter().filter(|it| it.after.is_null()).map(|difference| &difference.id);
                let moved = pruned.filter(|id| wanted.contains(id));
                let moved = moved
                    .map(|id| format!("{id} moves to another Kustomization, and is deleted unless that goes first"));
                diff.notices.extend(moved.chain(notices.iter().cloned()));
                diff
            });
            outcomes.push(Outcome::new(id.clone(), result, secrets));
        }
        let mut comparer = Comparer::on(host, site.settings.clone(), site.sources.clone(), secrets.clone())?;
        for written in self.releases(&walk) {
            let compared = async {
                site.check_online(&release::chart_of(site, &written)?)?;
                Ok(comparer.compare(&written).await?)
            };
            outcomes.push(Outcome::new(ObjectId::of(&written), compared.await, secrets));
        }
        let differences =
            outcomes.iter_mut().flat_map(|outcome| &mut outcome.result).flat_map(|it| &mut it.differences);
        differences.flat_map(|it| [&mut it.before, &mut it.after]).for_each(|side| mask_numbers(side, secrets));
        Ok(outcomes)
    }

    /// Each once, as the last Kustomization that has it would leave it.
    fn releases(&self, walk: &Walk) -> Vec<Json> {
        let mut met = HashSet::new();
        let ids = walk.objects().filter(|object| Comparer::compares(object)).map(ObjectId::of);
        ids.filter(|id| met.insert(id.clone())).filter_map(|id| self.site.objects().written(&id)).collect()
    }
}

/// With what the repository's Secrets hold in the cluster, as that may stand on the live side of any other object.
async fn secrets_of(host: &Host, walk: &Walk) -> Secrets {
    let (mut secrets, resource) = (walk.secrets.clone(), Resource::built_in("v1", "Secret", true));
    for object in walk.objects().filter(|object| ObjectId::of(object).is("", "Secret")) {
        // If it cannot be read, the comparison of the Secret itself says so.
        if let Ok(Some(live)) = host.client.get(&resource, &Name::of(object), Detail::Full).await {
            secrets.add_object(&live);
        }
    }
    secrets
}

/// A variable from a Secret may stand for a number, which is not masked with the texts.
fn mask_numbers(value: &mut Json, secrets: &Secrets) {
    match value {
        Json::Object(fields) => fields.values_mut().for_each(|field| mask_numbers(field, secrets)),
        Json::Array(members) => members.iter_mut().for_each(|member| mask_numbers(member, secrets)),
        Json::Number(number) if secrets.mask(&number.to_string()) == MASK => *value = MASK.into(),
        _ => {}
    }
}

/// Charts see the kinds that a CRD adds.
fn add_api_versions(capabilities: &mut Capabilities, object: &Json) {
    let spec = &object["spec"];
    let versions = items(&spec["versions"]).iter().filter(|it| it["served"] == true && ObjectId::of(object).is_crd());
    for api_version in versions.map(|version| format!("{}/{}", text(&spec["group"]), text(&version["name"]))) {
        capabilities.add_api_version(&format!("{api_version}/{}", text(&spec["names"]["kind"])));
        capabilities.add_api_version(&api_version);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_number_is_masked_and_no_other() {
        let (mut secrets, mut object) = (Secrets::default(), json!({"pins": [482913], "replicas": 3}));
        secrets.add("482913");
        mask_numbers(&mut object, &secrets);
        assert_eq!(object, json!({"pins": [MASK], "replicas": 3}));
    }
}
