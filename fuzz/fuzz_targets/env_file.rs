#![no_main]

use proxmox_mcp_fuzz::config::env_file::EnvFile;

fn value_of(text: &str) -> Option<String> {
    EnvFile::parse(text).values.remove("PROXMOX_X")
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let file = EnvFile::parse(text);
    // Lists from several lines are joined with commas.
    for value in file.values.values().flat_map(|value| value.split(',')) {
        assert!(text.contains(value), "a value was expanded or unescaped");
    }
    if !text.contains('\r') {
        let from_windows = EnvFile::parse(&text.replace('\n', "\r\n"));
        assert_eq!(
            (from_windows.values, from_windows.bad_lines),
            (file.values, file.bad_lines)
        );
    }
    assert_eq!(
        value_of(&format!("{text}\nPROXMOX_X=1")).as_deref(),
        Some("1")
    );
    for quote in ['\'', '"'] {
        if !text.contains([quote, '\r', '\n']) {
            assert_eq!(
                value_of(&format!("PROXMOX_X={quote}{text}{quote}")).as_deref(),
                Some(text)
            );
        }
    }
});
