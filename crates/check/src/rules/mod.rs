//! The rules that need no render.

pub(crate) mod home;
pub(crate) mod lease;
pub(crate) mod placement;
pub(crate) mod policy;
pub(crate) mod probes;
pub(crate) mod rbac;
pub(crate) mod samples;
pub(crate) mod upgrade;
pub(crate) mod usage;
pub(crate) mod versions;
