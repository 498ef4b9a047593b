package tool

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// Curl is curl's syntax. The value of an option that it lacks is read as one
// more address, which errs towards asking.
var Curl = argv.Syntax{
	Short: "AbcCdDeEFHKmoPQrtTuUwxXyYz",
	Long: []string{
		"--cacert", "--capath", "--cert", "--config", "--connect-timeout", "--connect-to", "--continue-at", "--cookie", "--cookie-jar",
		"--data", "--data-ascii", "--data-binary", "--data-raw", "--data-urlencode", "--dump-header", "--form", "--form-string",
		"--header", "--json", "--key", "--limit-rate", "--max-filesize", "--max-redirs", "--max-time", "--noproxy", "--oauth2-bearer",
		"--output", "--output-dir", "--proto", "--proxy", "--range", "--referer", "--request", "--resolve", "--retry", "--retry-delay",
		"--retry-max-time", "--stderr", "--trace", "--trace-ascii", "--unix-socket", "--upload-file", "--url", "--user", "--user-agent", "--write-out",
	},
}

// Wget is wget's syntax. It reads -nv and -nc as -n with a value.
var Wget = argv.Syntax{
	Short: "aABDeiIlnoOPQRtTUwX",
	Long: []string{
		"--append-output", "--body-data", "--body-file", "--config", "--connect-timeout", "--directory-prefix", "--execute", "--header",
		"--input-file", "--max-redirect", "--method", "--output-document", "--output-file", "--password", "--post-data", "--post-file",
		"--read-timeout", "--referer", "--timeout", "--tries", "--user", "--user-agent", "--wait", "--waitretry",
	},
}

// webSwitches are the parameters of Invoke-WebRequest that take no value.
var webSwitches = []string{
	"--usebasicparsing", "--usedefaultcredentials", "--skipcertificatecheck", "--skipheadervalidation", "--skiphttperrorcheck",
	"--allowunencryptedauthentication", "--allowinsecureredirect", "--disablekeepalive", "--noproxy", "--passthru", "--resume", "--verbose",
}

// WebRequest splits the arguments of PowerShell's Invoke-WebRequest. It writes
// -OutFile as --outfile, so that Option.Is knows its abbreviations.
func WebRequest(args []argv.Word) (options argv.Options, operands []argv.Word) {
	for i := 0; i < len(args); i++ {
		if !IsOption(args[i]) {
			operands = append(operands, args[i])
			continue
		}
		name, given, attached := strings.Cut(args[i].Text, ":")
		option := argv.Option{Name: "-" + strings.ToLower(name)}
		switch {
		case attached && given != "":
			option.Value = &argv.Word{Text: given}
		case i+1 < len(args) && !IsOption(args[i+1]) && !option.Is(webSwitches...):
			i++
			option.Value = &args[i]
		}
		options = append(options, option)
	}
	return options, operands
}

// OnlyFetch reports whether each of the HTTP methods is GET, HEAD or OPTIONS.
func OnlyFetch(methods ...argv.Word) bool {
	return !slices.ContainsFunc(methods, func(method argv.Word) bool { return !In("GET HEAD OPTIONS", strings.ToUpper(method.Text)) })
}
