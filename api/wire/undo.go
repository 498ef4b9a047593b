package wire

// The causes of a Checkpoint.
const (
	CheckpointTurnStart = "turn-start"
	CheckpointTurnEnd   = "turn-end"
	CheckpointHarmful   = "harmful"
	CheckpointUndo      = "undo"
	CheckpointUndoEnd   = "undo-end"
)

// NewUndo asks for a workspace's files to be taken back.
type NewUndo struct {
	To string `json:"to,omitempty" maxLength:"200" doc:"A checkpoint's id. Without it, the start of the last turn that changed anything."`
}

// LeftPath is a path that an undo did not take back.
type LeftPath struct {
	Path string `json:"path"`
	Why  string `json:"why"`
}

// Undone is what an undo did. Each list has at most 1,000 paths, and its count is of all.
type Undone struct {
	To              Checkpoint `json:"to"`
	Saved           string     `json:"saved,omitempty" doc:"The checkpoint that undoes this undo. There is none after a block."`
	Changed         []string   `json:"changed" nullable:"false"`
	ChangedCount    int        `json:"changed_count"`
	Left            []LeftPath `json:"left" nullable:"false" doc:"Those that conflict, or could not be written."`
	LeftCount       int        `json:"left_count"`
	NotCovered      []LeftPath `json:"not_covered" nullable:"false" doc:"Those that were seen to change, and whose content a checkpoint lacks."`
	NotCoveredCount int        `json:"not_covered_count"`
	Stopped         int        `json:"stopped,omitempty" doc:"How many commands in the background were stopped."`
	WasMerged       bool       `json:"was_merged,omitempty" doc:"Work of this workspace has been merged. The project keeps it."`
}
