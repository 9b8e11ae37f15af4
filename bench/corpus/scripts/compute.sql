-- The bytecode interpreter: the lengths of Collatz chains, then trial division.
WITH RECURSIVE
  start(n) AS (SELECT 1000 UNION ALL SELECT n + 1 FROM start WHERE n < 1000 + 4 * ?1),
  chain(n, at, steps) AS (
    SELECT n, n, 0 FROM start
    UNION ALL
    SELECT n, CASE at % 2 WHEN 0 THEN at / 2 ELSE 3 * at + 1 END, steps + 1 FROM chain WHERE at > 1
  )
SELECT max(steps), sum(steps * n) FROM chain WHERE at = 1;

CREATE TABLE number(n INTEGER PRIMARY KEY);
WITH RECURSIVE up(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM up WHERE n < 50 * ?1)
INSERT INTO number SELECT n FROM up;
SELECT count(*), sum(n) FROM number AS candidate
WHERE NOT EXISTS (SELECT 1 FROM number WHERE n < 160 AND n < candidate.n AND candidate.n % n = 0);
