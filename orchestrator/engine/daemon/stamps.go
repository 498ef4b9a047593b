package daemon

import (
	"path/filepath"

	"github.com/koloni-dev/koloni/internal/nofollow"
)

// stamps stand in for a witness on macOS. They hold the ctime of each folder on the way from a
// mount to a mount point in it, which moves with any change to a name there, however brief.
// The mounts' sources need none, since there no command can write a folder above one.
type stamps map[string]nofollow.Info

func takeStamps(sights []sight) stamps {
	taken := stamps{}
	for _, seen := range sights {
		for dir := seen.path; seen.holder != "" && len(dir) > len(seen.holder); {
			dir = filepath.Dir(dir)
			taken[dir], _ = nofollow.Stat(dir) // a look at the path tells if it is missing
		}
	}
	return taken
}

// changed returns a folder in which a name has come or gone, or "".
func (s stamps) changed() string {
	for dir, before := range s {
		if now, _ := nofollow.Stat(dir); now != before {
			return dir
		}
	}
	return ""
}
