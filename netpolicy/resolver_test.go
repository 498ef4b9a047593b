package netpolicy

import (
	"fmt"
	"net/netip"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/koloni-dev/koloni/netpolicy/hosts"
)

func TestResolverAnswersForWhatSomeSessionNames(t *testing.T) {
	r := newGatewayRig(t)
	_, first := r.join("a.test")
	_, second := r.join("*.b.test")
	a, b := r.lookUp("a.test"), r.lookUp("x.b.test")
	if !hosts.MadeUp().Contains(a) || !hosts.MadeUp().Contains(b) || a == b {
		t.Errorf("got %s and %s", a, b)
	}
	r.expect("in capitals", r.lookUp("A.Test"), a)
	r.expect("below localhost", r.lookUp("app.localhost"), loopbacks()[0])
	r.expect("not granted", r.lookUp("b.test"), netip.Addr{})
	if names, err := r.dns().LookupAddr(t.Context(), a.String()); err == nil {
		t.Errorf("a reverse look-up gave %v", names)
	}
	r.expect("the first owner", first.heard(), "asked b.test")
	r.expect("the second owner", second.heard(), "asked b.test")
}

func TestResolverShowsEachNameToEverySession(t *testing.T) {
	r := newGatewayRig(t)
	r.join("ask")
	s, owner := r.join()
	const canary = "k7q2m9x4w8z3n6b5v1c0"
	s.Set(&Policy{Canary: canary})
	r.resolveName(r.attached.Load(), canary+".test.", false)
	r.expect("the canary's owner", owner.heard(), "tripped "+canary+".test")
}

func packedQuery(t testing.TB, header dnsmessage.Header, kind dnsmessage.Type, names ...string) []byte {
	query := dnsmessage.Message{Header: header}
	for _, name := range names {
		query.Questions = append(query.Questions, dnsmessage.Question{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET})
	}
	packed, err := query.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func TestResolverReplies(t *testing.T) {
	r := newGatewayRig(t)
	_, owner := r.join("a.test")
	plain, a := dnsmessage.Header{ID: 7}, dnsmessage.TypeA
	for what, c := range map[string]struct {
		query []byte
		want  string
	}{
		"A":                {packedQuery(t, plain, a, "a.test."), "RCodeSuccess 1"},
		"AAAA":             {packedQuery(t, plain, dnsmessage.TypeAAAA, "a.test."), "RCodeSuccess 0"},
		"TXT":              {packedQuery(t, plain, dnsmessage.TypeTXT, "a.test."), "RCodeSuccess 0"},
		"TXT, not granted": {packedQuery(t, plain, dnsmessage.TypeTXT, "b.test."), "RCodeNameError 0"},
		"a reverse name":   {packedQuery(t, plain, a, "1.0.18.198.in-addr.arpa."), "RCodeNameError 0"},
		"an address":       {packedQuery(t, plain, a, "192.0.2.1."), "RCodeNameError 0"},
		"an escape code":   {packedQuery(t, plain, a, "\x1b[2J.test."), "RCodeNameError 0"},
		"the root":         {packedQuery(t, plain, a, "."), "RCodeNameError 0"},
		"two questions":    {packedQuery(t, plain, a, "a.test.", "b.test."), "RCodeFormatError 0"},
		"cut short":        {packedQuery(t, plain, a, "a.test.")[:15], "RCodeFormatError 0"},
		"an update":        {packedQuery(t, dnsmessage.Header{ID: 7, OpCode: 5}, a, "a.test."), "RCodeNotImplemented 0"},
		"a reply":          {packedQuery(t, dnsmessage.Header{Response: true}, a, "a.test."), "none"},
		"no header":        {[]byte{1}, "none"},
	} {
		got := "none"
		var reply dnsmessage.Message
		if reply.Unpack(r.answerQuery(r.attached.Load(), c.query)) == nil && reply.ID == 7 && reply.Response {
			got = fmt.Sprint(reply.RCode, len(reply.Answers))
		}
		r.expect(what, got, c.want)
	}
	r.expect("the owner", owner.heard(), "")
}

func TestAFloodOfNamesUsesUpOnlyItsOwnShare(t *testing.T) {
	r := newGatewayRig(t)
	s, owner := r.join("ask", "*.a.test", "*.b.test")
	early := r.lookUp("early.test")
	flood := func(domain string) {
		for i := range maxNamesInShare {
			name := fmt.Sprintf("%d.%s", i, domain)
			r.book.assign(name, claimOn([]*Policy{s.Policy()}, name))
		}
	}
	flood("other.test")
	r.expect("one more", r.lookUp("late.test").IsValid(), false)
	r.expect("the owner", owner.heard(), "asked late.test")
	r.expect("below a granted domain", r.lookUp("x.a.test").IsValid(), true)
	flood("a.test")
	r.expect("one more below it", r.lookUp("y.a.test").IsValid(), false)
	r.expect("below another", r.lookUp("y.b.test").IsValid(), true)
	r.use(s, "ask", "late.test:1=late", "y.a.test")
	r.expect("granted by name", r.lookUp("y.a.test").IsValid(), true)
	r.expect("a service", greeting(r.connect(r.lookUp("late.test"), 1)), "late")
	r.expect("the early name", r.lookUp("early.test"), early)
}

func TestAddressesStayInTheirRange(t *testing.T) {
	var book addressBook
	given := func(c func(i int) claim) (n int) {
		for ; ; n++ {
			name := fmt.Sprint("n", len(book.names))
			addr, ok := book.assign(name, c(n))
			if !ok {
				return n
			}
			if back, _ := book.name(addr); back != name || !hosts.MadeUp().Contains(addr.Next()) {
				t.Fatalf("%s is at %s, which leads to %q", name, addr, back)
			}
		}
	}
	shared := given(func(i int) claim { return claim{domain: fmt.Sprint(i % 100)} })
	if exact := given(func(int) claim { return claim{exact: true} }); shared != maxSharedNames || shared+exact != maxNames {
		t.Errorf("%d shared names and %d exact ones", shared, exact)
	}
}

func FuzzResolver(f *testing.F) {
	for _, name := range []string{"a.test.", "a.localhost.", "1.2.3.4.", "4.3.2.1.in-addr.arpa."} {
		f.Add(packedQuery(f, dnsmessage.Header{}, dnsmessage.TypeA, name))
	}
	g, s := NewGateway(nil), NewSession(&refusingOwner{}, nil)
	if err := g.Use(f.Context(), s, &Policy{MayAsk: true}); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, query []byte) {
		packed := g.answerQuery(&attachment{}, query)
		var reply dnsmessage.Message
		if packed != nil && (len(packed) > 512 || reply.Unpack(packed) != nil) {
			t.Errorf("%x is answered with %x", query, packed)
		}
		for _, answer := range reply.Answers {
			a, _ := answer.Body.(*dnsmessage.AResource)
			if a == nil || !hosts.MadeUp().Contains(netip.AddrFrom4(a.A)) && (a.A[0] != 127 || !hosts.IsLocalhost(answer.Header.Name.String())) {
				t.Errorf("%x is given %v, which is not made up", query, answer.GoString())
			}
		}
	})
}
