-- Times are nanoseconds since 1970. Lists are joined by NUL, because paths
-- need not be UTF-8. An owner is the process that must end a row, and is NULL
-- once the row has ended. Every process parses this schema when it starts, so
-- it carries no constraints beyond its keys.

CREATE TABLE workspaces (
  id TEXT PRIMARY KEY, name, project, branch, level, in_place, engine, image, personal, created_at,
  read, write, cache, env_names, timeout_s, memory_bytes, pids
) WITHOUT ROWID;

CREATE TABLE turns (
  id TEXT PRIMARY KEY, workspace, token_hash, unattended, started_at, deadline, ended_at, owner
) WITHOUT ROWID;

CREATE INDEX live_turns ON turns (workspace) WHERE owner IS NOT NULL;

-- File actions are here too. Output comes last, so that a listing never reads
-- its pages. A refusal is JSON.
CREATE TABLE commands (
  id TEXT PRIMARY KEY, workspace, turn, project, background, started_at, owner,
  status, exit_code, duration_ms, stdout_bytes, stderr_bytes, truncated, limit_struck, reason, held, cwd,
  action, allowed_by, card, refusal, command, stdout, stderr
);

CREATE INDEX commands_by_project ON commands (project, id);
CREATE INDEX commands_by_workspace ON commands (workspace, id);
CREATE INDEX commands_by_turn ON commands (turn, id);
CREATE INDEX running_commands ON commands (owner) WHERE owner IS NOT NULL;

-- card is JSON, with the start of each long text. The last three hold them whole.
CREATE TABLE cards (id TEXT PRIMARY KEY, project, workspace, turn, kind, state, card, command, stdin, diff);

CREATE INDEX cards_by_state ON cards (state, id);

CREATE TABLE rules (
  project, id, workspace, effect, scope, pattern, digest, source, created_at, PRIMARY KEY (project, id)
) WITHOUT ROWID;

-- key is JSON, without the key itself.
CREATE TABLE keys (id TEXT PRIMARY KEY, hash, key) WITHOUT ROWID;

-- Paths outside projects that commands were ever given to write.
CREATE TABLE written (path TEXT PRIMARY KEY) WITHOUT ROWID;
