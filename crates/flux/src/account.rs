//! The service account whose rights a HelmRelease or a Kustomization has.

use opwright_cluster::{Client, Detail, Error, Name, Resource};

use crate::Settings;

/// None stands for the operator's own rights.
pub struct Account(Option<Name>);

impl Account {
    /// `named` is what the spec of the object `own` says.
    pub fn of(settings: &Settings, own: &Name, named: &str) -> Self {
        let names = [named, settings.default_service_account.as_deref().unwrap_or_default()];
        Self(names.into_iter().find(|name| !name.is_empty()).map(|name| Name::new(&own.namespace, name)))
    }

    pub fn client(&self, client: &Client) -> Client {
        let user = self.0.as_ref().map(|it| format!("system:serviceaccount:{}:{}", it.namespace, it.name));
        user.map_or_else(|| client.clone(), |user| client.impersonating(&user))
    }

    /// Its name, if it does not exist.
    pub async fn missing(self, client: &Client) -> Result<Option<Name>, Error> {
        let Some(name) = self.0 else { return Ok(None) };
        let resource = Resource::built_in("v1", "ServiceAccount", true);
        Ok(client.get(&resource, &name, Detail::Metadata).await?.is_none().then_some(name))
    }
}
