package merge

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/zlib"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/branches/git"
)

// maxText is the size of the largest file whose lines are merged or compared.
const maxText = 64 << 20

// maxHistoryBytes bounds the text of the commits that are held at once.
const maxHistoryBytes = 128 << 20

// A store reads the objects of one of koloni's repositories through a single
// process, and writes them with none. Its first error sticks, and all that it
// returns after that is empty, so callers check err before they act on a result.
type store struct {
	ctx  context.Context
	repo git.Repo
	err  error

	reader  *exec.Cmd
	ask     io.WriteCloser
	answers *bufio.Reader
	deflate *zlib.Writer
	// hashName is "" until it is known.
	hashName string

	trees         map[string]tree
	cachedEntries int
	steps         int
}

func openStore(ctx context.Context, repo git.Repo) *store {
	s := &store{ctx: ctx, repo: repo, trees: map[string]tree{}}
	s.deflate, _ = zlib.NewWriterLevel(nil, zlib.BestSpeed) // the level is valid
	s.reader = repo.Command(ctx, "cat-file", "--batch")
	ask, askErr := s.reader.StdinPipe()
	answers, err := s.reader.StdoutPipe()
	if s.ok(cmp.Or(askErr, err)) {
		s.ask, s.answers = ask, bufio.NewReader(answers)
		s.ok(s.reader.Start())
	}
	return s
}

func (s *store) close() {
	if s.reader.Process != nil {
		_ = s.reader.Process.Kill() // it only reads
		_ = s.reader.Wait()
	}
}

// ok notes err, and reports whether all is well so far.
func (s *store) ok(err error) bool {
	if s.err == nil && err != nil {
		s.err = cmp.Or(context.Cause(s.ctx), err)
	}
	return s.err == nil
}

func (s *store) run(repo git.Repo, stdin string, args ...string) string {
	if s.err != nil {
		return ""
	}
	text, err := repo.Output(s.ctx, stdin, args...)
	if !s.ok(err) {
		return ""
	}
	return text
}

func (s *store) line(args ...string) string { return strings.TrimSpace(s.run(s.repo, "", args...)) }

// mergeBase is "" for commits with no common history.
func (s *store) mergeBase(a, b string) string {
	if a == "" || b == "" || s.err != nil {
		return ""
	} else if a == b {
		return a
	}
	base, err := s.repo.Line(s.ctx, "merge-base", a, b)
	if !git.Exited(err, 1) {
		s.ok(err)
	}
	return base
}

// reaches reports whether ancestor is in commit's history.
func (s *store) reaches(commit, ancestor string) bool {
	return ancestor != "" && s.mergeBase(commit, ancestor) == ancestor
}

// find returns an object's content, unless it is missing or larger than maxText.
func (s *store) find(id string) (content []byte, exists, fits bool) {
	if s.err != nil {
		return nil, false, false
	}
	_, askErr := io.WriteString(s.ask, id+"\n")
	header, err := s.answers.ReadString('\n')
	fields := strings.Fields(header)
	if !s.ok(cmp.Or(askErr, err)) || len(fields) != 3 {
		return nil, false, false
	}
	if s.hashName = "sha1"; len(fields[0]) == 2*sha256.Size {
		s.hashName = "sha256"
	}
	size, err := strconv.Atoi(fields[2])
	if !s.ok(err) {
		return nil, false, false
	} else if size > maxText {
		_, err = s.answers.Discard(size + 1)
		return nil, s.ok(err), false
	}
	content = make([]byte, size+1)
	_, err = io.ReadFull(s.answers, content)
	return content[:size], true, s.ok(err)
}

func (s *store) has(id string) bool {
	_, exists, _ := s.find(id)
	return exists
}

func (s *store) read(id string) []byte {
	content, _, fits := s.find(id)
	if !fits {
		s.ok(fmt.Errorf("the git object %s is missing from %s, or is over %d MiB", id, s.repo.Dir, maxText>>20))
	}
	return content
}

// text is the content of a file or a link. Nothing else has any.
func (s *store) text(e entry) (content []byte, fits bool) {
	if !e.isBlob() {
		return nil, true
	}
	content, exists, fits := s.find(e.ID)
	if !exists {
		s.ok(fmt.Errorf("the git object %s is missing from %s; if the project is a partial clone, fetch its files", e.ID, s.repo.Dir))
	}
	return content, fits
}

