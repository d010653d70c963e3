//! A CustomResourceDefinition, in `v1` or `v1beta1`.

use opwright_manifest::{crd, text};
use opwright_project::Document;

use crate::{Json, Place};

#[derive(Clone, Copy)]
pub(crate) struct Crd<'a> {
    pub document: &'a Document,
}

pub(crate) struct Version<'a> {
    pub name: &'a str,
    pub is_served: bool,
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

    pub fn prunes(self) -> bool {
        crd::prunes(&self.document.object)
    }

    pub fn place(self) -> Place {
        Place::of(self.document, "metadata.name")
    }

    pub fn versions(self) -> Vec<Version<'a>> {
        let placed = |crd::Version { name, is_served, schema, path, .. }| Version {
            name,
            is_served,
            schema,
            path,
            document: self.document,
        };
        crd::versions(&self.document.object).into_iter().map(placed).collect()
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
