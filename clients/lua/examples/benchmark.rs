//! Times each of `programs` beside the same Lua without the JIT, and beside LuaJIT if that is installed.
//!
//! ```sh
//! cargo run --release --example benchmark [ROUNDS [NAME]]
//! ```

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, mem};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn build(name: &str, flags: &[&str]) -> Result<PathBuf, Box<dyn Error>> {
    let folder = Path::new(ROOT).join("target").join(name);
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(ROOT)
        .args(["build", "--quiet", "--release"])
        .args(flags)
        .arg("--target-dir")
        .arg(&folder);
    cargo
        .status()?
        .success()
        .then(|| folder.join("release/phinch-lua"))
        .ok_or("the build failed".into())
}

/// The processor time of all the children that have ended.
fn seconds() -> f64 {
    // SAFETY: it is all numbers, and the system fills it in.
    let usage = unsafe {
        let mut usage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6)
        .sum()
}

/// Each Lua's best time, from the start of its process to its end. They take turns, and must agree.
fn measure(luas: &[PathBuf], program: &Path, rounds: usize) -> Result<Vec<f64>, Box<dyn Error>> {
    let (mut best, mut expected) = (vec![f64::INFINITY; luas.len()], None);
    for (index, lua) in luas.iter().enumerate().cycle().take(rounds * luas.len()) {
        let start = seconds();
        let output = Command::new(lua).arg(program).output()?;
        best[index] = best[index].min(seconds() - start);
        if !output.status.success()
            || *expected.get_or_insert_with(|| output.stdout.clone()) != output.stdout
        {
            return Err(format!("{} on {}: {output:?}", program.display(), lua.display()).into());
        }
    }
    Ok(best)
}

fn main() -> Result<(), Box<dyn Error>> {
    let rounds = env::args().nth(1).map_or(Ok(5), |it| it.parse())?;
    let wanted = env::args().nth(2).unwrap_or_default();
    let mut luas = vec![build("stock", &["--no-default-features"])?, build("", &[])?];
    luas.extend(Command::new("luajit").arg("-v").output().is_ok().then(|| "luajit".into()));

    let row = |name: &str, time: String, ratios: &[f64]| {
        let ratios: Vec<_> = ratios.iter().map(|ratio| format!("{ratio:.2}×")).collect();
        println!("| {name} | {time} | {} |", ratios.join(" | "));
    };
    let means = |rows: &[Vec<f64>]| -> Vec<f64> {
        let mean =
            |column: usize| rows.iter().map(|it| it[column].ln()).sum::<f64>() / rows.len() as f64;
        (0..luas.len() - 1).map(|column| mean(column).exp()).collect()
    };
    println!("| Program | Lua, ms | Phinch | LuaJIT |\n|---|--:|--:|--:|");
    let mut all = Vec::new();
    for group in ["numbers", "objects"] {
        let files = fs::read_dir(Path::new(ROOT).join("programs").join(group))?;
        let (mut programs, first) =
            (files.map(|it| Ok(it?.path())).collect::<std::io::Result<Vec<_>>>()?, all.len());
        programs.sort();
        for program in programs.iter().filter(|it| it.to_string_lossy().contains(&wanted)) {
            let times = measure(&luas, program, rounds)?;
            all.push(times[1..].iter().map(|time| times[0] / time).collect::<Vec<_>>());
            let name = program.file_stem().unwrap_or_default().to_string_lossy();
            row(&format!("`{name}`"), format!("{:.0}", 1e3 * times[0]), &all[all.len() - 1]);
        }
        row(&format!("Mean of {group}"), String::new(), &means(&all[first..]));
    }
    row("Geometric mean", String::new(), &means(&all));
    Ok(())
}
