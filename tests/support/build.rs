//! Builds the programs in `tests/programs`, once for each source and set of flags.

use std::hash::{DefaultHasher, Hash as _, Hasher as _};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::output_of;

/// The folder `tests/programs`.
pub fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/programs")
}

/// Builds a C or C++ program as distributions do: optimized, with no frame pointers.
pub fn program(source: &str) -> PathBuf {
    program_with(source, &[])
}

/// The same as a shared library.
pub fn library(source: &str, flags: &[&str]) -> PathBuf {
    program_with(source, &[&["-shared", "-fPIC"], flags].concat())
}

/// The same with more flags. The file is named after the source, and is shared between tests: copy
/// it before changing it.
pub fn program_with(source: &str, flags: &[&str]) -> PathBuf {
    let sources = sources();
    let source = sources.join(source);
    let mut hasher = DefaultHasher::new();
    let text = [&source, &sources.join("common.h")].map(|path| std::fs::read(path).unwrap());
    (text, flags).hash(&mut hasher);
    let cache = std::env::temp_dir().join("ebprof-test-programs");
    let folder = cache.join(format!("{:016x}", hasher.finish()));
    let built = folder.join(source.file_stem().unwrap());
    if !built.exists() {
        std::fs::create_dir_all(&folder).unwrap();
        let scratch = tempfile::tempdir_in(&folder).unwrap();
        let partial = scratch.path().join("partial");
        let is_c = source.extension().unwrap() == "c";
        let mut compile = Command::new(if is_c { "cc" } else { "c++" });
        compile.args([
            "-O2",
            "-fomit-frame-pointer",
            "-pthread",
            "-Wall",
            "-Wextra",
            "-Werror",
        ]);
        output_of(compile.arg(&source).args(flags).arg("-o").arg(&partial));
        // A guest keeps this folder even if it is cut off.
        std::fs::File::open(&partial).unwrap().sync_all().unwrap();
        // A link cannot replace a file that another test has just built and is running.
        let _ = std::fs::hard_link(partial, &built);
    }
    built
}
