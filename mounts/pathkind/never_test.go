package pathkind

import "testing"

func TestNeverWritten(t *testing.T) {
	for _, path := range []string{"CON", "a/nul", "Aux.tar.gz", "prn.", "con ", "con .txt", "COM1", "lpt9/a", "com²", "CONOUT$", "nul:x"} {
		if NeverWritten(path, false) == "" {
			t.Errorf("%q may be written", path)
		}
	}
	for _, path := range []string{"console", "com", "com10", "a.con", ".nul", "a/icon.png", "a.txt:x"} {
		if why := NeverWritten(path, false); why != "" {
			t.Errorf("%q: %s", path, why)
		}
	}
	if NeverWritten("d/a.txt:x", true) == "" || NeverWritten("d/a.txt", true) != "" {
		t.Error("a Windows drive should refuse stream names, and only those")
	}
}
