package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/koloni-dev/koloni/internal/fault"
)

// SecretTimeout leaves the person time to unlock a password manager.
const SecretTimeout = time.Minute

const maxSecretNameBytes = 200

func secretFields(s *Secret, p *Program) []field {
	return append(sourceFields(s, p),
		required(plain("name", &s.Name, text(func(name string) (string, error) { return name, CheckSecretName(name) }))),
		plain("host", &s.Host, text(host)),
		plain("ask", &s.Ask, boolean),
	)
}

// sourceFields say where a value comes from.
func sourceFields(s *Secret, p *Program) []field {
	return []field{
		plain("variable", &s.Variable, text(variableName)),
		plain("command", &p.Command, command),
		plain("timeout", &p.Timeout, duration),
	}
}

func secretSections(f field) field { return repeated(f, secretFields(new(Secret), new(Program))) }

func secrets(v *value) ([]Secret, error) {
	seen := map[string]bool{}
	return sections("secret, and its name", func(item *value) (Secret, error) {
		s, err := secretWith(item, secretFields)
		use := s.Name + "@" + s.Host
		if err == nil && seen[use] {
			err = fmt.Errorf("%s is here twice; remove one, or give each its own host", s.Name)
		}
		seen[use] = true
		return s, err
	})(v)
}

func secretWith(item *value, fields func(*Secret, *Program) []field) (s Secret, err error) {
	for _, v := range item.inner {
		if slices.Contains([]string{"value", "secret", "token", "key", "password"}, strings.ToLower(v.name)) {
			return s, v.blame(errors.New(`settings never hold a secret's value; remove this line, and say where it comes from, with variable = "MY_TOKEN" or command = ["pass", "show", "my-token"]`))
		}
	}
	var p Program
	switch err := readTable(item, fields(&s, &p)); {
	case err != nil:
		return s, err
	case p.Command != nil && s.Variable != "":
		return s, errors.New("has both a variable and a command; keep one")
	case p.Command != nil:
		p.Timeout = cmp.Or(p.Timeout, SecretTimeout)
		s.Command = &p
	case p.Timeout != 0:
		return s, errors.New("has a timeout, which only a command needs; remove it")
	default:
		s.Variable = cmp.Or(s.Variable, s.Name)
	}
	return s, nil
}

// CheckSecretName refuses a name that is no variable's, or one by which a
// value would steer programs instead of being data.
func CheckSecretName(name string) error {
	switch {
	case !isVariableName(name) || len(name) > maxSecretNameBytes:
		// It is not quoted, since it may be the value.
		return fault.Invalid.Errorf("a secret's name is that of a variable, like MY_TOKEN: up to %d letters, digits and underscores, with no $ and no value", maxSecretNameBytes)
	case steersPrograms(name):
		return fault.Invalid.Errorf("%s steers programs or the shell, so it cannot hold a secret; choose another name, like MY_TOKEN", name)
	}
	return nil
}

func steersPrograms(name string) bool {
	// Some tools read their variables in either case.
	name = strings.ToUpper(name)
	switch name {
	case "_", "PATH", "HOME", "USER", "LOGNAME", "SHELL", "PWD", "OLDPWD", "TMPDIR", "TERM", "TZ", "LANG", "LANGUAGE", "HOSTNAME",
		"ENV", "BASH", "BASHOPTS", "BASHPID", "SHELLOPTS", "SHLVL", "IFS", "CDPATH", "GLOBIGNORE", "POSIXLY_CORRECT", "PROMPT_COMMAND",
		"PS0", "PS1", "PS2", "PS3", "PS4", "UID", "EUID", "PPID", "GROUPS", "RANDOM", "SRANDOM", "SECONDS", "LINENO", "OPTIND", "ZDOTDIR",
		"EDITOR", "VISUAL", "PAGER", "BROWSER", "LESSOPEN", "LESSCLOSE", "SSH_ASKPASS", "MAKEFLAGS", "MAKEFILES", "CC", "CXX",
		"GCONV_PATH", "LOCPATH", "NLSPATH", "GLIBC_TUNABLES", "HOSTALIASES", "LOCALDOMAIN", "RES_OPTIONS",
		"NODE_OPTIONS", "NODE_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "PERL5OPT", "PERL5LIB", "PERLLIB", "RUBYOPT", "RUBYLIB",
		"JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS", "CLASSPATH", "GOFLAGS", "GOROOT", "GOENV", "RUSTC", "RUSTC_WRAPPER",
		"GIT_DIR", "GIT_WORK_TREE", "GIT_EXEC_PATH", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_EDITOR", "GIT_PAGER", "GIT_EXTERNAL_DIFF",
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "OPENSSL_CONF", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS":
		return true
	}
	return slices.ContainsFunc([]string{"LD_", "BASH_", "LC_", "XDG_", "GIT_CONFIG", "KOLONI_"}, func(start string) bool { return strings.HasPrefix(name, start) })
}
