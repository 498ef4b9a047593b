package harm

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]"))
	if err != nil {
		return strings.HasSuffix("."+strings.ToLower(host), ".localhost") && !strings.Contains(host, argv.Hole) || host == "127.1"
	}
	return address.Unmap().IsLoopback() || address.IsUnspecified()
}

// isLocalURL reports whether an address, with or without its scheme, is certainly on the loopback.
func isLocalURL(address argv.Word) bool {
	rest := address.Text
	if scheme, after, found := strings.Cut(rest, "://"); found && !strings.ContainsAny(scheme, "./?#@:{"+argv.Hole) {
		rest = after
	}
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		rest = rest[:end]
	}
	// A port that the text does not tell is taken for a port, as in localhost:$PORT.
	rest = strings.TrimSuffix(rest, ":"+argv.Hole)
	// Programs disagree on a backslash, and curl expands braces.
	if strings.ContainsAny(rest, `\{ `+argv.Hole) {
		return false
	}
	if _, after, found := strings.Cut(rest, "@"); found {
		rest = after
	}
	if colon := strings.LastIndexByte(rest, ':'); colon > strings.LastIndexByte(rest, ']') {
		if strings.Trim(rest[colon+1:], "0123456789") != "" {
			return false
		}
		rest = rest[:colon]
	}
	return isLoopback(rest)
}

// fillsQuery reports whether an address has a query that the text does not tell, as in ?q=$(cat a).
func fillsQuery(address argv.Word) bool {
	_, query, _ := strings.Cut(address.Text, "?")
	return strings.Contains(query, argv.Hole)
}

// request is the harm of sending to addresses. Options that reroute it make them meaningless.
func request(c tool.Command, addresses []argv.Word, rerouted bool) Harm {
	proxied := slices.ContainsFunc(c.Env, func(a argv.Assignment) bool {
		return tool.In("http_proxy https_proxy all_proxy ftp_proxy curl_home wgetrc", strings.ToLower(a.Name)) && a.Value.Text != ""
	})
	return when(rerouted || proxied || len(addresses) == 0 || slices.ContainsFunc(addresses, func(a argv.Word) bool { return !isLocalURL(a) }), sends)
}

func curl(c tool.Command) Harm {
	options, addresses := tool.Curl.Split(c.Args())
	sending, rerouted := false, false
	for _, o := range options {
		if name, expands := strings.CutPrefix(o.Name, "--expand-"); expands {
			o.Name = "--" + name
		}
		switch {
		case o.Name == "--url" && o.Value != nil:
			addresses = append(addresses, *o.Value)
		case o.Is("-X", "--request"):
			sending = sending || o.Value == nil || !tool.OnlyFetch(*o.Value)
		case o.Is("-H", "--header", "--url-query"):
			sending = sending || o.Value != nil && strings.HasPrefix(o.Value.Text, "@")
		case o.Is("-d", "-F", "-T", "-Q", "--data-ascii", "--data-binary", "--data-raw", "--data-urlencode", "--json", "--form-string", "--upload-file", "--quote", "--mail-rcpt"):
			sending = true
		case o.Is("-x", "-K", "--proxy1.0", "--preproxy", "--socks4a", "--socks5-hostname", "--resolve", "--connect-to", "--config", "--unix-socket",
			"--abstract-unix-socket", "--doh-url", "--dns-servers", "--alt-svc"):
			rerouted = true
		}
	}
	sending = sending || slices.ContainsFunc(addresses, func(address argv.Word) bool {
		scheme, _, _ := strings.Cut(address.Text, "://")
		return fillsQuery(address) || tool.In("telnet gopher gophers smtp smtps", strings.ToLower(scheme))
	})
	return when(sending, request(c, addresses, rerouted))
}

func wget(c tool.Command) Harm {
	options, addresses := tool.Wget.Split(c.Args())
	sending := options.Has("--post-data", "--post-file", "--body-data", "--body-file") || slices.ContainsFunc(addresses, fillsQuery) ||
		slices.ContainsFunc(options, func(o argv.Option) bool { return o.Is("--method") && (o.Value == nil || !tool.OnlyFetch(*o.Value)) }) ||
		slices.ContainsFunc(options.Values("-e", "--execute"), func(command argv.Word) bool {
			text := strings.ToLower(strings.TrimSpace(command.Text))
			return strings.HasPrefix(text, "post") || strings.HasPrefix(text, "body") || strings.HasPrefix(text, "method")
		})
	return when(sending, request(c, addresses, options.Has("-e", "--execute", "--config", "-i", "--input-file")))
}

var httpieSyntax = argv.Syntax{
	Short: "aAops",
	Long:  []string{"--auth", "--auth-type", "--output", "--print", "--pretty", "--style", "--session", "--proxy", "--resolve", "--raw", "--timeout", "--verify", "--cert", "--cert-key"},
}

