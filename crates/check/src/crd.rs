//! A CustomResourceDefinition, in `v1` or `v1beta1`.

use opwright_manifest::{items, text};
use opwright_project::Document;

use crate::{Json, Place};

#[derive(Clone, Copy)]
pub(crate) struct Crd<'a> {
    pub document: &'a Document,
}

pub(crate) struct Version<'a> {
    pub name: &'a str,
    pub is_served: bool,
    pub is_stored: bool,
    /// Null if there is none.
    pub schema: &'a Json,
    /// The dotted path of the schema in the document.
    path: String,
    document: &'a Document,
}

impl<'a> Crd<'a> {
    /// A patch for a CRD, which has no names, is not one.
    pub fn of(document: &'a Document) -> Option<Self> {
        (document.is_crd() && document.object["spec"]["names"]["kind"].is_string()).then_some(Self { document })
    }

    pub fn spec(self) -> &'a Json {
        &self.document.object["spec"]
    }

    pub fn name(self) -> &'a str {
        self.document.name()
    }

    pub fn group(self) -> &'a str {
        text(&self.spec()["group"])
    }

    pub fn kind(self) -> &'a str {
        text(&self.spec()["names"]["kind"])
    }

    pub fn plural(self) -> &'a str {
        text(&self.spec()["names"]["plural"])
    }

    pub fn is_namespaced(self) -> bool {
        self.spec()["scope"] != "Cluster"
    }

    /// In `v1beta1`, unknown fields are kept unless the CRD says otherwise.
    pub fn prunes(self) -> bool {
        let is_beta = self.document.api_version().ends_with("v1beta1");
        !self.spec()["preserveUnknownFields"].as_bool().unwrap_or(is_beta)
    }

    pub fn place(self) -> Place {
        Place::of(self.document, "metadata.name")
    }

    pub fn versions(self) -> Vec<Version<'a>> {
        let shared = |name| Version {
            name,
            is_served: true,
            is_stored: true,
            schema: &self.spec()["validation"]["openAPIV3Schema"],
            path: "spec.validation.openAPIV3Schema".to_owned(),
            document: self.document,
        };
        let listed = items(&self.spec()["versions"]);
        if listed.is_empty() {
            return Vec::from_iter(self.spec()["version"].as_str().map(shared));
        }
        Vec::from_iter(listed.iter().enumerate().map(|(index, entry)| {
            let (is_served, is_stored) = (entry["served"] == true, entry["storage"] == true);
            let version = Version { is_served, is_stored, ..shared(text(&entry["name"])) };
            match entry["schema"].get("openAPIV3Schema") {
                Some(schema) => {
                    Version { schema, path: format!("spec.versions[{index}].schema.openAPIV3Schema"), ..version }
                }
                None => version,
            }
        }))
    }

    pub fn version(self, name: &str) -> Option<Version<'a>> {
        self.versions().into_iter().find(|version| version.name == name)
    }
}

impl<'a> Version<'a> {
    pub fn spec_schema(&self) -> &'a Json {
        &self.schema["properties"]["spec"]
    }

    /// Where the schema describes the field that these keys lead to, or as near as it comes.
    pub fn place<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> Place {
        let (mut schema, mut path) = (self.schema, self.path.clone());
        for key in keys {
            while let Some(inner) =
                ["items", "additionalProperties"].into_iter().find(|inner| schema[inner].is_object())
            {
                (schema, path) = (&schema[inner], format!("{path}.{inner}"));
            }
            if let Some(inner) = schema["properties"].get(key) {
                (schema, path) = (inner, format!("{path}.properties.{key}"));
            } else if key != "*" {
                break;
            }
        }
        Place::of(self.document, &path)
    }
}
