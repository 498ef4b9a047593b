package wire

// NewFrame asks for outside text to be made fit for a model.
type NewFrame struct {
	Source    string `json:"source" minLength:"1" maxLength:"2000" doc:"Where it came from, such as an address."`
	Text      string `json:"text"`
	Workspace string `json:"workspace,omitempty" maxLength:"200" doc:"The one whose agent will read it, for its masking and its notice card. An agent's is its own."`
}

// Frame is outside text, marked as data.
type Frame struct {
	Framed   string   `json:"framed"`
	Passages []string `json:"passages,omitempty" doc:"Those that seem to give an agent orders. They are in the frame too."`
	Card     string   `json:"card,omitempty" doc:"The id of the notice card that it raised."`
}

// ReadIssue asks for an issue, or a pull request, on GitHub.
type ReadIssue struct {
	Ref     string `json:"ref" minLength:"1" maxLength:"2000" doc:"Its address, or its number at the project's remote."`
	Project string `json:"project,omitempty" maxLength:"4096" doc:"The absolute path of the project's folder, for a number."`
	Token   string `json:"token,omitempty" maxLength:"4096" doc:"It is never stored. Without it, or if api_url is not the issue's, koloni asks gh, and else does without."`
	APIURL  string `json:"api_url,omitempty" maxLength:"2000" doc:"The API that the token is for. By default https://api.github.com."`
}

// Issue is not framed yet.
type Issue struct {
	URL  string `json:"url"`
	Text string `json:"text" doc:"Its title, body and comments, with their authors."`
}
