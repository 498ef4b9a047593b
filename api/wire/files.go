package wire

// ReadFile asks for a file's content.
type ReadFile struct {
	Path   string `json:"path" minLength:"1" maxLength:"4096" doc:"Absolute, or relative to the project."`
	Offset int    `json:"offset,omitempty" minimum:"0" doc:"The first line to give, counting from 1."`
	Limit  int    `json:"limit,omitempty" minimum:"0" doc:"The most lines to give."`
}

// FileContent is a file, or some lines of it.
type FileContent struct {
	Content    string `json:"content"`
	Encoding   string `json:"encoding,omitempty" enum:"base64" doc:"Set if the content is not UTF-8 text."`
	Bytes      int64  `json:"bytes" doc:"The size of the whole file."`
	NextOffset int    `json:"next_offset,omitempty" doc:"The line to go on from, if there are more."`
}

// WriteFile makes or replaces a file, with the folders above it.
type WriteFile struct {
	Path     string `json:"path" minLength:"1" maxLength:"4096" doc:"Absolute, or relative to the project."`
	Content  string `json:"content"`
	Encoding string `json:"encoding,omitempty" enum:"base64"`
}

// EditFile replaces text in a file.
type EditFile struct {
	Path       string `json:"path" minLength:"1" maxLength:"4096" doc:"Absolute, or relative to the project."`
	Old        string `json:"old" minLength:"1" doc:"The text to replace. It must occur exactly once."`
	New        string `json:"new"`
	ReplaceAll bool   `json:"replace_all,omitempty" doc:"Replace it wherever it occurs."`
}

// FileChange is what a write or an edit did.
type FileChange struct {
	Created      bool  `json:"created,omitempty"`
	Bytes        int64 `json:"bytes" doc:"The file's new size."`
	Replacements int   `json:"replacements,omitempty"`
}

// GlobFiles asks for the files whose paths match a pattern.
type GlobFiles struct {
	Pattern string `json:"pattern" minLength:"1" maxLength:"4096" doc:"One without a slash matches a name at any depth."`
	Path    string `json:"path,omitempty" maxLength:"4096" doc:"The folder to look in. By default, the project."`
	Ignored bool   `json:"ignored,omitempty" doc:"Include the files that git ignores."`
	Limit   int    `json:"limit,omitempty" minimum:"0" maximum:"100000"`
}

// FilePaths are the files that a glob found, sorted.
type FilePaths struct {
	Paths     []string `json:"paths" nullable:"false"`
	Truncated bool     `json:"truncated,omitempty"`
}

// SearchFiles asks for the lines that match a regular expression.
type SearchFiles struct {
	Pattern    string `json:"pattern" minLength:"1" maxLength:"4096" doc:"A regular expression, in RE2's syntax."`
	Path       string `json:"path,omitempty" maxLength:"4096" doc:"The folder or file to look in. By default, the project."`
	Glob       string `json:"glob,omitempty" maxLength:"4096" doc:"Look only in the files that match this."`
	Literal    bool   `json:"literal,omitempty" doc:"The pattern is plain text."`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	Context    int    `json:"context,omitempty" minimum:"0" maximum:"20" doc:"How many lines to give on each side."`
	Ignored    bool   `json:"ignored,omitempty" doc:"Include the files that git ignores."`
	Limit      int    `json:"limit,omitempty" minimum:"0" maximum:"100000"`
}

// FileMatches are the lines that a search found, by path and then by line.
type FileMatches struct {
	Matches   []FileMatch `json:"matches" nullable:"false"`
	Truncated bool        `json:"truncated,omitempty"`
}

// FileMatch is one line.
type FileMatch struct {
	Path   string   `json:"path"`
	Line   int      `json:"line"`
	Text   string   `json:"text"`
	Before []string `json:"before,omitempty"`
	After  []string `json:"after,omitempty"`
}

// ListFiles asks for the names in a folder.
type ListFiles struct {
	Path  string `json:"path,omitempty" maxLength:"4096" doc:"By default, the project."`
	Limit int    `json:"limit,omitempty" minimum:"0" maximum:"100000"`
}

// FileEntries are the names in a folder, sorted.
type FileEntries struct {
	Entries   []FileEntry `json:"entries" nullable:"false"`
	Truncated bool        `json:"truncated,omitempty"`
}

// FileEntry is one name in a folder.
type FileEntry struct {
	Name  string `json:"name"`
	Type  string `json:"type" enum:"file,folder,link,other"`
	Bytes int64  `json:"bytes,omitempty"`
	// Protected tells an agent ahead of time what will take a card.
	Protected string `json:"protected,omitempty" enum:"secret,steering,blocked"`
}

// FileResult is what came of a file action.
type FileResult[T any] struct {
	ID     string        `json:"id"`
	Status CommandStatus `json:"status" enum:"done,refused"`
	Path   string        `json:"path" doc:"In the project it is relative, and without links."`
	Reason string        `json:"reason,omitempty" doc:"Why it was refused and the next step, or an approver's or a hook's words."`
	Permission
	Result *T `json:"result,omitempty" doc:"Absent if it was refused."`
}
