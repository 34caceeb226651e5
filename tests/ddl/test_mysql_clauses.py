"""Clauses of MySQL 5.7 and of TiDB, as their manuals' grammars have them. Neither server ran."""

import pytest

from tests.ddl.folding import Folder, folded

TABLE = "CREATE TABLE t (id int PRIMARY KEY, b int)"
SHOWN = {"t": "id int key, b int"}

MYSQL_57 = """
ADD INDEX i USING BTREE (b DESC) KEY_BLOCK_SIZE = 8 COMMENT 'x'
ADD FULLTEXT KEY f (b) WITH PARSER ngram, ADD SPATIAL (b)
ADD CONSTRAINT UNIQUE KEY u USING HASH (b(4))
ADD CONSTRAINT c FOREIGN KEY f (b) REFERENCES u (id) MATCH FULL ON DELETE SET NULL
ADD CHECK (b > 0), ADD CONSTRAINT CHECK (b > 1)
DROP PRIMARY KEY, ADD CONSTRAINT p PRIMARY KEY USING BTREE (id)
ALGORITHM INPLACE, LOCK = DEFAULT, WITHOUT VALIDATION
ALTER b DROP DEFAULT, WITH VALIDATION
CHANGE t.b t.b int AFTER id
MODIFY b int COLUMN_FORMAT DYNAMIC STORAGE DISK REFERENCES u (id) ON UPDATE NO ACTION
DEFAULT CHARACTER SET = latin1 COLLATE = latin1_bin
CONVERT TO CHARACTER SET utf8 COLLATE utf8_bin
DISABLE KEYS, ENABLE KEYS, FORCE
DROP INDEX i, DROP KEY t.k, DROP FOREIGN KEY f
ORDER BY b DESC, id
RENAME INDEX i TO j, RENAME KEY k TO l
AUTO_INCREMENT 5 AVG_ROW_LENGTH = 1 CHECKSUM 1 COMMENT 'x' COMPRESSION 'lz4' CONNECTION 'x'
DATA DIRECTORY '/x', INDEX DIRECTORY = '/x', DELAY_KEY_WRITE 1, ENCRYPTION 'Y', ENGINE 'InnoDB'
INSERT_METHOD FIRST KEY_BLOCK_SIZE 1 MAX_ROWS 1 MIN_ROWS 1 PACK_KEYS DEFAULT PASSWORD 'x'
ROW_FORMAT DEFAULT STATS_AUTO_RECALC 0 STATS_PERSISTENT 1 STATS_SAMPLE_PAGES 1 TABLE_CHECKSUM 1
TABLESPACE `s` STORAGE MEMORY UNION = (a, b)
ADD PARTITION (PARTITION p VALUES IN (1, 2))
COALESCE PARTITION 2
REORGANIZE PARTITION p, q INTO (PARTITION r VALUES LESS THAN MAXVALUE)
ANALYZE PARTITION p, q
CHECK PARTITION ALL
OPTIMIZE PARTITION p
REBUILD PARTITION p
ALGORITHM = COPY, REPAIR PARTITION p
FORCE REMOVE PARTITIONING
UPGRADE PARTITIONING
ALGORITHM = INPLACE, UPGRADE PARTITIONING
ORDER BY b PARTITION BY LINEAR KEY ALGORITHM = 2 (id) PARTITIONS 4
"""
TIDB = """
SET TIFLASH REPLICA 2 LOCATION LABELS 'zone', 'host'
COMPACT
COMPACT PARTITION p, q TIFLASH REPLICA
CACHE
NOCACHE
TTL = `b` + INTERVAL 3 MONTH TTL_ENABLE = 'OFF' TTL_JOB_INTERVAL '24h'
REMOVE TTL
PLACEMENT POLICY = DEFAULT
PLACEMENT POLICY SET DEFAULT
PARTITION p PLACEMENT POLICY `east`
ATTRIBUTES 'merge_option=deny'
SHARD_ROW_ID_BITS = 4, AUTO_ID_CACHE 1
FORCE AUTO_RANDOM_BASE = 9
MODIFY id int AUTO_RANDOM(5, 54)
DROP PRIMARY KEY, ADD PRIMARY KEY (id) NONCLUSTERED
ADD UNIQUE (b) GLOBAL
ADD VECTOR INDEX v ((VEC_L2_DISTANCE(b))) USING HNSW
LAST PARTITION LESS THAN (100)
/*T! SHARD_ROW_ID_BITS = 4 */
/*T![ttl] REMOVE TTL */
/*T![force_inc] FORCE */ AUTO_INCREMENT = 1
FORCE /*T![later_feature] whatever it is */
"""


