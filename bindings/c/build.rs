//! Names the shared library, so that programs find it wherever it is installed.

fn main() {
    let flag = match std::env::var("CARGO_CFG_TARGET_VENDOR").as_deref() {
        Ok("apple") => "-install_name,@rpath/libipc_transports.dylib",
        _ => "-soname,libipc_transports.so",
    };
    println!("cargo::rustc-cdylib-link-arg=-Wl,{flag}");
    println!("cargo::rerun-if-changed=build.rs");
}
