-- InnoDB's threads, a rollback, errors with a handler, and a stored procedure.
CREATE DATABASE wild;
USE wild;
CREATE TABLE numbers (i INT PRIMARY KEY, text CHAR(32) UNIQUE) ENGINE InnoDB;
INSERT INTO numbers SELECT seq, md5(seq) FROM seq_1_to_1000;
INSERT INTO numbers SELECT seq + 1000, md5(1100 - seq) FROM seq_1_to_200;
SELECT count(*), max(text), sum(i) / 7 FROM numbers WHERE text REGEXP '(.)\\1';
DELIMITER //
BEGIN NOT ATOMIC
    DECLARE caught INT DEFAULT 0;
    DECLARE CONTINUE HANDLER FOR SQLEXCEPTION SET caught = caught + 1;
    FOR n IN 1..50 DO INSERT INTO numbers VALUES (n, ''); END FOR;
    SELECT caught;
END //
DELIMITER ;
DROP DATABASE wild;
