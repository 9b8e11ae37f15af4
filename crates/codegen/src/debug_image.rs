//! Describes loaded code to unwinders and debuggers.
//!
//! The image is an ELF file with a symbol and an unwind table, and none of the code. It is written
//! here, as the System V ABI lays it out, so that loading code needs no writer of object files.

use crate::backend::support;
use crate::code::Code;
use crate::unwind::Section;

/// What an unwinder and a debugger must be told of one function, once it has an address.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DebugImage {
    /// An ELF file, for gdb's JIT interface.
    pub bytes: Vec<u8>,
    /// The offset in that of the function's FDE, for `__register_frame`. It is a multiple of 8, and
    /// the entry that ends a section follows.
    pub unwind_entry: usize,
}

const HEADER_BYTES: usize = 64;
const SYMBOL_BYTES: u64 = 24;
/// The sections' names, and then the function's.
const NAMES: &[u8] = b"\0.text\0.eh_frame\0.symtab\0.strtab\0";

/// The fields of a section's header that are not always zero.
#[derive(Clone, Copy, Default)]
struct Header {
    name: u32,
    kind: u32,
    flags: u64,
    address: u64,
    offset: usize,
    size: usize,
    /// For symbols: the section of their names, and the first that is not local.
    links: [u32; 2],
    entry_bytes: u64,
}

impl DebugImage {
    /// The image of code at an address, if it has [unwind tables](crate::Options::unwind_tables).
    pub fn new(code: &Code, address: u64) -> Option<Self> {
        let (support, size) = (support(code.target), code.instruction_bytes);
        let mut frames = Section::new(support.convention, false);
        let unwind_entry = HEADER_BYTES + frames.bytes.len();
        frames.add(address, size, code.unwind_program.as_ref()?);
        frames.bytes.extend([0; 4]);

        let mut symbols = vec![0; SYMBOL_BYTES as usize];
        symbols.extend((NAMES.len() as u32).to_le_bytes());
        // It is a global function in the first section.
        symbols.extend([0x12, 0, 1, 0]);
        symbols.extend([address, size.into()].map(u64::to_le_bytes).as_flattened());
        let names = [NAMES, code.name.as_bytes(), &[0]].concat();

        let mut bytes = vec![0; HEADER_BYTES];
        let mut place = |name, kind, content: &[u8]| {
            let offset = bytes.len();
            bytes.extend(content);
            bytes.resize(bytes.len().next_multiple_of(8), 0);
            Header { name, kind, offset, size: content.len(), ..Header::default() }
        };
        let sections = [
            Header::default(),
            // It has no bits in the file, and is allocated and executable.
            Header { flags: 6, address, size: size as usize, ..place(1, 8, &[]) },
            place(7, 1, &frames.bytes),
            Header { links: [4, 1], entry_bytes: SYMBOL_BYTES, ..place(17, 2, &symbols) },
            place(25, 3, &names),
        ];

        // It has 64 bits, is little-endian, and is an executable, whose addresses are absolute.
        let mut header = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x02\0".to_vec();
        header.extend(support.isa.elf_machine.to_le_bytes());
        header.extend(1u32.to_le_bytes());
        header.extend([0, 0, bytes.len() as u64].map(u64::to_le_bytes).as_flattened());
        // No flags, the sizes and counts of the three sorts of header, and the section of names.
        header.extend([0, 0, 64, 0, 0, 64, 5, 4].map(u16::to_le_bytes).as_flattened());
        bytes[..HEADER_BYTES].copy_from_slice(&header);
        for Header { name, kind, flags, address, offset, size, links, entry_bytes } in sections {
            bytes.extend([name, kind].map(u32::to_le_bytes).as_flattened());
            let place = [flags, address, offset as u64, size as u64];
            bytes.extend(place.map(u64::to_le_bytes).as_flattened());
            bytes.extend(links.map(u32::to_le_bytes).as_flattened());
            bytes.extend([1, entry_bytes].map(u64::to_le_bytes).as_flattened());
        }
        Some(Self { bytes, unwind_entry })
    }
}