// httpie reads "[METHOD] URL [ITEM…]".
func httpie(c tool.Command) Harm {
	options, operands := httpieSyntax.Split(c.Args())
	sending := options.Has("--raw") || c.Stdin != nil && !options.Has("-I", "--ignore-stdin")
	if len(operands) > 1 && operands[0].Text != "localhost" && !strings.ContainsAny(operands[0].Text, ".:/") {
		sending = sending || !tool.OnlyFetch(operands[0])
		operands = operands[1:]
	}
	if len(operands) == 0 {
		return none
	}
	for _, item := range operands[1:] {
		// Only a header (name:value) and a query (name==value) are no part of the body.
		separator := item.Text[max(0, strings.IndexAny(item.Text, ":=@")):]
		sending = sending || !strings.HasPrefix(separator, "==") && (!strings.HasPrefix(separator, ":") || strings.HasPrefix(separator, ":=") || strings.HasPrefix(separator, ":@"))
	}
	address := operands[0]
	if strings.HasPrefix(address.Text, ":") && !strings.HasPrefix(address.Text, "://") {
		address.Text = "localhost" + address.Text
	}
	return when(sending, request(c, []argv.Word{address}, options.Has("--proxy", "--resolve", "--unix-socket")))
}

func webRequest(c tool.Command) Harm {
	options, addresses := tool.WebRequest(c.Args())
	sending := c.Stdin != nil || options.Has("--body", "--infile", "--form") || !tool.OnlyFetch(options.Values("--method", "--custommethod")...)
	addresses = append(addresses, options.Values("--uri")...)
	return when(sending || slices.ContainsFunc(addresses, fillsQuery), request(c, addresses, options.Has("--proxy", "--unixsocket")))
}

var sshSyntax = argv.Syntax{Short: "BbcDEeFIiJLlmOoPpQRSWw", InOrder: true}

func ssh(c tool.Command) Harm {
	options, operands := sshSyntax.Split(c.Args())
	if len(operands) == 0 {
		return none
	}
	more, command := sshSyntax.Split(operands[1:]) // ssh reads options after the host too
	options = append(options, more...)
	runs := len(command) > 0 || c.Stdin != nil || operands[0].Splits || hasSetting(options, "remotecommand")
	h := gravest(when(runs, commands), when(options.Has("-R", "-W"), sends))
	return when(!isLocalURL(operands[0]) || reroutesSSH(options), h)
}

func hasSetting(options argv.Options, prefix string) bool {
	return slices.ContainsFunc(options.Values("-o"), func(setting argv.Word) bool {
		return strings.HasPrefix(strings.ToLower(setting.Text), prefix) || strings.HasPrefix(setting.Text, argv.Hole)
	})
}

func reroutesSSH(options argv.Options) bool {
	return options.Has("-J", "-F", "-S", "-W") || hasSetting(options, "proxy") || hasSetting(options, "hostname")
}

func scp(c tool.Command) Harm {
	options, places := argv.Syntax{Short: "cDFiJloPSX"}.Split(c.Args())
	if len(places) == 0 {
		return none
	}
	target := places[len(places)-1]
	host, _, _ := strings.Cut(target.Text, ":")
	local := isLocalURL(argv.Word{Text: host}) && !reroutesSSH(options)
	return when(isRemote(target) && !local || mayBeRemote(target), sends)
}

func netcat(c tool.Command) Harm {
	options, operands := argv.Syntax{Short: "ceIiMmOoPpqsTVWwXx", Long: []string{"--exec", "--sh-exec", "--proxy", "--proxy-type", "--wait"}}.Split(c.Args())
	if len(operands) == 0 || c.Name != "telnet" && options.Has("-z", "-l", "-U", "--listen", "--recv-only") {
		return none
	}
	return when(!isLoopback(operands[0].Text) || options.Has("-x", "--proxy"), sends)
}

// socat sends when one of its two addresses connects to a host.
func socat(c tool.Command) Harm {
	return when(slices.ContainsFunc(c.Operands, func(o tool.Operand) bool {
		kind, rest, _ := strings.Cut(strings.ToLower(o.Text), ":")
		host, _, _ := strings.Cut(rest, ",")
		starts := func(prefix string) bool { return strings.HasPrefix(kind, prefix) }
		if slices.ContainsFunc([]string{"socks", "proxy", argv.Hole}, starts) {
			return true
		}
		return slices.ContainsFunc([]string{"tcp", "udp", "sctp", "dccp", "openssl", "ssl", "dtls", "ip"}, starts) &&
			!strings.Contains(kind, "-l") && !strings.Contains(kind, "-recv") && !isLocalURL(argv.Word{Text: host})
	}), sends)
}

func openssl(c tool.Command) Harm {
	args := c.Args()
	if len(args) == 0 || args[0].Text != "s_client" {
		return none
	}
	at := slices.IndexFunc(args, func(word argv.Word) bool { return word.Text == "-connect" })
	return when(at < 0 || at == len(args)-1 || !isLocalURL(args[at+1]) || c.Has("-proxy"), sends)
}
