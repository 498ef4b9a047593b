package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/koloni-dev/koloni/internal/testenv"
)

// TestTheManual holds the README and the docs to the binary. CONTRIBUTING.md lists the classes of example.
func TestTheManual(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	makefile, err := os.ReadFile("../Makefile")
	must(t, err)
	m := &manual{
		t: t, user: u, pages: readDocPages(t), commands: u.commandTree(), routes: newUser(t).up().routes(), makefile: "\n" + string(makefile),
		namedIn: map[*helpedCommand][]*docPage{},
	}
	for _, p := range m.pages {
		for _, link := range p.links {
			m.report(link, m.checkLink(p, link.text))
		}
		for _, span := range p.spans {
			m.report(span, m.checkRoutes(span.text))
			if strings.HasPrefix(span.text, "koloni ") && !strings.Contains(span.text, `\n`) {
				m.report(span, m.checkCall(p, strings.Fields(span.text)))
			}
		}
		for _, example := range p.examples {
			m.report(example.docText, errors.Join(m.checkRoutes(example.text), m.checkExample(p, example)))
		}
	}
	m.requireAllDocumented()
}

type manual struct {
	t        *testing.T
	user     *user
	pages    map[string]*docPage
	commands *helpedCommand
	routes   []*documentedRoute
	makefile string
	namedIn  map[*helpedCommand][]*docPage
}

func (m *manual) report(about docText, err error) {
	if err != nil {
		m.t.Errorf("%s: %v", about.place, err)
	}
}

func (m *manual) checkLink(from *docPage, link string) error {
	address, err := url.Parse(link)
	if err != nil || address.Scheme != "" {
		return err
	}
	target := from.path
	if address.Path != "" {
		target = path.Join(path.Dir(from.path), address.Path)
	}
	if _, err := os.Stat("../" + target); err != nil {
		return err
	} else if to := m.pages[target]; address.Fragment != "" && (to == nil || !to.anchors[address.Fragment]) {
		return fmt.Errorf("%s has no heading #%s", target, address.Fragment)
	}
	return nil
}

func (m *manual) checkExample(p *docPage, e docExample) error {
	switch e.class {
	case "sh run", "sh run up", "console":
		m.t.Run(strings.ReplaceAll(e.place, "/", "_"), func(t *testing.T) { runDocExample(t, e) })
		script, _ := splitConsole(e)
		return m.checkScript(p, script)
	case "sh":
		return m.checkScript(p, e.text)
	case indented:
		if strings.Contains(e.text, "koloni ") || strings.Contains(e.text, "make ") {
			return m.checkScript(p, e.text)
		}
	case "text usage":
		for line := range strings.Lines(e.text) {
			line, _, _ = strings.Cut(line, " # ")
			if err := m.checkCall(p, strings.Fields(line)); err != nil {
				return err
			}
		}
		return nil
	case "toml":
		// Each command loads the settings, and this one does little else.
		m.user.write(m.user.koloniHome+"/config.toml", e.text)
		if loaded := m.user.koloni("rules"); loaded.code != 0 {
			return errors.New(loaded.stderr)
		}
		return nil
	case "toml foreign":
		return toml.Unmarshal([]byte(e.text), new(any))
	case "yaml":
		return yaml.Unmarshal([]byte(e.text), new(any))
	case "json":
		for values := json.NewDecoder(strings.NewReader(e.text)); ; {
			if err := values.Decode(new(any)); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
	case "text":
		return nil
	}
	return fmt.Errorf("an example of no known class, %q; CONTRIBUTING.md lists them", e.class)
}

func (m *manual) checkScript(p *docPage, script string) error {
	calls, err := callsIn(script)
	for _, words := range calls {
		switch {
		case path.Base(words[0]) == "koloni":
			err = errors.Join(err, m.checkCall(p, words))
		case words[0] == "make" && len(words) > 1 && !strings.Contains(m.makefile, "\n"+words[1]+":"):
			err = errors.Join(err, fmt.Errorf("the Makefile has no target %s", words[1]))
		}
	}
	return err
}

func (m *manual) checkCall(p *docPage, words []string) error {
	called, err := m.commands.find(words[1:])
	m.namedIn[called] = append(m.namedIn[called], p)
	return err
}

// requireAllDocumented leaves the settings to a test in package config, which has their list.
func (m *manual) requireAllDocumented() {
	reference := m.pages["docs/cli.md"]
	m.commands.each(func(c *helpedCommand) {
		pages := m.namedIn[c]
		if name := strings.TrimPrefix(c.line, "koloni "); c == m.commands || strings.Contains(reference.text, "`"+name+"`") {
			pages = append(pages, reference)
		} else if m.commands.below[name] == c || len(pages) == 0 {
			m.t.Errorf("%s is not documented; docs/cli.md lists the commands", c.line)
		}
		for _, flag := range c.ownFlags {
			word := regexp.MustCompile(flag + `[^\w-]`)
			if !slices.ContainsFunc(append(pages, reference), func(p *docPage) bool { return word.MatchString(p.text) }) {
				m.t.Errorf("no page about %s has its flag %s", c.line, flag)
			}
		}
	})
	for _, route := range m.routes {
		if !route.named {
			m.t.Errorf("no page has the route %s %s", route.method, route.path)
		}
	}
}

type documentedRoute struct {
	method, path string
	pattern      *regexp.Regexp
	named        bool
}

var (
	pathParameter = regexp.MustCompile(`\{\w+\}`)
	// Another service's /v1 comes after its host's name, or has nothing below it.
	routeInText = regexp.MustCompile(`(?:^|(GET|POST|PUT|PATCH|DELETE) |[ "]|_URL|:\d+)(/v1/[\w/.{}-]+)(…?)`)
)

func (c *controller) routes() (routes []*documentedRoute) {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.url+"/v1/openapi.json", nil)
	must(c.t, err)
	request.Header.Set("Authorization", "Bearer "+c.key)
	reply, err := http.DefaultClient.Do(request)
	must(c.t, err)
	defer reply.Body.Close()
	var document struct{ Paths map[string]map[string]any }
	must(c.t, json.NewDecoder(reply.Body).Decode(&document))
	for path, methods := range document.Paths {
		for method := range methods {
			pattern := regexp.MustCompile("^" + pathParameter.ReplaceAllString(path, "[^/]+") + "$")
			routes = append(routes, &documentedRoute{method: strings.ToUpper(method), path: path, pattern: pattern, named: !strings.HasPrefix(path, "/v1/")})
		}
	}
	return routes
}

