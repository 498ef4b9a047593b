package oci

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/internal/testenv"
)

// layersOf splits tarOf's members at spaces, and layers at " + ".
func layersOf(text string) (layers [][]byte) {
	for layer := range strings.SplitSeq(text, " + ") {
		var members []any
		for member := range strings.FieldsSeq(layer) {
			members = append(members, member)
		}
		layers = append(layers, tarOf(members...))
	}
	return layers
}

var merges = []struct{ name, layers, want string }{
	{"implied folders", "./a/b/c=1 /abs=2 x/../y=3", "a/ a/b/ a/b/c=1 abs=2 y=3"},
	{"the last wins", "a=1 a=2 b=1 + b=3", "a=2 b=3"},
	{"a folder keeps its files", "d/a=1 + d/ d/b=2", "d/ d/a=1 d/b=2"},
	{"whiteouts", "a=1 d/e/f=2 k=3 + .wh.a .wh.d .wh.none no/.wh.x", "k=3"},
	{"a whiteout spares its own layer", "a=1 d/old=1 + a=2 d/new=2 .wh.a .wh.d", "a=2 d/ d/new=2"},
	{"an opaque folder", "d/a=1 d/s/b=1 k=1 + d/s/c=2 d/.wh..wh..opq", "d/ d/s/ d/s/c=2 k=1"},
	{"an opaque root", "a=1 + .wh..wh..opq b=2", "b=2"},
	{"an opaque folder in a link's place", "real/a=1 l->real + l/ l/.wh..wh..opq l/b=2", "l/ l/b=2 real/ real/a=1"},
	{"AUFS's own files", ".wh..wh.aufs .wh..wh.plnk/ .wh..wh.plnk/1=x a=1", "a=1"},
	{"a file for a folder", "d/a=1 + d=2", "d=2"},
	{"a folder for a file", "d=1 e=1 + d/ d/a=2 e/b=3", "d/ d/a=2 e/ e/b=3"},
	{"a file for a link", "t=1 l->t + l=2", "l=2 t=1"},
	{"through a link below", "usr/lib/ lib->usr/lib + lib/x=1", "lib->usr/lib usr/ usr/lib/ usr/lib/x=1"},
	{"a link that climbs", "d/up->../../../.. d/up/x=1", "d/ d/up->../../../.. x=1"},
	{"hard links", "a=1 b=>a + c=>/a a=2", "a=2 b=1 c=1"},
	{"a hard link to a link", "l->/etc/passwd h=>l", "h->/etc/passwd l->/etc/passwd"},
	{"pipes", "p=1 + p| q=>p", ""},
	{"names that are not UTF-8", "\xff\xfe=1", "\xff\xfe=1"},
	{"an empty layer", "a=1 + ", "a=1"},
	{"the same layer twice", "a=1 + a=2 + a=1", "a=1"},
}

func TestLayersMerge(t *testing.T) {
	t.Parallel()
	s := Open(t.TempDir())
	for _, c := range merges {
		t.Run(c.name, func(t *testing.T) { wantRoot(t, must(addLayers(t, s, "x:1", layersOf(c.layers)...)), c.want) })
	}
}

