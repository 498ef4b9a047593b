-- A browser that may sign in to the page. It alone has the private key.
CREATE TABLE pairings (id TEXT PRIMARY KEY, public_key, used_at) WITHOUT ROWID;

CREATE INDEX turns_by_workspace ON turns (workspace, id);
