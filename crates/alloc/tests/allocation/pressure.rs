//! What a loop's hot path pays as its values outgrow the registers.

use crate::{Answer, list, solve};

const REGISTERS: usize = 14;

/// A loop over `count` live values, the first of which is read all through the trip.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Body {
    /// Every other value adds the counter to itself.
    Sums,
    /// Each value adds its neighbour to itself.
    Chain,
    /// One sum adds every other value, none of which changes.
    Invariants,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    body: Body,
    count: usize,
    class: &'static str,
    /// The constraint on an addition's second input.
    source: &'static str,
    /// The attributes of a block with a call that the hot path skips, if there is one.
    call: Option<&'static str>,
}

impl Case {
    /// The hot path is `b1 b3 b1`.
    fn solve(self) -> Answer {
        let Self { body, count, class, source, call } = self;
        let names = |prefix: &str, range: std::ops::Range<usize>| {
            range.map(|it| format!("{prefix}{it} ")).collect::<String>()
        };
        // As on x86-64, a call spares five integer registers and no others.
        let (floats, saved) = (names("f", 0..REGISTERS), names("r", 9..REGISTERS));
        let machine = format!(
            "class int 8: {}\nclass float 8: {floats}\nsaved: {saved}",
            names("r", 0..REGISTERS)
        );
        let add = |left: usize, right: usize, sum: usize| {
            format!("add use v{left} reg, use v{right} {source}, def v{sum}:{class} reuse(0)\n")
        };
        // Values come in as 100 and up, are phis from 200, and leave a trip as 300 and up.
        let (phis, trip): (usize, String) = match body {
            Body::Sums => {
                let sums = (1..count).map(|it| add(200 + it, 200, 300 + it));
                (count, sums.chain([add(200, 200, 300)]).collect())
            }
            Body::Chain => {
                let next = |it| if it + 1 == count { 300 } else { 201 + it };
                (count, (0..count).map(|it| add(200 + it, next(it), 300 + it)).collect())
            }
            Body::Invariants => {
                let sum = |it| if it + 1 == count { 300 } else { 200 + it };
                (1, (1..count).map(|it| add(sum(it - 1), 100 + it, sum(it))).collect())
            }
        };
        let rare = call.map_or(String::new(), |attributes| {
            format!("b2 {attributes}:\ncall clobbers({}{floats})\njump -> b3", names("r", 0..9))
        });
        let text = format!(
            "b0:
              {}jump -> b1({})
            b1({}):
              {trip}branch -> {}b3
            {rare}
            b3:
              branch use v300 reg -> b1({}), b4
            b4:
              {}ret",
            (0..count)
                .map(|it| format!("load def v{}:{class} reg\n", 100 + it))
                .collect::<String>(),
            list(phis, |it| format!("v{}", 100 + it)),
            list(phis, |it| format!("v{}:{class}", 200 + it)),
            if call.is_some() { "b2, " } else { "" },
            list(phis, |it| format!("v{}", 300 + it)),
            (0..phis).map(|it| format!("store use v{} reg\n", 300 + it)).collect::<String>(),
        );
        solve(&machine, &text)
    }

    /// The fewest accesses that any allocation makes whose trips are all alike. Past the limit, one
    /// register must serve the values that are left out, unless they can be read where they are.
    fn fewest_accesses(self) -> usize {
        match (self.count.saturating_sub(REGISTERS), self.body, self.source) {
            (0, ..) => 0,
            (excess, Body::Invariants, "any") => excess,
            (excess, Body::Invariants, _) => excess + 1,
            (excess, Body::Sums, _) => 2 * (excess + 1),
            // Neighbours that are both left out take a register each, so they must be spread.
            (excess, Body::Chain, _) => 2 * (excess + 1),
        }
    }
}

fn cases() -> impl Iterator<Item = Case> {
    let bodies = [Body::Sums, Body::Chain, Body::Invariants];
    let loops = bodies.into_iter().flat_map(|body| (8..=20).map(move |count| (body, count)));
    let forms = [("int", "reg"), ("int", "any"), ("float", "reg"), ("float", "any")];
    let loops = loops.flat_map(move |shape| forms.map(|form| (shape, form)));
    loops.flat_map(|((body, count), (class, source))| {
        [None, Some("cold"), Some("")].map(|call| Case { body, count, class, source, call })
    })
}

#[test]
fn the_hot_path_makes_at_most_one_access_more_than_it_must() {
    let mut excesses = Vec::new();
    for case in cases() {
        let answer = case.solve();
        let accesses = answer.accesses_along("b1 b3 b1");
        assert!(accesses >= case.fewest_accesses(), "the bound is wrong for {case:?}\n{answer}");
        if accesses > case.fewest_accesses() + 1 {
            excesses.push(format!("{case:?}: {accesses} for {}", case.fewest_accesses()));
        }
    }
    assert!(excesses.is_empty(), "{}", excesses.join("\n"));
}

#[test]
fn a_loop_that_fits_adds_nothing_to_the_path_that_skips_its_call() {
    for case in cases().filter(|case| case.count <= REGISTERS) {
        let answer = case.solve();
        assert_eq!(answer.counts_along("b1 b3 b1"), Default::default(), "{case:?}\n{answer}");
    }
}

#[test]
fn as_many_values_as_registers_need_no_slot() {
    let body = "b0:
          args def v0:int reg, def v1:int reg, def v2:int reg, def v10:int reg
          jump -> b1(v1, v2, v10)
        b1(v4:int, v5:int, v3:int):
          add use v4 reg, use v3 any, def v6:int reuse(0)
          add use v5 reg, use v3 any, def v7:int reuse(0)
          inc use v3 reg, def v8:int reuse(0)
          branch use v8 reg, use v0 any -> b1(v6, v7, v8), b2
        b2:
          ret use v6 any, use v7 any";
    let answer = solve(&crate::registers(4), body);
    assert_eq!(answer.allocation.spill_size(), 0, "{answer}");
}
