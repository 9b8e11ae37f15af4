//! Machine code as text. The decoder shares nothing with the encoder.

use std::ops::Range;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Operand};

/// Each instruction's bytes and text. `symbol` names the relocation at an offset.
pub(super) fn disassemble(
    code: &[u8],
    symbol: &dyn Fn(u32) -> Option<String>,
) -> Vec<(Range<u32>, String)> {
    let decoder = InstDecoder::default();
    let line = |offset: u32, word: &[u8; 4]| {
        let Ok(instruction) = decoder.decode(&mut U8Reader::new(word)) else {
            return format!(".long {:#x}", u32::from_le_bytes(*word));
        };
        let mut text = instruction.to_string();
        // The decoder shows a label as a distance, and last.
        for operand in instruction.operands {
            if let (Operand::PCOffset(distance), Some(start)) = (operand, text.find('$')) {
                let label = format!("{:#x}", i64::from(offset) + distance);
                text.replace_range(start.., &symbol(offset).unwrap_or(label));
            }
        }
        text
    };
    let words = (0..).step_by(4).zip(code.as_chunks().0);
    words.map(|(offset, word)| (offset..offset + 4, line(offset, word))).collect()
}
