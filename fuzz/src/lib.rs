//! What the fuzz targets share: a mutator whose texts still tend to parse.

use fastrand::Rng;

/// Numbers at which sizes, indices and shifts go wrong.
const NUMBERS: [u64; 14] =
    [0, 1, 2, 3, 8, 31, 63, 64, 4096, 65535, 1 << 26, (1 << 31) - 1, (1 << 32) - 1, u64::MAX];

/// Changes a word or a line of the text in `data[..size]`, or leaves libFuzzer to change its bytes.
/// Gives the new size.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut random = Rng::with_seed(seed.into());
    let text = str::from_utf8(&data[..size]).ok().filter(|text| !text.is_empty());
    let mutant = text.and_then(|text| match random.u8(..8) {
        0 | 1 => None,
        2 => Some(shuffle(&mut random, text.split_inclusive('\n').collect())),
        3 => Some(shuffle(&mut random, text.split_inclusive([',', '\n']).collect())),
        _ => replace_word(&mut random, text),
    });
    match mutant.filter(|mutant| mutant.len() <= max_size) {
        Some(mutant) => {
            data[..mutant.len()].copy_from_slice(mutant.as_bytes());
            mutant.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
}

/// Drops, repeats or moves one piece.
fn shuffle(random: &mut Rng, mut pieces: Vec<&str>) -> String {
    let from = random.usize(..pieces.len());
    let piece = if random.u8(..3) == 0 { pieces[from] } else { pieces.remove(from) };
    if random.u8(..3) != 0 {
        pieces.insert(random.usize(..=pieces.len()), piece);
    }
    pieces.concat()
}

/// Replaces a word with one that stands in the same kind of place, or with an awkward number.
fn replace_word(random: &mut Rng, text: &str) -> Option<String> {
    let is_mark = |it: char| !it.is_alphanumeric() && !"%@_.".contains(it);
    let start = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    let words: Vec<_> = text.split(is_mark).filter(|word| !word.is_empty()).collect();
    let old = *random.choice(&words)?;
    let context = |word: &str| text.as_bytes()[..start(word)].last_chunk::<2>();
    let kind = |word: &str| {
        let stem = word.trim_end_matches(|it: char| it.is_ascii_digit());
        (stem.len() < word.len() || word.starts_with(['%', '@'])).then(|| stem.bytes().next())
    };
    let is_alike = |&&word: &&&str| {
        kind(word) == kind(old) && (kind(old).is_some() || context(word) == context(old))
    };
    let new = match kind(old) {
        Some(None) if random.bool() => random.choice(NUMBERS)?.to_string(),
        _ => random.choice(words.iter().filter(is_alike).collect::<Vec<_>>())?.to_string(),
    };
    Some([&text[..start(old)], &new, &text[start(old) + old.len()..]].concat())
}

/// Declares a fuzz target that gives each UTF-8 input to a function.
#[macro_export]
macro_rules! fuzz_text {
    ($check:ident) => {
        libfuzzer_sys::fuzz_target!(|data: &[u8]| {
            if let Ok(text) = str::from_utf8(data) {
                $check(text);
            }
        });
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            $crate::mutate(data, size, max_size, seed)
        });
    };
}
