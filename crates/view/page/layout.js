// Places a graph in rows, from top to bottom (Sugiyama's method).
//
// An edge that skips rows passes through a waypoint in each. Edges to one block share their
// waypoints, so that the arms of a switch merge into one line. An edge that closes a loop leaves
// from below its source, climbs through waypoints of its own, and enters its target from above.

/** @import { Block } from "./model.js" */

/**
 * @typedef {object} Spot a block or a waypoint
 * @property {number} row
 * @property {number} x of its middle
 * @property {number} width
 * @property {Spot[]} above
 * @property {Spot[]} below
 *
 * @typedef {{ from: number, to: number, isBack: boolean, spots: Spot[] }} Route
 */

const GAP = 14;
const SWEEPS = 6;

/**
 * @param {Block[]} blocks
 * @param {Map<number, number>} widths of the blocks to place
 */
export function layOut(blocks, widths) {
  const order = [...widths.keys()].sort((left, right) => blocks[left].order - blocks[right].order);
  const edges = order.flatMap((from) =>
    [...new Set(blocks[from].successors)]
      .filter((to) => widths.has(to))
      .map((to) => ({ from, to, isBack: blocks[to].order <= blocks[from].order })),
  );
  /** @type {Spot[]} by block */
  const spots = [];
  for (const [block, width] of widths) spots[block] = { row: 0, x: 0, width, above: [], below: [] };
  for (const { from, to, isBack } of edges) {
    if (!isBack) spots[to].row = Math.max(spots[to].row, spots[from].row + 1);
  }
  // A block whose predecessors are left out goes just above its successors.
  const entered = new Set(edges.filter((edge) => !edge.isBack).map((edge) => edge.to));
  for (const [from, out] of Map.groupBy(
    edges.filter((edge) => !edge.isBack),
    (edge) => edge.from,
  )) {
    if (!entered.has(from)) spots[from].row = Math.min(...out.map(({ to }) => spots[to].row)) - 1;
  }

  /** @type {Spot[][]} */
  const rows = [];
  for (const block of order) (rows[spots[block].row] ??= []).push(spots[block]);
  const routes = route(edges, spots, rows);
  arrange(rows);
  const left = rows.reduce((least, row) => Math.min(least, row[0].x - row[0].width / 2), Infinity);
  let width = 0;
  for (const spot of rows.flat()) {
    spot.x -= left;
    width = Math.max(width, spot.x + spot.width / 2);
  }
  return { spots, routes, width, rowCount: rows.length };
}

/**
 * @param {Omit<Route, "spots">[]} edges
 * @param {Spot[]} spots
 * @param {Spot[][]} rows which get the waypoints
 * @returns {Route[]}
 */
function route(edges, spots, rows) {
  /** @type {Map<string, Spot>} */
  const waypoints = new Map();
  const link = (/** @type {Spot} */ upper, /** @type {Spot} */ lower) => {
    if (upper.row >= lower.row || upper.below.includes(lower)) return;
    upper.below.push(lower);
    lower.above.push(upper);
  };
  return edges.map((edge) => {
    const [source, target] = [spots[edge.from], spots[edge.to]];
    const [top, bottom] = edge.isBack ? [target.row, source.row] : [source.row + 1, target.row - 1];
    /** @type {Spot[]} */
    const way = [];
    for (let row = top; row <= bottom; row++) {
      const key = `${edge.to} ${row}`;
      let spot = waypoints.get(edge.isBack ? `back ${key}` : key);
      if (!spot) {
        spot = { row, x: 0, width: 0, above: [], below: [] };
        waypoints.set(edge.isBack ? `back ${key}` : key, spot);
        const beside = edge.isBack && row === top ? rows[row].indexOf(target) : Infinity;
        (rows[row] ??= []).splice(beside, 0, spot);
      }
      way.push(spot);
    }
    const downwards = edge.isBack ? way : [source, ...way, target];
    downwards.slice(1).forEach((lower, index) => link(downwards[index], lower));
    if (edge.isBack && way.length > 0) {
      // Each end of the climb stays beside its block.
      way[0].above.push(target);
      way[way.length - 1].below.push(source);
    }
    return { ...edge, spots: [source, ...(edge.isBack ? way.toReversed() : way), target] };
  });
}

/**
 * Draws each spot towards its neighbours: first by changing the order of rows, then only by sliding.
 * @param {Spot[][]} rows
 */
function arrange(rows) {
  const filled = rows.filter(Boolean);
  for (const row of filled)
    spread(
      row,
      row.map(() => 0),
    );
  for (let sweep = 0; sweep <= 2 * SWEEPS; sweep++) {
    const isDownwards = sweep % 2 === 0;
    for (const row of isDownwards ? filled : filled.toReversed()) {
      const pull = (/** @type {Spot} */ spot) => {
        const [near, far] = isDownwards ? [spot.above, spot.below] : [spot.below, spot.above];
        const others = near.length > 0 ? near : far;
        const straight = spot.width === 0 ? others.filter((it) => it.width === 0) : [];
        const pulling = straight.length > 0 ? straight : others;
        return pulling.length
          ? pulling.reduce((sum, it) => sum + it.x, 0) / pulling.length
          : spot.x;
      };
      if (sweep <= SWEEPS) row.sort((left, right) => pull(left) - pull(right));
      spread(row, row.map(pull));
    }
  }
}

/**
 * Puts a row's spots as near to where they want to be as their order allows, by pooling those that
 * would overlap. Waypoints weigh more, which keeps long edges straight.
 * @param {Spot[]} row
 * @param {number[]} wanted
 */
function spread(row, wanted) {
  /** @type {{ first: number, sum: number, weight: number }[]} */
  const pools = [];
  let packed = 0;
  const offsets = row.map((spot, index) => {
    const before = row[index - 1];
    if (before)
      packed += (before.width + spot.width) / 2 + (before.width || spot.width ? GAP : GAP / 2);
    return packed;
  });
  row.forEach((spot, first) => {
    const weight = spot.width === 0 ? 3 : 1;
    let pool = { first, sum: (wanted[first] - offsets[first]) * weight, weight };
    for (let last; (last = pools.at(-1)) && last.sum / last.weight > pool.sum / pool.weight;) {
      pool = { first: last.first, sum: last.sum + pool.sum, weight: last.weight + pool.weight };
      pools.pop();
    }
    pools.push(pool);
  });
  pools.forEach(({ first, sum, weight }, index) => {
    const end = pools[index + 1]?.first ?? row.length;
    for (let it = first; it < end; it++) row[it].x = sum / weight + offsets[it];
  });
}
