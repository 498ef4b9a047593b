package build

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/nofollow"
	"github.com/koloni-dev/koloni/mounts"
	"github.com/koloni-dev/koloni/mounts/pathkind"
)

// The limits of a context.
const (
	MaxContextBytes = 2 << 30
	MaxContextFiles = 500_000
	MaxContextDepth = 128
	// MaxPatterns is for a .dockerignore, since each name is tried against each pattern.
	MaxPatterns = 1000
)

// sentDockerfile is the trusted bytes' name in the context. The daemon keeps it from COPY, as sentIgnoreFile tells it to.
const sentDockerfile, sentIgnoreFile = ".koloni.Dockerfile", ".dockerignore"

// A packer writes a context as a tar. It opens one name at a time, and follows no link.
type packer struct {
	*tar.Writer
	// trial leaves the content of files unread.
	trial        bool
	ignored      *patternmatcher.PatternMatcher
	bytes, files int64
	listing      []byte
	// withheld are the secret files, blocked places and links that were passed over.
	withheld []string
}

// tryContext meets the limits before anything is sent, and returns what will be withheld.
func (r *Recipe) tryContext() (withheld []string, err error) {
	p := &packer{Writer: tar.NewWriter(io.Discard), trial: true}
	err = r.packFiles(p)
	return p.withheld, err
}

// pack writes the Dockerfile last, so that nothing is built from a context that was cut short.
func (r *Recipe) pack(out io.Writer, withFiles bool) (err error) {
	p := &packer{Writer: tar.NewWriter(out)}
	if withFiles {
		err = r.packFiles(p)
	}
	for _, own := range []Source{{sentIgnoreFile, sentIgnoreFile + "\n" + sentDockerfile + "\n"}, {sentDockerfile, r.dockerfile.Content}} {
		if err == nil {
			err = p.WriteHeader(&tar.Header{Name: own.Path, Mode: 0o600, Size: int64(len(own.Content))})
		}
		if err == nil {
			_, err = io.WriteString(p, own.Content)
		}
	}
	if err != nil {
		return err
	}
	return p.Close()
}

func (r *Recipe) packFiles(p *packer) error {
	place, spot, err := r.project.survey(r.Context)
	if err != nil {
		return err
	}
	top, err := nofollow.Open(unix.AT_FDCWD, place.Path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return fault.Invalid.Errorf("cannot open the context %q (%w); name a folder", r.Context, err)
	}
	defer unix.Close(top)
	if p.ignored, err = r.ignoreRules(place.Path); err != nil {
		return err
	}
	p.listing = make([]byte, 32<<10)
	return p.folder(top, "", spot, patternmatcher.MatchInfo{})
}

