//! The universes that are searched, and how far. One with everything in it would be out of reach
//! beyond three pieces, so each has the pieces for one subject.

use crate::universe::{Piece, Size, Universe};
use phinch_lir::{Instruction, Kind, Value, text};

pub(crate) struct Family {
    pub(crate) name: &'static str,
    pub(crate) quick: Size,
    pub(crate) full: Size,
    machine: &'static str,
    /// The constants and the extents.
    declarations: &'static str,
    kinds: &'static str,
    locations: &'static str,
    /// Any value stands for all.
    pieces: &'static str,
    combines: bool,
}

const fn size(blocks: usize, phis: usize, pieces: usize) -> Size {
    Size { blocks, phis, pieces }
}

const FLOW: Family = Family {
    name: "",
    quick: size(0, 0, 0),
    full: size(0, 0, 0),
    machine: "class int 8: r0 r1",
    declarations: "",
    kinds: "ref",
    locations: "r0 s0",
    pieces: "use any, def any, safepoint",
    combines: false,
};

pub(crate) const FAMILIES: [Family; 12] = [
    Family { name: "loops", quick: size(2, 1, 2), full: size(2, 1, 4), ..FLOW },
    Family {
        name: "joins",
        quick: size(3, 1, 1),
        full: size(3, 1, 3),
        locations: "r0",
        pieces: "use any, def any",
        ..FLOW
    },
    Family {
        name: "spills",
        quick: size(2, 1, 3),
        full: size(3, 1, 3),
        locations: "s0",
        pieces: "use any, def any",
        ..FLOW
    },
    Family {
        name: "phis",
        quick: size(2, 2, 1),
        full: size(2, 2, 2),
        declarations: "const v1:ref = 0",
        ..FLOW
    },
    Family {
        name: "calls",
        quick: size(2, 0, 3),
        full: size(3, 0, 3),
        pieces: "use any, def any, safepoint, clobbers(r0)",
        ..FLOW
    },
    Family {
        name: "graphs",
        quick: size(3, 0, 3),
        full: size(4, 0, 3),
        kinds: "int",
        locations: "s0",
        pieces: "use any, def any",
        ..FLOW
    },
    Family {
        name: "maps",
        quick: size(2, 0, 4),
        full: size(3, 0, 4),
        locations: "s0",
        pieces: "def any, safepoint",
        ..FLOW
    },
    Family {
        name: "slots",
        quick: size(1, 0, 2),
        full: size(1, 0, 3),
        machine: "class int 8: r0\nclass wide 16: w0",
        declarations: "slot s0: 8 at 0\nslot s1: 8 at 8\nslot s2: 16 at 0",
        kinds: "int wide",
        locations: "s0 s1 s2",
        pieces: "use any, def any, use fixed(s1)",
        ..FLOW
    },
    Family {
        name: "moves",
        quick: size(1, 0, 3),
        full: size(1, 0, 4),
        machine: "class int 8: r0 r1\nclass wide 16: w0\nparts w0: r1",
        kinds: "int wide",
        locations: "r0 r1 w0 s0",
        pieces: "use any, def any",
        combines: true,
        ..FLOW
    },
    Family {
        name: "constraints",
        quick: size(1, 0, 2),
        full: size(1, 0, 3),
        machine: "class int 8: r0 r1\nreserved int: sp\nscratch int: tmp\nclass float 8: f0\nsubset low: r0",
        declarations: "const v1:int = 0",
        kinds: "int",
        locations: "r0 r1 sp tmp f0 s0",
        pieces: "use reg, use in(low), use next, use any, use stack, use state, use reg or const, use fixed(sp), \
                 use fixed(s0), def reg, def next, def any, def fixed(r0), def fixed(r0,s0), def reuse(0), clobbers(r0)",
        combines: true,
    },
    Family {
        name: "steps",
        quick: size(1, 0, 3),
        full: size(1, 0, 4),
        kinds: "int ref",
        pieces: "use any, late use any, def any, early def any, def reuse(0), clobbers(r0), safepoint",
        combines: true,
        ..FLOW
    },
    Family {
        name: "derived",
        quick: size(1, 0, 3),
        full: size(1, 0, 4),
        kinds: "ref derived",
        combines: true,
        ..FLOW
    },
];

impl Family {
    /// Reads the table's text as one function, with a piece on each line and the locations last.
    pub(crate) fn universe(&self) -> Universe {
        let line = |(index, piece): (usize, &str)| {
            let def = format!("def v{}:int", 10 + index);
            let piece = piece.trim().replace("use ", "use v0 ").replacen("def", &def, 1);
            // What a tie or a group needs before it.
            let lead = match piece.contains("next") && piece.contains("def") {
                true => format!("def v{}:int reg,", 100 + index),
                false => format!("use v0 reg{}", if piece.contains(" v") { "," } else { "" }),
            };
            format!("piece {lead} {piece}\n")
        };
        let pieces: String = self.pieces.split(", ").enumerate().map(line).collect();
        let moves: String =
            self.locations.split(' ').map(|it| format!("move {it} <- {it}\n")).collect();
        let Self { machine, declarations, .. } = self;
        let text = format!(
            "machine {{\n{machine}\n}}\nfunc @f {{\n{declarations}\nb0:\n{pieces}{moves}end def v0:int reg\n}}"
        );
        let (function, answer) = text::parse(&text).unwrap().remove(0).into_parts();
        let (machine, answer) = (function.machine().clone(), answer.unwrap());
        let piece = |at: Instruction| match function.operands(at).get(1) {
            Some(&form) if form.is_def() => Piece::Def(form),
            Some(&form) => Piece::Use(form),
            None if function.is_safepoint(at) => Piece::Safepoint,
            None => Piece::Clobber(*function.clobbers(at)),
        };
        let kind = |name: &str| match machine.classes().find(|&it| machine.class_name(it) == name) {
            Some(class) => Kind::Plain(class),
            None if name == "ref" => Kind::Reference,
            None => Kind::Derived(Value::default()),
        };
        let constants = (0..function.value_count())
            .map(Value::new)
            .filter(|&it| function.constant(it).is_some());
        Universe {
            kinds: self.kinds.split(' ').map(kind).collect(),
            constants: constants.map(|it| function.kind(it)).collect(),
            pieces: (0..function.instruction_count() - 1)
                .map(Instruction::new)
                .map(piece)
                .collect(),
            combines: self.combines,
            locations: answer.moves.iter().map(|it| it.to).collect(),
            extents: answer.extents,
            machine,
        }
    }
}
