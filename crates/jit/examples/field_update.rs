//! A benchmark: one loop over the fields of an object, under low tags or under NaN boxing.
//!
//! ```sh
//! cargo build --release -p phinch-jit --example field_update
//! valgrind --tool=callgrind --toggle-collect='*measured*' target/release/examples/field_update nan-boxed
//! ```

#[cfg(target_os = "linux")]
mod benchmark {
    use phinch_hir::{Datum, FuncId, Kind, Module};
    use phinch_jit::{ObjectModel, Options, Program, Tag, WriteBarrier, compile_trusted};
    use std::error::Error;

    const TRIPS: u64 = 50_000;
    const SHAPE: u64 = 3;
    const SMALL: Kind = Kind::new(0);
    const OBJ: Kind = Kind::new(1);
    const REAL: Kind = Kind::new(3);

    struct Model {
        small: Tag,
        real: Option<Tag>,
        barriers: [WriteBarrier; 1],
    }

    impl ObjectModel for Model {
        fn kind_offset(&self) -> Option<i32> {
            Some(-8)
        }

        fn tag(&self, kind: Kind) -> Option<Tag> {
            if kind == SMALL { Some(self.small) } else { self.real.filter(|_| kind == REAL) }
        }

        fn write_barriers(&self) -> &[WriteBarrier] {
            &self.barriers
        }
    }

    #[inline(never)]
    fn measured(program: &Program, work: FuncId, arguments: [u64; 2]) -> u64 {
        program.call(&mut (), work, &arguments.map(Datum::Object)).expect("no guard fails")[0]
            .bits()
    }

    pub(crate) fn run(form: &str) -> Result<(), Box<dyn Error>> {
        let (small, real) = match form {
            "low-tagged" => (Tag::LOW_BIT, None),
            "nan-boxed" => (Tag::high(0xfffe, 16)?, Some(Tag::double(1 << 49)?)),
            _ => return Err("the argument is `low-tagged` or `nan-boxed`".into()),
        };
        let mut module: Module = include_str!("field_update.hir").parse()?;
        let [barrier, work] = ["barrier", "work"].map(|it| module.function_named(it).unwrap());
        let barriers = [WriteBarrier::after(&module, module.function(barrier).unwrap())?];
        let options = Options::new().object_model(Model { small, real, barriers });
        // SAFETY: the code touches only the object below, which follows the model.
        let program = unsafe { compile_trusted(&mut module, &options) }?;

        let mut words = [OBJ.index() as u64, SHAPE, small.pack(0), small.pack(0), small.pack(1)];
        let object = words.as_mut_ptr().expose_provenance() as u64 + 8;
        let sum = small.unpack(measured(&program, work, [object, small.pack(TRIPS)]));
        assert_eq!(sum, TRIPS * (TRIPS + 1) / 2);
        println!("{TRIPS} trips");
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    #[cfg(target_os = "linux")]
    return benchmark::run(&std::env::args().nth(1).unwrap_or_default());
    #[cfg(not(target_os = "linux"))]
    Err("code runs only on Linux".into())
}
