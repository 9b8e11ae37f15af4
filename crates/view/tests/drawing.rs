//! What the page is told, read back from its data. `browser/` tests what it makes of that.

use phinch_alloc::Allocator;
use phinch_lir::text::parse;
use phinch_testkit::lir::{Damage, damage, random_function, restyle};
use phinch_view::{LirViewer, View, page};
use serde_json::{Value, json};

fn data(view: &View) -> Value {
    let html = page("", std::slice::from_ref(view)).to_string();
    let (_, rest) = html.split_once("class=\"drawing\">").unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn drawn(body: &str) -> Value {
    let text = format!("machine {{\nclass int 8: r0 r1\n}}\nfunc @f {{\n{body}\n}}");
    let parsed = &parse(&text).unwrap()[0];
    data(&View::lir(parsed.function(), parsed.allocation()))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn index(number: &Value) -> usize {
    number.as_u64().unwrap() as usize
}

/// Each span's lane, value, and the lines on which it starts and ends.
fn spans(chart: &Value) -> Vec<(&str, &str, usize, usize)> {
    let mut all = Vec::new();
    for lane in items(&chart["lanes"]) {
        for span in items(&lane["spans"]) {
            let value = chart["values"][index(&span[2])].as_str().unwrap();
            let (first, last) = (index(&span[0]) / 8, (index(&span[1]) - 1) / 8);
            all.push((lane["name"].as_str().unwrap(), value, first, last));
        }
    }
    all
}

#[test]
fn a_value_is_followed_through_moves_and_phis() {
    let drawing = drawn(
        "b0:
           args def v0:ref fixed(r0) = r0
           move s0 <- r0
           move r1 <- r0
           jump -> b1(v0)
         b1(v1:ref):
           call clobbers(r0 r1) safepoint(v1 = s0)
           move r1 <- s0
           ret use v1 reg = r1",
    );
    let chart = &drawing["chart"];
    assert_eq!(
        spans(chart),
        [("r0", "v0", 2, 3), ("r1", "v1", 8, 9), ("s0", "v0", 3, 5), ("s0", "v1", 6, 8)]
    );
    let lines = &drawing["stages"][1]["lines"];
    assert_eq!(lines[3], "  move s0 <- r0  ; spill v0");
    assert_eq!(lines[4], "  move r1 <- r0  ; copy never read");
    assert_eq!(lines[8], "  move r1 <- s0  ; reload v1");
    assert_eq!(chart["safepoints"], json!([7]));
    assert_eq!(chart["pressure"][0]["live"], json!([0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 0]));
    assert_eq!(chart["pressure"][0]["held"], json!([0, 0, 1, 1, 0, 0, 0, 0, 1, 1, 0]));
}

#[cfg(feature = "jit")]
fn hir_data(text: &str, source: Option<&str>) -> Value {
    let module: phinch_hir::Module = text.parse().unwrap();
    let viewer = phinch_view::HirViewer::new(&module, &phinch_jit::Options::new());
    let viewer = source.into_iter().fold(viewer, phinch_view::HirViewer::source);
    data(&viewer.view(module.functions().last().unwrap()))
}

#[test]
#[cfg(feature = "jit")]
fn hir_is_shown_as_written_however_the_file_was_saved() {
    let text = include_str!("browser/loop.hir");
    let drawing = hir_data(text, Some(text));
    let input = &drawing["stages"][0];
    assert_eq!(input["lines"], json!(text.lines().skip(6).collect::<Vec<_>>()));
    assert_eq!(input["firstNumber"], 7);

    let saved = format!("\u{feff}{}", text.trim_end().replace('\n', " \r\n"));
    assert_eq!(hir_data(&saved, Some(&saved)), drawing);
    assert_eq!(hir_data(text, Some("another text")), hir_data(text, None));
}

#[test]
fn a_rejection_marks_the_lines_that_play_a_part() {
    let marks = |middle: &str| {
        let body = format!("b0:\nargs def v0:ref reg = r0\n{middle}\nret use v0 reg = r0");
        drawn(&body)["fault"]["marks"].clone()
    };
    let read = json!([4, "needs v0 in r0"]);
    assert_eq!(marks("call clobbers(r0)"), json!([read, [3, "destroys r0"]]));
    assert_eq!(marks("call safepoint()"), json!([read, [3, "this map omits r0"]]));
    let other = json!([3, "defines v1, which is found instead"]);
    assert_eq!(marks("op def v1:int reg = r0"), json!([read, other]));
    assert_eq!(marks("move s0 <- r0\nmove s1 <- s0\nmove r1 <- r0"), json!([[4, "rejected here"]]));
}

#[test]
fn a_move_that_spoils_a_value_is_marked_and_says_what_it_carries() {
    let text = include_str!("cases/slot-overwritten.lir");
    let drawing = data(&LirViewer::new(text).view(&parse(text).unwrap()[0], None));
    let lines = &drawing["stages"][0]["lines"];
    assert_eq!(lines[12], "  move s0 <- r1      ; THE BUG: slot reused  ; spill v1, not v0");
    assert_eq!(lines[18], "  move r0 <- s0  ; reload v1, not v0");
    assert_eq!(drawing["fault"]["marks"][1], json!([12, "overwrites v0 in s0 with v1"]));

    let args = "b0:\nargs def v0:int reg = r0, def v1:int reg = r1\nmove s0 <- r0";
    let renamed =
        drawn(&format!("{args}\njump -> b1(v0)\nb1(v2:int):\nmove r0 <- r1\nret use v2 reg = r0"));
    assert_eq!(renamed["fault"]["marks"][1], json!([6, "overwrites v2 in r0 with v1"]));
    let slots = "slot s0: 8 at 0\nslot s1: 8 at 4";
    for writer in ["move s1 <- r1", "op def v2:int stack = s1"] {
        let overlapped = drawn(&format!("{slots}\n{args}\n{writer}\nret use v0 any = s0"));
        assert_eq!(overlapped["fault"]["marks"][1], json!([6, "s1 overlaps s0"]));
    }
}

#[test]
fn groups_overlaps_and_parallel_moves_are_drawn() {
    let text = include_str!("cases/pairs-and-parts.lir");
    let drawing = data(&LirViewer::new(text).view(&parse(text).unwrap()[0], None));
    let chart = &drawing["chart"];
    let names: Vec<_> = items(&chart["lanes"]).iter().map(|it| it["name"].clone()).collect();
    assert_eq!(names, ["r0", "r1", "f1", "d0", "s0", "s1"]);
    assert_eq!(
        (&chart["lanes"][2]["overlaps"], &chart["lanes"][3]["overlaps"]),
        (&json!([3]), &json!([2]))
    );
    assert_eq!(chart["groups"], json!([[11 * 8 + 5, [0, 1]], [16 * 8 + 2, [0, 1]]]));
    let swap = drawing["stages"][0]["lines"][13].as_str().unwrap();
    assert!(swap.ends_with("as v1 · copy to be read as v0 · copy to be read as v3"), "{swap}");
    assert!(spans(chart).starts_with(&[("r0", "v0", 11, 13), ("r0", "v1", 13, 16)]));
    assert_eq!(drawing["fault"]["marks"][1], json!([17, "d0 overlaps f1"]));
}

#[test]
fn a_file_and_its_printed_form_have_the_same_chart() {
    let mut allocator = Allocator::new();
    for seed in phinch_testkit::seeds(40) {
        let function = random_function(seed);
        let random = &mut fastrand::Rng::with_seed(seed);
        let allocation = restyle(&function, allocator.allocate(&function).unwrap(), random);
        let printed = function.show_allocated(&allocation).to_string();
        let text = format!("{}\n{}", function.machine(), printed.replace('\n', " ; }\r\n\n"));
        let parsed = &parse(&text).unwrap()[0];
        let [written, printed] = [
            LirViewer::new(&text).view(parsed, None),
            View::lir(parsed.function(), parsed.allocation()),
        ]
        .map(|view| data(&view));
        assert_eq!(items(&written["stages"]).len(), 1, "seed {seed}");
        let held = |it| spans(it).iter().map(|span| (span.0, span.1)).collect::<Vec<_>>();
        assert_eq!(held(&written["chart"]), held(&printed["chart"]), "seed {seed}");
    }
}

#[test]
#[cfg(feature = "jit")]
fn a_value_that_has_gone_is_followed_to_what_stands_for_it() {
    let text = "func @main(%n: i64) -> i64 {
        entry:
          %a = mul %n, %n
          %b = copy %a
          %c = copy %b
          %yes = const bool true
          %d = select %yes, %c, %n
          branch %yes, left, right
        left:
          jump join
        right:
          jump join
        join:
          %e = phi left: %d, right: %n
          %f = copy %e
          return %f
        }";
    let drawing = hir_data(text, None);
    let renames = items(&drawing["stages"][2]["renames"]);
    for name in ["%a", "%b", "%c", "%d", "%e", "%f"] {
        assert!(renames.contains(&json!([name, "%a"])), "{name}: {renames:?}");
    }
}

#[test]
#[cfg(feature = "jit")]
fn a_page_grows_no_faster_than_its_function() {
    let early_returns = |count: usize| {
        let mut text = String::from("func @main(%n: i64) -> i64 {\nentry:\n");
        text.extend((0..count).map(|it| format!("%v{it} = mul %n, {}\n", it + 3)));
        text.extend((0..count).map(|it| {
            format!("%c = eq %n, {it}\nbranch %c, r{it}, c{it}\nr{it}:\nreturn %v{it}\nc{it}:\n")
        }));
        hir_data(&(text + "return %n\n}"), None)
    };
    let [small, large] = [400, 1200].map(early_returns);
    assert!(large.to_string().len() < 4 * small.to_string().len());
    // The pressure stays exact: the last block needs one value.
    let live = items(&large["chart"]["pressure"][0]["live"]);
    assert_eq!(live.iter().map(index).max(), Some(1201));
    assert!(live[live.len() / 2..].iter().filter(|&it| it == 1).count() > 600);
}

#[test]
fn every_read_of_a_right_answer_is_on_the_chart() {
    let mut allocator = Allocator::new();
    for seed in phinch_testkit::seeds(150) {
        let function = random_function(seed);
        let drawing = data(&View::lir(&function, Some(allocator.allocate(&function).unwrap())));
        assert_eq!(drawing["fault"], Value::Null, "seed {seed}");
        let (stage, spans) = (&drawing["stages"][1], spans(&drawing["chart"]));
        for (line, text) in items(&stage["lines"]).iter().enumerate().skip(1) {
            let words: Vec<_> = text.as_str().unwrap().split([' ', ',']).collect();
            for at in (0..words.len()).filter(|&at| words[at] == "use") {
                let equals = words[at..].iter().position(|&it| it == "=").unwrap();
                let (value, lane) = (words[at + 1], words[at + equals + 1]);
                let is_charted = |&(in_lane, held, first, last): &_| {
                    (in_lane, held) == (lane, value) && (first..=last).contains(&line)
                };
                let is_exempt = value.starts_with("reserved(") || lane.starts_with("const(");
                assert!(is_exempt || spans.iter().any(is_charted), "seed {seed}, line {line}");
            }
        }
    }
}

#[test]
fn wrong_answers_are_drawn_with_a_path_along_edges() {
    let (mut allocator, mut paths) = (Allocator::new(), 0);
    for seed in phinch_testkit::seeds(40) {
        let function = random_function(seed);
        let mut random = fastrand::Rng::with_seed(seed);
        let allocation = &restyle(&function, allocator.allocate(&function).unwrap(), &mut random);
        for wrong in Damage::ALL.map(|kind| damage(&function, allocation, kind, &mut random)) {
            let drawing = data(&View::lir(&function, wrong.as_ref()));
            let Some(path) = drawing["fault"]["path"].as_array() else { continue };
            for step in path.windows(2) {
                let successors = &drawing["stages"][1]["blocks"][index(&step[0])]["successors"];
                assert!(items(successors).contains(&step[1]), "seed {seed}");
                paths += 1;
            }
        }
    }
    assert!(paths > 0);
}

#[test]
fn an_answer_for_another_function_is_rejected_and_drawn() {
    let mut allocator = Allocator::new();
    for seed in phinch_testkit::seeds(40) {
        let (function, other) = (random_function(seed), random_function(seed + 1));
        let mut allocation = allocator.allocate(&other).unwrap().clone();
        allocation.locations.resize(function.all_operands().len() + 1, phinch_lir::Location::NONE);
        if seed % 2 == 0 {
            allocation.moves.reverse();
            allocation.edge_moves.reverse();
        }
        assert!(View::lir(&function, Some(&allocation)).fault().is_some(), "seed {seed}");
    }
}

#[test]
fn what_the_object_model_adds_is_a_stage() {
    let text = "func @f() {\nentry:\n%p = stack_memory 40, 0\nreturn\n}";
    let module: phinch_hir::Module = text.parse().unwrap();
    let viewer = phinch_view::HirViewer::new(&module, &phinch_jit::Options::new());
    let view = viewer.view(module.functions().next().unwrap());
    assert_eq!(view.fault(), None);
    let drawing = data(&view);
    let stage = items(&drawing["stages"]).iter().find(|it| it["title"] == "object model");
    assert!(stage.unwrap()["lines"].to_string().contains("store"), "{drawing}");
}
