//! The repository's own files and examples.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

pub fn repository_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// One of the client's examples. Cargo is asked for them, so a stale one is never run.
pub fn example(name: &str) -> PathBuf {
    static BUILT: LazyLock<Vec<PathBuf>> = LazyLock::new(build_examples);
    BUILT.iter().find(|path| path.ends_with(name)).expect("an example of that name").clone()
}

fn build_examples() -> Vec<PathBuf> {
    // Cargo gave these to this test. A build script that watches them would build its crate again.
    let is_the_tests =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    let mut cargo = Command::new(env!("CARGO"));
    for (name, _) in env::vars_os().filter(|(name, _)| is_the_tests(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    // The whole workspace has the features that `cargo test` chose, so nothing is compiled twice.
    let built = cargo
        .current_dir(repository_file("."))
        .args(["build", "--workspace", "--examples", "--message-format=json-render-diagnostics"])
        .args(["--profile", if cfg!(debug_assertions) { "dev" } else { "release" }])
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter();
    let executable = |message: serde_json::Value| message["executable"].as_str().map(PathBuf::from);
    messages.map(Result::unwrap).filter_map(executable).collect()
}
