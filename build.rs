//! Embeds the built-in operators, and chooses how the program is linked.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    link_at_fixed_address();
    embed_operators()
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Writes the table that `src/builtins.rs` includes.
fn embed_operators() -> io::Result<()> {
    println!("cargo::rerun-if-changed=operators");
    let mut table = String::from("&[");
    for folder in entries(Path::new("operators"))?.into_iter().filter(|path| path.is_dir()) {
        table += &format!("Embedded {{ name: {:?}, files: &[", folder.file_name().unwrap_or_default());
        for file in files_below(&folder)? {
            let name = file.strip_prefix(&folder).unwrap_or(&file);
            table += &format!(r#"({name:?}, include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {file:?}))),"#);
        }
        table += "] },";
    }
    fs::write(Path::new(&setting("OUT_DIR")).join("operators.rs"), table + "]")
}

fn files_below(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    Ok(entries(path)?.iter().map(|entry| files_below(entry)).collect::<io::Result<Vec<_>>>()?.concat())
}

/// In order, and without what editors leave behind: an embedded chart has no `.helmignore`.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_wanted = |name: &str| name.starts_with(".opwright") || !(name.starts_with('.') || name.ends_with('~'));
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| is_wanted(&path.file_name().unwrap_or_default().to_string_lossy()));
    paths.sort();
    Ok(paths)
}

/// On Linux, as Go links Helm and the operators that we replace.
///
/// Relocating 47,000 pointers at each start would take longer than rendering a typical chart, and cost each
/// process nearly a megabyte that it could otherwise share. The heap, the stack and libraries are still randomised.
///
/// A flag given after `cargo rustc --` is not seen here: with `+crt-static`, also give `-C relocation-model=static`.
fn link_at_fixed_address() {
    let is_dynamic = !setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if setting("CARGO_CFG_TARGET_OS") == "linux" && setting("CARGO_CFG_TARGET_ENV") == "gnu" && is_dynamic {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
