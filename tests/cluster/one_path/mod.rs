//! What the one apply path promises, whichever front end uses it.

mod capabilities;
mod crds;
mod waiting;
