//! Values: the chart's defaults, the user's files and flags, and how they combine.

mod defaults;
mod file;
mod layers;
mod set;

pub(crate) use defaults::Defaults;
pub use file::merge_values_file;
pub(crate) use layers::{Nulls, fill_in, lay_over_defaults, table_at};
pub use set::{Assignment, PathStep, SetKind, assignments, set, set_string};
