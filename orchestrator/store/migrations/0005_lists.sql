-- With these, no list and no turn's end reads more rows than it gives.
CREATE INDEX refused_commands ON commands (turn, id) WHERE status = 'refused';
CREATE INDEX cards_by_project ON cards (project, id);
CREATE INDEX cards_by_workspace ON cards (workspace, id);
CREATE INDEX cards_by_turn ON cards (turn, id);
