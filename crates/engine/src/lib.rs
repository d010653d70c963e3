//! The loop that front ends share.
