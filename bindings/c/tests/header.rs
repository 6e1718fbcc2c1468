//! The committed header is the one that the source gives.

use std::{env, fs};

#[test]
fn the_header_matches_the_source() {
    let folder = env!("CARGO_MANIFEST_DIR");
    let path = format!("{folder}/include/ipc_transports.h");
    let (mut generated, mut config) = (Vec::new(), cbindgen::Config::from_root_or_default(folder));
    for (mark, number) in [
        ("@VERSION@", env!("CARGO_PKG_VERSION")),
        ("@MAJOR@", env!("CARGO_PKG_VERSION_MAJOR")),
        ("@MINOR@", env!("CARGO_PKG_VERSION_MINOR")),
        ("@PATCH@", env!("CARGO_PKG_VERSION_PATCH")),
    ] {
        config.after_includes = config.after_includes.map(|text| text.replace(mark, number));
    }
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(format!("{folder}/src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut generated);
    if env::var_os("IPC_WRITE_HEADER").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(fs::read(&path).unwrap() == generated, "the header is stale; run `just c-header`");
}