func TestNothingOutsideIsTouched(t *testing.T) {
	t.Parallel()
	outside := files{"keep": []byte("mine")}.folder(t)
	up := strings.Repeat("../", 20) + outside[1:]
	for layers, refusal := range map[string]string{
		"l->OUT l/keep=theirs l/new=1":       "",
		"l->UP + l/keep=theirs l/d/":         "",
		"l->OUT + l/.wh.keep l/.wh..wh..opq": "",
		"l->OUT/keep + l=theirs":             "",
		"l->OUT h=>l h/keep=theirs":          "",
		"OUT/keep=theirs":                    "",
		"UP/keep=theirs":                     "leads out",
		"a/../UP/.wh.keep":                   "leads out",
		"h=>UP/keep":                         "leads out",
		"h=>OUT/keep":                        "hard link to no file",
		"l->OUT + h=>l/keep":                 "hard link to no file",
		"d/ h=>d":                            "hard link to no file",
		"a->b b->a a/x=1":                    "loop of links",
		".->OUT":                             "replace the root",
		".wh...":                             "names no file",
		"l->":                                "empty or too long",
		"l->" + strings.Repeat("x", maxPathBytes+1): "empty or too long",
	} {
		s := Open(t.TempDir())
		_, err := addLayers(t, s, "x:1", layersOf(strings.NewReplacer("OUT", outside, "UP", up).Replace(layers))...)
		if refusal == "" {
			check(t, err)
		} else if wantError(t, err, fault.Invalid, refusal); len(must(s.slots(imagesDir))) > 0 {
			t.Errorf("%s left an image", layers)
		}
		if links := must(os.Stat(outside + "/keep")).Sys().(*syscall.Stat_t).Nlink; listing(outside) != "keep=mine" || links != 1 {
			t.Fatalf("after %s, outside is %q, with %d links", layers, listing(outside), links)
		}
	}
}

func TestModesAndTimes(t *testing.T) {
	t.Parallel()
	exact := then.Add(123456789)
	image := must(addLayers(t, Open(t.TempDir()), "x:1", tarOf(
		tar.Header{Name: "./", Typeflag: tar.TypeDir},
		tar.Header{Name: "closed/", Typeflag: tar.TypeDir, ModTime: then},
		tar.Header{Name: "closed/shadow", ModTime: exact, Format: tar.FormatPAX},
		tar.Header{Name: "su", Mode: 0o6755, ModTime: then},
		tar.Header{Name: "theirs", Mode: 0o011, ModTime: time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)},
		tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o3777, ModTime: then},
		tar.Header{Name: "disk", Typeflag: tar.TypeBlock, Mode: 0o666},
		tar.Header{Name: "null", Typeflag: tar.TypeChar, Mode: 0o666, Devmajor: 1, Devminor: 3},
		"link->su",
	), tarOf("closed/later=1")))
	wantRoot(t, image, "closed/ closed/later=1 closed/shadow= link->su su= theirs= tmp/")
	for name, want := range map[string]struct {
		mode fs.FileMode
		time time.Time
	}{
		".": {fs.ModeDir | 0o755, time.Unix(0, 0)}, "closed": {fs.ModeDir | 0o700, then}, "closed/shadow": {0o400, exact}, "su": {0o755, then},
		"theirs": {0o511, time.Unix(0, 0)}, "tmp": {fs.ModeDir | fs.ModeSticky | 0o777, then}, "link": {fs.ModeSymlink | 0o777, then},
	} {
		if got := must(os.Lstat(filepath.Join(image.Rootfs, name))); got.Mode() != want.mode || !got.ModTime().Equal(want.time) {
			t.Errorf("%s is %v of %v, and not %v", name, got.Mode(), got.ModTime(), want)
		}
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	many := func(format string, n int) (text string) {
		for i := range n {
			text += fmt.Sprintf(format, i) + " "
		}
		return text
	}
	half, deep := strings.Repeat("x", 60<<10), strings.Repeat("d/", MaxDepth/2+1)
	for name, c := range map[string]struct {
		layers [][]byte
		want   string
	}{
		"two layers":        {layersOf("a=" + half + " + b=" + half), "more than 100KiB"},
		"padding":           {[][]byte{append(tarOf("a=1"), make([]byte, 200<<10)...)}, "more than 100KiB"},
		"entries":           {layersOf(many(".wh.%d", 151)), "more than 150 files"},
		"implied folders":   {layersOf(many("%d/a/b/c/d/e", 30)), "more than 150 files"},
		"paths":             {layersOf(many("l%d->"+strings.Repeat("t", 4000), 6)), "of paths"},
		"walks along links": {layersOf("l->" + strings.Repeat("./", 2000) + " " + many("l/%d", 6)), "of paths"},
		"depth":             {layersOf(deep + deep + ".wh.f"), "128 folders"},
		"depth by links":    {layersOf("l->" + deep + " l/" + deep + "f"), "128 folders"},
		"a name":            {layersOf(strings.Repeat("n", 256)), "255 bytes"},
		"layers":            {slices.Repeat([][]byte{nil}, MaxLayers+1), "256 layers"},
	} {
		t.Run(name, func(t *testing.T) {
			s := Open(t.TempDir())
			s.limits = limits{bytes: 100 << 10, entries: 150, text: 20_000}
			_, err := addLayers(t, s, "x:1", c.layers...)
			wantError(t, err, fault.TooLarge, c.want)
		})
	}
	t.Run("layers that are here already", func(t *testing.T) {
		s := Open(t.TempDir())
		s.limits.bytes = 100 << 10
		must(addLayers(t, s, "a:1", layersOf("a="+half)...))
		_, err := addLayers(t, s, "b:1", layersOf("a="+half+" + b="+half)...)
		wantError(t, err, fault.TooLarge, "more than 100KiB")
	})
}

