//! What one render may use. Each limit is far above what real charts need.

/// Work: a step is an action, a call, a loop turn, a value visited, or a few dozen bytes handled.
pub const MAX_STEPS: u64 = 20_000_000;
/// Blocks, parentheses and includes that are open at once.
pub const MAX_DEPTH: usize = 5_000;
/// Blocks and parentheses around any point of one file.
pub const MAX_SYNTAX_DEPTH: usize = 200;
/// Maps and lists around any part of a value that is printed, copied, compared or encoded.
pub const MAX_VALUE_DEPTH: usize = opwright_yaml::MAX_DEPTH;
/// The size of one template's source, of one string, and of all rendered files together.
pub const MAX_TEXT_BYTES: usize = 32 << 20;
/// Strings, lists and maps that templates have made and still hold.
pub const MAX_MEMORY_BYTES: usize = 64 << 20;
/// Slow cryptography, in units of one 2048-bit RSA key or one bcrypt hash. A 4096-bit key is eight.
pub const MAX_KEY_WORK: u32 = 128;
/// A thread with this much stack cannot overflow within the limits, in a debug build too.
pub const STACK_BYTES: usize = 64 << 20;

/// A limit that a template went past.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Limit {
    #[error("over the step limit: a render may take {MAX_STEPS} steps")]
    Steps,
    #[error("over the depth limit: includes and blocks may nest {MAX_DEPTH} deep")]
    Depth,
    #[error("over the syntax depth limit: blocks and parentheses may nest {MAX_SYNTAX_DEPTH} deep")]
    SyntaxDepth,
    #[error("over the value depth limit: a value may nest {MAX_VALUE_DEPTH} deep and cannot contain itself")]
    ValueDepth,
    #[error("over the text limit: a string, or all output together, may be {} MiB", MAX_TEXT_BYTES >> 20)]
    Text,
    #[error("over the memory limit: a render may hold {} MiB of values", MAX_MEMORY_BYTES >> 20)]
    Memory,
    #[error("over the key limit: a render may do the work of {MAX_KEY_WORK} RSA keys or password hashes")]
    KeyWork,
}
