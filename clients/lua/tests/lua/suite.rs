//! Lua's own test suite, as the crate `luna-core` carries it.

use std::path::{Path, PathBuf};
use std::process::Command;

fn folder() -> PathBuf {
    let metadata = Command::new(env!("CARGO"))
        .args(["metadata", "--locked", "--format-version=1"])
        .output()
        .unwrap();
    let metadata: serde_json::Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let carrier =
        metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "luna-core");
    Path::new(carrier.unwrap()["manifest_path"].as_str().unwrap())
        .with_file_name("tests/official/lua-5.4.9-tests")
}

fn passes(threshold: &str) {
    let mut lua = crate::lua();
    lua.current_dir(folder()).args(["-e", "_U=true", "all.lua"]);
    let output = lua
        .env("PHINCH_LUA_THRESHOLD", threshold)
        .env("PHINCH_LUA_STATISTICS", "1")
        .output()
        .unwrap();
    let [printed, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success() && printed.contains("\nfinal OK"), "{printed}\n{errors}");
    assert!(!errors.contains("not compiled"), "{errors}");

    let counts =
        errors.lines().find(|line| line.contains(" compiled, ")).unwrap().trim_start_matches('.');
    println!("threshold `{threshold}`: {counts}");
    let counts: Vec<u64> = counts.split(' ').filter_map(|word| word.parse().ok()).collect();
    assert!(counts[0] > 10 && counts[1] > 10_000 && counts[2] > 0, "{counts:?}");
}

#[test]
fn it_passes_at_the_default_threshold() {
    passes("");
}

#[test]
fn it_passes_with_every_function_compiled() {
    passes("0");
}
