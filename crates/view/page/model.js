// The data that `src/model.rs` writes, where each field is explained.

/**
 * @typedef {{ name: string, instructions: number, blocks: number, spills: number, reloads: number,
 *   moves: number, fault: string | null }} Summary
 * @typedef {{ stages: Stage[], chart: Chart | null, notice: string | null,
 *   fault: Fault | null }} Drawing
 * @typedef {{ title: string, syntax: "plain" | "lir" | "hir" | "assembly", lines: string[],
 *   firstNumber: number, header: number, origins: (number | null)[],
 *   renames: [string, string][] | null, blocks: Block[] }} Stage
 * @typedef {{ name: string, line: number, successors: number[], cold: boolean, order: number,
 *   depth: number, role: "plain" | "loop" | "irreducible" | "unreachable" }} Block
 * @typedef {{ stage: number, values: string[], lanes: Lane[], transfers: Transfer[],
 *   clobbers: { lanes: number[], lines: number[] }[], groups: [number, number[]][],
 *   safepoints: number[],
 *   pressure: Pressure[] }} Chart
 * @typedef {{ name: string, slot: boolean, pinned: boolean, overlaps: number[],
 *   spans: [number, number, number][], outlines: [number, number, number][],
 *   operands: number[], roots: number[] }} Lane
 * @typedef {{ line: number, kind: "spill" | "reload" | "copy" | "constant", from: number | null,
 *   to: number, values: number[] }} Transfer
 * @typedef {{ class: string, registers: number, live: number[], held: number[] }} Pressure
 * @typedef {{ title: string, message: string, stage: number, marks: [number, string][],
 *   remarks: [number, string][], value: string | null, location: string | null, path: number[],
 *   origin: number | null }} Fault
 */

export const TICKS = 8;

/**
 * How many items at the start of a sorted list pass the test.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => boolean} passes
 */
export function partitionPoint(items, passes) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * The block that a line is in, or -1 before the first.
 * @param {Stage} stage
 * @param {number} line
 */
export function blockAt(stage, line) {
  return partitionPoint(stage.blocks, (block) => block.line <= line) - 1;
}

/**
 * The line after a block's last.
 * @param {Stage} stage
 * @param {number} block
 */
export function blockEnd(stage, block) {
  return stage.blocks[block + 1]?.line ?? stage.lines.length - 1;
}

/**
 * Whether a bar of the lane, exact or not, passes the test.
 * @param {Lane} lane
 * @param {(bar: [number, number, number]) => boolean} passes
 */
export function hasBar(lane, passes) {
  return lane.spans.some(passes) || lane.outlines.some(passes);
}

/** @param {Block} block */
export function isHeader(block) {
  return block.role === "loop" || block.role === "irreducible";
}

/** @param {Block} block */
export function describeBlock(block) {
  const role = {
    plain: "",
    loop: "loop header",
    irreducible: "irreducible loop",
    unreachable: "unreachable",
  };
  const facts = [
    role[block.role],
    block.depth ? `depth ${block.depth}` : "",
    block.cold ? "cold" : "",
  ];
  return facts.filter(Boolean).join(", ");
}
