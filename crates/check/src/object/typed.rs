//! Finds fields that are unknown or of the wrong type, by reading an object into Kubernetes' own types as leniently as Go does.

use std::cell::RefCell;
use std::fmt;

use k8s_openapi::api::{apps, autoscaling, batch, core, networking, policy, rbac};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use opwright_manifest::{Quantity, closest};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{At, Fault, Violation, newer};
use crate::Json;

/// The error is the first field of the wrong type, at which reading stops.
pub(super) fn unknown_fields(root: &At, kind: &str, api_version: &str) -> Result<Vec<Violation>, Box<Violation>> {
    match kind {
        "ConfigMap" => read::<core::v1::ConfigMap>(root),
        "Secret" => read::<core::v1::Secret>(root),
        "ServiceAccount" => read::<core::v1::ServiceAccount>(root),
        "Service" => read::<core::v1::Service>(root),
        "Pod" => read::<core::v1::Pod>(root),
        "PersistentVolume" => read::<core::v1::PersistentVolume>(root),
        "PersistentVolumeClaim" => read::<core::v1::PersistentVolumeClaim>(root),
        "Deployment" => read::<apps::v1::Deployment>(root),
        "StatefulSet" => read::<apps::v1::StatefulSet>(root),
        "DaemonSet" => read::<apps::v1::DaemonSet>(root),
        "Job" => read::<batch::v1::Job>(root),
        "CronJob" => read::<batch::v1::CronJob>(root),
        "Ingress" => read::<networking::v1::Ingress>(root),
        "NetworkPolicy" => read::<networking::v1::NetworkPolicy>(root),
        "PodDisruptionBudget" => read::<policy::v1::PodDisruptionBudget>(root),
        "HorizontalPodAutoscaler" if api_version.ends_with("v2") => {
            read::<autoscaling::v2::HorizontalPodAutoscaler>(root)
        }
        "Role" => read::<rbac::v1::Role>(root),
        "ClusterRole" => read::<rbac::v1::ClusterRole>(root),
        "RoleBinding" => read::<rbac::v1::RoleBinding>(root),
        "ClusterRoleBinding" => read::<rbac::v1::ClusterRoleBinding>(root),
        _ => read::<ObjectMeta>(&root.key("metadata")),
    }
}

fn read<T: DeserializeOwned>(at: &At) -> Result<Vec<Violation>, Box<Violation>> {
    let unknown = RefCell::default();
    match T::deserialize(Reader { at: *at, unknown: &unknown }).map_err(|error| error.placed_at(at)) {
        Err(Mismatch::Placed(violation)) => Err(violation),
        _ => Ok(unknown.into_inner()),
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    at: At<'a>,
    unknown: &'a RefCell<Vec<Violation>>,
}

impl<'a> Reader<'a> {
    fn members(&self, children: impl Iterator<Item = At<'a>>) -> Members<'a> {
        Members { children: Vec::from_iter(children).into_iter(), value: None, unknown: self.unknown }
    }

    /// Nothing is lost with an empty field.
    fn note_unknown(&self, type_name: &str, fields: &[&str]) {
        let is_known = |key: &str| fields.contains(&key) || newer::has_field(type_name, key);
        let is_empty = |at: &At| at.is_empty() || at.value.as_object().is_some_and(|map| map.is_empty());
        for (key, at) in self.at.entries().filter(|(key, at)| !is_known(key) && !is_empty(at)) {
            let hint = closest(key, fields.iter().copied()).map(|meant| format!("; did you mean `{meant}`?"));
            let cause = format!("is no field of {type_name}{}", hint.unwrap_or_default());
            self.unknown.borrow_mut().push(at.violation(Fault::Unknown, cause));
        }
    }
}

#[derive(Debug)]
pub(super) enum Mismatch {
    /// Holds what the value must be.
    Loose(String),
    Placed(Box<Violation>),
}

impl Mismatch {
    fn placed_at(self, at: &At) -> Self {
        match self {
            Self::Loose(cause) => Self::Placed(Box::new(at.violation(Fault::WrongType, cause))),
            placed => placed,
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loose(cause) => out.write_str(cause),
            Self::Placed(violation) => violation.fmt(out),
        }
    }
}

impl std::error::Error for Mismatch {}

/// No message quotes the value, which may be secret.
impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Loose("is not well formed".to_owned())
    }

    fn invalid_value(_: de::Unexpected, _: &dyn de::Expected) -> Self {
        Self::Loose("is out of range".to_owned())
    }

    fn invalid_type(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        let found = match found {
            de::Unexpected::Bool(_) => "a boolean",
            de::Unexpected::Str(_) => "a string",
            de::Unexpected::Seq => "a list",
            de::Unexpected::Map => "a map",
            _ => "a number",
        };
        let expected = match expected.to_string().as_str() {
            "i32" | "i64" => "an integer",
            "a sequence" => "a list",
            "a boolean" => "a boolean",
            "Quantity" => "a quantity",
            "IntOrString" => "an integer or a string",
            other if other.contains("string") => "a string",
            _ => "a map",
        };
        Self::Loose(format!("must be {expected}, not {found}"))
    }
}

/// A null reads as the empty value of whatever type is asked for.
impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.at.value {
            Json::Null => visitor.visit_str(""),
            Json::Bool(flag) => visitor.visit_bool(*flag),
            Json::Number(number) => match number.as_i64() {
                Some(whole) => visitor.visit_i64(whole),
                None => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Json::String(text) => visitor.visit_str(text),
            Json::Array(_) => visitor.visit_seq(self.members(self.at.items())),
            Json::Object(_) => {
                let children = self.at.entries().map(|(_, at)| at).filter(|at| !at.value.is_null());
                visitor.visit_map(self.members(children))
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.at.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.note_unknown(name, fields);
        match self.at.value {
            Json::Null => visitor.visit_map(self.members(std::iter::empty())),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Mismatch> {
        let written = self.at.value.as_str().map(|text| text.trim().trim_start_matches('-'));
        if name == "Quantity" && written.is_some_and(|text| Quantity::of(&text.into()).is_none()) {
            let fault = if self.at.is_empty() { Fault::Missing } else { Fault::WrongValue };
            return Err(Mismatch::Placed(Box::new(
                self.at.violation(fault, "must be a quantity, such as 100m or 1Gi"),
            )));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map enum identifier
    }
}

/// The items of a list, or the values of a map.
struct Members<'a> {
    children: std::vec::IntoIter<At<'a>>,
    value: Option<At<'a>>,
    unknown: &'a RefCell<Vec<Violation>>,
}

impl<'de> SeqAccess<'de> for Members<'_> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mismatch> {
        let item = self.children.find(|at| !at.value.is_null());
        item.map(|at| seed.deserialize(Reader { at, unknown: self.unknown }).map_err(|error| error.placed_at(&at)))
            .transpose()
    }
}

impl<'de> MapAccess<'de> for Members<'_> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mismatch> {
        self.value = self.children.next();
        let Some(At { step: super::Step::Key(key), .. }) = self.value else { return Ok(None) };
        seed.deserialize(StrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        let at = self.value.take().unwrap_or(At::root(&Json::Null));
        seed.deserialize(Reader { at, unknown: self.unknown }).map_err(|error| error.placed_at(&at))
    }
}
