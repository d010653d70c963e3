//! The OCI distribution protocol.
//!
//! The client is our own so that it sends through the same HTTP layer as Git and Helm repositories. That layer limits
//! sizes and time, takes each source's own certificates, and decides which hosts may see a login. A registry library
//! would bring its own rules for all three, and we need only a handful of the protocol's requests.

mod artifact;
mod challenge;
mod credentials;
mod reference;
mod session;

pub use artifact::{Layer, Manifest};
pub use credentials::{config_file, login_at_host, login_in};
pub use reference::{BadReference, Reference};
pub use session::Session;
