-- Errors that leave by siglongjmp, subtransactions, a timeout's signal, parallel workers, and LLVM's JIT.
CREATE TABLE numbers AS SELECT i, md5(i::text) AS text FROM generate_series(1, 3000) i;
CREATE UNIQUE INDEX ON numbers (text);
INSERT INTO numbers SELECT * FROM numbers WHERE i = 7;
DO $$
DECLARE caught int := 0;
BEGIN
    FOR i IN 1..100 LOOP
        BEGIN
            PERFORM 1 / (i % 2);
        EXCEPTION WHEN division_by_zero THEN caught := caught + 1;
        END;
    END LOOP;
    RAISE NOTICE 'caught %', caught;
END $$;
SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
SELECT count(*), max(text) FROM numbers WHERE text ~ '(.)\1';
SET max_parallel_workers_per_gather = 0; SET jit_above_cost = 0;
SELECT sum(i * 3 + length(text)), pg_jit_available() FROM numbers;
SET jit = off;
DROP TABLE numbers;
SET statement_timeout = 20;
DO $$ BEGIN LOOP END LOOP; END $$ \set VERBOSITY terse \g
