//! What is known of a function before the scan, and does not change after it.

use crate::flow::Flow;
use crate::liveness::Liveness;
use crate::palette::Palette;
use crate::uses::{Script, Uses};
use phinch_lir::Function;

#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub(crate) function: &'a Function,
    pub(crate) palette: &'a Palette,
    pub(crate) flow: &'a Flow,
    pub(crate) uses: &'a Uses,
    pub(crate) script: &'a Script,
    pub(crate) liveness: &'a Liveness,
}
