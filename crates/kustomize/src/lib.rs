//! Builds kustomizations as Kustomize 5.8 does, byte for byte.
//!
//! It does no I/O. Files come through [`Files`], and remote bases through [`Remote`]. To build a source with a generated
//! or edited `kustomization.yaml`, or objects that exist only in memory, put those into an [`Overlay`]. JSON is YAML, so a
//! kustomization can be made with `serde_json`.
//!
//! Where Kustomize has a quirk that changes its output, this has the same, and a comment says so.

mod amendment;
mod build;
mod config;
mod context;
mod documents;
mod embedded;
mod error;
mod field_path;
mod files;
mod folder;
mod generator;
mod hash;
mod id;
mod kustomization;
pub mod limits;
mod node;
mod object;
mod objects;
mod origin;
mod output;
mod patch;
mod pattern;
mod references;
mod remote;
mod schema;
mod setting;
mod target;
mod transform;
mod vars;

pub use amendment::AMENDMENT;
pub use error::{Error, Location};
pub use files::{Decrypt, Files, Found, Overlay, Usage};
pub use kustomization::FILE_NAMES;
pub use output::{Built, Output};
pub use remote::{Remote, Repository};

use crate::error::At;

/// The default is that of Kustomize as a library, which Flux uses. Its command sorts, and fetches remote bases.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Without one, whatever is remote is refused.
    pub remote: Option<&'a dyn Remote>,
    /// `LoadRestrictionsNone`: a kustomization may read files outside its own folder.
    pub allows_outside_files: bool,
    /// Whether objects are sorted by kind and name if the kustomization has no `sortOptions`.
    pub sorts: bool,
    pub adds_managed_by_label: bool,
    /// The settings of a Flux Kustomization, as the fields of a kustomization. They are written into the top one.
    pub amendment: Option<&'a serde_json::Value>,
    pub decrypt: Option<&'a dyn Decrypt>,
}

/// Builds the kustomization in `folder`, which may also be the address of a remote base.
pub fn build(files: &dyn Files, folder: &str, options: &Options<'_>) -> Result<Output, Error> {
    let context = context::Context::default();
    let location = Location::new(&remote::shown(folder).into(), 0);
    let mut folder = folder::Folder::top(files, folder, options, &context).at(&location)?;
    let (kustomization, file_name) = folder.kustomization(&location, options.amendment)?;
    folder.origin = (!kustomization.build_metadata.is_empty()).then(origin::Origin::default);
    let objects = build::Layer::new(&folder, &kustomization, file_name)?.build()?;
    let objects = output::finish(objects, &kustomization, &folder, options)?;
    Ok(Output { objects, warnings: context.warnings.take(), tolerated: context.tolerated.take() })
}
