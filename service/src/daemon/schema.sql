CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    analyst TEXT NOT NULL,
    key TEXT,
    script TEXT NOT NULL,
    -- The name of a Job.State in jobs.proto.
    state TEXT NOT NULL DEFAULT 'STATE_QUEUED',
    submitted INTEGER NOT NULL DEFAULT (unixepoch()),
    started INTEGER,
    ended INTEGER,
    exit_status INTEGER,
    stored_bytes INTEGER NOT NULL,
    is_attended INTEGER NOT NULL,
    error TEXT NOT NULL DEFAULT '',
    stats TEXT NOT NULL DEFAULT '',
    -- Identifies the analyst's certificate, so that its revocation cancels the job.
    certificate BLOB NOT NULL DEFAULT x'',
    UNIQUE (analyst, key)
) STRICT;

CREATE TABLE submissions (
    job TEXT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
    -- A Submission of jobs.proto.
    message BLOB NOT NULL
) STRICT;

CREATE TABLE output (
    job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    is_log INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (job, number)
) STRICT;
