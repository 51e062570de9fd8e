-- A folder of version 1 may lack this table, and a fedra that does not know the table can still use the folder.
CREATE TABLE IF NOT EXISTS failures (
    job TEXT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
    -- A JobFailure of jobs.proto.
    message BLOB NOT NULL
) STRICT;
