//! Functions on which some way of optimising is quadratic.

use phinch_hir::Module;

/// A family of modules. Each has a `@main(i64) -> i64` that ends, and that keeps some passes busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlainShape {
    /// A chain of loops, each with a boxed counter, a test at the top and invariants of each sort.
    Loops,
    /// One block of stores, and then a load of each place.
    Accesses,
    /// One object that is replaced by a new one in each of a chain of conditionals.
    Objects,
    /// A chain of conditions that each go through a phi.
    Conditions,
    /// One loop that guards, unboxes, adds to and boxes each of many variables.
    Boxes,
    /// A chain of marked calls of a callee with a guard.
    Calls,
}

const START: &str = "kind Small immortal boxes i32
kind Cell
region cells
func @step(%x: i64) -> i64 { / entry: / %x = checked_add %x, 3 else trap 1 / return %x / }
func @keep(%p: Cell) { / entry: / return / }
func @main(%n: i64) -> i64 { / entry: / %s = copy %n";

impl PlainShape {
    /// Every shape.
    pub const ALL: [Self; 6] =
        [Self::Loops, Self::Accesses, Self::Objects, Self::Conditions, Self::Boxes, Self::Calls];

    /// The module with `size` loops, places, conditionals, variables or calls, not in SSA form.
    pub fn module(self, size: u32) -> Module {
        // ` / ` separates lines, `#` is the number of a repeat, and `$` is eight times that.
        let each = |part: &str| -> String {
            let fill =
                |at: u32| part.replace('#', &at.to_string()).replace('$', &(8 * at).to_string());
            (0..size).map(|at| fill(at) + "\n").collect()
        };
        let cell = |bytes: u32| format!("%p = new Cell, 0, {bytes} / call @keep(%p) / ");
        let body = match self {
            Self::Loops => {
                cell(8)
                    + &each(
                        "%i = box i32 0 / jump head# / head#: / %a = unbox i32 %i / %c = lt %a, 3 / \
                 branch %c, body#, done# / body#: / %x = load i64 [%p] in cells / \
                 %y = mul %n, $1 / %x = xor %x, %y / %s = add %s, %x / \
                 %a = checked_add %a, 1 else deoptimize #(%i) / %i = box %a / jump head# / \
                 done#: / store [%p], %s in cells / call @keep(%p)",
                    )
            }
            Self::Accesses => {
                cell(8 * size)
                    + &each("%s = mul %s, 3 / store [%p + $], %s")
                    + &each("%x = load i64 [%p + $] / %s = xor %s, %x")
            }
            Self::Objects => {
                "%p = new Cell, 0, 8 / store [%p], %n / ".to_owned()
                    + &each(
                        "%s = load i64 [%p] / %c = ne %s, -$1 / guard %c else deoptimize #(%p) / \
                 %x = and %s, # / %c = eq %x, 1 / branch %c, join#, new# / new#: / \
                 %p = new Cell, 0, 8 / %s = add %s, 1 / store [%p], %s / jump join# / join#:",
                    )
            }
            Self::Conditions => each(
                "%c = lt %s, $ / branch %c, second#, test# / second#: / %c = gt %n, # / jump test# / \
                 test#: / branch %c, then#, join# / then#: / %s = add %s, # / jump join# / join#:",
            ),
            Self::Boxes => {
                each("%v# = box i32 #")
                    + "%t = const i64 2 / jump top / top: / "
                    + &each(
                        "%b = guard_type %v#, Small else deoptimize #(%v#) / %a = unbox i32 %b / \
                         %a = checked_add %a, # else deoptimize #(%v#) / %v# = box %a",
                    )
                    + "%t = sub %t, 1 / %c = gt %t, 0 / branch %c, top, out / out: / "
                    + &each("%a = unbox i32 %v# / %x = sext i64 %a / %s = add %s, %x")
            }
            Self::Calls => each("%s = call inline @step(%s) / %s = xor %s, %n"),
        };
        let source = format!("{START}\n{body}return %s\n}}").replace(" / ", "\n");
        source.parse().unwrap_or_else(|error| panic!("{self:?}: {error}"))
    }
}
