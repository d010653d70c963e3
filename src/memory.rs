//! The allocator, and how long it keeps memory that has been freed.

use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_purge_delay};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// By default freed memory is kept for seconds, which suits a short command. In an operator that works on one large
/// chart after another it doubles the peak, and the peak is what a container's limit must allow for.
pub fn return_promptly() {
    const DELAY_MILLISECONDS: std::ffi::c_long = 10;
    const AT_ONCE_FROM_KIB: std::ffi::c_long = 1024;
    mimalloc::option_set(mi_option_purge_delay, DELAY_MILLISECONDS);
    mimalloc::option_set(mi_option_arena_purge_immediate_size, AT_ONCE_FROM_KIB);
}

/// For a command that ends within moments. Otherwise the allocator returns its memory piece by piece at the exit.
pub fn never_return() {
    mimalloc::option_set(mi_option_purge_delay, -1);
}
