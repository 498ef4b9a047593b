package harm

import (
	"path"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

func fileTool(c tool.Command) Harm {
	_, files := argv.Syntax{Short: "tS"}.Split(c.Args())
	switch c.Name {
	case "cp", "mv":
		if len(files) < 2 {
			return none
		}
		from, to := files[0], files[len(files)-1]
		return gravest(when(isDisk(to), wipes), when(
			c.Name == "mv" && to.Text == "/dev/null" || tool.In("/dev/null /dev/zero /dev/urandom /dev/random", from.Text) && !isSink(to), empties))
	case "dd", "dcfldd":
		h := none
		for _, operand := range files {
			if target, ok := strings.CutPrefix(operand.Text, "of="); ok && !isSink(argv.Word{Text: target}) {
				h = gravest(gravest(h, empties), when(isDisk(argv.Word{Text: target}), wipes))
			}
		}
		return h
	}
	return when(slices.ContainsFunc(files, isDisk), wipes)
}

// isSink reports whether writing to a file loses nothing.
func isSink(file argv.Word) bool {
	return tool.In("/dev/null /dev/zero /dev/stdout /dev/stderr /dev/tty /dev/fd/1 /dev/fd/2", file.Text)
}

func isDisk(file argv.Word) bool {
	name, ok := strings.CutPrefix(path.Clean(file.Text), "/dev/")
	return ok && slices.ContainsFunc([]string{
		"sd", "hd", "vd", "xvd", "nvme", "mmcblk", "md", "dm-", "loop", "nbd", "mtd", "disk", "rdisk", "mapper/", "block/", "root", "mem", "kmem", argv.Hole,
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

var rsyncSyntax = argv.Syntax{
	Short: "efBMT@",
	Long: []string{
		"--rsh", "--rsync-path", "--filter", "--exclude", "--include", "--exclude-from", "--include-from", "--files-from", "--chown", "--chmod",
		"--usermap", "--groupmap", "--backup-dir", "--suffix", "--link-dest", "--compare-dest", "--copy-dest", "--partial-dir", "--temp-dir", "--log-file",
		"--out-format", "--password-file", "--port", "--timeout", "--bwlimit", "--max-size", "--min-size", "--max-delete", "--info",
		"--debug", "--contimeout", "--block-size", "--modify-window", "--checksum-choice", "--compress-choice", "--compress-level", "--skip-compress",
		"--copy-as", "--address", "--sockopts", "--remote-option", "--log-file-format", "--stop-after", "--stop-at", "--write-batch", "--read-batch", "--protocol", "--iconv",
	},
}

func rsync(c tool.Command) Harm {
	options, places := rsyncSyntax.Split(c.Args())
	if givenLast(options, "-n", "--dry-run") {
		return none
	}
	moves := options.Has("--remove-source-files", "--remove-sent-files")
	prunes := slices.ContainsFunc(options, func(o argv.Option) bool { return o.Name == "--del" || strings.HasPrefix(o.Name, "--dele") })
	// An option that rsyncSyntax lacks may leave its value last, so any but the first may be the target.
	toRemote := len(places) > 1 && slices.ContainsFunc(places[1:], isRemote)
	switch {
	case toRemote && prunes, moves && slices.ContainsFunc(places, isRemote):
		return Harm{Destroys, "it deletes files on another machine"}
	case toRemote, len(places) > 1 && mayBeRemote(places[len(places)-1]):
		return sends
	}
	return when(moves || prunes, deletes)
}

// isRemote reports whether a place is host:path, or an address such as s3://bucket.
func isRemote(place argv.Word) bool {
	host, _, found := strings.Cut(place.Text, ":")
	return found && host != "" && !strings.Contains(host, "/")
}

// mayBeRemote reports whether a Hole stands where a host would.
func mayBeRemote(place argv.Word) bool {
	first, _, _ := strings.Cut(place.Text, "/")
	return strings.Contains(first, argv.Hole)
}

func robocopy(c tool.Command) Harm {
	h := none
	for i, word := range c.Args() {
		switch text := strings.ToLower(word.Text); {
		case tool.In("/mir /purge /mov /move /create -mir -purge -mov -move", strings.Replace(text, "//", "/", 1)):
			h = gravest(h, deletes)
		case i == 1 && (strings.HasPrefix(text, `\\`) || strings.HasPrefix(text, "//")):
			h = sends
		}
	}
	return when(!c.HasExactly("/L") && !c.HasExactly("/l"), h)
}
