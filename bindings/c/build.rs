//! Names the shared library, so that programs find it wherever it is installed. The number in the
//! name rises only when a program that was linked before would no longer work.

fn main() {
    let flag = match std::env::var("CARGO_CFG_TARGET_VENDOR").as_deref() {
        Ok("apple") => "-install_name,@rpath/libipc_transports.0.dylib",
        _ => "-soname,libipc_transports.so.0",
    };
    println!("cargo::rustc-cdylib-link-arg=-Wl,{flag}");
    println!("cargo::rerun-if-changed=build.rs");
}
