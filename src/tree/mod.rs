//! A resource with its objects and their pods, each with its health and the cause.

mod dependencies;
mod draw;
pub mod platform;
mod pods;
mod read;
mod rollout;

use opwright_manifest::{Health, ObjectId, text};
use serde::Serialize;
use serde_json::Value as Json;

pub use draw::draw_list;
pub use read::{read, summary};
use rollout::Rollout;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tree {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub health: State,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cause: String,
    /// The events that it is a hook for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hook: Vec<String>,
    /// It is no object of its parent's, but a resource that its parent waits for.
    #[serde(rename = "dependency", skip_serializing_if = "std::ops::Not::not")]
    pub is_dependency: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    pub children: Vec<Tree>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum State {
    Ready,
    Progressing,
    Failed,
    /// Its turn has not come.
    Waiting,
    /// The release has it and the cluster does not.
    Missing,
    /// It could not be read.
    Unknown,
}

impl Tree {
    fn leaf(object: &Json, health: State, cause: impl Into<String>) -> Self {
        let ObjectId { kind, namespace, name, .. } = ObjectId::of(object);
        let (api_version, cause) = (text(&object["apiVersion"]).to_owned(), cause.into());
        let (hook, is_dependency, notices, rollout, children) = Default::default();
        Self { api_version, kind, namespace, name, health, cause, hook, is_dependency, notices, rollout, children }
    }

    fn judged(object: &Json, health: Health) -> Self {
        match health {
            Health::Ready => Self::leaf(object, State::Ready, ""),
            Health::Progressing(cause) => Self::leaf(object, State::Progressing, cause),
            Health::Failed(cause) => Self::leaf(object, State::Failed, cause),
        }
    }

    /// This node and all below it, parents first.
    pub fn nodes(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.children.iter().flat_map(Self::nodes)).collect()
    }
}

fn condition<'a>(object: &'a Json, name: &str) -> &'a Json {
    let conditions = opwright_manifest::items(&object["status"]["conditions"]);
    conditions.iter().find(|condition| condition["type"] == name).unwrap_or(&Json::Null)
}
