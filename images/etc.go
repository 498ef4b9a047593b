package images

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const nobody = 65534

// An account is the person, as a container knows them.
type account struct {
	name, home, shell string
	uid, gid          int
}

// currentAccount reads /etc/passwd itself, since os/user may load the C
// library's name services. Those who are not in it are named after their home.
func currentAccount(home, shell string) account {
	person := account{name: filepath.Base(home), home: home, shell: cmp.Or(shell, "/bin/sh"), uid: os.Getuid(), gid: os.Getgid()}
	for line := range strings.Lines(readHead("/etc/passwd", 1<<20)) {
		if fields := strings.SplitN(line, ":", 4); len(fields) == 4 && fields[2] == strconv.Itoa(person.uid) {
			person.name = fields[0]
			break
		}
	}
	return person
}

func (a account) passwdAndGroup() (passwd, group string) {
	field := strings.NewReplacer(":", "_", "\n", "_").Replace
	passwd = fmt.Sprintf("%s:x:%d:%d::%s:%s\n", field(a.name), a.uid, a.gid, field(a.home), field(a.shell))
	if a.uid != 0 {
		passwd = "root:x:0:0::/root:/bin/sh\n" + passwd
	}
	if a.uid != nobody {
		passwd += "nobody:x:65534:65534::/nonexistent:/bin/false\n"
	}
	group = "root:x:0:\n"
	if a.gid != 0 && a.gid != nobody {
		group += fmt.Sprintf("%s:x:%d:\n", field(a.name), a.gid)
	}
	return passwd, group + "nogroup:x:65534:\n"
}

func (a account) addTo(env environment) {
	env["HOME"], env["USER"], env["LOGNAME"], env["SHELL"] = a.home, a.name, a.name, a.shell
}

// commonEtc returns the files that koloni writes for every image, by their
// paths in the root filesystem.
func (v *view) commonEtc(env environment, person account) map[string]string {
	files := map[string]string{
		"etc/hostname":      "koloni\n",
		"etc/hosts":         "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n127.0.1.1 koloni\n",
		"etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nnetworks: files\nprotocols: files\nservices: files\n",
		// koloni answers there. Where it does not listen, a look-up fails at once.
		"etc/resolv.conf": "nameserver 127.0.0.1\noptions timeout:5 attempts:2\n",

		// Mount points.
		spareTrustFolder[1:] + "/" + bundleName: "",
		npmrcInside[1:]:                         "",
	}
	files[chromiumFlagsFile], files[chromiumPolicies+"/quiet.json"] = chromiumFlags, chromiumQuiet
	files[passwdFile], files["etc/group"] = person.passwdAndGroup()
	files["etc/gitconfig"], files["etc/gitignore"] = v.gitSettings(env)
	return files
}

// generatedEtc is commonEtc and what the host image alone has.
func (v *view) generatedEtc(env environment, person account) map[string]string {
	files := v.commonEtc(env, person)
	files["etc/bash.bashrc"] = "case $- in *i*) PS1='" + prompt + "' ;; esac\n"
	// Unlike a distribution's, it leaves PATH alone.
	files["etc/profile"] = "[ -z \"${BASH-}\" ] || . /etc/bash.bashrc\n"
	files["etc/shells"] = "/bin/sh\n" + person.shell + "\n"
	files[standInFor("")], files[standInFor("settings.xml")], files[standInFor("state")] = "", "<settings/>\n", "{}\n"
	if tools := v.miseTools(env); tools != "" {
		files["etc/mise/config.toml"] = tools
	}
	return files
}

// standInFor names the file that is shown in place of a hidden one. Some
// tools stop at a file that is empty.
func standInFor(path string) string {
	switch name := filepath.Base(path); {
	case name == "settings.xml":
		return "etc/koloni/hidden.xml"
	case name == "state" || strings.HasSuffix(name, ".json"):
		return "etc/koloni/hidden.json"
	}
	return "etc/koloni/hidden"
}

// readSettings reads a file of the person's, unless an agent could have chosen
// it or written it.
func (v *view) readSettings(path string) string {
	found := v.resolve(path)
	if !found.onHost() || v.blocked(found.path) {
		return ""
	}
	return strings.TrimPrefix(readHead(found.path, 256<<10), "\ufeff")
}