func TestSparseFiles(t *testing.T) {
	t.Parallel()
	program := testenv.Program(t, "tar", "tar")
	sparse := func(size int64, format string) string {
		dir := files{"holes": []byte("start")}.folder(t)
		check(t, os.Truncate(dir+"/holes", size))
		return fileOf(t, must(exec.Command(program, "-cS", "--format", format, "-C", dir, "holes").Output()))
	}
	for _, format := range []string{"gnu", "pax"} {
		s := Open(t.TempDir())
		_, err := s.Import(t.Context(), sparse(MaxBytes+1, format), "bomb")
		wantError(t, err, fault.TooLarge, "more than 32GiB")
		wantSlots(t, s, 0, 0)

		const size = 4 << 20
		holes := must(s.Import(t.Context(), sparse(size, format), "x")).Rootfs + "/holes"
		taken := must(os.Stat(holes)).Sys().(*syscall.Stat_t).Blocks * 512
		if !bytes.Equal(must(os.ReadFile(holes)), append([]byte("start"), make([]byte, size-5)...)) || taken > size/2 {
			t.Errorf("%s: the file is wrong, or takes %d bytes", format, taken)
		}
	}
}

// A model is a root as a flat map: "/" for a folder, "=content", "->target", or "|" for what is skipped.
type model map[string]string

func (m model) remove(name string, itself bool) {
	maps.DeleteFunc(m, func(key, _ string) bool { return itself && key == name || strings.HasPrefix(key, name+"/") })
}

// resolve makes the folders on the way from at, and returns "" for a loop.
func (m model) resolve(at string, parts []string, links int) string {
	if len(parts) == 0 {
		return at
	}
	next := path.Join(at, parts[0])
	if target, isLink := strings.CutPrefix(m[next], "->"); isLink {
		if links == maxLinks {
			return ""
		} else if path.IsAbs(target) {
			at = "/"
		}
		return m.resolve(at, append(strings.Split(target, "/"), parts[1:]...), links+1)
	} else if next != "/" {
		m[next] = "/"
	}
	return m.resolve(next, parts[1:], links)
}

func (m model) place(name string) string {
	if dir := m.resolve("/", strings.Split(path.Dir(name), "/"), 0); dir != "" {
		return path.Join(dir, path.Base(name))
	}
	return ""
}

type member struct{ Path, What string }

func (m model) apply(layer []member) bool {
	for _, e := range layer {
		if e.What == "whiteout" || e.What == "opaque" {
			m.remove("/"+e.Path, e.What == "whiteout")
		}
	}
	for _, e := range layer {
		if e.What == "whiteout" || e.What == "opaque" {
			continue
		}
		if target, isHard := strings.CutPrefix(e.What, "=>"); isHard {
			if e.What = m[m.place(target)]; e.What == "" || e.What == "/" {
				return false
			}
		}
		name := m.place(e.Path)
		if name == "" {
			return false
		} else if e.What != "/" {
			m.remove(name, true)
		}
		m[name] = e.What
	}
	return true
}

