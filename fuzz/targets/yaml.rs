//! Reads any bytes as YAML. Whatever is read must be written in a way that reads back.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = opwright_yaml::decode(bytes) else { return };
    match opwright_yaml::parse(&text) {
        Ok(documents) => {
            for document in documents {
                let written = opwright_yaml::from_json(&document.to_json());
                if let Err(error) = opwright_yaml::to_json(&written) {
                    panic!("{written:?} does not read back: {error}");
                }
            }
        }
        Err(error) => {
            assert!(error.diagnostic("fuzz.yaml", &text).to_string().contains("fuzz.yaml"));
            assert!(error.go_message().starts_with("yaml: "));
        }
    }
});
