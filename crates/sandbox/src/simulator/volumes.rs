//! A volume for every claim. Kubernetes' own controller then binds the two.

use serde_json::{Value as Json, json};

use super::{SIMULATED_LABEL, metadata};
use crate::{Api, Error, WatchEvent};

const VOLUMES: &str = "/api/v1/persistentvolumes";

pub fn create_default_class(api: &Api) -> Result<(), Error> {
    let class = json!({
        "metadata": {
            "name": "simulated",
            "labels": {SIMULATED_LABEL: "true"},
            "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
        },
        "provisioner": SIMULATED_LABEL,
    });
    api.create("/apis/storage.k8s.io/v1/storageclasses", &class).map(drop)
}

pub fn handle(api: &Api, event: &WatchEvent) -> Result<(), Error> {
    match event {
        WatchEvent::Present(claim) if claim["spec"]["volumeName"].is_null() => {
            api.create(VOLUMES, &volume_for(claim)).map(drop)
        }
        WatchEvent::Present(_) => Ok(()),
        WatchEvent::Deleted(claim) => api.delete(&format!("{VOLUMES}/{}", volume_name(claim))).map(drop),
    }
}

fn volume_name(claim: &Json) -> String {
    format!("pvc-{}", metadata(claim, "uid"))
}

fn volume_for(claim: &Json) -> Json {
    let (name, spec) = (volume_name(claim), &claim["spec"]);
    json!({
        "metadata": {"name": name, "labels": {SIMULATED_LABEL: "true"}},
        "spec": {
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "accessModes": spec["accessModes"],
            "storageClassName": spec["storageClassName"],
            "volumeMode": spec["volumeMode"],
            "volumeAttributesClassName": spec["volumeAttributesClassName"],
            "hostPath": {"path": format!("/simulated/{name}")},
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": metadata(claim, "namespace"),
                "name": metadata(claim, "name"),
                "uid": metadata(claim, "uid"),
            },
        },
    })
}
