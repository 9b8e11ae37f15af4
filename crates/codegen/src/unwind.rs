//! Unwind tables: DWARF's call frame information, in the form of an `.eh_frame` section.
//!
//! A function has a *program*, which says for each instruction where the frame and the caller's
//! registers are. A section is one common entry (CIE), and an entry (FDE) with each program. The
//! formats are those of DWARF 5, section 6.4, and of the Linux Standard Base's "Exception Frames".

use crate::convention::Convention;

/// Stands for the return address where it is in no register, beside the indices of those.
pub(crate) const RETURN_ADDRESS: u8 = u8::MAX;

/// Where a function keeps something of its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kept {
    /// So many bytes below the frame's address.
    Below(u32),
    In(u8),
}

/// How to find the caller from one instruction.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    /// The bytes from the stack pointer up to the frame's address.
    pub(crate) depth: u32,
    /// Any other register still has the caller's value.
    kept: Vec<(u8, Kept)>,
}

impl Rules {
    fn get(&self, register: u8) -> Option<Kept> {
        self.kept.iter().find(|it| it.0 == register).map(|it| it.1)
    }

    pub(crate) fn set(&mut self, register: u8, kept: Option<Kept>) {
        self.kept.retain(|it| it.0 != register);
        self.kept.extend(kept.map(|kept| (register, kept)));
    }
}

const ADVANCE: u8 = 0x40;
const ADVANCE_BY_WORD: u8 = 0x04;
const OFFSET: u8 = 0x05;
const SAME_VALUE: u8 = 0x08;
const REGISTER: u8 = 0x09;
const DEFINE_FRAME: u8 = 0x0c;
const DEFINE_FRAME_OFFSET: u8 = 0x0e;

fn number(bytes: &mut Vec<u8>, value: u32) {
    crate::tables::write(bytes, value.into());
}

fn column(convention: &Convention, register: u8) -> u8 {
    (convention.registers.dwarf_number)(register)
}

/// Each row holds from its offset on, unless the next has the same.
pub(crate) fn program<'a>(
    convention: &Convention,
    rows: impl Iterator<Item = (u32, &'a Rules)>,
) -> Box<[u8]> {
    let (mut bytes, mut changes, mut rows) = (Vec::new(), Vec::new(), rows.peekable());
    let (nothing, mut written) = (Rules::default(), 0);
    let mut old = &nothing;
    while let Some((offset, new)) = rows.next() {
        if rows.peek().is_some_and(|next| next.0 == offset) {
            continue;
        }
        if new.depth != old.depth {
            changes.push(DEFINE_FRAME_OFFSET);
            number(&mut changes, new.depth);
        }
        for &(register, _) in old.kept.iter().filter(|it| new.get(it.0).is_none()) {
            changes.extend([SAME_VALUE, column(convention, register)]);
        }
        for &(register, kept) in new.kept.iter().filter(|it| old.get(it.0) != Some(it.1)) {
            let (how, operand) = match kept {
                Kept::Below(distance) => (OFFSET, distance / 8),
                Kept::In(other) => (REGISTER, column(convention, other).into()),
            };
            changes.extend([how, column(convention, register)]);
            number(&mut changes, operand);
        }
        if !changes.is_empty() {
            match offset - std::mem::replace(&mut written, offset) {
                0 => {}
                near @ ..64 => bytes.push(ADVANCE | near as u8),
                far => bytes.extend([ADVANCE_BY_WORD].into_iter().chain(far.to_le_bytes())),
            }
            bytes.append(&mut changes);
        }
        old = new;
    }
    bytes.into()
}

/// An `.eh_frame` section.
pub(crate) struct Section {
    pub(crate) bytes: Vec<u8>,
    /// The size of an address: 8 if it is absolute, and 4 if it counts from its own place.
    width: usize,
}

impl Section {
    pub(crate) fn new(convention: &Convention, is_relative: bool) -> Self {
        let registers = convention.registers;
        let (width, encoding) = if is_relative { (4, 0x1b) } else { (8, 0) };
        let returns_by = column(convention, registers.link.unwrap_or(RETURN_ADDRESS));
        let mut section = Self { bytes: Vec::new(), width };
        // The version, and the augmentation. Code counts in bytes, and the stack in words downwards.
        let header = [1, b'z', b'R', 0, 1, 0x78, returns_by, 1, encoding];
        let on_entry = [DEFINE_FRAME, column(convention, registers.stack_pointer), 0];
        section.entry(&[&[0; 4], &header, &on_entry]);
        section
    }

    /// Adds a function's entry, and returns the offset of the field that has its address.
    pub(crate) fn add(&mut self, address: u64, size: u32, program: &[u8]) -> usize {
        let (start, width) = (self.bytes.len(), self.width);
        let to_common = (start as u32 + 4).to_le_bytes();
        let [address, size] = [address, size.into()].map(u64::to_le_bytes);
        self.entry(&[&to_common, &address[..width], &size[..width], &[0], program]);
        start + 8
    }

    /// Zeros are instructions that do nothing.
    fn entry(&mut self, parts: &[&[u8]]) {
        let content = parts.concat();
        let size = (4 + content.len()).next_multiple_of(8);
        let end = self.bytes.len() + size;
        self.bytes.extend((size as u32 - 4).to_le_bytes());
        self.bytes.extend(content);
        self.bytes.resize(end, 0);
    }
}
