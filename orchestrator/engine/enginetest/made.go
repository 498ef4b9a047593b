//go:build linux

package enginetest

import (
	"net"
	"sync"
)

var madeTests = map[string]func(*Fixture){
	"is told from its neighbours by its connections": func(f *Fixture) {
		routed := f.listen
		if f.lacks(Interception) {
			f.Route("198.18.0.0/15 2001:db8::1/128", "")
		} else {
			intercepted := f.Intercept()
			routed = func(string) net.Listener { return intercepted }
			f.Route(everywhere, nonPublic)
		}
		// All come from one port, so that they differ only in what was dialled.
		listeners := map[string]net.Listener{"127.0.0.1:5432": f.listen("127.0.0.1:5432")}
		addresses := []string{"198.18.0.5:80", "198.18.0.5:443", "198.18.0.6:443"}
		if f.HasIPv6() {
			listeners["[::1]:5432"] = f.listen("[::1]:5432")
			addresses = append(addresses, "[2001:db8::1]:80", "[2001:db8::1]:443", "[::ffff:198.18.0.7]:443")
		}
		for _, address := range addresses {
			listeners[address] = routed(address)
		}
		makers := map[net.Conn]*command{}
		for address, l := range listeners {
			maker := f.start(shell("(" + probePath + " hold 40000 '" + address + "'; true); true")) // in a grandchild
			makers[f.accept(l)] = maker
		}
		for conn, maker := range makers {
			for _, c := range makers {
				if made := c.Made(conn); made != (c == maker) {
					f.Errorf("Made is %v for the connection to %v", made, conn.LocalAddr())
				}
			}
		}
	},
	"is not taken for the maker of another space's connection": func(f *Fixture) {
		var makers [2]*command
		var conns [2]net.Conn
		for i, space := range []*Fixture{f, NewFixture(f.T, f.Engine)} {
			l := space.listen("127.0.0.1:80")
			makers[i] = space.start(shell(probePath + " hold 40000 127.0.0.1:80"))
			conns[i] = space.accept(l)
		}
		pipe, _ := net.Pipe()
		if !makers[0].Made(conns[0]) || makers[0].Made(conns[1]) || makers[0].Made(pipe) || makers[0].Made(nil) {
			f.Error("Made must be true for its own connection, and only for that")
		}
	},
	"is not taken for the maker of an earlier connection": func(f *Fixture) {
		l := f.listen("127.0.0.1:80")
		first := f.start(shell(probePath + " hold 40000 127.0.0.1:80"))
		ended := f.accept(l)
		f.must(first.Close())
		server := f.start(shell(probePath + " serve tcp 127.0.0.1:40000"))
		server.await("listening")
		// This has both kernel sockets forget the connection. A second write would have the engine forget it too.
		_, _ = ended.Write([]byte{0}) // it may know already
		if server.Made(ended) {
			f.Error("a server on its port was taken for its maker")
		}
		f.must(server.Close())
		second := f.start(shell(probePath + " hold 40000 127.0.0.1:80"))
		if !second.Made(f.accept(l)) {
			f.Errorf("it was not taken for the maker of its own connection; it printed %q and %q", &second.stdout, &second.stderr)
		}
		if second.Made(ended) {
			f.Error("it was taken for the maker of the earlier connection")
		}
	},
	"can be asked about a connection while it ends": func(f *Fixture) {
		l := f.listen("127.0.0.1:80")
		c := f.start(shell(probePath + " hold 0 127.0.0.1:80"))
		conn := f.accept(l)
		var askers sync.WaitGroup
		for range 2 {
			askers.Go(func() {
				for made := true; made; {
					made = c.Made(conn)
				}
			})
		}
		f.must(c.Close())
		askers.Wait()
		idle, err := f.Template().Create(f.Context())
		f.must(err)
		defer idle.Close()
		f.must(f.Space.Close())
		if c.Made(conn) || idle.Made(conn) {
			f.Error("a container with no process made a connection")
		}
	},
}
