//! The patches that a resource gives for objects of its release.

use std::convert::Infallible;

use serde_json::{Map, Value as Json, json};

use super::schema::{FieldError, FieldPath, unknown};
use super::{PodPaths, Policy, ShapeError};
use crate::{Matcher, ObjectId, PatchType, normalize, text};

const MOST_PATCHES: usize = 100;
const TYPES: [(&str, PatchType); 3] =
    [("strategic", PatchType::Strategic), ("merge", PatchType::Merge), ("json", PatchType::Json)];
const KEYS: [&str; 4] = ["name", "patch", "patchFile", "patchType"];

/// An operator's consent that a field of the spec may patch certain objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PatchPoint {
    pub matcher: Matcher,
    pub field: String,
    /// Keys joined by dots.
    pub root: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    point: PatchPoint,
    path: FieldPath,
    kind: PatchType,
    body: Json,
}

impl Patch {
    /// Takes the fields that hold patches out of the spec.
    pub fn take_all(points: &[PatchPoint], spec: &mut Map<String, Json>) -> Result<Vec<Self>, FieldError> {
        let read = points.iter().map(|point| Self::read_list(point, spec.get(&point.field).unwrap_or(&Json::Null)));
        let patches = read.collect::<Result<Vec<_>, _>>();
        spec.retain(|key, _| points.iter().all(|point| point.field != *key));
        Ok(patches?.concat())
    }

    fn read_list(point: &PatchPoint, list: &Json) -> Result<Vec<Self>, FieldError> {
        let path = FieldPath::default().key("spec").key(&point.field);
        match list {
            Json::Null => Ok(Vec::new()),
            Json::Array(list) if list.len() <= MOST_PATCHES => {
                list.iter().enumerate().map(|(index, item)| Self::read(point, item, path.index(index))).collect()
            }
            _ => Err(path.error(format!("expected a list of at most {MOST_PATCHES} patches"))),
        }
    }

    fn read(point: &PatchPoint, item: &Json, path: FieldPath) -> Result<Self, FieldError> {
        let fields = item.as_object().ok_or_else(|| path.error("expected a map with `patch` and `patchType`"))?;
        if let Some(key) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(path.key(key).error(unknown("field", key, KEYS.into_iter())));
        }
        if !text(&item["patchFile"]).is_empty() {
            return Err(path.key("patchFile").error("a resource may not read the operator's files; use `patch`"));
        }
        let kind = match text(&item["patchType"]) {
            "" => PatchType::Strategic,
            word => TYPES.iter().find(|(name, _)| *name == word).map(|(_, kind)| *kind).ok_or_else(|| {
                path.key("patchType").error(unknown("type", word, TYPES.iter().map(|(name, _)| *name)))
            })?,
        };
        let path = path.key("patch");
        let body = match &item["patch"] {
            // The line itself is not shown: a patch may set a password.
            Json::String(written) => opwright_yaml::to_json(written)
                .map_err(|error| path.error(format!("line {}: {}", error.line(), error.cause())))?,
            other => other.clone(),
        };
        if body.is_null() {
            return Err(path.error("it is missing or empty"));
        }
        Ok(Self { point: point.clone(), path, kind, body })
    }

    /// What it does, without where it is written.
    pub fn effect(&self) -> Json {
        json!([self.point.matcher, self.point.root, self.kind, self.body])
    }

    pub(super) fn mentions(&self, field: &str) -> bool {
        self.point.root.contains(field) || self.body.to_string().contains(field)
    }

    /// Patches those of the objects that it matches, and gives a notice if there are none.
    pub(super) fn apply<'a>(
        &self,
        objects: &mut [(&mut Json, &str)],
        pod_paths: &PodPaths,
        policies: impl Fn(&str) -> Vec<&'a Policy>,
    ) -> Result<Option<String>, ShapeError> {
        let mut notice = Some(format!("{} has no effect: the release has no object for it", self.path));
        for (object, source) in objects {
            let id = ObjectId::of(object);
            if !self.point.matcher.matches(&id, source) {
                continue;
            }
            notice = None;
            let mut before = object.clone();
            self.change(object).map_err(|cause| self.path.error(format!("cannot patch {id}: {cause}")))?;
            if ObjectId::of(object) != id || object["apiVersion"] != before["apiVersion"] {
                return Err(self.path.error(format!("it would make another object of {id}")).into());
            }
            for policy in policies(&id.namespace) {
                let mut is_changed =
                    |field: &&String| pod_field(&mut before, pod_paths, field) != pod_field(object, pod_paths, field);
                if let Some(field) = policy.denied()?.iter().find(|field| is_changed(field)) {
                    let cause = policy.denial(&format!("a change of {field}"));
                    return Err(self.path.error(cause).into());
                }
            }
        }
        Ok(notice)
    }

    fn change(&self, object: &mut Json) -> Result<(), String> {
        let root = self.point.root.split_terminator('.').try_fold(&mut *object, |value, key| value.get_mut(key));
        let root = root.ok_or_else(|| format!("it has no {}", self.point.root))?;
        self.kind.apply(root, &self.body)?;
        if !root.is_object() || !object["metadata"].is_object() {
            return Err("the result is not a map".into());
        }
        normalize(object);
        Ok(())
    }
}

/// What the object's pods have for a field that a policy can deny.
fn pod_field(object: &mut Json, pod_paths: &PodPaths, field: &str) -> Vec<Json> {
    let mut found = Vec::new();
    let Ok(()) = pod_paths.each_pod(object, |pod| {
        found.extend(pod.overridable(field));
        Ok::<_, Infallible>(())
    });
    found
}
