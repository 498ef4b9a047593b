package rule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

// The options that only fetch and print, whatever their values. They must be spelled in full.
const (
	fetchingCurl = `-s -S -f -L -k -i -I -v -g -G -N -q -4 -6 -0 -# -V -h -A -e -m -r -u -y -Y --silent --show-error --fail --fail-with-body --fail-early --location
		--insecure --include --show-headers --head --verbose --globoff --get --no-buffer --disable --ipv4 --ipv6 --http1.0 --http1.1 --http2 --http3 --compressed
		--progress-bar --no-progress-meter --tlsv1.2 --tlsv1.3 --proto --path-as-is --user-agent --referer --max-time --connect-timeout --range --user --oauth2-bearer
		--retry --retry-delay --retry-max-time --retry-connrefused --retry-all-errors --max-redirs --max-filesize --limit-rate --noproxy --cacert --version --help`
	fetchingWget = `-q -v -S -4 -6 -t -T -U -w -V -h --quiet --verbose --no-verbose --server-response --spider --tries --timeout --connect-timeout --read-timeout
		--user-agent --wait --waitretry --header --referer --user --password --max-redirect --no-check-certificate --no-cache --no-cookies --no-hsts --no-proxy
		--retry-connrefused --content-on-error --https-only --version --help`
	fetchingWebRequest = "--usebasicparsing --skipcertificatecheck --skiphttperrorcheck --verbose --headers --useragent --timeoutsec --maximumredirection"
)

func curlRefusal(args []argv.Word) string {
	options, addresses := tool.Curl.Split(args)
	addresses = append(addresses, options.Values("--url")...)
	return fetchRefusal(options, addresses, func(name, value string) bool {
		switch name {
		case "-o", "--output", "-D", "--dump-header":
			return value == "-" || value == "/dev/null"
		case "-X", "--request":
			return tool.OnlyFetch(argv.Word{Text: value})
		case "-H", "--header":
			return !strings.HasPrefix(value, "@")
		case "-w", "--write-out":
			return !strings.HasPrefix(value, "@") && !strings.Contains(value, "%output")
		case "-b", "--cookie": // without "=", it names a file
			return strings.Contains(value, "=")
		}
		return name == "--url" || tool.In(fetchingCurl, name)
	})
}

func wgetRefusal(args []argv.Word) string {
	options, addresses := tool.Wget.Split(args)
	saves := true
	why := fetchRefusal(options, addresses, func(name, value string) bool {
		switch name {
		case "-O", "--output-document":
			saves = false
			return value == "-" || value == "/dev/null"
		case "--spider", "--version", "--help", "-V", "-h":
			saves = false
		case "--method":
			return tool.OnlyFetch(argv.Word{Text: value})
		case "-n":
			return value == "v"
		}
		return tool.In(fetchingWget, name) && (name != "--spider" || value == "") // not --spider=off
	})
	if why == "" && saves {
		return "wget writes a file unless it is given -O - or --spider"
	}
	return why
}

func webRequestRefusal(args []argv.Word) string {
	options, addresses := tool.WebRequest(args)
	return fetchRefusal(options, append(addresses, options.Values("--uri")...), func(name, value string) bool {
		return name == "--uri" || name == "--method" && tool.OnlyFetch(argv.Word{Text: value}) || tool.In(fetchingWebRequest, name)
	})
}

func fetchRefusal(options argv.Options, addresses []argv.Word, onlyFetches func(name, value string) bool) string {
	for _, option := range options {
		var value string
		if option.Value != nil {
			value = option.Value.Text
		}
		if !onlyFetches(option.Name, value) {
			return fmt.Sprintf("its option %.40s may write a file, read one or send data", option.Name)
		}
	}
	if slices.ContainsFunc(addresses, hasOtherScheme) {
		return "it has an address that is not http or https, such as file:"
	}
	return ""
}

// hasOtherScheme also counts what curl's own wildcards could make one, as in "{file}:///".
func hasOtherScheme(address argv.Word) bool {
	start, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(address.Text)), "/")
	if strings.HasPrefix(start, "[::") {
		return false
	}
	return strings.HasPrefix(start, "file:") || strings.ContainsAny(start, "{[") || strings.HasSuffix(start, ":") && start != "http:" && start != "https:"
}
