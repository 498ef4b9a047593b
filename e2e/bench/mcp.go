package main

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/koloni-dev/koloni/api/wire"
)

// The last version of MCP with sessions, and the first without.
const mcpWithSessions, mcpSessionless = "2025-11-25", "2026-07-28"

// mcpRun compares the tool run, as the SDK's client calls it, with POST /v1/commands.
func mcpRun(version string, transport func(k *installation, project string) sdk.Transport) func(*bench) string {
	return func(b *bench) string {
		ctx, k, project := context.Background(), b.install(), b.smallProject()
		defer k.up()()
		session := must(sdk.NewClient(&sdk.Implementation{Name: "bench"}, nil).Connect(ctx, transport(k, project), &sdk.ClientSessionOptions{ProtocolVersion: version}))
		defer session.Close()
		ours, peer := medianTimes(b.samples, func() {
			// Real clients ask for progress.
			call := &sdk.CallToolParams{Name: "run", Arguments: map[string]string{"command": plainLine}, Meta: sdk.Meta{"progressToken": 1}}
			if result := must(session.CallTool(ctx, call)); result.IsError {
				panic(fmt.Sprintf("the command failed: %+v", result.Content[0]))
			}
		}, k.agent(project, plainLine))
		return fmt.Sprintf("%+.2f ms (%.2f ms against %.2f)", ours-peer, ours, peer)
	}
}

func mcpOverHTTP(k *installation, project string) sdk.Transport {
	ctx := context.Background()
	workspace := must(k.person.CreateWorkspace(ctx, wire.NewWorkspace{Project: project, InPlace: true, Level: wire.LevelFullAuto}))
	turn := must(k.person.StartTurn(ctx, workspace.ID, wire.NewTurn{}))
	return &sdk.StreamableClientTransport{Endpoint: k.person.URL() + "/mcp", HTTPClient: &http.Client{Transport: bearer(turn.Token)}}
}

func mcpOverStdio(k *installation, project string) sdk.Transport {
	cmd := exec.Command(k.binary, "mcp", "--in-place", "--level", string(wire.LevelFullAuto))
	cmd.Dir, cmd.Env = project, k.env
	return &sdk.CommandTransport{Command: cmd}
}

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}
