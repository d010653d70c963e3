//! Links the program at a fixed address on Linux, as Go links Helm and the operators that it replaces.
//!
//! Relocating its 47,000 pointers at each start would take longer than rendering a typical chart, and cost each
//! process nearly a megabyte that it could otherwise share. The heap, the stack and libraries are still randomised.
//!
//! A flag given after `cargo rustc --` is not seen here: with `+crt-static`, also give `-C relocation-model=static`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name| std::env::var(name).unwrap_or_default();
    let is_dynamic = !setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if setting("CARGO_CFG_TARGET_OS") == "linux" && setting("CARGO_CFG_TARGET_ENV") == "gnu" && is_dynamic {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
