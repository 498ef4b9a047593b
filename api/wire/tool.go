package wire

import "encoding/json"

// ToolServer is somebody else's MCP server: a program, which runs in a container, or an address.
type ToolServer struct {
	Name    string            `json:"name" minLength:"1" maxLength:"100"`
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty" doc:"A program's variables. Their values are not stored."`
	URL     string            `json:"url,omitempty" maxLength:"4096"`
	Headers map[string]string `json:"headers,omitempty" doc:"For the address. Their values are not stored."`
}

// Tool is one that such a server offers.
type Tool struct {
	Server      string          `json:"server"`
	Name        string          `json:"name"`
	Description string          `json:"description" doc:"The server's words, made safe to give to a model."`
	InputSchema json.RawMessage `json:"input_schema"`
}

// Tools are those of all the servers that an agent is offered.
type Tools struct {
	Items []Tool `json:"items" nullable:"false"`
	// Troubles keep one broken server from taking the others' tools away.
	Troubles []string `json:"troubles,omitempty" doc:"For each server that gave no tools, the cause and the next step."`
	Starting bool     `json:"starting,omitempty" doc:"A server is still starting, so a later list may have more."`
}

// NewToolCall calls a Tool.
type NewToolCall struct {
	Server    string          `json:"server" minLength:"1" maxLength:"100"`
	Tool      string          `json:"tool" minLength:"1" maxLength:"200"`
	Arguments json.RawMessage `json:"arguments,omitempty" doc:"An object."`
}

// ToolResult is what came of a call.
type ToolResult struct {
	ID     string        `json:"id"`
	Status CommandStatus `json:"status" enum:"done,refused,timed_out"`
	Reason string        `json:"reason,omitempty" doc:"Why there is no result and the next step, or an approver's or a hook's words."`
	Permission
	Framed string `json:"framed,omitempty" doc:"What the tool gave, masked and in a frame."`
	Failed bool   `json:"failed,omitempty" doc:"The tool, or its server, reported an error."`
}
