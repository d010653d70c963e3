//! Where a served kind's schema comes from.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_cluster::{Client, Detail, Error, Name, Resource, Subscription};
use opwright_engine::Host;
use opwright_manifest::{is_built_in, items};
use serde_json::Value as Json;
use tokio::sync::Mutex;

use super::Schema;

impl Schema {
    /// The CRD is current at once. Who may not read it gets the copy that the API server publishes to everybody.
    pub async fn read(client: &Client, resource: &Resource) -> Result<Self, String> {
        if is_built_in(&resource.group) {
            return Ok(Self::default());
        }
        let schema = match client.get(&Resource::crds(), &crd_name(resource), Detail::Full).await {
            Ok(crd) => Ok(crd.map(|crd| Self::in_crd(&crd, &resource.version)).unwrap_or_default()),
            Err(error) if error.is_forbidden() => Self::published(client, resource).await,
            Err(error) => Err(error),
        };
        schema.map_err(|error| format!("cannot read the schema that the resource's values must fit: {error}"))
    }

    async fn published(client: &Client, resource: &Resource) -> Result<Self, Error> {
        let document = client.open_api(&resource.group, &resource.version).await?;
        let is_meant = |schema: &&Json| {
            items(&schema["x-kubernetes-group-version-kind"])
                .iter()
                .any(|named| named["kind"] == *resource.kind && named["group"] == *resource.group)
        };
        let mut schemas = document["components"]["schemas"].as_object().into_iter().flat_map(|all| all.values());
        let missing = || Error::Malformed(format!("its OpenAPI document lacks {}", resource.kind));
        Ok(Self(Some(schemas.find(is_meant).ok_or_else(missing)?.clone())))
    }
}

/// One kind's schema, read when it is first needed and then watched.
#[derive(Default)]
pub struct FollowedSchema(Mutex<Option<Reading>>);

struct Reading {
    schema: Arc<Schema>,
    at: Instant,
    subscription: Subscription,
}

impl FollowedSchema {
    /// Reads it again if it may have changed: once a `period`, where CRDs cannot be watched.
    pub async fn get(&self, host: &Host, resource: &Resource, period: Duration) -> Result<Arc<Schema>, String> {
        let mut reading = self.0.lock().await;
        let is_current = |Reading { at, subscription, .. }: &&Reading| {
            !subscription.has_changed() && (!subscription.is_blind() || at.elapsed() < period)
        };
        if let Some(current) = reading.as_ref().filter(is_current) {
            return Ok(current.schema.clone());
        }
        let waker = host.informers.wakers.waker_of_all();
        let subscription =
            host.informers.changes.subscribe(&Arc::new(Resource::crds()), crd_name(resource), waker).await;
        let at = Instant::now();
        let schema = Arc::new(Schema::read(&host.client, resource).await?);
        *reading = Some(Reading { schema: schema.clone(), at, subscription });
        Ok(schema)
    }
}

fn crd_name(resource: &Resource) -> Name {
    Name::new("", &format!("{}.{}", resource.plural, resource.group))
}
