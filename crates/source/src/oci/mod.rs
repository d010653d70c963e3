//! The OCI distribution protocol.

mod artifact;
mod credentials;
mod reference;
mod session;

pub use artifact::{Layer, Manifest};
pub use credentials::{config_file, login_in};
pub use reference::{BadReference, Reference};
pub use session::Session;
