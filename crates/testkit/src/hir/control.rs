//! Handlers, throws, tail calls and invalidation, in the random programs that have them.
//!
//! `@invalidate` invalidates every function. So a frame on a plain call need not keep its promise,
//! and by breaking it shows whether the function left. The inliner relies on the frame of a marked
//! call, and only some runtimes heed `@interrupt`, so those two frames do keep it.

use phinch_hir::Repr;

use super::exits::{State, names};
use super::generate::{Callee, Writer, emit};

/// The runtime functions that such a program has too. See [`World`](super::World).
pub(super) const EXTERNS: &str = "
extern @raise(Any, bool)
extern @invalidate(i32)
extern @interrupt(bool)
";

impl Writer<'_> {
    pub(super) fn control_statement(&mut self) {
        match self.rng.u8(..16) {
            0..5 => self.try_call(),
            5..8 => self.framed_call(),
            8 | 9 => self.throw(),
            10 => emit!(self, "call @invalidate({})", self.variable(Repr::I32)),
            11 => self.framed_poll(),
            12 => self.call_with_frame(),
            _ => self.on_one_side(Self::tail_call),
        }
    }

    /// For a small function, which has no variables.
    pub(super) fn small_control_statement(&mut self) {
        emit!(self, "%few = and %p0, {}", self.pick(&[1, 3, 3]));
        emit!(self, "%rare = eq %few, {}", self.rng.u8(..2));
        let (side, rest) = (self.label(), self.label());
        let state = vec![("%hash".into(), Repr::I64), ("%p1".into(), Repr::Object)];
        emit!(self, "branch %rare, {side}, {rest}");
        emit!(self, "{side}:");
        match self.rng.u8(..5) {
            0 => return emit!(self, "throw %p1\n{rest}:"),
            1 => emit!(self, "call @raise(%p1, true)"),
            2 => emit!(self, "%rare, %p1 = try_call @raise(%p1, true)"),
            3 => emit!(self, "call @invalidate(1)"),
            _ => emit!(self, "call @invalidate(2, {})", self.frame(&state, &[]).0),
        }
        emit!(self, "jump {rest}\n{rest}:");
    }

    /// `write` ends its block.
    fn on_one_side(&mut self, write: impl FnOnce(&mut Self)) {
        let (side, rest) = (self.label(), self.label());
        emit!(self, "%few = and {}, 3", self.variable(Repr::I64));
        emit!(self, "%taken = eq %few, {}", self.rng.u8(..4));
        emit!(self, "branch %taken, {side}, {rest}");
        emit!(self, "{side}:{}", self.pick(&["", " cold"]));
        write(self);
        emit!(self, "{rest}:");
    }

    fn exception(&mut self) -> String {
        match self.temporaries.last() {
            Some(temporary) if self.rng.bool() => temporary.clone(),
            _ => {
                let family = self.pick(&["object", "object", "long", "record"]);
                self.named(family)
            }
        }
    }

    fn throw(&mut self) {
        let exception = self.exception();
        if self.rng.u8(..3) == 0 {
            return emit!(self, "call @raise({exception}, {})", self.variable(Repr::Bool));
        }
        self.on_one_side(|writer| {
            emit!(writer, "store [{} + 16], %hash in first", writer.named("record"));
            emit!(writer, "throw {exception}");
        });
    }

    /// Ends the block with a tail call if it can, and else with an exit.
    pub(super) fn tail_call(&mut self) {
        let callees = self.callees.iter().filter(|it| it.is_tail && self.own.is_tail);
        let Some(callee) = self.rng.choice(callees.collect::<Vec<_>>()) else {
            return emit!(self, "{}", self.exit());
        };
        let mut arguments = self.arguments(callee, &State::new());
        if let Some(at) = callee.params.iter().rposition(|&repr| repr == Repr::I64) {
            arguments[at] = "%hash".into();
        }
        emit!(self, "{}", self.any_call("tail_call", callee, &arguments));
    }

    fn any_callee(&mut self) -> Callee {
        let external = |name: &str, params: &[Repr], results: &[Repr]| Callee {
            name: name.into(),
            params: params.into(),
            results: results.into(),
            is_tail: false,
        };
        match self.callees.get(self.rng.usize(..=self.callees.len())) {
            Some(callee) => callee.clone(),
            None => match self.rng.u8(..5) {
                0 => external("mix", &[Repr::I64, Repr::F64, Repr::I32], &[Repr::I64]),
                1 | 2 => external("raise", &[Repr::Object, Repr::Bool], &[]),
                _ => external("invalidate", &[Repr::I32], &[]),
            },
        }
    }

    /// A call, direct or not, without its results.
    pub(super) fn any_call(&mut self, word: &str, callee: &Callee, arguments: &[String]) -> String {
        let arguments = arguments.join(", ");
        if self.rng.u8(..3) > 0 {
            return format!("{word} @{}({arguments})", callee.name);
        }
        emit!(self, "%target = function_address @{}", callee.name);
        format!("{word}_indirect %target({arguments}): {}", callee.signature())
    }

    /// Defines a frame whose exit also takes `given`. Returns its name, and that exit written whole.
    fn frame(&mut self, own: &State, given: &[(String, Repr)]) -> (String, String) {
        let (name, whole) = (format!("%{}", self.label()), [own, given].concat());
        let exit = self.destination(&whole);
        emit!(self, "{name} = frame {exit}({})", names(own));
        (name, format!("{exit}({})", names(&whole)))
    }

    /// Writes a call that gives `more` after its callee's results, and perhaps carries a frame.
    fn call_giving(&mut self, word: &str, more: &[(String, Repr)], has_frame: bool) -> State {
        let callee = self.any_callee();
        let results: State =
            callee.result_names().0.into_iter().zip(callee.results.clone()).collect();
        let (given, own) =
            ([&results, more].concat(), if has_frame { self.state() } else { Vec::new() });
        let mut arguments = self.arguments(&callee, &own);
        if has_frame {
            arguments.push(self.frame(&own, &given).0);
        }
        let assigned = if given.is_empty() { String::new() } else { names(&given) + " = " };
        emit!(self, "{assigned}{}", self.any_call(word, &callee, &arguments));
        results
    }

    fn keep_results(&mut self, results: &State) {
        for (result, repr) in results {
            emit!(self, "{} = copy {result}", self.variable(*repr));
        }
    }

    fn framed_call(&mut self) {
        let write = |writer: &mut Self| {
            let results = writer.call_giving("call", &[], true);
            writer.keep_results(&results);
        };
        if self.rng.u8(..4) > 0 {
            return write(self);
        }
        self.on_one_side(|writer| {
            write(writer);
            emit!(writer, "{}", writer.exit());
        });
    }

    fn try_call(&mut self) {
        let caught = [("%threw".into(), Repr::Bool), ("%caught".into(), Repr::Object)];
        let has_frame = self.rng.u8(..3) == 0;
        let results = self.call_giving("try_call", &caught, has_frame);
        if self.rng.u8(..4) == 0 {
            let used = self.rng.usize(..=caught.len());
            return self.keep_results(&[&results, &caught[..used]].concat());
        }
        let [handler, returned, join] = [(); 3].map(|()| self.label());
        // With no code of its own, a side goes straight to the join, which may have phis.
        let sides = [handler, returned].map(|it| Some(it).filter(|_| self.rng.u8(..5) > 0));
        let [first, second] = sides.each_ref().map(|it| it.as_ref().unwrap_or(&join));
        match sides {
            [None, None] => emit!(self, "jump {join}"),
            _ => emit!(self, "branch %threw, {first}, {second}"),
        }
        if let Some(handler) = &sides[0] {
            emit!(self, "{handler}:{}", self.pick(&["", " cold"]));
            emit!(self, "%seen = call @inspect(%caught, {})", self.named("record"));
            self.digest("%seen", Repr::I64);
            let kept = if self.rng.u8(..4) == 0 { &results } else { &caught[1..].to_vec() };
            self.keep_results(kept);
            match self.rng.u8(..6) {
                0 => emit!(self, "throw %caught"),
                _ => emit!(self, "jump {join}"),
            }
        }
        if let Some(returned) = &sides[1] {
            emit!(self, "{returned}:");
            self.keep_results(&results);
            if self.rng.u8(..8) == 0 {
                self.keep_results(&caught.to_vec());
            }
            emit!(self, "jump {join}");
        }
        emit!(self, "{join}:");
    }

    fn framed_poll(&mut self) {
        if self.rng.bool() {
            let state = self.state();
            return emit!(self, "poll {}", self.frame(&state, &[]).0);
        }
        self.on_one_side(|writer| {
            let state = writer.state();
            let (frame, exit) = writer.frame(&state, &[]);
            emit!(writer, "call @interrupt(true)\n  poll {frame}\n  {exit}");
        });
    }
}

/// An entry that calls `body`, and makes a number of whatever comes of that.
pub(super) fn write_main(mut writer: Writer<'_>, body: &Callee) {
    let (results, _) = body.result_names();
    let assigned: String = results.iter().map(|it| format!("{it}, ")).collect();
    writer.open("main", &body.params);
    emit!(writer, "{assigned}%threw, %caught = try_call @{}(%p0, %p1)", body.name);
    let caught = [("%threw".to_string(), Repr::Bool), ("%caught".into(), Repr::Object)];
    for (value, repr) in results.into_iter().zip(body.results.iter().copied()).chain(caught) {
        if repr == Repr::Object {
            emit!(writer, "%seen = call @inspect({value}, null)");
            writer.digest("%seen", Repr::I64);
        }
        writer.digest(&value, repr);
    }
    writer.return_digest();
}
