//! Shrunk histories in which the search found a fault.
