//! What differs between the releases of Cranelift, in the private types of its results. 0.137 gave
//! the tables a box, and one form for both before and after they are final.

pub(super) use shapes::*;

#[cfg(not(feature = "phinch-since-137"))]
mod shapes {
    use cranelift_codegen::ir::RelSourceLoc;
    use cranelift_codegen::machinst::{CompiledCodeStencil, MachBufferFinalized, Stencil};

    pub(crate) use cranelift_codegen::FinalizedMachExceptionHandler as Handler;
    pub(crate) type Buffer = MachBufferFinalized<Stencil>;

    pub(crate) fn empty() -> CompiledCodeStencil {
        CompiledCodeStencil {
            buffer: Buffer {
                data: Default::default(),
                relocs: Default::default(),
                traps: Default::default(),
                call_sites: Default::default(),
                patchable_call_sites: Default::default(),
                exception_handlers: Default::default(),
                srclocs: Default::default(),
                debug_tags: Vec::new(),
                debug_tag_pool: Vec::new(),
                user_stack_maps: Default::default(),
                frame_layout: None,
                unwind_info: Default::default(),
                alignment: 1,
                nop_units: Vec::new(),
            },
            vcode: None,
            value_labels_ranges: Default::default(),
            bb_starts: Vec::new(),
            bb_edges: Vec::new(),
        }
    }

    pub(crate) fn buffer_of(stencil: &mut CompiledCodeStencil) -> &mut Buffer {
        &mut stencil.buffer
    }

    pub(crate) fn align(buffer: &mut Buffer, alignment: u32) {
        buffer.alignment = alignment;
    }

    pub(crate) fn location(relative: RelSourceLoc) -> RelSourceLoc {
        relative
    }

    pub(crate) fn place(offset: u32) -> u32 {
        offset
    }
}

#[cfg(feature = "phinch-since-137")]
mod shapes {
    use cranelift_codegen::ir::{MaybeRelSourceLoc, RelSourceLoc};
    use cranelift_codegen::machinst::{
        CompiledCode, CompiledCodeStencil, LabelOrOffset, MachBufferInner,
    };

    pub(crate) use cranelift_codegen::{
        MachBufferFinalized as Buffer, MachExceptionHandler as Handler,
    };

    pub(crate) fn empty() -> CompiledCodeStencil {
        let inner = Box::new(MachBufferInner {
            data: Default::default(),
            relocs: Default::default(),
            traps: Default::default(),
            call_sites: Default::default(),
            patchable_call_sites: Default::default(),
            exception_handlers: Default::default(),
            srclocs: Default::default(),
            debug_tags: Vec::new(),
            debug_tag_pool: Vec::new(),
            user_stack_maps: Default::default(),
            frame_layout: None,
            unwind_info: Default::default(),
            min_alignment: 1,
        });
        CompiledCodeStencil(CompiledCode {
            buffer: Buffer { inner, nop_units: Vec::new() },
            #[cfg(feature = "phinch-since-139")]
            constants: None,
            vcode: None,
            value_labels_ranges: Default::default(),
            bb_starts: Vec::new(),
            bb_edges: Vec::new(),
        })
    }

    pub(crate) fn buffer_of(stencil: &mut CompiledCodeStencil) -> &mut Buffer {
        &mut stencil.0.buffer
    }

    pub(crate) fn align(buffer: &mut Buffer, alignment: u32) {
        buffer.min_alignment = alignment;
    }

    pub(crate) fn location(relative: RelSourceLoc) -> MaybeRelSourceLoc {
        MaybeRelSourceLoc::rel(relative)
    }

    pub(crate) fn place(offset: u32) -> LabelOrOffset {
        LabelOrOffset::offset(offset)
    }
}