// ignoreRules reads the first that exists of the Dockerfile's own ignore file, Docker's and Podman's.
func (r *Recipe) ignoreRules(context string) (*patternmatcher.PatternMatcher, error) {
	for _, file := range []string{path.Join(r.project.Dir, r.dockerfile.Path+".dockerignore"), context + "/.dockerignore", context + "/.containerignore"} {
		source, err := r.project.read(file)
		if errors.Is(err, fault.NotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		patterns, err := ignorefile.ReadAll(strings.NewReader(source.Content))
		if len(patterns) > MaxPatterns {
			return nil, fault.TooLarge.Errorf("%q has more than %d patterns, which is koloni's limit; use wider ones", source.Path, MaxPatterns)
		}
		rules, invalid := patternmatcher.New(patterns)
		if err = errors.Join(err, invalid); err != nil {
			return nil, fault.Invalid.Errorf("cannot use %q (%w); mend its patterns", source.Path, err)
		}
		return rules, nil
	}
	return patternmatcher.New(nil)
}

// folder packs what is in the open folder dir. prefix is empty, or ends in a slash.
func (p *packer) folder(dir int, prefix string, in mounts.Spot, matched patternmatcher.MatchInfo) error {
	if strings.Count(prefix, "/") > MaxContextDepth {
		return tooLarge("has folders more than %d deep", MaxContextDepth)
	}
	listing, err := nofollow.ReadListing(dir, &p.listing)
	if err != nil {
		return unreadable(prefix, err)
	}
	byText := func(a, b nofollow.Name) int { return strings.Compare(a.Text, b.Text) }
	for _, name := range slices.SortedFunc(nofollow.Names(slices.Clone(listing)), byText) {
		rel := prefix + name.Text
		// Secrets lie in git's history and settings. The rest would steer the daemon, as would an ignore file named for the Dockerfile.
		if pathkind.Fold(name.Text) == ".git" || strings.HasPrefix(rel, sentDockerfile) || rel == sentIgnoreFile || rel == ".containerignore" {
			continue
		}
		ignored, below, err := p.ignored.MatchesUsingParentResults(rel, matched)
		if err != nil {
			return fault.Invalid.Errorf("cannot use .dockerignore (%w); mend its patterns", err)
		}
		if !ignored || p.mayTakeBack(rel) {
			if err := p.entry(dir, name.Text, rel, in, ignored, below); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayTakeBack reports whether a pattern with ! names something in an ignored folder, by the rule of Docker's own client.
func (p *packer) mayTakeBack(rel string) bool {
	return slices.ContainsFunc(p.ignored.Patterns(), func(pattern *patternmatcher.Pattern) bool {
		return pattern.Exclusion() && strings.HasPrefix(pattern.String(), rel+"/")
	})
}

// entry holds the file while it is judged, so that the one that is read is that one.
func (p *packer) entry(dir int, name, rel string, in mounts.Spot, ignored bool, matched patternmatcher.MatchInfo) error {
	handle, err := nofollow.Open(dir, name, nofollow.Handle)
	if err != nil {
		return unreadable(rel, err)
	}
	defer unix.Close(handle)
	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil {
		return unreadable(rel, err)
	}
	kind := nofollow.ModeOf(&stat) & unix.S_IFMT
	if kind != unix.S_IFDIR && (ignored || kind != unix.S_IFREG && kind != unix.S_IFLNK) {
		return nil
	}
	spot := in.Below(dir, nofollow.Name{Text: name, Inode: stat.Ino, Type: kind})
	if isWithheld(spot.Kind, spot.StandIn) {
		p.withheld = append(p.withheld, rel)
		return nil
	}
	if now, err := nofollow.StatAt(dir, name); err != nil || now.ID.Inode != stat.Ino {
		return unreadable(rel, errors.New("it was replaced meanwhile"))
	}
	if p.files++; p.files > MaxContextFiles {
		return tooLarge("has more than %d files", MaxContextFiles)
	}
	header := &tar.Header{Name: rel, Mode: int64(stat.Mode & 0o777), ModTime: time.Unix(stat.Mtim.Unix())}
	if kind == unix.S_IFLNK {
		var target [unix.PathMax]byte
		n, err := nofollow.ReadLink(handle, target[:])
		if err != nil {
			return unreadable(rel, err)
		}
		// Podman refuses a whole context for one that climbs out.
		if header.Typeflag, header.Linkname = tar.TypeSymlink, string(target[:n]); !filepath.IsLocal(path.Join(path.Dir(rel), header.Linkname)) {
			p.withheld = append(p.withheld, rel)
			return nil
		}
		return p.WriteHeader(header)
	}
	fd, err := nofollow.Reopen(handle, unix.O_RDONLY)
	if err != nil {
		return unreadable(rel, err)
	}
	file := os.NewFile(uintptr(fd), rel)
	defer file.Close()
	if kind == unix.S_IFREG {
		header.Size = stat.Size
		return p.file(header, file)
	}
	if header.Typeflag, header.Name = tar.TypeDir, rel+"/"; !ignored {
		if err := p.WriteHeader(header); err != nil {
			return err
		}
	}
	return p.folder(fd, header.Name, spot, matched)
}

func (p *packer) file(header *tar.Header, content io.Reader) error {
	if header.Size > MaxContextBytes-p.bytes {
		return tooLarge("passes %d GiB at %q", MaxContextBytes>>30, header.Name)
	}
	if p.bytes += header.Size; p.trial {
		return nil
	}
	if err := p.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.CopyN(p, content, header.Size)
	if errors.Is(err, io.EOF) {
		return unreadable(header.Name, errors.New("it shrank meanwhile"))
	}
	return err
}

func tooLarge(format string, args ...any) error {
	return fault.TooLarge.Errorf("the context "+format+", which is koloni's limit; leave more out with .dockerignore", args...)
}

func unreadable(rel string, cause error) error {
	return fault.Invalid.Errorf("cannot read %q in the context (%w); try again, or leave it out with .dockerignore", rel, cause)
}