// format names the repository's hash. It takes a process only if no object has been read.
func (s *store) format() string {
	if s.hashName == "" {
		s.hashName = s.line("rev-parse", "--show-object-format")
	}
	return s.hashName
}

func (s *store) newHash() hash.Hash {
	if s.format() == "sha256" {
		return sha256.New()
	}
	return sha1.New()
}

// write stores a loose object.
func (s *store) write(kind string, content []byte) string {
	if s.err != nil {
		return ""
	}
	hash := s.newHash()
	var packed bytes.Buffer
	s.deflate.Reset(&packed)
	both := io.MultiWriter(hash, s.deflate)
	_, headErr := fmt.Fprintf(both, "%s %d\x00", kind, len(content))
	_, err := both.Write(content)
	id := hex.EncodeToString(hash.Sum(nil))
	dir := filepath.Join(s.repo.Dir, "objects", id[:2])
	if !s.ok(errors.Join(headErr, err, s.deflate.Close(), os.MkdirAll(dir, 0o755))) {
		return ""
	}
	// Only the holder of the Branch's lock writes here, and git clears away files of this name.
	draft := filepath.Join(dir, "tmp_obj_koloni")
	if s.ok(os.WriteFile(draft, packed.Bytes(), 0o644)) {
		s.ok(os.Rename(draft, filepath.Join(dir, id[2:])))
	}
	return id
}

// A commit holds what a replay keeps of one. Its signature is not among that.
type commit struct {
	id, tree                    string
	parents                     []string
	author, committer, encoding string
	message                     string
	size                        int
	// madeUp says that no object has the id, with these fields.
	madeUp bool
}

func (s *store) commit(id string) commit {
	c := commit{id: id}
	if id == "" {
		return c
	}
	headers, message, _ := strings.Cut(string(s.read(id)), "\n\n")
	c.message, c.size = message, len(headers)+len(message)
	for line := range strings.SplitSeq(headers, "\n") {
		switch key, value, _ := strings.Cut(line, " "); key {
		case "tree":
			c.tree = cmp.Or(c.tree, value)
		case "author":
			c.author = cmp.Or(c.author, value)
		case "committer":
			c.committer = cmp.Or(c.committer, value)
		case "encoding":
			c.encoding = value
		}
	}
	return c
}

func (s *store) treeOf(id string) string { return s.commit(id).tree }

func (s *store) writeCommit(c commit) string {
	text := fmt.Appendf(nil, "tree %s\n", s.realTree(c.tree))
	for _, parent := range c.parents {
		text = fmt.Appendf(text, "parent %s\n", parent)
	}
	text = fmt.Appendf(text, "author %s\ncommitter %s\n", c.author, c.committer)
	if c.encoding != "" {
		text = fmt.Appendf(text, "encoding %s\n", c.encoding)
	}
	return s.write("commit", fmt.Appendf(text, "\n%s", c.message))
}

// history returns the commits that tip has and none of not has, parents first.
func (s *store) history(tip string, not ...string) []commit {
	var commits []commit
	size := 0
	for line := range strings.Lines(s.run(s.repo, revisions(tip, not), "rev-list", "--topo-order", "--reverse", "--parents", "--stdin")) {
		ids := strings.Fields(line)
		c := s.commit(ids[0])
		if size += c.size; size > maxHistoryBytes {
			s.ok(fault.TooLarge.Errorf("the commits have over %d MiB of messages and headers; have the agent make them again with shorter ones", maxHistoryBytes>>20))
			return nil
		}
		c.parents = ids[1:]
		commits = append(commits, c)
	}
	return commits
}

func revisions(tip string, not []string) string {
	var text strings.Builder
	text.WriteString(tip + "\n")
	for _, id := range not {
		if id != "" {
			text.WriteString("^" + id + "\n")
		}
	}
	return text.String()
}

// records splits output that has a NUL after each record.
func records(text string) []string {
	all := strings.Split(text, "\x00")
	return all[:len(all)-1]
}