func (m *manual) checkRoutes(text string) (err error) {
	for _, named := range routeInText.FindAllStringSubmatch(text, -1) {
		method, path, isStart, found := named[1], named[2], named[3] != "", false
		for _, route := range m.routes {
			if (method == "" || method == route.method) && (route.pattern.MatchString(path) || isStart && strings.HasPrefix(route.path, path)) {
				found, route.named = true, route.named || method != ""
			}
		}
		if !found {
			err = errors.Join(err, fmt.Errorf("the OpenAPI document has no route %s %s", method, path))
		}
	}
	return err
}

// splitConsole parts the typed lines of a console example, which start with "$ ", from what they print.
func splitConsole(e docExample) (script, output string) {
	if e.class != "console" {
		return e.text, ""
	}
	for line := range strings.Lines(e.text) {
		if typed, is := strings.CutPrefix(line, "$ "); is {
			script += typed
		} else {
			output += line
		}
	}
	return script, output
}

// docProject has what the examples speak of. In it, each of their commands must succeed.
const docProject = `
	mkdir testdata
	printf 'test:\n\t@true\nformat:\n\t@echo tidy >README\n' >Makefile
	printf '#!/bin/sh\n' >check; chmod +x check
	printf 'a\nb\n' >list; echo text >a.txt; echo made-up >testdata/server.key
	echo .env >.gitignore; printf 'PORT=3000\nAPI_KEY=made-up-7Qx2mHkd4Zb6\n' >.env
	git add . && git commit -qm Files
	echo edited | tee -a a.txt testdata/server.key
`

func runDocExample(t *testing.T, e docExample) {
	t.Parallel()
	testenv.Program(t, "make", "make")
	u := newUser(t)
	u.env = append(u.env, "SIGNING_KEY="+marker)
	u.sh("set -e" + docProject).ok()
	script, output := splitConsole(e)
	if e.class == "sh run up" {
		for _, program := range []string{"curl", "jq", "python3"} {
			testenv.Program(t, program, program)
		}
		examples, err := filepath.Abs("../docs/examples")
		must(t, err)
		c := u.up()
		u.env = append(u.env, "KOLONI_URL="+c.url, "KOLONI_KEY="+c.key)
		script = "PATH=$PATH:" + examples + "\n" + script
	}
	if e.class != "console" {
		u.sh("set -eo pipefail\n" + script).ok()
		return
	}
	// The output shows a failure too. An ellipsis stands for any text within a line.
	want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(output), "…", ".*") + "$")
	got := u.sh("exec 2>&1\n" + script)
	got.require(want.MatchString(got.stdout), "the output\n%s\n", output)
}
