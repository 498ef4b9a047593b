package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/koloni-dev/koloni/api/wire"
)

// An action is a tool of MCP's, the route that takes the same fields, and a line that does as much on the host.
type action struct {
	name, tool, route string
	fields            fields
	peer              string
}

func (s *sweep) turn(w wire.NewWorkspace, grants wire.Grants) wire.Turn {
	ctx := context.Background()
	w.Project = s.project
	return must(s.person.StartTurn(ctx, must(s.person.CreateWorkspace(ctx, w)).ID, wire.NewTurn{Grants: grants}))
}

func (s *sweep) actions(token string, actions []action) {
	ctx := context.Background()
	transport := &sdk.StreamableClientTransport{Endpoint: s.person.URL() + "/mcp", HTTPClient: &http.Client{Transport: bearer(token)}}
	session := must(sdk.NewClient(&sdk.Implementation{Name: "bench"}, nil).Connect(ctx, transport, nil))
	defer session.Close()
	for _, a := range actions {
		var peer cost
		if a.peer != "" {
			peer = s.shell(s.project, strings.Fields(a.peer)[0], mostRepeats, a.peer)
		}
		s.often(a.name+", by HTTP", peer, s.request(token, "POST /v1/"+a.route, a.fields))
		if a.tool != "" {
			s.often(a.name+", by MCP", peer, func() {
				if result := must(session.CallTool(ctx, &sdk.CallToolParams{Name: a.tool, Arguments: a.fields})); result.IsError {
					panic(fmt.Sprintf("%s: %+v", a.name, result.Content[0]))
				}
			})
		}
	}
}

func fileActions(inPlace bool) func(*sweep) {
	return func(s *sweep) {
		s.project = s.goProject()
		text := goText(s.scale << 20)
		write(s.project+"/long.txt", text+"the last line\n")
		for i := range 2000 * s.scale {
			write(fmt.Sprintf("%s/wide/file%d.txt", s.project, i), "")
		}
		defer s.up()()
		var turn wire.Turn
		s.once("a workspace and its first turn", cost{}, func() {
			turn = s.turn(wire.NewWorkspace{InPlace: inPlace, Level: wire.LevelFullAuto}, wire.Grants{})
		})
		s.actions(turn.Token, []action{
			{"read the start of 1 MiB", "read_file", "files/read", fields{"path": "long.txt", "limit": 200}, "head -200 long.txt"},
			{"read its end", "read_file", "files/read", fields{"path": "long.txt", "offset": strings.Count(text, "\n")}, "sed -n '$p' long.txt"},
			{"write as much", "write_file", "files/write", fields{"path": "copy.txt", "content": text}, "cp long.txt copy.txt"},
			{"edit a line of it", "edit_file", "files/edit", fields{"path": "long.txt", "old": "the last line", "new": "the last line."}, "sed -i 's/the last line/&./' long.txt"},
			{"edit all over it", "edit_file", "files/edit", fields{"path": "long.txt", "old": "return ", "new": "return  ", "replace_all": true}, "sed -i 's/return /& /g' long.txt"},
			{"glob in 800 files", "glob", "files/glob", fields{"pattern": "**/*_test.go", "limit": 100_000}, "rg --files -g '*_test.go'"},
			{"search for rare words", "search", "files/search", fields{"pattern": "the last line"}, "rg -n 'the last line' ."},
			{"search for common ones", "search", "files/search", fields{"pattern": "err != nil", "context": 2, "limit": 100_000}, "rg -n -C2 'err != nil' ."},
			{"list 2,000 names", "", "files/list", fields{"path": "wide", "limit": 100_000}, "ls -l wide"},
			{"git status", "run", "commands", fields{"command": "git status --short"}, "git status --short"},
		})
	}
}

func commands(s *sweep) {
	s.project = s.goProject()
	text := goText(s.scale << 20)
	write(s.project+"/long.txt", text)
	script := strings.Repeat("test -f src/part1/file12.go && echo found | cat >/dev/null || true\n", 5*s.scale)
	document := "cat >new.txt <<'END'\n" + goText(s.scale*50_000) + "END"
	piping := s.shell(s.project, "cat", mostRepeats, "cat long.txt | cat")
	runs := func(how string) {
		s.often("run true among 800 files, "+how, cost{}, s.cli("run", "--", "true"))
		s.often("run with 1 MiB in and out, "+how, piping, s.fed(text, "run", "--", "cat"))
	}
	s.once("the first run", cost{}, s.cli("run", "--", "true"))
	runs("alone")
	s.often("doctor, alone", cost{}, s.cli("doctor"))
	s.often("explain 5 lines, alone", cost{}, s.cli("explain", "--", script))

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text"+r.URL.Path)
		_, _ = io.WriteString(w, strings.ReplaceAll(text[:len(text)/5], "\n", "<br>\n")) // the client tells of a failure
	}))
	defer server.Close()
	defer s.up()()
	turn := s.turn(wire.NewWorkspace{InPlace: true, Level: wire.LevelFullAuto}, wire.Grants{Service: []string{serverName + ":80=" + server.Listener.Addr().String()}})
	runs("through the controller")
	s.asked(cost{}, "GET /v1/doctor?project="+s.project, nil, "doctor")
	s.often("explain 5 lines, by HTTP", cost{}, s.request(s.key, "POST /v1/explanations", fields{"project": s.project, "command": script}))
	s.actions(turn.Token, []action{
		{"a script of 5 lines", "run", "commands", fields{"command": script}, script},
		{"a here-document of 50 KB", "run", "commands", fields{"command": document}, ""},
		{"1 MiB of input", "run", "commands", fields{"command": "wc -l", "stdin": text}, "cat long.txt | wc -l"},
		{"1 MiB of output", "run", "commands", fields{"command": "cat long.txt"}, "cat long.txt"},
		{"a glob of files", "run", "commands", fields{"command": "wc -c go/*/*.go go/*/*/*.go"}, "wc -c go/*/*.go go/*/*/*.go"},
		{"make and move 100 folders", "run", "commands", fields{"command": folders(s.scale)}, folders(s.scale)},
		{"fetch 200 KB of text", "fetch", "fetch", fields{"url": "http://" + serverName + "/plain", "max_bytes": len(text)}, "curl -s --noproxy '*' " + server.URL + "/plain"},
		{"fetch as much HTML", "fetch", "fetch", fields{"url": "http://" + serverName + "/html", "max_bytes": len(text)}, "curl -s --noproxy '*' " + server.URL + "/html"},
		{"frame 100 KB", "", "frames", fields{"source": "a log", "workspace": turn.Workspace, "text": text[:len(text)/10]}, ""},
	})
}

func folders(scale int) string {
	return fmt.Sprintf("seq -f made/d%%g %d | xargs mkdir -p && mv made $(mktemp -d moved.XXXXXX)", 100*scale)
}
