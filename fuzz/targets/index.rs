//! Reads any bytes as a Helm repository's index, and looks for a chart in it. No request is sent.

#![no_main]

use std::io::Write;
use std::sync::LazyLock;

use opwright_source::Access;
use opwright_source::helm::{Repository, check_index};

static REPOSITORY: LazyLock<Repository> = LazyLock::new(|| {
    Repository::new("http://127.0.0.1/charts", &Access::default(), Default::default()).expect("a valid URL")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::tempfile().expect("a scratch file");
    file.write_all(bytes).expect("room for the input");
    let checked = check_index(&file).err();
    let searches = ["*", "1.2.3", ">=1.0.0-0 <2"].map(|range| REPOSITORY.find_in_index(&file, "app", range).err());
    for error in searches.into_iter().chain([checked]).flatten() {
        assert!(!error.to_string().is_empty());
    }
});
