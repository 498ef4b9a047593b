package wire

// CommandQuery picks commands from the record, newest first. An empty field
// matches every command.
type CommandQuery struct {
	Project   string `query:"project" doc:"The absolute path of the project's folder."`
	Workspace string `query:"workspace"`
	Turn      string `query:"turn"`
	Files     bool   `query:"files" doc:"Include file actions."`
	Cursor    string `query:"cursor" doc:"The next field of the page before."`
	Limit     int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}
