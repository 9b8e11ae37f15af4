//! A module's recordings as bytes: the machine, then each function after its length.
//!
//! Every number is LEB128. The files are a cache and not an interchange format, so damage is only
//! detected as far as truncation.

use super::{Flow, Lists, Recording};
use regalloc2::{Block, MachineEnv, Operand, PReg, PRegSet, VReg};

/// Text that changes whenever the format or its contents may have.
pub const FINGERPRINT: [&str; 2] = [include_str!("file.rs"), include_str!("mod.rs")];

/// Starts a file.
pub fn write_machine(machine: &MachineEnv, out: &mut Vec<u8>) {
    machine.preferred_regs_by_class.write(out);
    machine.non_preferred_regs_by_class.write(out);
    machine.scratch_by_class.map(Option::unwrap_or_default).write(out);
    machine.fixed_stack_slots.write(out);
}

/// Adds a function to a file.
pub fn write_function(function: &Recording, out: &mut Vec<u8>) {
    let mut body = Vec::new();
    function.write(&mut body);
    (body.len() as u32).write(out);
    out.extend(body);
}

/// Reads the machine and the functions whose index is `wanted`; `None` if the file is cut short.
pub fn read(
    mut bytes: &[u8],
    wanted: impl Fn(usize) -> bool,
) -> Option<(MachineEnv, Vec<(usize, Recording)>)> {
    let input = &mut bytes;
    let machine = MachineEnv {
        preferred_regs_by_class: Coded::read(input)?,
        non_preferred_regs_by_class: Coded::read(input)?,
        scratch_by_class: <[PReg; 3]>::read(input)?.map(PReg::as_valid),
        fixed_stack_slots: Coded::read(input)?,
    };
    let mut functions = Vec::new();
    let mut index = 0;
    while !input.is_empty() {
        let length = u32::read(input)? as usize;
        let mut body = input.split_off(..length)?;
        if wanted(index) {
            functions.push((index, Recording::read(&mut body)?));
        }
        index += 1;
    }
    Some((machine, functions))
}

trait Coded: Sized {
    fn write(&self, out: &mut Vec<u8>);
    fn read(input: &mut &[u8]) -> Option<Self>;
}

impl Coded for u32 {
    fn write(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        let mut number = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = *input.split_off_first()?;
            number |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}

impl<A: Coded, B: Coded> Coded for (A, B) {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Some((A::read(input)?, B::read(input)?))
    }
}

impl<T: Coded> Coded for [T; 3] {
    fn write(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|item| item.write(out));
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Some([T::read(input)?, T::read(input)?, T::read(input)?])
    }
}

impl<T: Coded> Coded for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        (self.len() as u32).write(out);
        self.iter().for_each(|item| item.write(out));
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        let length = u32::read(input)? as usize;
        let mut items = Vec::with_capacity(length.min(input.len()));
        for _ in 0..length {
            items.push(T::read(input)?);
        }
        Some(items)
    }
}

/// Codes a type by converting it to and from another.
macro_rules! coded_as {
    ($type:ty, $stored:ty, $to:expr, $from:expr) => {
        impl Coded for $type {
            fn write(&self, out: &mut Vec<u8>) {
                let convert: fn(Self) -> $stored = $to;
                convert(*self).write(out);
            }

            fn read(input: &mut &[u8]) -> Option<Self> {
                <$stored>::read(input).map($from)
            }
        }
    };
}

coded_as!(Block, u32, Block::raw_u32, Block);
coded_as!(VReg, u32, |value| value.bits() as u32, VReg::from_bits);
coded_as!(PReg, u32, |register| register.index() as u32, |index| PReg::from_index(index as usize));
coded_as!(PRegSet, Vec<PReg>, Vec::from_iter, PRegSet::from_iter);
coded_as!(Flow, u32, |flow| flow as u32, |code| match code {
    0 => Flow::Next,
    1 => Flow::Branch,
    _ => Flow::Return,
});
coded_as!(
    Operand,
    (u32, u32),
    |operand| ((operand.bits() >> 32) as u32, operand.bits() as u32),
    |(high, low)| Operand::from_bits(u64::from(high) << 32 | u64::from(low))
);

/// Stored with lengths, which are shorter than offsets.
impl<T: Coded> Coded for Lists<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.items.write(out);
        Vec::from_iter(self.bounds.windows(2).map(|pair| pair[1] - pair[0])).write(out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        let (items, lengths): (Vec<T>, Vec<u32>) = Coded::read(input)?;
        let mut end = 0;
        let bounds = [0].into_iter().chain(lengths).map(|length| {
            end += length;
            end
        });
        Some(Self { items, bounds: bounds.collect() })
    }
}

impl Coded for Recording {
    fn write(&self, out: &mut Vec<u8>) {
        self.entry.write(out);
        self.values.write(out);
        self.slot_sizes.write(out);
        self.blocks.write(out);
        self.successors.write(out);
        self.predecessors.write(out);
        self.parameters.write(out);
        self.arguments.write(out);
        self.flows.write(out);
        self.operands.write(out);
        Vec::from_iter(self.clobbers.clone()).write(out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Some(Self {
            entry: Coded::read(input)?,
            values: Coded::read(input)?,
            slot_sizes: Coded::read(input)?,
            blocks: Coded::read(input)?,
            successors: Coded::read(input)?,
            predecessors: Coded::read(input)?,
            parameters: Coded::read(input)?,
            arguments: Coded::read(input)?,
            flows: Coded::read(input)?,
            operands: Coded::read(input)?,
            clobbers: Vec::<(u32, PRegSet)>::read(input)?.into_iter().collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use regalloc2::RegClass::Int;

    #[test]
    fn a_file_reads_back_unless_it_is_cut_short() {
        let register = PReg::new(3, Int);
        let registers = PRegSet::empty().with(register);
        let machine = MachineEnv {
            preferred_regs_by_class: [registers, PRegSet::empty(), PRegSet::empty()],
            non_preferred_regs_by_class: Default::default(),
            scratch_by_class: [Some(PReg::new(4, Int)), None, None],
            fixed_stack_slots: Vec::new(),
        };
        let mut function =
            Recording { values: 70_001, blocks: vec![(0, 2)], ..Recording::default() };
        function.flows = vec![Flow::Next, Flow::Return];
        function.operands.push(&[Operand::reg_fixed_def(VReg::new(70_000, Int), register)]);
        function.operands.push(&[Operand::fixed_nonallocatable(register)]);
        function.clobbers.insert(1, registers);

        let mut bytes = Vec::new();
        write_machine(&machine, &mut bytes);
        write_function(&Recording::default(), &mut bytes);
        write_function(&function, &mut bytes);

        let (machine_back, functions) = read(&bytes, |index| index == 1).unwrap();
        assert_eq!(format!("{machine_back:?}"), format!("{machine:?}"));
        assert_eq!(functions, [(1, function)]);
        assert!(read(&bytes[..bytes.len() - 1], |_| true).is_none());
    }
}
