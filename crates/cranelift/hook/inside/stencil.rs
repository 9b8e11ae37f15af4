//! Writes Phinch's code and tables as Cranelift's.
//!
//! Each trap, call and range of code has a position, which is the number of its instruction in
//! Cranelift's function. All that Phinch need not know is looked up there.

use super::Refusal;
use super::backend::Compiled;
use super::release::{self, Buffer, Handler};
use cranelift_codegen::ir::{self, ExceptionTableItem, Function, UserStackMap};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::machinst::{
    ExceptionContextLoc, MachBufferFrameLayout, MachBufferStackSlot, MachCallSite, MachSrcLoc,
    MachTrap,
};
use phinch_codegen::Target;
use phinch_codegen::foreign::{Call, FrameStep, Tables};
use phinch_hir::TrapCode;
use regalloc2::{PReg, RegClass};

/// The frame pointer and the return address.
const SETUP_BYTES: u32 = 16;

pub(super) fn fill(
    buffer: &mut Buffer,
    func: &Function,
    isa: &dyn TargetIsa,
    Compiled { code, alignment, relocations, area }: Compiled,
) -> Result<(), Refusal> {
    let tables =
        code.foreign().ok_or_else(|| Refusal::Internal("the code has no tables".into()))?;
    buffer.data.extend_from_slice(code.bytes());
    buffer.relocs.extend(relocations);
    release::align(buffer, alignment);
    // Wasmtime takes these from any one function, to patch the calls of all the others.
    buffer.nop_units = match code.target() {
        Target::X64Linux => vec![vec![0x90], vec![0x0f, 0x1f, 0x44, 0x00, 0x00]],
        _ => vec![vec![0x1f, 0x20, 0x03, 0xd5]],
    };
    add_traps(buffer, func, tables)?;
    add_source_locations(buffer, func, tables);
    if isa.flags().unwind_info() {
        add_unwind_records(buffer, tables)?;
    }

    // The area has no place if nothing that can run refers to it, or if it is aligned as it runs.
    let start = tables.stack_memory().first().map(|memory| memory.1);
    let area_start =
        || start.ok_or(Refusal::Feature("a stack map or a handler without a fixed slot"));
    buffer.call_sites.reserve(tables.calls().len());
    for call in tables.calls() {
        let Some(inst) = call.position.map(ir::Inst::from_u32) else { continue };
        let first = buffer.exception_handlers.len() as u32;
        let table = func.dfg.insts[inst].exception_table();
        if let Some(table) = table {
            let contexts = || Ok(area_start()? + area.contexts);
            add_handlers(buffer, &func.dfg.exception_tables[table], tables, call, contexts)?;
        }
        let exception_handler_range = first..buffer.exception_handlers.len() as u32;
        buffer.call_sites.push(MachCallSite {
            ret_addr: call.return_offset,
            frame_offset: table.map(|_| tables.frame_bytes()),
            exception_handler_range,
        });
        if let Some(entries) = func.dfg.user_stack_map_entries(inst) {
            let mut map = UserStackMap::new(entries, &area.slots);
            map.finalize(area_start()?);
            buffer.user_stack_maps.push((call.return_offset, tables.frame_bytes(), map));
        }
    }
    let slots = area.slots.iter().map(|(slot, offset)| {
        (slot, MachBufferStackSlot { offset: start.unwrap_or(0) + offset, key: None })
    });
    let (frame_to_fp_offset, stackslots) = (tables.frame_bytes(), slots.collect());
    buffer.frame_layout =
        area.has_fixed_place().then_some(MachBufferFrameLayout { frame_to_fp_offset, stackslots });
    Ok(())
}

fn add_traps(buffer: &mut Buffer, func: &Function, tables: &Tables) -> Result<(), Refusal> {
    buffer.traps.reserve(tables.traps().len());
    for trap in tables.traps() {
        let code = match trap.code {
            TrapCode::OutOfBounds => trap.position.and_then(|position| {
                func.dfg.insts[ir::Inst::from_u32(position)].memflags_trap_code(&func.dfg)
            }),
            TrapCode::User(code) => {
                u8::try_from(code).ok().and_then(std::num::NonZero::new).map(ir::TrapCode::from_raw)
            }
            TrapCode::StackOverflow => Some(ir::TrapCode::STACK_OVERFLOW),
            TrapCode::DivisionByZero => Some(ir::TrapCode::INTEGER_DIVISION_BY_ZERO),
            TrapCode::Overflow => Some(ir::TrapCode::INTEGER_OVERFLOW),
            TrapCode::InvalidConversion => Some(ir::TrapCode::BAD_CONVERSION_TO_INTEGER),
            // The optimiser's mark on what it has proved never runs.
            TrapCode::Unreachable => continue,
            _ => None,
        };
        let code = code.ok_or_else(|| Refusal::Internal(format!("{trap:?} has no code")))?;
        buffer.traps.push(MachTrap { offset: trap.offset, code });
    }
    Ok(())
}

fn add_source_locations(buffer: &mut Buffer, func: &Function, tables: &Tables) {
    let (positions, size) = (tables.positions(), buffer.data.len() as u32);
    buffer.srclocs.reserve(positions.len());
    for (index, &(start, position)) in positions.iter().enumerate() {
        let Some(position) = position else { continue };
        let relative = func.srclocs[ir::Inst::from_u32(position)];
        let loc = release::location(relative);
        let end = positions.get(index + 1).map_or(size, |next| next.0);
        match buffer.srclocs.last_mut() {
            _ if relative.is_default() || start == end => {}
            Some(last) if last.end == start && last.loc == loc => last.end = end,
            _ => buffer.srclocs.push(MachSrcLoc { start, end, loc }),
        }
    }
}

fn add_unwind_records(buffer: &mut Buffer, tables: &Tables) -> Result<(), Refusal> {
    let (offset_upward_to_caller_sp, frame) = (SETUP_BYTES, tables.frame_bytes());
    for &(offset, step) in tables.prologue() {
        let record = match step {
            FrameStep::Pushed => UnwindInst::PushFrameRegs { offset_upward_to_caller_sp },
            FrameStep::Chained => UnwindInst::DefineNewFrame {
                offset_upward_to_caller_sp,
                offset_downward_to_clobbers: frame,
            },
            FrameStep::Saved { register, is_float, below } => {
                let class = if is_float { RegClass::Float } else { RegClass::Int };
                let reg = PReg::new(register.into(), class).into();
                UnwindInst::SaveReg { clobber_offset: frame - below, reg }
            }
            _ => return Err(Refusal::Internal(format!("{step:?} has no unwind record"))),
        };
        buffer.unwind_info.push((offset, record));
    }
    Ok(())
}

/// The call has a landing for each handler, and a word of the area for each context, in order.
fn add_handlers(
    buffer: &mut Buffer,
    table: &ir::ExceptionTableData,
    tables: &Tables,
    call: &Call,
    contexts: impl Fn() -> Result<u32, Refusal>,
) -> Result<(), Refusal> {
    let mut landings = tables.landings(call).iter().copied().map(release::place);
    let mut landing =
        || landings.next().ok_or_else(|| Refusal::Internal("a landing is missing".into()));
    let mut context_bytes = 0;
    for item in table.items() {
        buffer.exception_handlers.push(match item {
            ExceptionTableItem::Tag(tag, _) => Handler::Tag(tag, landing()?),
            ExceptionTableItem::Default(_) => Handler::Default(landing()?),
            ExceptionTableItem::Context(_) => {
                context_bytes += 8;
                Handler::Context(ExceptionContextLoc::SPOffset(contexts()? + context_bytes - 8))
            }
        });
    }
    Ok(())
}
