package pathkind

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// systemPlaces are the host's kernel interfaces and private files.
var systemPlaces = []string{
	"/proc", "/sys", "/dev", "/run", "/var/run", "/boot",
	"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd",
	"/etc/sudoers", "/etc/sudoers.d", "/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private",
	"/etc/krb5.keytab", "/etc/letsencrypt", "/etc/wireguard", "/etc/kubernetes", "/etc/rancher",
	"/etc/NetworkManager/system-connections", "/etc/apt/auth.conf", "/etc/apt/auth.conf.d",
	"/var/lib/docker", "/var/lib/containerd", "/var/lib/kubelet",
}

// homePlaces are the credential stores in a home folder.
var homePlaces = []string{
	// Keys and keyrings.
	".ssh", ".gnupg", ".pki", ".password-store", ".local/share/keyrings", ".local/share/kwalletd",
	".config/sops", ".config/op", ".Xauthority", "Library/Keychains",
	// Clouds and clusters.
	".aws", ".azure", ".kube", ".docker", ".oci", ".config/gcloud", ".config/doctl",
	".config/rclone", ".config/containers/auth.json", ".terraform.d/credentials.tfrc.json",
	".vault-token",
	// Forges, package registries and databases.
	".netrc", ".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli",
	".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
	".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties",
	".cache/huggingface/token", ".pgpass", ".my.cnf",
	// Browser and mail profiles.
	".mozilla", ".thunderbird", ".config/mozilla", ".config/google-chrome", ".config/chromium",
	".config/BraveSoftware", ".config/microsoft-edge", ".config/vivaldi", ".config/opera",
	"snap/firefox", "snap/chromium", ".var/app", "Library/Cookies", "Library/Safari",
	"Library/Application Support/Google/Chrome", "Library/Application Support/Firefox",
	// Agents' logins.
	".claude", ".claude.json", ".codex", ".gemini", ".copilot", ".cursor",
	".config/github-copilot", ".config/opencode", ".local/share/opencode",
	// Shell histories hold whatever was typed, tokens too.
	".bash_history", ".zsh_history", ".local/share/fish/fish_history",
}

// MacPlaces returns the places that only macOS needs blocked.
func MacPlaces(home string) []string {
	places := []string{
		// These give every file a second path.
		"/System/Volumes", "/.vol", "/.file", "/.nofollow", "/.resolve",
		"/Library/Keychains", "/private/var/db", "/private/var/root", "/private/etc/master.passwd",
	}
	for _, path := range systemPlaces {
		places = append(places, "/private"+path) // where /etc and /var lead
	}
	for _, rel := range []string{
		".colima", ".lima", ".orbstack", ".local/share/containers", ".zsh_sessions",
		"Library/Containers", "Library/Group Containers", "Library/Mail", "Library/Messages", "Library/Accounts", "Library/HTTPStorages", "Library/Thunderbird",
	} {
		places = append(places, filepath.Join(home, rel))
	}
	for _, name := range []string{"Chromium", "BraveSoftware", "Microsoft Edge", "Vivaldi", "Arc", "Claude", "sops", "doctl"} {
		places = append(places, filepath.Join(home, "Library/Application Support", name))
	}
	return places
}

type place struct {
	path, folded string
	added        bool // by the settings
}

// Blocked returns the blocked place that a resolved, absolute path is or lies in.
func (m *Matcher) Blocked(absResolved string) (place string, blocked bool) {
	folded := Fold(filepath.Clean(absResolved))
	for _, p := range m.places {
		if Within(folded, p.folded) {
			return p.path, true
		}
	}
	return "", false
}

// BlockedBelow returns the blocked places strictly below dir, whether or not
// they exist.
func (m *Matcher) BlockedBelow(dir string) []string {
	var below []string
	folded := Fold(dir)
	for _, p := range m.places {
		if p.folded != folded && Within(p.folded, folded) {
			below = append(below, p.path)
		}
	}
	return below
}

// HoldsHome reports whether dir is a home folder or lies above one.
func (m *Matcher) HoldsHome(dir string) bool {
	folded := Fold(dir)
	return dir == "/" || slices.ContainsFunc(m.homes, func(home string) bool { return Within(Fold(home), folded) })
}

// Home returns the person's home folder, or "" if there is none.
func (m *Matcher) Home() string {
	if len(m.homes) == 0 {
		return ""
	}
	return m.homes[0]
}

func homeFolders(home string) []string {
	var homes []string
	if home != "" {
		homes = append(homes, filepath.Clean(home))
	}
	if account, err := user.Current(); err == nil && filepath.IsAbs(account.HomeDir) && account.HomeDir != home {
		if resolved, err := filepath.EvalSymlinks(account.HomeDir); err == nil && resolved != home {
			homes = append(homes, resolved)
		}
	}
	return homes
}

func blockedPlaces(homes []string, rules Rules) []place {
	places := make([]place, 0, len(systemPlaces)+len(homes)*len(homePlaces)+len(rules.Own)+len(rules.Blocked))
	added := false
	add := func(path string) { places = append(places, place{path, Fold(path), added}) }
	// A store that is a link, say into a dotfiles repository, is blocked at both
	// ends, and at each link between them, which a command could turn aside.
	links := linkReader{seen: make(map[string]link, len(homes)*len(homePlaces))}
	for i, path := range slices.Concat(rules.Own, rules.Blocked) {
		if added = i >= len(rules.Own); path != "" {
			links.spell("/", filepath.Clean(path), add)
		}
	}
	added = false
	for _, home := range homes {
		for _, rel := range homePlaces {
			links.spell(home, rel, add)
		}
	}
	for _, path := range systemPlaces {
		add(path)
	}
	return places
}

// maxLinks is how many links the kernel follows in one path.
const maxLinks = 40

// A linkReader follows many paths with few system calls.
type linkReader struct {
	seen   map[string]link
	buffer [4096]byte
}

// A link's text is empty if its path is no link.
type link struct {
	text   string
	exists bool
}

func (r *linkReader) read(path string) link {
	l, seen := r.seen[path]
	if !seen {
		n, err := syscall.Readlink(path, r.buffer[:])
		l = link{string(r.buffer[:max(n, 0)]), err == nil || errors.Is(err, syscall.EINVAL)}
		r.seen[path] = l
	}
	return l
}

// spell passes on how rel, below the resolved folder base, is spelled at each
// link on its way, and last where it leads or would lead.
func (r *linkReader) spell(base, rel string, found func(path string)) {
	for links := 0; rel != "" && links < maxLinks; {
		name, rest, _ := strings.Cut(rel, "/")
		path := filepath.Join(base, name)
		l := r.read(path)
		if !l.exists {
			break
		} else if l.text == "" {
			base, rel = path, rest
			continue
		}
		found(filepath.Join(path, rest))
		// A history that is linked to /dev/null must not name that as a store.
		if l.text == os.DevNull {
			return
		} else if filepath.IsAbs(l.text) {
			base = "/"
		}
		rel, links = l.text+"/"+rest, links+1
	}
	found(filepath.Join(base, rel))
}
