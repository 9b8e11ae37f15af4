-- B-trees, the sorter and joins, over ?1 orders.
CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT, region INTEGER);
CREATE TABLE purchase(id INTEGER PRIMARY KEY, customer INTEGER, amount REAL, note TEXT);
CREATE INDEX purchase_by_customer ON purchase(customer, amount);

WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < ?1 / 10)
INSERT INTO customer SELECT i, printf('name %05d', i * 7919 % 10007), i % 13 FROM n;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
INSERT INTO purchase
SELECT i, i * 104729 % (?1 / 10), i * 31 % 997 / 4.0, hex(i * 2654435761 % 4294967296) FROM n;

CREATE INDEX purchase_by_note ON purchase(note);
SELECT region, count(*), sum(amount), max(note)
FROM customer JOIN purchase ON purchase.customer = customer.id GROUP BY region;
SELECT name, (SELECT max(amount) FROM purchase WHERE customer = customer.id) AS most
FROM customer ORDER BY most DESC, name LIMIT 50;
SELECT count(*) FROM purchase WHERE note LIKE '%3132%';
UPDATE purchase SET amount = amount * 2, note = lower(note) || 'x' WHERE id % 3 = 0;
DELETE FROM purchase WHERE id % 5 = 0;
SELECT sum(place * amount)
FROM (SELECT amount, rank() OVER (PARTITION BY customer ORDER BY amount) AS place FROM purchase);
