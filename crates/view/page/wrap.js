// Folds a line that must be read to its end: one that lists roots, or is marked as a fault.

/** How many characters a continued line is set in by. */
export const INDENT = 4;

/** @param {string} text */
export function listsRoots(text) {
  return /safepoint\s*\(\s*v| roots: /.test(text);
}

/**
 * The pieces before which a new row starts. A row ends at a space, unless one piece fills it.
 * @param {{ space: string, text: string }[]} pieces
 * @param {number} columns
 */
export function breaks(pieces, columns) {
  /** @type {Set<number>} */
  const found = new Set();
  const spaceWidth = (/** @type {number} */ index) =>
    pieces[index].space.replace(/\t/g, "  ").length;
  let used = 0;
  for (let start = 0, end = 1; start < pieces.length; start = end++) {
    let length = pieces[start].text.length;
    while (end < pieces.length && !pieces[end].space) length += pieces[end++].text.length;
    if (start > 0 && used + spaceWidth(start) + length > columns) {
      found.add(start);
      used = INDENT + length;
    } else used += spaceWidth(start) + length;
  }
  return found;
}
