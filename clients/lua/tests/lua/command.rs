//! The arguments of `lua`.

use crate::lua;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

/// Whether it succeeds, and all that it prints.
fn outcome(command: &mut Command, input: &str) -> (bool, String) {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn options_run_in_order_before_the_script() {
    let arguments = ["-e", "x = x + 1", "-lm=math", "-W", "-ewarn('w')", "-", "a", "-e"];
    let script = "print(x, m.pi > 3, arg[0], arg[-1], ...)";
    let printed = "2\ttrue\t-\t-ewarn('w')\ta\t-e\nLua warning: w\n";
    assert_eq!(
        outcome(lua().args(arguments).env("LUA_INIT", "x = 1"), script),
        (true, printed.into())
    );
    assert_eq!(
        outcome(lua().arg("-E").env("LUA_INIT", "x = 1"), "print(x)"),
        (true, "nil\n".into())
    );
}

#[test]
fn it_converses() {
    let (succeeds, printed) =
        outcome(lua().arg("-i"), "1 + 1\nfor i = 1, 2 do\nprint(i)\nend\nerror({})\n");
    assert!(succeeds && printed.starts_with("Lua 5.4.9"), "{printed}");
    assert!(
        printed.contains("\n> 2\n> >> >> 1\n2\n> > \n(error object is a table value)"),
        "{printed}"
    );
}

#[test]
fn a_mistake_is_named() {
    let cases = [
        (&["-x"][..], "unrecognized option '-x'\nusage:"),
        (&["-e"], "'-e' needs argument"),
        (&["missing.lua"], "cannot open missing.lua"),
        (&["-e", "error('no')"], "(command line):1: no\nstack traceback:"),
    ];
    for (arguments, message) in cases {
        let (succeeds, printed) = outcome(lua().args(arguments), "");
        assert!(!succeeds && printed.contains(message), "{printed}");
    }
    let (succeeds, printed) = outcome(lua().env("PHINCH_LUA_THRESHOLD", "soon"), "");
    assert!(!succeeds && printed.contains("`soon`, not a number"), "{printed}");
}

#[test]
fn control_c_stops_compiled_code() {
    for forever in ["while true do end", "local function f() return f() end f()"] {
        let source = format!("io.write('.'):flush() {forever}");
        let mut command = lua();
        command.args(["-e", &source]).env("PHINCH_LUA_THRESHOLD", "0");
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(100));
        // SAFETY: the process is this test's child.
        unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
        let errors = child.wait_with_output().unwrap().stderr;
        assert!(String::from_utf8_lossy(&errors).contains("interrupted!"));
    }
}
