//! Reads `machine { … }`.

use super::ParseError;
use super::line::{Line, Lines};
use crate::{Class, Machine, MachineBuilder, Register, RegisterSet};
use alloc::string::ToString;

type Add = fn(&mut MachineBuilder, Class, usize, &str) -> Register;

/// `line` stands after the word `machine`.
pub(super) fn machine<'a>(
    mut line: Line<'a>,
    lines: &mut Lines<'a>,
) -> Result<Machine, ParseError> {
    line.expect("{")?;
    let mut builder = MachineBuilder::new();
    while !line.eat("}") {
        if line.is_over() {
            line = lines.next().ok_or_else(|| lines.ended_early("`}`"))?;
            continue;
        }
        declaration(&mut builder, &mut line)?;
        if let Some(error) = builder.error() {
            return Err(line.refuse_line(error.to_string()));
        }
    }
    line.finish()?;
    builder.finish().map_err(|error| line.refuse_line(error.to_string()))
}

fn declaration(builder: &mut MachineBuilder, line: &mut Line<'_>) -> Result<(), ParseError> {
    if line.eat("class") {
        let name = line.word("the name of the class")?;
        let class = builder.class(name, line.number("the slot size in bytes")?);
        new_registers(builder, line, class, MachineBuilder::register)
    } else if let keyword @ ("reserved" | "scratch") = line.peek() {
        line.advance();
        let class = line.known("class", |name| builder.class_named(name))?;
        let add =
            if keyword == "scratch" { MachineBuilder::scratch } else { MachineBuilder::reserved };
        new_registers(builder, line, class, add)
    } else if line.eat("saved") {
        known_registers(builder, line)?.iter().for_each(|register| builder.callee_saved(register));
        Ok(())
    } else if line.eat("subset") {
        let name = line.word("the name of the subset")?;
        let members = known_registers(builder, line)?;
        builder.subset(name, members);
        Ok(())
    } else if line.eat("parts") {
        let whole = line.known("register", |name| builder.register_named(name))?;
        known_registers(builder, line)?.iter().for_each(|part| builder.part(whole, part));
        Ok(())
    } else {
        Err(line.expected("`class`, `reserved`, `scratch`, `saved`, `subset`, `parts` or `}`"))
    }
}

fn new_registers(
    builder: &mut MachineBuilder,
    line: &mut Line<'_>,
    class: Class,
    add: Add,
) -> Result<(), ParseError> {
    line.expect(":")?;
    while !line.is_over() && line.peek() != "}" {
        let name = line.word("the name of a register")?;
        let number = if line.eat("=") {
            line.number("the register's number")?
        } else {
            builder.next_number(class)
        };
        add(builder, class, number, name);
        line.eat(",");
    }
    Ok(())
}

fn known_registers(
    builder: &MachineBuilder,
    line: &mut Line<'_>,
) -> Result<RegisterSet, ParseError> {
    line.expect(":")?;
    let mut registers = RegisterSet::EMPTY;
    while !line.is_over() && line.peek() != "}" {
        registers.insert(line.known("register", |name| builder.register_named(name))?);
        line.eat(",");
    }
    Ok(registers)
}
