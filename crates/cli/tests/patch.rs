//! `phinch patch`, with the real Cargo, on stand-ins for crates.io, Cranelift and Phinch.
//! `bench/patched` has the real ones.

mod common;

use common::{Run, assert_fails, command, empty_directory, in_repository, run};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const MANIFEST: &str = "\
# The user's own.
[workspace]

[package]
name    = 'user'   # aligned
edition = \"2021\"

[dependencies]
cranelift-codegen.version = \"0.135\"
regalloc2 = \"0.15\"
cranelift-codegen.features = [ \"std\" ]
";

const CODEGEN_LIBRARY: &str = "//! A stand-in.
#![no_std]
pub mod context;
";

const CODEGEN_CONTEXT: &str = "pub struct Context;
impl Context {
    pub fn compile(&self, isa: (), ctrl_plane: ()) -> Result<&'static str, ()> {
        self.optimize(isa, ctrl_plane)?;
        Ok(\"cranelift\")
    }
    fn optimize(&self, _: (), _: ()) -> Result<(), ()> { Ok(()) }
}";

const HOOK: &str = "#[macro_export] macro_rules! module { () => { mod phinch {
    pub fn compile_stencil<T>(_: &T, _: ()) -> Option<&'static str> { Some(\"phinch\") }
} } }";

/// A folder with a registry, a checkout of Phinch and a project.
struct World {
    root: PathBuf,
    project: PathBuf,
}

