//! Calls agree, both ways, with an independent compiler under each convention.
//!
//! The code goes through the `loader` interface into an image, as a client with its own loader would
//! place it. That is linked with the C side of the `cases`, the `shims`, and `driver.c`.

#![cfg(target_os = "linux")]

mod cases;
mod shims;

use phinch_codegen::loader::{self, FUNCTION_ALIGNMENT, StateField, Symbol};
use phinch_codegen::{Options, Target, compile_module};
use phinch_hir::Module;
use phinch_testkit::target::{c_compiler, command};
use std::fs;
use std::path::Path;
use std::process::Command;

/// The address of the words that all sides share, so that none needs a symbol for them.
const WORDS: usize = 0x1000_0000;
// The offsets of their parts: the values of a case,
const GIVEN: usize = 0;
const SEEN: usize = 1024;
// the callee-saved registers as they are set, as they come back, and as the driver had them,
const PATTERN: usize = 2048;
const FOUND: usize = 2560;
const OWN: usize = 3072;
// and where the two shims go and return to, and the stack pointer at a call.
const TARGET: usize = 3584;
const CALLEE: usize = 3592;
const RETURNS: usize = 3600;
const STACK_POINTER: usize = 3616;

/// The state, and then every function. A runtime function is whatever follows the image.
fn load(module: &mut Module, options: &Options) -> (Vec<u8>, Vec<(String, usize)>) {
    let all = compile_module(module, options).unwrap_or_else(|error| panic!("{error}"));
    let (mut image, mut starts) = (vec![0; StateField::ALIGNMENT], Vec::new());
    for code in &all {
        starts.push((code.name().to_string(), image.len()));
        image.extend(code.bytes());
        image.resize(image.len().next_multiple_of(FUNCTION_ALIGNMENT), 0);
    }
    let end = image.len();
    for (code, &(_, start)) in all.iter().zip(&starts) {
        for &relocation in code.relocations() {
            let address = match relocation.symbol() {
                // Nothing here traps, so the service is never called.
                Symbol::State(_) | Symbol::Service => 0,
                _ => end,
            };
            let place = start + relocation.offset() as usize;
            loader::link(
                code.target(),
                &mut image[place..],
                place as u64,
                relocation,
                address as u64,
            )
            .unwrap();
        }
    }
    (image, starts)
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {}\n{out}{errors}", output.status);
    out.into()
}

/// `compile` turns `cases.c` into `cases.s`, for this machine's assembler.
fn agree(target: Target, attribute: &str, compile: impl Fn(&Path)) {
    let (cases, folder) =
        (cases::all(), Path::new(env!("CARGO_TARGET_TMPDIR")).join(target.triple()));
    let write = |name: &str, text: &[u8]| fs::write(folder.join(name), text).unwrap();
    fs::create_dir_all(&folder).unwrap();
    let prefix = if target == Target::X64Windows { "__builtin_ms_va_" } else { "__builtin_va_" };
    let head = format!(
        "#define CONVENTION {attribute}\n#define VARIADIC(word) {prefix}##word
         typedef unsigned long long Word;\ntypedef char *Pointer;\n"
    );
    write("cases.c", cases.iter().fold(head, |text, case| text + &case.c()).as_bytes());
    compile(&folder);
    write("driver.c", include_bytes!("driver.c"));
    let image = format!(".balign {}\nimage:\n.incbin \"image.bin\"\n", StateField::ALIGNMENT);
    let shims = shims::assembly(target);
    let tail = ".section .note.GNU-stack,\"\",%progbits\n";
    write(
        "image.s",
        format!(".text\n.globl image, inward, outward\n{image}{shims}{tail}").as_bytes(),
    );
    run(c_compiler().current_dir(&folder).args(["-c", "cases.s"]));

    let mut module: Module = cases
        .iter()
        .fold("extern @pause()\n".into(), |text: String, it| text + &it.hir())
        .parse()
        .unwrap();
    let options = Options::new().target(target).check_code(true);
    for options in [options.clone(), options.register_limit(0).frame_pointers(true)] {
        let (image, starts) = load(&mut module, &options);
        write("image.bin", &image);
        write("cases.h", header(target, &cases, &starts).as_bytes());
        let mut link = c_compiler();
        link.current_dir(&folder).arg(format!("-DCONVENTION={attribute}"));
        run(link.args([
            "-Wall", "-Wextra", "-Werror", "driver.c", "image.s", "cases.o", "-o", "driver",
        ]));
        let report = run(&mut command(folder.join("driver")));
        assert_eq!(report, format!("{} calls agree\n", 2 * cases.len()), "{options:?}");
    }
}

