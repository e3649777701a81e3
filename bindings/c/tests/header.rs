//! The committed header is what cbindgen makes of the source.

use std::path::Path;

fn assert_current(header: &str, config: &str, sources: impl IntoIterator<Item = String>) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let builder =
        cbindgen::Builder::new().with_config(cbindgen::Config::from_file(root.join(config)).unwrap());
    let builder = sources.into_iter().map(|path| root.join(path)).fold(builder, cbindgen::Builder::with_src);
    let mut made = Vec::new();
    builder.generate().unwrap().write(&mut made);

    let path = root.join("include").join(header);
    if std::env::var_os("PTERON_WRITE_HEADER").is_some() {
        std::fs::write(&path, &made).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == made, "run `PTERON_WRITE_HEADER=1 cargo test -p pteron-c`");
}

#[test]
fn the_header_is_current() {
    let plugin = ["status", "value", "tables"].map(|name| format!("../plugin/src/{name}.rs"));
    let own = ["errors", "program", "meta", "options", "method", "values", "training", "logging"]
        .map(|name| format!("src/{name}.rs"));
    assert_current("pteron.h", "cbindgen.toml", plugin.into_iter().chain(own));
}

#[test]
fn the_header_of_the_tasks_is_current() {
    let sources = ["inputs", "model", "stream"].map(|name| format!("src/tasks/{name}.rs"));
    assert_current("pteron_tasks.h", "cbindgen.tasks.toml", sources);
}
