package mounts

import (
	"cmp"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/gitrepo"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// Limits of what is read for its values. The rest is hidden all the same.
const (
	MaxSecretFiles     = 256
	MaxSecretFileBytes = 256 << 10
)

// A SecretFile is a regular file of the person's that holds secrets.
type SecretFile struct {
	// Path is relative if it is in the project.
	Path string
	// Dotenv says that it is a .env file, and may get a stand-in.
	Dotenv bool

	at        location
	info      nofollow.Info
	gitConfig bool
}

// Read returns the file's content: of a git config, only the lines that commands
// do not see. It fails if the file is too large, or is another by now.
func (f SecretFile) Read() ([]byte, bool) {
	file, err := nofollow.OpenFile(unix.AT_FDCWD, f.at.path)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	if now, _ := nofollow.StatAt(int(file.Fd()), ""); now.ID != f.info.ID {
		return nil, false
	}
	content, err := io.ReadAll(io.LimitReader(file, MaxSecretFileBytes+1))
	if err != nil || len(content) > MaxSecretFileBytes {
		return nil, false
	}
	if f.gitConfig {
		content = []byte(gitrepo.Credentials(string(content)))
	}
	return content, true
}

// SecretFiles are a project's at one time: .env files first, then from the top down.
type SecretFiles struct{ List []SecretFile }

// SecretFiles returns the same pointer until one of them may have changed.
func (g *Guard) SecretFiles() (*SecretFiles, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.catchUp(); err != nil {
		return nil, err
	}
	if g.secrets == nil {
		g.secrets = &SecretFiles{g.listSecretFiles()}
	}
	return g.secrets, nil
}

func (g *Guard) listSecretFiles() (files []SecretFile) {
	roots, _ := g.rootsFor(nil, nil)
	for _, r := range roots {
		g.addTrees(r.treeKey)
		for _, e := range g.trees[r.treeKey].entries {
			if e.IsRegular() && (e.kind == secret || e.gitConfig) && g.isPersons(e) && (e.kind == secret || g.hasCredentials(e)) {
				files = append(files, g.secretFile(e))
			}
		}
	}
	rank := func(f SecretFile) int {
		depth := strings.Count(f.Path, "/")
		switch {
		case f.Dotenv:
			return depth - maxFolderPath
		case f.gitConfig:
			return -1
		}
		return depth
	}
	slices.SortFunc(files, func(a, b SecretFile) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.Path, b.Path)) })
	return files[:min(len(files), MaxSecretFiles)]
}

// isPersons is false of the secret files that a command may make: those that are
// about to be held, and those that never are. By them it could choose what is masked.
func (g *Guard) isPersons(e *entry) bool {
	if link := e.tree.entries[e.origin]; e.derived && link != nil && g.mayBePlanted(link) {
		return false
	}
	return !e.unjudged && !e.condemned && !g.mayBePlanted(e)
}

// mayBePlanted does not ask git about a dependency folder, since a command can edit .gitignore.
func (g *Guard) mayBePlanted(e *entry) bool {
	in, _ := e.tree.nearest(e.path)
	return in != nil && in.dependency != nil || e.kind == secret && (isEditorLeftover(e) || e.byContent && g.state.isPlanted(e))
}

func (g *Guard) hasCredentials(e *entry) bool {
	source, err := g.cleanedCopy(e)
	return source != "" || err != nil
}

func (g *Guard) secretFile(e *entry) SecretFile {
	return SecretFile{Path: g.relative(e.path), Dotenv: g.isDotenv(e), at: location{e.tree, e.path}, info: e.Info, gitConfig: e.gitConfig && e.kind != secret}
}

// isDotenv goes by the file's name, or that of the link to it. Nothing in a secret folder counts.
func (g *Guard) isDotenv(e *entry) bool {
	if above := e.tree.entries[filepath.Dir(e.path)]; e.kind != secret || e.alias || e.tree.treeKey != g.projectKey() || above != nil && above.kind >= secret {
		return false
	}
	return pathkind.IsDotenv(filepath.Base(e.path)) || e.derived && pathkind.IsDotenv(filepath.Base(e.origin))
}

// noteEdit is for a secret file that may have new content.
func (g *Guard) noteEdit(e *entry) {
	g.secrets = nil
	if e.standIn != nil {
		e.standIn = nil
		g.version++
	}
}

// followSecrets finds the changes of which no event tells: to the marks, and to
// a file that is not watched or has a name elsewhere.
func (g *Guard) followSecrets() {
	g.followMarks()
	if g.secrets == nil {
		return
	}
	for _, f := range g.secrets.List {
		if f.info.Links == 1 && !f.at.tree.polled {
			continue
		}
		if now, _ := nofollow.Stat(f.at.path); now != f.info {
			g.secrets = nil
			g.rescanEverywhere(f.at.path)
		}
	}
}
