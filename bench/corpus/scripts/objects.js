// Calls, closures, properties, maps and the allocator.
/* global size */
class Tree {
  constructor(key) {
    this.key = key;
    this.left = this.right = null;
  }

  insert(key) {
    const side = key < this.key ? "left" : "right";
    if (this[side]) this[side].insert(key);
    else this[side] = new Tree(key);
  }

  visit(action) {
    this.left?.visit(action);
    action(this.key);
    this.right?.visit(action);
  }
}

const fibonacci = (n) => (n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2));

let seed = 1;
let total = 0;
for (let round = 0; round < size; round++) {
  const tree = new Tree(32768);
  for (let i = 0; i < 300; i++) tree.insert((seed = (seed * 75 + 74) % 65537));
  const groups = new Map();
  tree.visit((key) => groups.set(key % 61, [...(groups.get(key % 61) ?? []), { key }]));
  const sums = [...groups.values()].map((group) => group.reduce((sum, { key }) => sum + key, 0));
  total += sums.sort((a, b) => a - b)[30] + fibonacci(16);
}
total;
