//! What `dev` and `test` share in running a project from its files.

pub mod claim;
pub mod install;
pub mod operator;
pub mod project;
