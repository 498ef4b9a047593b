package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/docker/docker/api/types/image"
)

// rootName is the image of a request's root, which is named after its content. With
// a registry in the name, no daemon would look for it in another.
func rootName(dir string) string {
	return fmt.Sprintf("localhost/koloni-root:%d-%s", os.Getuid(), filepath.Base(dir))
}

// importRoot makes that image. Its files belong to uid and gid.
func (r *Runtime) importRoot(ctx context.Context, s *server, name string, root fs.FS, owner string, uid, gid int) error {
	_, err, _ := r.importing.Do(name, func() (any, error) {
		if _, err := s.ImageInspect(ctx, name); err == nil {
			return nil, nil // another call has just made it
		}
		archive, err := pack(root, uid, gid)
		if err != nil {
			return nil, err
		}
		progress, err := s.ImageImport(ctx, image.ImportSource{Source: archive, SourceName: "-"}, name,
			image.ImportOptions{Changes: []string{fmt.Sprintf("LABEL %s=%s", ownerLabel, owner)}})
		if err != nil {
			return nil, err
		}
		defer progress.Close()
		said, _ := io.ReadAll(progress) // the image tells
		if _, err := s.ImageInspect(ctx, name); err != nil {
			return nil, fmt.Errorf("%w: %s", err, bytes.TrimSpace(said))
		}
		return nil, nil
	})
	return err
}

// pack takes a root's files for empty. A nil root is empty itself.
func pack(root fs.FS, uid, gid int) (*bytes.Buffer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	add := func(name string, kind byte, target string) error {
		return w.WriteHeader(&tar.Header{Name: name, Typeflag: kind, Linkname: target, Mode: 0o755, Uid: uid, Gid: gid})
	}
	err := add("./", tar.TypeDir, "")
	if root != nil && err == nil {
		err = fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || name == ".":
				return err
			case entry.IsDir():
				return add(name+"/", tar.TypeDir, "")
			case entry.Type().IsRegular():
				return add(name, tar.TypeReg, "")
			}
			target, err := fs.ReadLink(root, name)
			if err != nil {
				return err
			}
			return add(name, tar.TypeSymlink, target)
		})
	}
	if err != nil {
		return nil, err
	}
	return &archive, w.Close()
}
