//! Random groups: operands in consecutive registers.

use super::witness::{Place, Witness};
use super::{Generator, class_of};
use crate::lir::draft::rewritten;
use crate::lir::{one_in, pick};
use phinch_lir::{Class, Constraint, Kind, Operand, Register, Value};

impl Generator {
    /// Adds a group of uses or of defs, if there is room for it.
    pub(super) fn add_group(
        &mut self,
        witness: &mut Witness,
        available: &[Value],
        is_def: bool,
    ) -> Option<()> {
        let class = self.random.choice(self.draft.machine.classes())?;
        let length = pick(&mut self.random, &[2, 2, 2, 3, 4, 8])?;
        let is_unusual = if is_def { self.features.early_defs } else { self.features.late_uses };
        let is_late = is_def != (is_unusual && one_in(&mut self.random, 3));
        let inputs = available.iter().chain(&self.constants).copied();
        let inputs: Vec<_> = inputs.filter(|&it| class_of(self.kind_of(it)) == class).collect();
        let mut members = Vec::new();
        for position in 0..length {
            let member = match is_def {
                true => {
                    Operand::write(Value::new(self.draft.values.len() + position), Constraint::Next)
                }
                false => Operand::read(self.recent(&inputs)?, Constraint::Next),
            };
            members.push(if is_late { member.late() } else { member.early() });
        }

        let start = self.group_start(witness, class, &members)?;
        let machine = &self.draft.machine;
        let subsets: Vec<_> =
            machine.subsets().filter(|&it| machine.subset(it).contains(start)).collect();
        let subset = pick(&mut self.random, &subsets).filter(|_| !one_in(&mut self.random, 3));
        let first = subset.map_or(Constraint::Register, Constraint::Subset);
        members[0] = rewritten(members[0], members[0].value()?, first);
        for (member, number) in members.into_iter().zip(start.number()..) {
            if is_def {
                let kind =
                    Some(self.kind(available)).filter(|&it| is_late && class_of(it) == class);
                self.draft.value(kind.unwrap_or(Kind::Plain(class)));
            }
            witness.add(member, Place::Register(Register::new(class, number)));
        }
        Some(())
    }

    fn group_start(
        &mut self,
        witness: &Witness,
        class: Class,
        members: &[Operand],
    ) -> Option<Register> {
        let fits = |(&member, number): (&Operand, u8)| {
            let register = Register::new(class, number);
            let place = Place::Register(register);
            self.draft.machine.allocatable().contains(register)
                && witness.allows(member, place)
                && !(member.is_def() && witness.is_clobbered(place))
        };
        let starts =
            (0..=64 - members.len() as u8).filter(|&it| members.iter().zip(it..).all(fits));
        let starts: Vec<_> = starts.map(|it| Register::new(class, it)).collect();
        pick(&mut self.random, &starts)
    }
}
