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
