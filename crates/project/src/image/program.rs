//! The program to pack, with whatever it needs to start.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Error;

/// Before version 2.34, glibc loads these by name when it first resolves a host.
const RESOLVER_LIBRARIES: [&str; 3] = ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"];

pub(super) struct Program {
    pub content: Vec<u8>,
    /// In OCI's spelling.
    pub architecture: &'static str,
    /// Neither, for a static program.
    pub loader: Option<PathBuf>,
    pub libraries: Vec<PathBuf>,
}

impl Program {
    pub fn read(file: &Path) -> Result<Self, Error> {
        let content = fs::read(file).map_err(Error::reading(file))?;
        let (architecture, loader) = inspect(&content).ok_or_else(|| {
            let cause =
                "not a Linux program for amd64, arm64, ppc64le or riscv64; name one with --program, or use --base";
            Error::unusable(file, cause)
        })?;
        let libraries = loader.as_ref().map(|loader| libraries(file, loader)).transpose()?.unwrap_or_default();
        Ok(Self { content, architecture, loader, libraries })
    }
}

/// The architecture and the loader that a 64-bit little-endian ELF file names.
fn inspect(elf: &[u8]) -> Option<(&'static str, Option<PathBuf>)> {
    const LOADER_SEGMENT: usize = 3;
    let number = |bytes: &[u8], at: usize, size: usize| {
        Some(bytes.get(at..at + size)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let architecture = match number(elf, 18, 2).filter(|_| elf.starts_with(b"\x7fELF\x02\x01"))? {
        21 => "ppc64le",
        62 => "amd64",
        183 => "arm64",
        243 => "riscv64",
        _ => return None,
    };
    let (table, entry_size, entries) = (number(elf, 32, 8)?, number(elf, 54, 2)?, number(elf, 56, 2)?);
    let mut segments = elf.get(table..)?.get(..entry_size * entries)?.chunks(entry_size.max(1));
    let Some(segment) = segments.find(|segment| number(segment, 0, 4) == Some(LOADER_SEGMENT)) else {
        return Some((architecture, None));
    };
    let path = elf.get(number(segment, 8, 8)?..)?.get(..number(segment, 32, 8)?)?;
    Some((architecture, Some(str::from_utf8(path).ok()?.trim_end_matches('\0').into())))
}

/// Asks the loader, as `ldd` does.
fn libraries(program: &Path, loader: &Path) -> Result<Vec<PathBuf>, Error> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::unusable(
            program,
            format!("cannot find its libraries with {} ({cause}); use a static build", loader.display()),
        )
    };
    let absolute = std::path::absolute(program).map_err(Error::reading(program))?;
    let listing = Command::new(loader).arg("--list").arg(absolute).env_remove("LD_PRELOAD").output();
    let listing = listing.map_err(|error| unusable(&error))?;
    if !listing.status.success() {
        return Err(unusable(&String::from_utf8_lossy(&listing.stderr).trim()));
    }
    let text = String::from_utf8_lossy(&listing.stdout);
    let paths = text.lines().filter_map(|line| Some(PathBuf::from(line.split_once(" => ")?.1.rsplit_once(" (")?.0)));
    let mut libraries: Vec<_> = paths.filter(|path| path.file_name() != loader.file_name()).collect();
    if let Some(glibc) = libraries.iter().find(|path| path.ends_with("libc.so.6")).cloned() {
        libraries.extend(RESOLVER_LIBRARIES.iter().map(|name| glibc.with_file_name(name)).filter(|path| path.exists()));
    }
    Ok(libraries)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_program_is_never_misread(rest in prop::collection::vec(prop::sample::select(&[0, 0, 0, 0, 3, 64, 255_u8][..]), 0..160)) {
            let elf = [b"\x7fELF\x02\x01", &[0; 12][..], &[62, 0], &rest].concat();
            prop_assert!(super::inspect(&elf).is_none_or(|(architecture, _)| architecture == "amd64"));
        }
    }
}
