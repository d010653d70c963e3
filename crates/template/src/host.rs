//! What the caller decides for a render: which Helm to match, and what `lookup` finds.

use serde_json::Value as Json;

use crate::FieldLog;

/// The Helm whose behaviour a render matches.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub enum HelmVersion {
    /// Helm 3.19.
    #[default]
    V3,
    /// Helm 4.2.
    V4,
}

/// Answers the functions `lookup` and `hasPassed`.
pub trait Lookup {
    /// The object, or the list if `name` is empty. `None` means that it is absent; an error fails the render.
    fn lookup(&mut self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Result<Option<Json>, String>;

    /// Is told before each lookup which text given to `tpl` it is written in; none if it is in a template's file.
    fn set_tpl_text(&mut self, _: Option<&[u8]>) {}

    /// Is asked after each lookup that found something. The log then hears of what the templates read of it.
    fn field_log(&mut self) -> Option<FieldLog> {
        None
    }

    /// Runs work that takes long and needs little memory, so that the caller can let other renders go ahead meanwhile.
    fn run_aside(&mut self, work: &dyn Fn()) {
        work();
    }

    /// Whether that Unix time has come. An operator notes one that has not, and renders again then.
    fn has_passed(&mut self, time: i64) -> bool {
        time <= jiff::Timestamp::now().as_second()
    }
}

/// A [`Lookup`] that finds nothing, as under `helm template`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offline;

impl Lookup for Offline {
    fn lookup(&mut self, _: &str, _: &str, _: &str, _: &str) -> Result<Option<Json>, String> {
        Ok(None)
    }
}
