//! What all compiled code is declared against: the C functions that it calls, and the regions of memory.

use phinch::hir::{Environment, FuncId, Region, Signature, SignatureId, Type};
use phinch::jit::Program;
use std::error::Error;

/// Declares each C function, and binds it. The list must agree with `c/helpers.c` and `c/hooks.c`.
macro_rules! natives {
    ($($field:ident = $symbol:ident($($parameter:ident),*) -> [$($result:ident)?] $($promise:ident)*;)*) => {
        pub(crate) struct Natives {
            $(pub(crate) $field: FuncId,)*
        }

        impl Natives {
            fn new(env: &mut Environment, program: &Program) -> Result<Self, Box<dyn Error>> {
                Ok(Self {$($field: {
                    #[allow(clashing_extern_declarations, reason = "only the address is taken")]
                    unsafe extern "C" {
                        fn $symbol();
                    }
                    let signature = Signature::new([$(Type::$parameter),*], [$(Type::$result)?]);
                    let id = env.declare_runtime_function(stringify!($field), signature$(.$promise())*)?;
                    // SAFETY: it has this signature, and one that is `no_collect` runs no Lua code.
                    unsafe { program.install_native(env, id, $symbol as *const ()) }?;
                    id
                },)*})
            }
        }
    };
}

// Lua's collector needs nothing of compiled frames. So `no_collect` says only that the function never
// comes back into the JIT, and it is called with no record of the frames that wait.
natives! {
    host = phinch_host(PTR, PTR, PTR) -> [];
    step = phinch_step(PTR, PTR) -> [];
    finish = phinch_finish(PTR, PTR) -> [BOOL];
    precall = phinch_precall(PTR, PTR, I32) -> [PTR];
    collect = phinch_collect(PTR, PTR) -> [];
    close_later = phinch_close_later(PTR, PTR) -> [];

    get = phinch_get(PTR, I32, I64, I32, I64) -> [PTR] no_collect;
    length = phinch_length(PTR, PTR) -> [I64] no_collect;
    set = phinch_set(PTR, PTR, I32, I64, I32, I64) -> [BOOL] no_collect;
    next = phinch_next(PTR, PTR, I32, I64, PTR) -> [BOOL] no_collect;
    set_metatable = phinch_set_metatable(PTR, PTR, PTR) -> [] no_collect;
    barrier = phinch_barrier(PTR, PTR, I64) -> [] no_collect;
    close_upvalues = phinch_close_upvalues(PTR, PTR) -> [] no_collect;
    prepare_varargs = phinch_prepare_varargs(PTR, PTR) -> [BOOL] no_collect;
    varargs = phinch_varargs(PTR, PTR, I32) -> [BOOL] no_collect;
    replace_frame = phinch_replace_frame(PTR, PTR) -> [BOOL] no_collect;
    return_row = phinch_return(PTR, PTR) -> [] no_collect;
    new_table = phinch_new_table(PTR, PTR, I32, I32) -> [] no_collect;
    new_closure = phinch_new_closure(PTR, PTR, PTR) -> [] no_collect;
    concatenate = phinch_concatenate(PTR, PTR, I32) -> [BOOL] no_collect;
    substring = phinch_substring(PTR, PTR, I64, I64) -> [] no_collect;

    modulo = phinch_modulo(F64, F64) -> [F64] no_collect pure;
    power = pow(F64, F64) -> [F64] no_collect pure;
    sin = sin(F64) -> [F64] no_collect pure;
    cos = cos(F64) -> [F64] no_collect pure;
}

/// Parts of memory that never overlap, so that a store to one leaves the optimiser what it knows of the rest.
pub(crate) struct Regions {
    /// The running function's registers, but for those that are captured, which count as upvalues.
    pub(crate) registers: Region,
    /// Threads and frames.
    pub(crate) control: Region,
    /// All that only Lua's own C changes: the headers and keys of tables, strings and closures.
    pub(crate) structure: Region,
    pub(crate) upvalues: Region,
    pub(crate) elements: Region,
    /// The values of string keys, by their hashes.
    pub(crate) fields: Vec<Region>,
}

pub(crate) struct Declarations {
    pub(crate) natives: Natives,
    pub(crate) regions: Regions,
    /// That of `phinch_Code`.
    pub(crate) code: SignatureId,
}

impl Declarations {
    pub(crate) fn new(env: &mut Environment, program: &Program) -> Result<Self, Box<dyn Error>> {
        let regions = Regions {
            registers: env.declare_region("registers")?,
            control: env.declare_region("control")?,
            structure: env.declare_region("structure")?,
            upvalues: env.declare_region("upvalues")?,
            elements: env.declare_region("elements")?,
            fields: (0..64)
                .map(|it| env.declare_region(&format!("fields.{it}")))
                .collect::<Result<_, _>>()?,
        };
        let code = env.declare_signature(Signature::new([Type::PTR; 2], [Type::I32]).tail());
        Ok(Self { natives: Natives::new(env, program)?, regions, code })
    }
}