fn write(path: PathBuf, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn package(folder: PathBuf, name: &str, version: &str, more: &str, library: &str) {
    let head =
        format!("[package]\nname = \"{name}\"\nversion = \"{version}\"\nedition = \"2021\"\n");
    write(folder.join("Cargo.toml"), &(head + more));
    write(folder.join("src/lib.rs"), library);
    write(folder.join(".cargo-checksum.json"), r#"{"files":{}}"#);
}

impl World {
    fn new(name: &str, manifest: &str) -> Self {
        let root = empty_directory(&format!("patch-{name}"));
        let world = Self { project: root.join("project"), root };
        write(world.project.join("Cargo.toml"), manifest);
        write(
            world.project.join("src/main.rs"),
            "fn main() { print!(\"{} {}\", cranelift_codegen::context::Context.compile((), ()).unwrap(), regalloc2::NAME) }",
        );
        write(
            world.root.join(".cargo/config.toml"),
            "[source.crates-io]\nreplace-with = 'here'\n[source.here]\ndirectory = 'registry'\n",
        );
        let stock = "pub const NAME: &str = \"ion\";";
        package(world.root.join("registry/regalloc2"), "regalloc2", "0.15.4", "", stock);
        package(world.root.join("registry/other"), "other", "1.0.0", "", "");
        world.publish("0.135.3");
        world.check_out("phinch");
        world
    }

    fn publish(&self, version: &str) {
        let folder = self.root.join(format!("registry/cranelift-codegen-{version}"));
        let more = "[features]\nstd = [\n]\n[dependencies.regalloc2]\nversion = \"0.15\"\n";
        package(folder.clone(), "cranelift-codegen", version, more, CODEGEN_LIBRARY);
        write(folder.join("src/context.rs"), CODEGEN_CONTEXT);
        write(folder.join("src/machinst/buffer.rs"), "exception_handler_range: Range<u32>,");
    }

    fn check_out(&self, name: &str) -> PathBuf {
        let root = self.root.join(name);
        for (folder, name, version, library) in [
            ("dropin", "regalloc2", "0.15.999", "pub const NAME: &str = \"drop-in\";"),
            ("crates/cranelift/hook", "phinch-cranelift-hook", "0.1.0", HOOK),
            ("crates/codegen", "phinch-codegen", "0.1.0", ""),
            ("crates/hir", "phinch-hir", "0.1.0", ""),
        ] {
            package(root.join(folder), name, version, "[workspace]\n", library);
        }
        root
    }

    fn isolated(&self, mut command: Command) -> Command {
        command.current_dir(&self.project).env("CARGO_HOME", self.root.join("home"));
        command.env("CARGO_TARGET_DIR", self.root.join("target")).env_remove("CARGO_NET_OFFLINE");
        // The stand-ins are built for the real processor, even if this test runs under an emulator.
        command.env_remove("CARGO_BUILD_TARGET").env_remove("CARGO_UNSTABLE_BUILD_STD");
        command
    }

    fn try_patch(&self, arguments: &[&str]) -> Run {
        run(self.isolated(command(&[&["patch"], arguments].concat())), b"")
    }

    #[track_caller]
    fn patch(&self, arguments: &[&str]) -> String {
        let run = self.try_patch(arguments);
        assert_eq!((run.status, run.errors.as_str()), (0, ""));
        run.out
    }

    #[track_caller]
    fn tool(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.isolated(Command::new(program)).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn cargo(&self, arguments: &[&str]) -> String {
        self.tool(env!("CARGO"), arguments)
    }

    /// Who compiles and who allocates, with the lock file as it is.
    #[track_caller]
    fn compilers(&self) -> String {
        self.cargo(&["run", "--locked"])
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.project.join(name)).unwrap()
    }

    /// Every file and folder of the project.
    fn files(&self) -> BTreeMap<PathBuf, Option<String>> {
        let (mut files, mut pending) = (BTreeMap::new(), vec![self.project.clone()]);
        while let Some(path) = pending.pop() {
            pending.extend(fs::read_dir(&path).into_iter().flatten().map(|it| it.unwrap().path()));
            files.insert(path.clone(), fs::read_to_string(path).ok());
        }
        files
    }

    #[track_caller]
    fn assert_refuses(&self, arguments: &[&str], status: i32, words: &str) {
        let before = self.files();
        assert_fails(&self.try_patch(arguments), status, &[words]);
        assert_eq!(self.files(), before);
    }
}

const FROM: &[&str] = &["--from", "../phinch"];

#[test]
fn the_locked_version_is_hooked_and_undo_restores_every_file() {
    let world = World::new("locked", MANIFEST);
    world.cargo(&["generate-lockfile"]);
    world.publish("0.135.9");
    let before = world.files();

    assert!(world.patch(FROM).contains("cranelift-codegen 0.135.3"));
    assert_eq!(world.compilers(), "phinch drop-in");
    let lines = "\n[patch.crates-io]\ncranelift-codegen = { path = \".phinch/cranelift-codegen\" }\n\
                 phinch-dropin = { path = \"../phinch/dropin\", package = \"regalloc2\" }\n";
    assert_eq!(world.read("Cargo.toml"), MANIFEST.to_owned() + lines);

    let date = || world.project.join(".phinch/cranelift-codegen/src/lib.rs").metadata()?.modified();
    let once = (world.files(), date().unwrap());
    for arguments in [FROM, &[]] {
        world.patch(arguments);
        assert_eq!((world.files(), date().unwrap()), once);
    }

    world.patch(&["--undo"]);
    assert_eq!(world.files(), before);
    assert_eq!(world.compilers(), "cranelift ion");
    assert_eq!(world.patch(&["--undo"]), "the project is not patched\n");
}

#[test]
fn any_formatting_survives_and_a_lock_file_is_made() {
    let other = "other = { path = '../registry/other' }";
    let manifests = [
        format!("\u{feff}{}", MANIFEST.replace('\n', "\r\n")),
        MANIFEST.trim_end().to_owned(),
        format!("[patch.crates-io] # mine\n{other}\n{MANIFEST}"),
        format!("{MANIFEST}[patch.crates-io.other]\npath = '../registry/other'"),
        format!("patch.crates-io.{other}\n{MANIFEST}"),
        format!("patch = {{ crates-io = {{ {other} }} }}\n{MANIFEST}"),
    ];
    for (index, manifest) in manifests.iter().enumerate() {
        let world = World::new(&format!("format-{index}"), manifest);
        let before = world.files();
        world.patch(FROM);
        assert!(world.read("Cargo.lock").contains("phinch-cranelift-hook"));
        let patched = world.read("Cargo.toml");
        let mut kept = manifest.split_inclusive('\n').filter(|it| !it.starts_with("patch = "));
        assert!(kept.all(|line| patched.contains(line)), "{patched}");
        world.patch(FROM);
        assert_eq!(world.read("Cargo.toml"), patched);
        world.patch(&["--undo"]);
        assert_eq!(world.files(), before);
    }
}

#[test]
fn undo_keeps_what_the_user_has_changed_since() {
    let world = World::new("changed", MANIFEST);
    world.patch(FROM);
    let change = |text: &str| text.replace("[dependencies]\n", "[dependencies]\nother = '1'\n");
    write(world.project.join("Cargo.toml"), &change(&world.read("Cargo.toml")));
    world.cargo(&["update", "--workspace"]);
    world.patch(&[]);
    world.patch(&["--undo"]);
    assert_eq!(world.read("Cargo.toml"), change(MANIFEST));
    let lock = world.read("Cargo.lock");
    assert!(lock.contains("other") && !lock.contains("phinch"), "{lock}");
    assert_eq!(world.compilers(), "cranelift ion");
}

/// The stand-in registry cannot show this, since Cargo ignores `--precise` for a folder of sources.
#[test]
#[ignore = "it needs crates.io"]
fn undo_locks_the_same_releases_again_though_newer_are_out() {
    let project = empty_directory("patch-pinned");
    let (manifest, lock) = (project.join("Cargo.toml"), project.join("Cargo.lock"));
    package(
        project.clone(),
        "user",
        "0.1.0",
        "[workspace]\n[dependencies]\ncranelift-codegen = '0.135'\n",
        "",
    );
    let succeed = |mut command: Command, arguments: &[&str]| {
        let output = command.args(arguments).current_dir(&project).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    let cargo = |arguments: &[&str]| succeed(Command::new(env!("CARGO")), arguments);
    cargo(&["update", "cranelift-codegen", "--precise", "0.135.3"]);
    cargo(&["update", "regalloc2", "--precise", "0.15.2"]);
    let before = fs::read_to_string(&lock).unwrap();

    succeed(command(&["patch"]), &["--from", &in_repository("")]);
    let upgrade =
        |text: &str| text.replace("\"user\"\nversion = \"0.1.0\"", "\"user\"\nversion = \"0.2.0\"");
    write(manifest.clone(), &upgrade(&fs::read_to_string(&manifest).unwrap()));
    cargo(&["update", "--workspace"]);
    succeed(command(&["patch"]), &[]);
    succeed(command(&["patch"]), &["--undo"]);
    assert_ne!(upgrade(&before), before);
    assert_eq!(fs::read_to_string(lock).unwrap(), upgrade(&before));
}

#[test]
fn the_copy_has_a_feature_for_each_later_release_up_to_its_own() {
    for (series, expected) in [("0.135", ""), ("0.137", "phinch-since-136,phinch-since-137,")] {
        let world = World::new(&format!("since-{series}"), &MANIFEST.replace("0.135", series));
        world.publish("0.137.1");
        world.patch(FROM);
        let features = world.cargo(&["tree", "--package=cranelift-codegen", "--format={f}"]);
        assert_eq!(features.lines().next().unwrap(), format!("{expected}std"));
    }
}

#[test]
fn a_clone_without_the_copy_and_an_upgrade_are_patched_again() {
    let world = World::new("again", MANIFEST);
    world.patch(FROM);
    world.publish("0.135.9");
    let committed = [world.read("Cargo.toml"), world.read("Cargo.lock")];
    fs::remove_dir_all(world.project.join(".phinch")).unwrap();
    world.patch(&[]);
    assert_eq!([world.read("Cargo.toml"), world.read("Cargo.lock")], committed);

    write(world.project.join("Cargo.toml"), &committed[0].replace("\"0.135\"", "\"0.135.9\""));
    assert!(world.patch(&[]).contains("0.135.9"));
    assert_eq!(world.compilers(), "phinch drop-in");
}

#[test]
fn a_drop_in_that_the_user_added_stays() {
    let manifest = format!("{MANIFEST}[patch.crates-io]\nregalloc2.path = '../phinch/dropin'\n");
    let world = World::new("drop-in", &manifest);
    world.patch(FROM);
    write(world.project.join("Cargo.toml"), &format!("# new\n{}", world.read("Cargo.toml")));
    // As in a clone, nothing remembers whose line it is.
    fs::remove_dir_all(world.project.join(".phinch")).unwrap();
    world.patch(FROM);
    world.patch(&["--undo"]);
    assert_eq!(world.read("Cargo.toml"), format!("# new\n{manifest}"));
}

#[test]
fn a_member_patches_its_workspace() {
    let world =
        World::new("member", &MANIFEST.replace("[workspace]", "[workspace]\nmembers = ['a']"));
    package(world.project.join("a"), "a", "1.0.0", "", "");
    world.patch(&["--manifest-path", "a/Cargo.toml", "--from", "../phinch"]);
    assert!(world.read("Cargo.toml").contains("[patch.crates-io]"));
}

#[test]
#[cfg(unix)]
fn a_path_stays_text() {
    let world = World::new("text", MANIFEST);
    let checkout = world.check_out("a \"b\" 'c' $(d) \\ }\n[e]");
    world.patch(&["--from", checkout.to_str().unwrap()]);
    assert!(world.read("Cargo.lock").contains("0.15.999"));
    let once = world.files();
    world.patch(&[]);
    assert_eq!(world.files(), once);
}

#[test]
fn phinch_can_come_from_git() {
    let world = World::new("git", MANIFEST);
    let git = ["-C", "../phinch", "-c", "user.name=a", "-c", "user.email=a@example.com"];
    for arguments in [&["init"][..], &["add", "."], &["commit", "--no-gpg-sign", "-m", "Start"]] {
        world.tool("git", &[&git, arguments].concat());
    }
    let url = format!("file://{}", Path::display(&world.root.join("phinch")));
    world.patch(&["--from", &url]);
    assert!(world.read("Cargo.lock").contains("git+file://"));
    assert_eq!(world.compilers(), "phinch drop-in");
    world.patch(FROM);
    assert!(!world.read("Cargo.lock").contains("git+"));
}

#[test]
fn what_cannot_be_patched_is_refused_with_nothing_changed() {
    let world = World::new("refused", MANIFEST);
    world.assert_refuses(&["--from", "../registry"], 2, "not a checkout of Phinch");
    let missing = format!("file://{}", world.root.join("missing").display());
    world.assert_refuses(&["--from", &missing], 2, "`cargo update` failed");

    let with = |manifest: &str, words| {
        write(world.project.join("Cargo.toml"), manifest);
        world.assert_refuses(FROM, 1, words);
    };
    world.publish("0.99.0");
    with(&MANIFEST.replace("0.135", "0.99"), "does not know cranelift-codegen 0.99.0");
    with(MANIFEST.split("[dependencies]").next().unwrap(), "does not depend on cranelift-codegen");
    let own = "cranelift-codegen.path = '../registry/cranelift-codegen-0.135.3'";
    with(&format!("{MANIFEST}[patch.crates-io]\n{own}"), "has a patch for cranelift-codegen");
    with(&format!("{MANIFEST}{own}"), "not from crates.io");
    with(&MANIFEST.replace("\"0.15\"", "\"=0.15.4\""), "does not take the patch for regalloc2");
    write(world.root.join("registry/cranelift-codegen-0.135.3/src/context.rs"), "");
    with(MANIFEST, "src/context.rs should have");
}
