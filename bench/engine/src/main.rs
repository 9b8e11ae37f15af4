//! Wasmtime with Ion or Phinch as its register allocator.

fn main() -> std::process::ExitCode {
    let mut phinch = phinch_regalloc2::Ctx::default();
    bench_host::main(Box::new(move |function, machine, options, context| {
        if let Err(nearest) =
            phinch_regalloc2::run_with_ctx(function, machine, options, &mut phinch)
        {
            // Cranelift is about to panic, and will say less.
            phinch.last_error().inspect(|error| eprintln!("error: {error}"));
            return Err(nearest);
        }
        std::mem::swap(&mut context.output, &mut phinch.output);
        Ok(())
    }))
}
