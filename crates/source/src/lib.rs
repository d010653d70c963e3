//! Fetches from Git, Helm repositories and OCI registries, verifies what comes, and packs it repeatably.
//!
//! Everything here blocks. What is large goes through files, so memory does not grow with a source's size.

mod access;
mod bases;
pub mod cosign;
mod digest;
mod error;
pub mod git;
pub mod helm;
mod http;
mod ignore;
pub mod limits;
mod links;
pub mod oci;
mod proxy;
mod scratch;
mod tree;
mod versions;

pub use access::{Access, Login, SshKey};
pub use bases::RemoteBases;
pub use digest::{Digesting, digest_of, is_digest};
pub use error::{Error, Fault};
pub use http::{login_of_url, parse_url, post_json};
pub use links::Links;
pub use proxy::Proxy;
pub use reqwest::Url;
pub use tree::copy::{CopyOperation, Strategy};
pub use tree::folder::{checkout_of, remotes_of, working_files};
pub use tree::{Tree, clean_path};
pub use versions::TagSyntax;

type Json = serde_json::Value;
