// The interpreter's dispatch loop: arithmetic, arrays and branches, with few calls.
/* global size */
function sieve(limit) {
  const composite = new Uint8Array(limit);
  let primes = 0;
  for (let n = 2; n < limit; n++) {
    if (composite[n]) continue;
    primes++;
    for (let multiple = n * n; multiple < limit; multiple += n) composite[multiple] = 1;
  }
  return primes;
}

function mandelbrot(side) {
  let steps = 0;
  for (let point = 0; point < side * side; point++) {
    const real = (3 * (point % side)) / side - 2;
    const imaginary = (2 * point) / (side * side) - 1;
    for (let x = 0, y = 0, left = 30; left > 0 && x * x + y * y < 4; left--, steps++) {
      const next = x * x - y * y + real;
      y = 2 * x * y + imaginary;
      x = next;
    }
  }
  return steps;
}

function editDistance(a, b) {
  const row = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 0; i < a.length; i++) {
    let diagonal = row[0]++;
    for (let j = 0; j < b.length; j++) {
      let best = diagonal + (a[i] === b[j] ? 0 : 1);
      diagonal = row[j + 1];
      if (diagonal + 1 < best) best = diagonal + 1;
      row[j + 1] = row[j] + 1 < best ? row[j] + 1 : best;
    }
  }
  return row[b.length];
}

let total = 0;
for (let round = 0; round < size; round++) {
  const list = (step) => Array.from({ length: 40 }, (_, i) => (i * step + round) % 7);
  total += sieve(2500 + round) + mandelbrot(16) + editDistance(list(3), list(5));
}
total;