func TestMergingAgreesWithAModel(t *testing.T) {
	t.Parallel()
	pathOf := func(parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 3), func(parts []string) string { return strings.Join(parts, "/") })
	}
	members := rapid.Custom(func(t *rapid.T) member {
		e := member{pathOf("a", "b").Draw(t, "path"), rapid.SampledFrom([]string{"=", "=", "=", "/", "->", "->", "->/", "=>", "|", "whiteout", "opaque"}).Draw(t, "kind")}
		switch e.What {
		case "=":
			e.What += fmt.Sprint(rapid.IntRange(0, 99).Draw(t, "content"))
		case "->", "->/":
			e.What += pathOf("a", "b", "c", "..").Draw(t, "target")
		case "=>":
			e.What += pathOf("a", "b").Draw(t, "target")
		}
		return e
	})
	images := rapid.SliceOfN(rapid.SliceOfN(members, 1, 6), 1, 3)
	dir, merged := t.TempDir(), 0
	for seed := range 300 {
		image, m, ok := images.Example(seed), model{}, true
		var layers [][]byte
		for _, layer := range image {
			var texts []any
			for _, e := range layer {
				switch e.What {
				case "whiteout":
					texts = append(texts, path.Join(path.Dir(e.Path), whiteoutPrefix+path.Base(e.Path)))
				case "opaque":
					texts = append(texts, e.Path+"/"+opaqueName)
				default:
					texts = append(texts, e.Path+e.What)
				}
			}
			layers, ok = append(layers, tarOf(texts...)), ok && m.apply(layer)
		}
		var want []string
		for _, name := range slices.Sorted(maps.Keys(m)) {
			if m[name] != "|" {
				want = append(want, name[1:]+m[name])
			}
		}
		root, err := merge(t, filepath.Join(dir, fmt.Sprint(seed)), layers...)
		if (err == nil) != ok || ok && listing(root) != strings.Join(want, " ") {
			t.Fatalf("seed %d, %v: got %v, want %v: %v", seed, image, err, ok, want)
		} else if ok {
			merged++
		}
	}
	if merged < 100 {
		t.Errorf("only %d images could be merged", merged)
	}
}

// merge unpacks and joins layers in a new folder, without a store.
func merge(t *testing.T, dir string, layers ...[]byte) (root string, err error) {
	check(t, os.Mkdir(dir, 0o700))
	b := &budget{limits: limits{bytes: 1 << 20, entries: 1000, text: 1 << 20}}
	merged, folders := newTree(b), []string{}
	for i, layer := range layers {
		folders = append(folders, filepath.Join(dir, fmt.Sprint(i)))
		entries, _, err := unpack(t.Context(), bytes.NewReader(layer), folders[i], b)
		if err != nil {
			return "", err
		} else if err := merged.apply(i, entries); err != nil {
			return "", err
		}
	}
	_, err = writeRoot(t.Context(), merged, folders, dir+"/root")
	return dir + "/root", err
}

// Any two layers are refused with a reason, or give a root of plain, usable files and nothing beside it.
func FuzzLayers(f *testing.F) {
	for _, c := range merges {
		layers := append(layersOf(c.layers), nil)
		f.Add(layers[0], layers[1])
	}
	f.Add(gzipped(tarOf("l->../..")), zstded(tarOf("l/x=1")))
	f.Fuzz(func(t *testing.T, lower, upper []byte) {
		top := t.TempDir()
		root, err := merge(t, top+"/in", lower, upper)
		if beside, inside := must(os.ReadDir(top)), must(os.ReadDir(top+"/in")); len(beside) != 1 || len(inside) > 3 {
			t.Fatalf("it wrote outside: %v, %v", beside, inside)
		}
		if err != nil {
			if fault.ClassOf(err) == "" {
				t.Fatalf("no reason: %v", err)
			}
			return
		}
		check(t, filepath.Walk(root, func(name string, info fs.FileInfo, err error) error {
			if errors.Is(err, syscall.ENAMETOOLONG) {
				return nil
			} else if err == nil && (info.Mode()&^(fs.ModeDir|fs.ModeSymlink|fs.ModeSticky|fs.ModePerm) != 0 || info.Mode()&0o400 == 0) {
				t.Errorf("%q is %v", name, info.Mode())
			}
			return err
		}))
	})
}