@pytest.mark.parametrize("clause", [line for line in (MYSQL_57 + TIDB).splitlines() if line])
def test_a_clause_that_leaves_columns_and_rows_alone_gives_no_event(clause):
    folder = Folder("mysql")
    assert len(folder.run(TABLE, f"ALTER TABLE t {clause}")) == 1
    assert folder.shown() == SHOWN


@pytest.mark.parametrize(
    ("statement", "told"),
    [
        ("ALTER TABLE t DISCARD TABLESPACE", ["t removed"]),
        ("ALTER TABLE t DISCARD PARTITION ALL TABLESPACE", ["t removed"]),
        ("ALTER TABLE t FIRST PARTITION LESS THAN (9)", ["t removed"]),
        ("ALTER TABLE t ENGINE = BLACKHOLE", ["t removed"]),
        ("ALTER IGNORE TABLE t ADD UNIQUE (b)", ["t removed"]),
        ("ALTER IGNORE TABLE t ADD INDEX (b)", []),
        ("ALTER TABLE t IMPORT TABLESPACE", ["t added"]),
        ("ALTER TABLE t IMPORT PARTITION p, q TABLESPACE", ["t added"]),
        ("ALTER TABLE t CONVERT TABLE u TO PARTITION p VALUES IN (1)", ["u dropped", "t added"]),
        (
            "ALTER TABLE t EXCHANGE PARTITION p WITH TABLE u WITHOUT VALIDATION",
            ["t removed", "u removed", "t added", "u added"],
        ),
    ],
)
def test_rows_that_come_or_go_with_no_events_are_told(statement, told):
    events = Folder("mysql").run(TABLE, statement)[1:]
    assert [f"{event.table} {event.kind.removeprefix('rows-')}" for event in events] == told


@pytest.mark.parametrize("comment", ["{1}", "/*T!{0} {1} */"])
def test_a_dump_of_tidb_is_read_with_its_comments_or_without(comment):
    def own(feature, text):
        return comment.format(feature and f"[{feature}]", text)

    policy = own("placement", 'CREATE PLACEMENT POLICY east PRIMARY_REGION="e" REGIONS="e"')
    script = f"""{policy};
        CREATE TABLE t (id int {own("auto_rand", "AUTO_RANDOM(5)")}
          PRIMARY KEY {own("clustered_index", "CLUSTERED")}, b int) ENGINE=InnoDB
          {own("auto_rand_base", "AUTO_RANDOM_BASE=30001")} {own("", "PRE_SPLIT_REGIONS=2")}
          {own("placement", "PLACEMENT POLICY=`east`")} {own("ttl", "TTL=`b` + INTERVAL 1 DAY")};
        SPLIT TABLE t BETWEEN (0) AND (99) REGIONS 4; ADMIN CHECK TABLE t"""
    assert folded("mysql", script) == SHOWN


@pytest.mark.parametrize("clause", ["SET TIFLASH REPLICA 1, DROP b", "CACHE DROP b", "TTL = b"])
def test_no_action_hides_behind_a_clause_that_is_passed_over(clause):
    assert folded("mysql", TABLE, f"ALTER TABLE t {clause}")["t"].startswith("?")
