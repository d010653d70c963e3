//! What an installation shows on stderr: a moving bar on a terminal, and one line elsewhere.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The bar disappears when it is dropped.
pub fn begin(task: &str, bytes: Option<u64>) -> ProgressBar {
    eprintln!("{task}");
    let template =
        if bytes.is_some() { "{bar:40} {bytes} of {total_bytes}, {eta} left" } else { "{spinner} {elapsed}" };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new(bytes.unwrap_or_default()).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(150));
    bar
}
