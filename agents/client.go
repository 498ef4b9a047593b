// Package agents starts a person's usual coding agent with koloni's tools in
// place of its own. What is particular to one client is in a package below.
package agents

import (
	"context"
	"errors"
	"io"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
)

// ServerName is what clients call koloni's MCP server.
const ServerName = "koloni"

// A Client is one coding agent's program, and how it is held to koloni's tools.
type Client struct {
	// Name is also that of its program.
	Name string
	// Package is its name on npm, and Tested the version that the tests run.
	Package, Tested string
	// Off and On say, in a few words each, which of its own features the person loses and keeps.
	Off, On []string
	// Providers are those that it can use without a login or settings. The probe stands in for the first.
	Providers []Provider
	// ProbeArgs keep it from asking the model other things first.
	ProbeArgs []string
	// CheckHeadless refuses arguments that Plan would, and those that bring a message or a conversation of their own.
	CheckHeadless func(args []string) error
	// Plan writes the files that the client needs to Setup.Private. It refuses
	// arguments that would undo the limits, and changes no file of the person's.
	Plan func(Setup) (Plan, error)
	// Harmless reports whether a tool that is offered to the model is
	// koloni's, or else touches neither files nor network.
	Harmless func(tool string) bool
	// Servers returns the MCP servers of the person's own settings, never a
	// project's, and a note for each that cannot be offered.
	Servers func(Person) (servers []wire.ToolServer, notes []string, err error)
}

// HowToInstall adds that to the error for a program that was not found.
func (c Client) HowToInstall(err error) error {
	if errors.Is(err, fault.NotFound) {
		return fault.NotFound.Errorf("%w\nInstall it with: npm install -g %s", err, c.Package)
	}
	return err
}

// A Person is whose login, model and skills a client uses.
type Person struct {
	Home string
	// Env is their environment, without the places where agents can write.
	Env Env
	// Writable is behind AgentsWrite. It is nil for a throwaway person.
	Writable func(text string) bool
}

// Setup is what a Client is started with.
type Setup struct {
	Person
	// Program is the client's, as an absolute path.
	Program string
	// Dir is the empty folder that it starts in, and Private one for its files.
	// Both are the person's alone, and the same each time for one workspace and client.
	Dir, Private string
	// URL is that of koloni's MCP server over HTTP. Token, its bearer token, must not be in any argument.
	URL, Token string
	// StartHook and EndHook are commands that mark where a turn starts and ends. Each reads a JSON
	// object, whose session_id names the conversation. If one fails, it says why, and the first exits with 2.
	// A client that has only one turn has neither.
	StartHook, EndHook []string
	// Context must reach the model letter for letter. It holds text of the project's and of
	// strangers', so it must not pass through anything that expands @file, {file:…} or the like.
	Context string
	// Instructions are the MCP server's, for a client that cannot be relied on to pass them to the model.
	Instructions string
	// Conversation is the one to resume, or "".
	Conversation string
	// Message is a first one to send, or "". It is koloni's own words.
	Message string
	// Args are the person's, for the client.
	Args []string
	// Headless has it take one message from its standard input, print the answer and exit, and call
	// nobody but its model. Home is then a throwaway, and Env has the variables of its Providers.
	Headless bool
	// Contained does Ask's work, for a client that must not run on the host.
	Contained func(ctx context.Context, args []string, env Env, stdout, stderr io.Writer) (status int, err error)
}

// OnlyFlags returns the error for a headless client's arguments, if they bring a message or a conversation.
func OnlyFlags(client string, message, conversation bool) error {
	if message || conversation {
		return fault.Invalid.Errorf("%s's arguments hold a message or pick a conversation, and here it starts a new one with the prompt. Give it only flags, such as --model", client)
	}
	return nil
}

// A Plan says how to start a client.
type Plan struct {
	Args []string
	Env  Env
	// Notes are for the person, before it starts.
	Notes []string
	// Watch, if set, runs beside the client until ctx ends.
	Watch func(ctx context.Context, turns Turns)
	// Finish, if set, runs when the client has exited.
	Finish func() error
}

// Turns is what a Plan's Watch sees of the conversation.
type Turns struct {
	// Started gets the start hook's input for each turn, as soon as that begins to start.
	Started <-chan []byte
	// Waiting gets a line with its link for each card that waits.
	Waiting <-chan string
	// End ends the live turn, for an interrupt that fires no hook. It spares one that Started has yet to tell of.
	End func()
}
