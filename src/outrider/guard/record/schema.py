"""The tables of the guard's database."""

# Together these are format 1.
FRAGMENTS = [
    """
    CREATE TABLE entries (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        ts_ms INTEGER NOT NULL,
        source TEXT NOT NULL,
        event TEXT NOT NULL,
        conversation TEXT NOT NULL,
        run TEXT NOT NULL,
        workspace TEXT NOT NULL,
        model TEXT NOT NULL,
        cursor_version TEXT NOT NULL,
        surface TEXT NOT NULL,
        tool TEXT NOT NULL,
        verdict TEXT NOT NULL,
        rule TEXT NOT NULL,
        about TEXT NOT NULL,
        body_hash TEXT NOT NULL,
        hash TEXT NOT NULL
    );
    CREATE INDEX entries_id ON entries (id);
    CREATE INDEX entries_conversation ON entries (conversation);
    CREATE INDEX entries_about ON entries (about) WHERE about != '';
    CREATE INDEX entries_acts ON entries (event) WHERE source = 'act';
    CREATE INDEX entries_flagged ON entries (verdict) WHERE verdict NOT IN ('', 'allow');
    CREATE TABLE bodies (seq INTEGER PRIMARY KEY, title TEXT NOT NULL, body BLOB NOT NULL)
    """,
    # A summary for lists. It is outside the chain.
    """
    CREATE TABLE conversations (
        id TEXT PRIMARY KEY,
        run TEXT NOT NULL,
        workspace TEXT NOT NULL,
        model TEXT NOT NULL,
        surface TEXT NOT NULL,
        first_ms INTEGER NOT NULL,
        last_ms INTEGER NOT NULL,
        first_prompt INTEGER,
        last_reply INTEGER,
        status TEXT NOT NULL,
        entries INTEGER NOT NULL,
        refused INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX conversations_last ON conversations (last_ms);
    CREATE TABLE exports (destination TEXT PRIMARY KEY, seq INTEGER NOT NULL) WITHOUT ROWID
    """,
    # Stopped calls (stopped_calls.py), and what lets one through (grants.py). The chain has an act for each change.
    """
    CREATE TABLE stops (
        id TEXT PRIMARY KEY,
        at REAL NOT NULL,
        state TEXT NOT NULL,
        action TEXT NOT NULL,
        decider TEXT NOT NULL,
        rule TEXT NOT NULL,
        layer TEXT NOT NULL,
        reason TEXT NOT NULL,
        held TEXT NOT NULL,
        liftable TEXT NOT NULL,
        call TEXT NOT NULL,
        session TEXT NOT NULL,
        conversation TEXT NOT NULL,
        workspace TEXT NOT NULL,
        run TEXT NOT NULL,
        title TEXT NOT NULL,
        permission_mode TEXT NOT NULL,
        until REAL NOT NULL,
        patient INTEGER NOT NULL,
        detail TEXT NOT NULL,
        decided REAL,
        decided_by TEXT,
        why TEXT
    );
    CREATE INDEX stops_at ON stops (at);
    CREATE INDEX stops_call ON stops (call);
    CREATE TABLE grants (
        id TEXT NOT NULL,
        kind TEXT NOT NULL,
        state TEXT NOT NULL,
        scope TEXT NOT NULL,
        rules TEXT NOT NULL,
        reason TEXT NOT NULL,
        asked REAL NOT NULL,
        expires REAL NOT NULL,
        call TEXT NOT NULL,
        session TEXT NOT NULL,
        workspace TEXT NOT NULL,
        used REAL,
        used_by TEXT NOT NULL,
        passed TEXT NOT NULL,
        PRIMARY KEY (id, kind)
    );
    CREATE INDEX grants_expires ON grants (expires)
    """,
]

FORMATS = (";".join(FRAGMENTS),)
