//! The committed header is what cbindgen makes of the source.

use std::path::Path;

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let plugin = ["status", "value", "tables"].map(|name| format!("../plugin/src/{name}.rs"));
    let own = ["errors", "program", "meta", "options", "method", "values", "training", "logging"]
        .map(|name| format!("src/{name}.rs"));
    let sources = plugin.iter().chain(&own).map(|path| root.join(path));
    let builder = sources.fold(cbindgen::Builder::new().with_config(config), cbindgen::Builder::with_src);
    let mut header = Vec::new();
    builder.generate().unwrap().write(&mut header);

    let path = root.join("include/pteron.h");
    if std::env::var_os("PTERON_WRITE_HEADER").is_some() {
        std::fs::write(&path, &header).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == header, "run `PTERON_WRITE_HEADER=1 cargo test -p pteron-c`");
}
