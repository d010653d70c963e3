//! Which lists are merged by which keys, and which kinds have no namespace.
//!
//! Kustomize knows the kinds of Kubernetes 1.21. A later kind, such as `autoscaling/v2`, is like a custom resource to
//! it: its lists are replaced whole, and it gets a namespace. `tools/merge-keys` writes the table.

use std::sync::LazyLock;

use foldhash::HashMap;
use serde_json::Value as Json;

const KINDS: &str = "x-kubernetes-group-version-kind";
/// How often a `$ref` may lead to another.
const MAX_REFERENCES: usize = 32;

const TABLE: &str = include_str!("kubernetes.txt");

static KUBERNETES: LazyLock<Schema> = LazyLock::new(Schema::from_table);
/// Every build needs the scopes, and few need the merge keys, which take longer to read than a small build does.
static IS_NAMESPACED: LazyLock<HashMap<(&str, &str), bool>> = LazyLock::new(|| {
    let kinds = TABLE.lines().filter(|line| !line.starts_with('#')).flat_map(kinds_in);
    kinds.map(|(api_version, kind, scope)| ((api_version, kind), scope != "cluster")).collect()
});

/// `None` for a kind that is not one of Kubernetes' own.
pub fn is_namespaced(api_version: &str, kind: &str) -> Option<bool> {
    IS_NAMESPACED.get(&(api_version, kind)).copied()
}

/// The API version, the name and the scope of each kind on a line of the table.
fn kinds_in(line: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    line.split('@').skip(1).filter_map(|word| {
        let mut parts = word.trim_end().split(',');
        Some((parts.next()?, parts.next()?, parts.next()?))
    })
}

#[derive(Default)]
pub struct Schema {
    definitions: HashMap<String, Type>,
    /// By kind, then by API version.
    kinds: HashMap<String, HashMap<String, Kind>>,
}

#[derive(Default)]
struct Kind {
    definition: Option<String>,
    is_namespaced: Option<bool>,
}

#[derive(Clone, Default)]
pub struct Type {
    /// The definition that this stands for.
    reference: Option<String>,
    fields: HashMap<String, Type>,
    other_fields: Option<Box<Type>>,
    items: Option<Box<Type>>,
    /// Set on a list that is merged. A list of scalars has no keys.
    pub merge_keys: Option<Vec<String>>,
}

impl Schema {
    pub fn kubernetes() -> &'static Self {
        &KUBERNETES
    }

    fn from_table() -> Self {
        let mut schema = Self::default();
        let reference =
            |name: &str| Type { reference: Some(name.to_owned()).filter(|_| !name.is_empty()), ..Type::default() };
        for (name, words) in TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '))
        {
            let mut definition = Type::default();
            for word in words.split(' ') {
                if let Some(((field, keys), target)) =
                    word.split_once("]:").and_then(|(list, target)| Some((list.split_once('[')?, target)))
                {
                    let merge_keys = Some(keys.split_terminator(',').map(str::to_owned).collect());
                    let list = Type { merge_keys, items: Some(Box::new(reference(target))), ..Type::default() };
                    definition.fields.insert(field.to_owned(), list);
                } else if let Some((field, target)) = word.split_once(':') {
                    definition.fields.insert(field.to_owned(), reference(target));
                }
            }
            schema.definitions.insert(name.to_owned(), definition);
            for (api_version, kind, _) in kinds_in(words) {
                schema.kind_mut(api_version, kind).definition = Some(name.to_owned());
            }
        }
        schema
    }

    /// The schema that an OpenAPI 2 document gives.
    pub fn custom(document: &Json, keeps_kubernetes: bool) -> Self {
        let mut schema = Self::default();
        let members = |key| document[key].as_object().into_iter().flatten();
        for (name, definition) in members("definitions") {
            schema.definitions.insert(name.clone(), Type::from_openapi(definition));
            for (api_version, kind) in opwright_manifest::items(&definition[KINDS]).iter().filter_map(kind_of) {
                schema.kind_mut(&api_version, kind).definition = Some(name.clone());
            }
        }
        for (path, operations) in members("paths") {
            if let Some((api_version, kind)) = kind_of(&operations["get"][KINDS]) {
                *schema.kind_mut(&api_version, kind).is_namespaced.get_or_insert(false) |=
                    path.contains("namespaces/{namespace}");
            }
        }
        if keeps_kubernetes {
            for (kind, versions) in &KUBERNETES.kinds {
                for (api_version, known) in versions {
                    schema.kind_mut(api_version, kind).definition.clone_from(&known.definition);
                }
            }
            schema.definitions.extend(KUBERNETES.definitions.clone());
        }
        schema
    }

    fn kind_mut(&mut self, api_version: &str, kind: &str) -> &mut Kind {
        self.kinds.entry(kind.to_owned()).or_default().entry(api_version.to_owned()).or_default()
    }

    /// `None` for a kind that a custom schema does not give a scope.
    pub fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        self.kinds.get(kind)?.get(api_version)?.is_namespaced
    }

    pub fn of_kind(&self, api_version: &str, kind: &str) -> Option<&Type> {
        self.definitions.get(self.kinds.get(kind)?.get(api_version)?.definition.as_ref()?)
    }

    pub fn of_field<'a>(&'a self, map: &'a Type, name: &str) -> Option<&'a Type> {
        self.resolve(map.fields.get(name).or(map.other_fields.as_deref())?)
    }

    pub fn of_items<'a>(&'a self, list: &'a Type) -> Option<&'a Type> {
        self.resolve(list.items.as_deref()?)
    }

    fn resolve<'a>(&'a self, start: &'a Type) -> Option<&'a Type> {
        let chain = std::iter::successors(Some(start), |link| self.definitions.get(link.reference.as_ref()?));
        chain.take(MAX_REFERENCES).find(|link| link.reference.is_none())
    }
}

impl Type {
    fn from_openapi(schema: &Json) -> Self {
        let inner =
            |key| schema.get(key).filter(|inner| inner.is_object()).map(|inner| Box::new(Self::from_openapi(inner)));
        let properties = schema["properties"].as_object().into_iter().flatten();
        let is_merged =
            opwright_manifest::text(&schema["x-kubernetes-patch-strategy"]).split(',').any(|way| way == "merge");
        let keys = match &schema["x-kubernetes-list-map-keys"] {
            Json::Array(keys) => keys,
            _ => std::slice::from_ref(&schema["x-kubernetes-patch-merge-key"]),
        };
        Self {
            reference: schema["$ref"].as_str().map(|name| name.trim_start_matches("#/definitions/").to_owned()),
            fields: properties.map(|(name, field)| (name.clone(), Self::from_openapi(field))).collect(),
            other_fields: inner("additionalProperties"),
            items: inner("items").filter(|_| schema["type"] == "array"),
            merge_keys: is_merged.then(|| keys.iter().filter_map(Json::as_str).map(str::to_owned).collect()),
        }
    }
}

fn kind_of(written: &Json) -> Option<(String, &str)> {
    let api_version = format!("{}/{}", opwright_manifest::text(&written["group"]), written["version"].as_str()?);
    Some((api_version.trim_start_matches('/').to_owned(), written["kind"].as_str()?))
}
