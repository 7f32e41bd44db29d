//! Has the linker follow `layout.ld`.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    // A copy, since clones that share a target folder also share what this prints.
    let copy = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("layout.ld");
    fs::copy("layout.ld", &copy)?;
    println!("cargo::rerun-if-changed=layout.ld");
    println!("cargo::rustc-link-arg-bins=-T{}", copy.display());
    Ok(())
}
