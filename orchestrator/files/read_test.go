package files

import (
	"context"
	"encoding/base64"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/mounts"
)

func TestRead(t *testing.T) {
	w := newWorld(t, `put a '1\n2\r\n3'; put empty ''; put latin 'caf\xe9\n'; put zero '\0'`)
	for request, want := range map[wire.ReadFile]wire.FileContent{
		{Path: "a"}:                      {Content: "1\n2\r\n3", Bytes: 6},
		{Path: "a", Offset: 2, Limit: 1}: {Content: "2\r\n", Bytes: 6, NextOffset: 3},
		{Path: "a", Offset: 3, Limit: 1}: {Content: "3", Bytes: 6},
		{Path: "empty"}:                  {},
		{Path: "latin"}:                  {Content: "Y2Fm6Qo=", Encoding: "base64", Bytes: 5},
		{Path: "zero"}:                   {Content: "AA==", Encoding: "base64", Bytes: 1},
	} {
		got, err := do(w.Read(request))
		must(t, err)
		equal(t, got, want)
	}
	_, err := do(w.Read(wire.ReadFile{Path: "a", Offset: 9}))
	wantError(t, err, fault.Invalid, "only 3 lines")
}

func TestPagesMakeUpTheFile(t *testing.T) {
	const room = 40
	r, pieces := rand.New(rand.NewPCG(1, 2)), []string{"", "a", "é", "€€", "\xff", "\r"}
	for range 1000 {
		var file, got string
		for i := range r.IntN(80) {
			if file += pieces[r.IntN(len(pieces))]; i%4 == 3 || r.IntN(3) == 0 {
				file += "\n"
			}
		}
		for next, limit := 1, r.IntN(4)*r.IntN(4); next != 0; {
			page, err := readPage(strings.NewReader(file), next, limit, room)
			if err != nil || len(page.Content) > room || page.NextOffset == next {
				t.Fatalf("at line %d: %+v, %v", next, page, err)
			}
			if page.Encoding != "" {
				raw, _ := base64.StdEncoding.DecodeString(page.Content)
				page.Content = string(raw)
			}
			got, next = got+page.Content, page.NextOffset
		}
		if got != file {
			t.Fatalf("got %q, want %q", got, file)
		}
	}
}

func TestGiantLine(t *testing.T) {
	w := newWorld(t, `{ echo first; yes € | tr -d '\n' | head -c 30000000; printf '\nlast'; } > a; truncate -s 30M zeros`)
	w.OutputBytes = 1000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var pages []wire.FileContent
	for next := 1; next != 0; next = pages[len(pages)-1].NextOffset {
		page, err := do(w.Read(wire.ReadFile{Path: "a", Offset: next}))
		must(t, err)
		pages = append(pages, page)
	}
	runtime.ReadMemStats(&after)
	if len(pages) != 3 || pages[0].Content != "first\n" || pages[2].Content != "last" || len(pages[1].Content) > 1000 ||
		!strings.Contains(pages[1].Content, "€… [cut: the line has 30000001 bytes") || after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("got %v, with %d bytes allocated", pages, after.TotalAlloc-before.TotalAlloc)
	}
	job, err := w.Read(wire.ReadFile{Path: "zeros"})
	_, err = do(job, err)
	wantError(t, err, fault.TooLarge, "with a command")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = job.Do(ctx)
	wantError(t, err, context.Canceled, "")
}

func TestGitKeepsItsCredentials(t *testing.T) {
	w := newWorld(t, `git init -q . ; git init -q ~/other; git init -q --bare ~/bare
		for dir in .git ~/other/.git ~/bare; do
			git --git-dir $dir remote add origin https://me:MARKER@example.com/a
			put $dir/logs/HEAD '0 1 me\tpull https://me:MARKER@example.com/a: Fast-forward\n'
		done`)
	for _, dir := range []string{".git", "~/other/.git", "~/bare"} {
		config, err := w.read(dir + "/config")
		if err != nil || strings.Contains(config, marker) || !strings.Contains(config, "example.com") {
			t.Errorf("%s: got %q, %v", dir, config, err)
		}
		equal(t, w.found(wire.SearchFiles{Path: dir, Pattern: marker}), "")
		equal(t, w.found(wire.SearchFiles{Path: dir + "/config", Pattern: marker}), "")
		equal(t, strings.HasSuffix(w.found(wire.SearchFiles{Path: dir, Pattern: "example.com/a"}), "/config"), true)
		job, err := w.Read(wire.ReadFile{Path: dir + "/logs/HEAD"})
		must(t, err)
		equal(t, job.Place.Kind, mounts.Secret)
	}
	write, err := w.Write(wire.WriteFile{Path: ".git/config", Content: "[core]\n"})
	must(t, err)
	equal(t, strings.Contains(write.Diff(), marker), false)
	_, err = w.Edit(wire.EditFile{Path: ".git/config", Old: "me:GUESS"})
	must(t, err)
}
