"""The store's tables, as one script for each format. A released script is never edited: add one to the end."""

MIGRATIONS = (
    """
    CREATE TABLE sessions (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        uid TEXT NOT NULL UNIQUE,
        folded TEXT NOT NULL UNIQUE,  -- the title, for comparing
        conversation TEXT,
        repo TEXT NOT NULL,
        runtime TEXT NOT NULL,
        run INTEGER,                  -- the run that it shows
        status TEXT NOT NULL,
        updated REAL NOT NULL,
        record BLOB
    );
    CREATE INDEX sessions_conversation ON sessions (conversation);
    CREATE INDEX sessions_updated ON sessions (updated);
    CREATE INDEX sessions_status ON sessions (status, updated);
    CREATE INDEX sessions_repo ON sessions (repo, updated);

    -- The agents and programs that have made or sent to each session, by a name of their own choosing.
    CREATE TABLE callers (
        caller TEXT NOT NULL,
        session INTEGER NOT NULL,
        PRIMARY KEY (caller, session)
    ) WITHOUT ROWID;

    CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        session INTEGER NOT NULL,
        status TEXT NOT NULL,
        created REAL NOT NULL,
        state BLOB,                   -- the runtime's intent
        cursor BLOB,                  -- the runtime's reading position
        progress BLOB NOT NULL,
        record BLOB
    );
    CREATE INDEX runs_session ON runs (session);
    CREATE INDEX runs_live ON runs (number) WHERE status IN ('queued', 'running');

    CREATE TABLE subscriptions (
        session INTEGER NOT NULL,     -- 0 stands for every session
        caller TEXT NOT NULL,
        interval_s REAL,              -- between digests; NULL for none
        since REAL NOT NULL,
        PRIMARY KEY (session, caller)
    );
    CREATE TABLE notices (
        id TEXT NOT NULL UNIQUE DEFAULT (lower(hex(randomblob(8)))),
        caller TEXT NOT NULL,
        run INTEGER NOT NULL,
        session INTEGER NOT NULL,
        topic TEXT NOT NULL,          -- ended, question or digest
        detail BLOB NOT NULL DEFAULT '{}',
        heard INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (caller, run, topic)
    );
    CREATE INDEX notices_run ON notices (run);

    -- Sessions that are gone, but whose rows and files are still being cleared. That takes the rows of any
    -- table with a column `session` or `run`, which must hold its number.
    CREATE TABLE removals (session INTEGER PRIMARY KEY, uid TEXT NOT NULL);

    CREATE TABLE events (
        id INTEGER PRIMARY KEY,       -- session << 40 | seq
        run INTEGER NOT NULL,
        ts REAL NOT NULL,
        kind INTEGER NOT NULL,        -- its place in core.states.KINDS
        nth INTEGER NOT NULL,         -- among the session's events of that kind
        body BLOB NOT NULL
    );
    CREATE INDEX events_kind ON events (kind);

    -- Each edited file. Only where git cannot say what changed, its first and last text too, redacted.
    CREATE TABLE edits (
        run INTEGER NOT NULL,
        path TEXT NOT NULL,
        exact INTEGER NOT NULL,       -- 0 when Cursor left the text out
        before TEXT,
        after TEXT,
        fingerprint TEXT,             -- of the last text
        PRIMARY KEY (run, path)
    )
    """,
    # No table changes, but an older version must not open the store. It would take the snapshots, which are now
    # in a content store, for lost; and a run's JSON has a new form (see format_1.py).
    "SELECT 1",
)
