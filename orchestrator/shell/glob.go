package shell

import (
	"os"
	"path"
	"strings"
	"syscall"
)

// maxGlobNames bounds the names that one Glob reads.
const maxGlobNames = 5000

// Glob returns the files below dir that bash would find for a clean, relative
// pattern. It does not leave dir, and stops early in a large tree.
func Glob(dir, pattern string) []string {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	found, budget := []string{"."}, maxGlobNames
	for part := range strings.SplitSeq(strings.ReplaceAll(pattern, "[!", "[^"), "/") {
		var next []string
		for _, folder := range found {
			if !strings.ContainsAny(part, "*?[") {
				if _, err := root.Lstat(path.Join(folder, part)); err == nil {
					next = append(next, path.Join(folder, part))
				}
				continue
			}
			for _, name := range namesIn(root, folder, &budget) {
				if matches, _ := path.Match(part, name); matches && (name[0] != '.' || part[0] == '.') {
					next = append(next, path.Join(folder, name))
				}
			}
		}
		found = next
	}
	return found
}

func namesIn(root *os.Root, folder string, budget *int) []string {
	if *budget--; *budget <= 0 {
		return nil
	}
	file, err := root.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(*budget) // those before an error will do
	*budget -= len(names)
	return names
}
