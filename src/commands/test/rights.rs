//! The account that the operator runs under, with the roles that the project ships or that are derived for it.

use anyhow::{Context, Result};
use opwright_check::{Finding, Place, Rule};
use opwright_cluster::{ApplyOptions, Detail};
use opwright_manifest::{ObjectId, items, text};
use opwright_project::install::{self, Extent, Settings};
use serde_json::{Value as Json, json};

use super::bench::Bench;
use super::faults::Denial;
use super::subject::Subject;
use crate::commands::shipping::run_flags;
use crate::local::project::Project;

const TOKEN_SECONDS: u32 = 24 * 3600;

#[derive(Default)]
pub struct Account {
    pub namespace: String,
    pub token: String,
    /// The namespaces that the operator is confined to, if any.
    pub watched: Vec<String>,
    /// The roles and bindings that are in force.
    granted: Vec<ObjectId>,
    /// What `manifests` adds to the project's own roles. It is withheld until it is missed.
    withheld: Vec<Json>,
    is_granting: bool,
    pub missed: Vec<Denial>,
    /// The project's own role.
    place: Option<Place>,
}

impl Account {
    pub fn withholds(&self) -> bool {
        !self.withheld.is_empty() || self.is_granting
    }
}

impl Bench<'_> {
    /// Where samples go that name no namespace.
    pub fn home(&self) -> String {
        let watched = self.account.borrow().watched.first().cloned();
        self.namespace.clone().or(watched).unwrap_or_else(|| "default".to_owned())
    }

    /// Installs a project's account and roles, and removes those of the project before it.
    pub async fn grant(&self, project: &Project) -> Result<()> {
        let settings = Settings { extent: Extent::OperatorOnly, accepted_flags: run_flags(), ..Settings::default() };
        let installation = install::installation(&project.files, &settings)?;
        let (manager, namespace) = (&installation.manager, installation.manager.namespace.clone());
        let deployment = installation.objects.iter().find(|object| ObjectId::of(object) == *manager);
        let account = deployment.and_then(|it| it["spec"]["template"]["spec"]["serviceAccountName"].as_str());
        let account = account.unwrap_or("default");

        let is_right = |object: &&Json| text(&object["apiVersion"]).starts_with("rbac.authorization.k8s.io/");
        let rights = installation.objects.iter().filter(is_right).cloned();
        let (withheld, mut shipped): (Vec<_>, Vec<_>) =
            rights.partition(|object| installation.added_rights.contains(&ObjectId::of(object)));
        // A binding's role cannot change, so the earlier ones go first.
        let earlier = self.account.take().granted;
        for id in &earlier {
            self.delete(id).await?;
        }
        let metadata = json!({"name": account, "namespace": namespace});
        shipped.insert(0, json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
        let granted = self.put(&shipped, &namespace).await?.split_off(1);

        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let answer = self
            .client
            .post(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"), &request)
            .await?;
        let roles = project.files.tree.iter().flat_map(|tree| &tree.objects).filter(|it| it.kind().ends_with("Role"));
        let role = roles.max_by_key(|role| items(&role.object["rules"]).len());
        self.account.replace(Account {
            token: text(&answer["status"]["token"]).to_owned(),
            watched: watched_namespaces(&installation.container, &namespace),
            place: role.map(|role| Place::of(role, "rules")),
            namespace,
            granted,
            withheld,
            is_granting: false,
            missed: Vec::new(),
        });
        Ok(())
    }

    /// Grants what `manifests` adds to the project's own roles. False if there is nothing more.
    pub async fn grant_the_rest(&self) -> Result<bool> {
        let withheld = std::mem::take(&mut self.account.borrow_mut().withheld);
        if withheld.is_empty() {
            return Ok(false);
        }
        let namespace = self.account.borrow().namespace.clone();
        self.account.borrow_mut().is_granting = true;
        let granted = self.put(&withheld, &namespace).await?;
        let mut account = self.account.borrow_mut();
        account.granted.extend(granted);
        account.is_granting = false;
        Ok(true)
    }

    /// The rights that settings were found to need, of those that only `manifests` grants.
    pub fn take_missed_rights(&self) -> Vec<Denial> {
        std::mem::take(&mut self.account.borrow_mut().missed)
    }

    pub fn withheld_right(&self, denial: &Denial, user: &str, subject: &Subject) -> Finding {
        let place = self.account.borrow().place.clone().unwrap_or_else(|| Place::of(subject.sample, "kind"));
        let message = format!("the project's own roles do not let the operator {}, which {user} needs", denial.right);
        let help = "add that right, or install with `opwright manifests`, which adds what a chart is seen to need";
        subject.with_sample(Rule::MissingRbac.error(place, message, help))
    }

    /// Applies objects as the administrator. Those without a namespace go into this one.
    pub async fn put(&self, objects: &[Json], namespace: &str) -> Result<Vec<ObjectId>> {
        let mut ids = Vec::new();
        for mut object in objects.iter().cloned() {
            let resource = self.discovery.resolve(text(&object["apiVersion"]), text(&object["kind"])).await?;
            let own = Some(text(&object["metadata"]["namespace"])).filter(|own| !own.is_empty());
            let namespace = resource.namespaced.then(|| own.unwrap_or(namespace).to_owned());
            if let Some(namespace) = &namespace {
                self.installer(namespace).create_namespace(namespace).await?;
            }
            object["metadata"]["namespace"] = namespace.into();
            let id = ObjectId::of(&object);
            let applied = self.client.apply(&resource, object, ApplyOptions::new(Detail::Metadata)).await;
            applied.with_context(|| format!("cannot apply {id}"))?;
            ids.push(id);
        }
        Ok(ids)
    }
}

/// What `WATCH_NAMESPACE` comes to in the operator's container.
fn watched_namespaces(container: &Json, own: &str) -> Vec<String> {
    let Some(variable) = items(&container["env"]).iter().rfind(|it| it["name"] == "WATCH_NAMESPACE") else {
        return Vec::new();
    };
    let is_own = variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace";
    let names = if is_own { own } else { text(&variable["value"]) };
    names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}
