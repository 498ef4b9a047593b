package sandbox

import (
	"errors"
	"os"
	"testing"
)

func TestAServerReadsNothingThatAgentsCanChange(t *testing.T) {
	root := t.TempDir()
	project := root + "/code/project"
	if err := errors.Join(os.MkdirAll(project, 0o700), os.Symlink(root+"/apart", project+"/out"), os.Symlink(project+"/out", root+"/through")); err != nil {
		t.Fatal(err)
	}
	for path, changeable := range map[string]bool{
		"/apart": false, "/code": false, "/code/project2": false,
		"/code/project/x": true, "/through": true, "/tools/open/x": true, "/tools": true,
	} {
		if place := changeableIn(root+path, project, []string{root + "/tools/open", project + "/.github"}); place != "" != changeable {
			t.Errorf("%s: got %q", path, place)
		}
	}
}
