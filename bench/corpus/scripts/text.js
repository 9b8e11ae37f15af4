// The runtime library: regular expressions, JSON, number formatting and big integers.
/* global size */
let total = 0;
for (let round = 0; round < size; round++) {
  const records = Array.from({ length: 80 }, (_, i) => ({
    id: i + round,
    mail: `user${(i * 7919).toString(36)}@host${i % 9}.example`,
    score: Math.sqrt(i + round),
  }));
  const json = JSON.stringify(records);
  total += JSON.parse(json).filter((record) => record.score > 5).length;
  total += json.match(/[a-z0-9]+@[a-z]+\d\.\w+/g).length;
  total += json.replace(/\d+\.\d+/g, (number) => Number(number).toFixed(2)).length;
  total += json.toUpperCase().split(",").sort().join("").indexOf("HOST3");
  let factorial = 1n;
  for (let n = 2n; n < 400n; n++) factorial *= n;
  total += (factorial / BigInt(round + 1)).toString().length;
}
total;
