package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freshHome(t *testing.T) string {
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Setenv("HOME", home)
	for _, name := range []string{"KOLONI_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, "")
	}
	return home
}

func TestXDGFolders(t *testing.T) {
	home := freshHome(t)
	t.Setenv("XDG_CACHE_HOME", home+"/fast")
	t.Setenv("XDG_STATE_HOME", "relative/is/ignored")
	dirs, err := FindDirs()
	must(t, err)
	if want := []string{home + "/.config/koloni", home + "/.local/state/koloni", home + "/fast/koloni"}; !slices.Equal(dirs.All(), want) {
		t.Errorf("got %q, want %q", dirs.All(), want)
	}
	for _, dir := range dirs.All() {
		if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("%s: %v, %v", dir, info, err)
		}
	}
}

func TestKoloniHomeIsResolvedAndBlockedWhole(t *testing.T) {
	home := freshHome(t)
	must(t, os.Mkdir(home+"/real", 0o700))
	must(t, os.Mkdir(home+"/big-disk", 0o700))
	must(t, os.Symlink("real", home+"/link"))
	must(t, os.Symlink("../big-disk", home+"/real/cache"))
	t.Chdir(home)
	t.Setenv("KOLONI_HOME", "link")
	dirs, err := FindDirs()
	must(t, err)
	if want := []string{home + "/real", home + "/big-disk"}; !slices.Equal(dirs.All(), want) || dirs.State != home+"/real/state" {
		t.Errorf("got %+v, which blocks %q", dirs, dirs.All())
	}
	if a, b := dirs.Project("/a/app"), dirs.Project("/b/app"); a == b || filepath.Dir(a) != dirs.State+"/projects" {
		t.Errorf("the projects' folders are %s and %s", a, b)
	}
}

func TestUnusableHomeNamesTheWayOut(t *testing.T) {
	file := freshHome(t) + "/file"
	must(t, os.WriteFile(file, nil, 0o600))
	for _, home := range []string{"", file} {
		t.Setenv("HOME", home)
		if _, err := FindDirs(); err == nil || !strings.Contains(err.Error(), "KOLONI_HOME") {
			t.Errorf("HOME=%q gave %v", home, err)
		}
	}
}
