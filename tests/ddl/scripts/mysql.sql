-- In the styles of Rails, Django and Flyway. Runs on MySQL and on MariaDB. Views start with v_.
CREATE TABLE `schema_migrations` (`version` varchar(255) NOT NULL PRIMARY KEY);
CREATE TABLE `users` (`id` bigint NOT NULL AUTO_INCREMENT PRIMARY KEY, `email` varchar(255) DEFAULT '' NOT NULL,
  `admin` tinyint(1) DEFAULT FALSE, `created_at` datetime(6) NOT NULL, UNIQUE INDEX `index_users_on_email` (`email`)) ENGINE=InnoDB;
ALTER TABLE `users` ADD `bio` text COMMENT 'free; text', CHANGE `admin` `staff` tinyint(1) DEFAULT TRUE NOT NULL;
INSERT INTO `schema_migrations` (version) VALUES ('1; DROP TABLE users'), ('it\'s'), ('/* 2');

CREATE TABLE orders (
  id serial,
  user_id bigint,
  total numeric(10,2) NOT NULL DEFAULT 0,
  doubled decimal(12,2) AS (total * 2) STORED,
  state enum('new','paid, in full') DEFAULT 'new',
  flags bit(4) DEFAULT b'0101',
  token varchar(36) DEFAULT (uuid()),
  secret int INVISIBLE,
  period int,
  seen timestamp(3) NULL DEFAULT now(3) ON UPDATE now(3),
  CONSTRAINT PRIMARY KEY (id),
  CONSTRAINT positive CHECK (total >= 0)
) DEFAULT CHARSET = latin1, COMMENT = 'orders';
ALTER TABLE orders ADD CONSTRAINT fk_rails_1 FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE SET NULL;
ALTER TABLE orders ADD note text(300);
ALTER TABLE orders CONVERT TO CHARACTER SET utf8mb4;

CREATE TABLE visits (day date NOT NULL, n int, PRIMARY KEY (day))
PARTITION BY RANGE (year(day)) (PARTITION p0 VALUES LESS THAN (2020), PARTITION p1 VALUES LESS THAN (2030));
ALTER TABLE visits ADD PARTITION (PARTITION p2 VALUES LESS THAN MAXVALUE);
ALTER TABLE visits DROP PARTITION p0, p1;

CREATE VIEW v_old AS SELECT id, email FROM users;
RENAME TABLE v_old TO v_users;
CREATE TABLE archive (kept date) SELECT u.id, email AS address FROM users u WHERE staff;
CREATE TEMPORARY TABLE scratch (n int);
ALTER TABLE scratch ADD m int;
DROP TABLE scratch;

SET @sql = 'ALTER TABLE users ADD nickname varchar(30) AFTER email';
PREPARE step FROM @sql;
EXECUTE step;
DEALLOCATE PREPARE step;

DELIMITER $$
CREATE TRIGGER stamp BEFORE INSERT ON orders FOR EACH ROW
BEGIN
  IF NEW.total < 0 THEN SET NEW.total = 0; END IF;
END$$
CREATE PROCEDURE purge_all()
BEGIN
  DROP TABLE orders;
END $$
DELIMITER ;
RENAME TABLE users TO accounts, archive TO users_archive;
CREATE OR REPLACE VIEW v_users AS SELECT id FROM accounts;