/// What the driver must know.
fn header(target: Target, cases: &[cases::Case], starts: &[(String, usize)]) -> String {
    let mut text = format!(
        "#define WORDS {WORDS}UL\nenum {{ WORD_BYTES = 4096, GIVEN = {GIVEN}, SEEN = {SEEN}, PATTERN = {PATTERN},
         FOUND = {FOUND}, TARGET = {TARGET}, CALLEE = {CALLEE}, STACK_POINTER = {STACK_POINTER} }};\n"
    );
    let mut rows = String::new();
    for (number, case) in cases.iter().enumerate() {
        let start = |name| starts.iter().find(|it| it.0 == format!("{name}_{number}")).unwrap().1;
        text += &format!("Give give_{number}, take_{number};\n");
        rows += &format!(
            "{{ \"{}\", give_{number}, take_{number}, image + {}, image + {}, {{ {} }} }},\n",
            case.signature(),
            start("give"),
            start("take"),
            case.bits()
        );
    }
    let saved = shims::callee_saved(target).into_iter();
    let saved: String = saved.map(|(name, bytes)| format!("{{ \"{name}\", {bytes} }}, ")).collect();
    text + &format!(
        "static const struct Case cases[] = {{\n{rows}}};\nstatic const struct Saved saved[] = {{ {saved}}};\n"
    )
}

const TO_ASSEMBLY: [&str; 4] = ["-O1", "-fno-strict-aliasing", "-S", "cases.c"];

fn with_the_c_compiler(folder: &Path) {
    run(c_compiler().current_dir(folder).args(TO_ASSEMBLY));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "it needs x86-64")]
fn system_v() {
    agree(Target::X64Linux, "", with_the_c_compiler);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "it needs x86-64")]
fn win64() {
    agree(Target::X64Windows, "__attribute__((ms_abi))", with_the_c_compiler);
}

#[test]
#[cfg_attr(not(target_arch = "aarch64"), ignore = "it needs AArch64: see .ci/aarch64")]
fn aapcs64() {
    agree(Target::Aarch64Linux, "", with_the_c_compiler);
}

#[test]
#[ignore = "it needs AArch64 and clang: see .ci/aarch64"]
fn apple() {
    agree(Target::Aarch64Apple, "", |folder| {
        let options = [
            "--target=arm64-apple-macos",
            "-fno-stack-protector",
            "-mllvm",
            "-aarch64-neon-syntax=generic",
        ];
        run(Command::new("clang").current_dir(folder).args(options).args(TO_ASSEMBLY));
        // The instructions stay as they are. What is said of Mach-O goes, and so do its underscores.
        let text = fs::read_to_string(folder.join("cases.s")).unwrap();
        let lines = text.lines().map(|line| line.split(';').next().unwrap_or(line).trim());
        let lines = lines.filter(|line| !line.starts_with('.') || line.starts_with(".globl"));
        let text = lines.fold(String::new(), |text, line| text + line + "\n");
        let text = text.replace("_give_", "give_").replace("_take_", "take_");
        fs::write(folder.join("cases.s"), text + ".section .note.GNU-stack,\"\",%progbits\n")
            .unwrap();
    });
}
