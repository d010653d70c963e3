//! How large a chart may be. The limits on a running template are [`opwright_template::limits`].

/// One file of a chart, unpacked. Helm has the same limit.
pub const MAX_FILE_BYTES: usize = 5 << 20;
/// All files of a chart and its subcharts, unpacked. Helm has the same limit for archives.
pub const MAX_CHART_BYTES: usize = 100 << 20;
/// Files and folders of a chart and its subcharts.
pub const MAX_FILES: usize = 50_000;
/// The path of a file within its chart.
pub const MAX_PATH_BYTES: usize = 1_024;
/// Subcharts within subcharts.
pub const MAX_SUBCHART_DEPTH: usize = 16;
/// Default values and files of a chart and its subcharts, counted again for each alias.
pub const MAX_TREE_ITEMS: usize = 500_000;
/// YAML documents in one render.
pub const MAX_DOCUMENTS: usize = 100_000;

/// A limit that a chart went past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Limit {
    #[error("over the file size limit: a file may be {} MiB unpacked", MAX_FILE_BYTES >> 20)]
    FileBytes,
    #[error("over the chart size limit: a chart may be {} MiB unpacked", MAX_CHART_BYTES >> 20)]
    ChartBytes,
    #[error("over the file count limit: a chart may have {MAX_FILES} files and folders")]
    Files,
    #[error("over the path limit: a path may be {MAX_PATH_BYTES} bytes long")]
    PathBytes,
    #[error("over the subchart depth limit: subcharts may nest {MAX_SUBCHART_DEPTH} deep")]
    SubchartDepth,
    #[error("over the chart tree limit: a chart and its subcharts may have {MAX_TREE_ITEMS} default values and files")]
    TreeItems,
    #[error("over the document limit: a render may make {MAX_DOCUMENTS} documents")]
    Documents,
}
