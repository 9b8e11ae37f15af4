//! Code to and from bytes. The random programs of `native` go through bytes too.

use phinch_hir::{Datum, FuncId, Module};
use phinch_jit::{Code, Options, Program, Target, UnreadableCode, compile_module};

fn saved(options: &Options) -> (Module, Vec<u8>) {
    let source = "func @f(%n: i64) -> i64 {\nentry:\n%q = div 84, %n at 3\nreturn %q\n}";
    let mut module = source.parse().unwrap();
    let bytes = compile_module(&mut module, options).unwrap()[0].to_bytes();
    (module, bytes)
}

/// Changes the content, and makes the checksum fit.
fn forged(bytes: &[u8], change: impl FnOnce(&mut [u8])) -> Vec<u8> {
    let mut content = bytes[..bytes.len() - 4].to_vec();
    change(&mut content);
    content.extend(crc32fast::hash(&content).to_le_bytes());
    content
}

#[test]
fn saved_code_runs_but_only_on_trust() {
    let ((module, bytes), program) = (saved(&Options::new()), Program::new().unwrap());
    let code = Code::from_bytes(&bytes).unwrap();
    assert_eq!(code.to_bytes(), bytes);
    assert!(program.install(&module, [code.clone()]).is_err());
    // SAFETY: it was compiled just now.
    unsafe { program.install_trusted(&module, [code]) }.unwrap();
    let call = |n| program.call(&mut (), FuncId::new(0), &[Datum::I64(n)]);
    assert_eq!(call(2), Ok(vec![Datum::I64(42)]));
    assert_eq!(call(0).unwrap_err().position, Some(3));
}

#[test]
fn any_cut_or_changed_bit_is_refused() {
    let bytes = saved(&Options::new().unwind_tables(true)).1;
    for index in 0..bytes.len() {
        let expected = if index < 12 { UnreadableCode::NotCode } else { UnreadableCode::Damaged };
        assert_eq!(Code::from_bytes(&bytes[..index]).unwrap_err(), expected);
        for bit in 0..8 {
            let mut changed = bytes.clone();
            changed[index] ^= 1 << bit;
            assert_eq!(Code::from_bytes(&changed).unwrap_err(), expected);
            // Past the checksum anything may be read, but nothing may panic.
            _ = Code::from_bytes(&forged(&changed, |_| ()));
        }
    }
}

#[test]
fn another_version_or_processor_is_named() {
    let newer = forged(&saved(&Options::new()).1, |content| content[13] = b'9');
    let message = Code::from_bytes(&newer).unwrap_err().to_string();
    assert!(message.starts_with("the code was saved by Phinch 9."), "{message}");

    for &target in Target::ALL.iter().filter(|&&it| Some(it) != Target::HOST) {
        let (module, bytes) = saved(&Options::new().target(target));
        let code = Code::from_bytes(&bytes).unwrap();
        // SAFETY: it is refused.
        let error =
            unsafe { Program::new().unwrap().install_trusted(&module, [code]) }.unwrap_err();
        assert!(error.to_string().starts_with(&format!("in @f: it is for {target}, and this is")));
    }
}
