//! The form in which the cache holds the state of each release.

use std::io::Read;
use std::sync::OnceLock;

use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use flate2::{Compress, Compression, Decompress};

/// The states of releases are much alike, so the end of the first serves all of them as a dictionary.
static DICTIONARY: OnceLock<Box<[u8]>> = OnceLock::new();
const LARGEST_DICTIONARY: usize = 4096;

/// Text that is held for every release, in a fraction of the memory.
#[derive(Debug, PartialEq)]
pub(crate) struct Deflated(Box<[u8]>);

impl Deflated {
    pub fn new(text: &str) -> Self {
        let dictionary =
            DICTIONARY.get_or_init(|| text.as_bytes()[text.len().saturating_sub(LARGEST_DICTIONARY)..].into());
        let (mut deflate, mut bytes) = (Compress::new(Compression::new(4), false), Vec::new());
        deflate.set_dictionary(dictionary).expect("a new stream takes a dictionary");
        ZlibEncoder::new_with_compress(text.as_bytes(), deflate).read_to_end(&mut bytes).expect("memory can be read");
        Self(bytes.as_slice().into())
    }

    pub fn text(&self) -> String {
        let mut inflate = Decompress::new(false);
        inflate.set_dictionary(DICTIONARY.wait()).expect("a new stream takes a dictionary");
        std::io::read_to_string(ZlibDecoder::new_with_decompress(&*self.0, inflate)).expect("it was deflated from text")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_and_equal_texts_stay_equal() {
        let long: String = (0..40_000).map(|number| format!("é{number}")).collect();
        for text in [r#"{"format":2}"#, "", r#"{"format":2,"stage":"done"}"#, &long] {
            assert_eq!(Deflated::new(text).text(), text);
            assert_eq!(Deflated::new(text), Deflated::new(text));
        }
    }
}
