// Appended to a generated copy of regalloc2, whose own `run_with_ctx` is renamed `run_builtin`.
// Any edit here rebuilds Cranelift and Wasmtime.

extern crate std as hook_std;

/// An allocator that leaves its answer in the context's `output`.
pub type Hook =
    fn(&dyn Function, &MachineEnv, &RegallocOptions, &mut Ctx) -> Result<(), RegAllocError>;

/// The allocator behind [`run_with_ctx`]. Set it before compiling anything.
pub static HOOK: hook_std::sync::OnceLock<Hook> = hook_std::sync::OnceLock::new();

/// Hands the function to [`HOOK`].
pub fn run_with_ctx<'a, F: Function>(
    func: &F,
    env: &MachineEnv,
    options: &RegallocOptions,
    ctx: &'a mut Ctx,
) -> Result<&'a Output, RegAllocError> {
    HOOK.get().expect("no allocator is installed")(func, env, options, ctx)?;
    Ok(&ctx.output)
}
