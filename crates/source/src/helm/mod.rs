//! Helm repositories, of both kinds, and the packaging of charts.

mod index;
mod index_json;
mod index_yaml;
mod package;
mod repository;
mod user;

pub use index::check_index;
pub use package::{Package, Supplier, with_metadata};
pub use repository::{CHART_LAYER, Offer, Repository};
pub use user::UserRepositories;
