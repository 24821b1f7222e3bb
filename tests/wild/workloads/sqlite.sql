BEGIN;
CREATE TABLE numbers(id INTEGER PRIMARY KEY, text TEXT UNIQUE);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
    INSERT INTO numbers SELECT i, printf('word%d other%d', i * 7919 % 2003, i % 7) FROM n;
CREATE VIRTUAL TABLE words USING fts5(text);
INSERT INTO words SELECT text FROM numbers;
SELECT count(*) FROM words WHERE words MATCH 'word1* AND other3';
SELECT json_group_array(total) FROM (SELECT sum(id) OVER (ORDER BY text) AS total FROM numbers LIMIT 5);
INSERT OR IGNORE INTO numbers SELECT id + 5000, text FROM numbers;
SELECT changes();
PRAGMA integrity_check;
ROLLBACK;
.shell exit 7
.print done
