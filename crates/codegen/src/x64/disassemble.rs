//! Machine code as text, in Intel's syntax. The decoder shares nothing with the encoder.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};
use std::ops::Range;

/// Each instruction's bytes and text. `symbol` names the relocation at an offset.
pub(super) fn disassemble(
    code: &[u8],
    symbol: &dyn Fn(u32) -> Option<String>,
) -> Vec<(Range<u32>, String)> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_signed_immediate_operands(true);
    options.set_space_after_operand_separator(true);
    options.set_small_hex_numbers_in_decimal(true);

    let (mut decoder, mut lines) = (Decoder::new(64, code, DecoderOptions::NONE), Vec::new());
    while decoder.can_decode() {
        let (instruction, mut text) = (decoder.decode(), String::new());
        formatter.format(&instruction, &mut text);
        let range = instruction.ip() as u32..instruction.next_ip() as u32;
        if instruction.code() == iced_x86::Code::Call_rel32_64 {
            text = symbol(range.end - 4).map_or(text, |name| format!("call {name}"));
        } else if instruction.is_ip_rel_memory_operand() {
            let offsets = decoder.get_constant_offsets(&instruction);
            let field = range.start + offsets.displacement_offset() as u32;
            if let (Some(name), Some(open), Some(close)) =
                (symbol(field), text.find('['), text.find(']'))
            {
                text.replace_range(open + 1..close, &name);
            }
        }
        lines.push((range, text));
    }
    lines
}
