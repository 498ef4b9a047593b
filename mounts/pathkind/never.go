package pathkind

import "strings"

// NeverWritten says why a path must not be written, or "". Such a name breaks
// a checkout on Windows, or means something other than a file there.
func NeverWritten(path string, onWindowsDrive bool) string {
	for name := range strings.SplitSeq(path, "/") {
		if isDeviceName(name) {
			return "Windows takes the name " + name + " for a device"
		}
		if onWindowsDrive && strings.Contains(name, ":") {
			return "on a Windows drive, the name " + name + " means a hidden stream of another file"
		}
	}
	return ""
}

// isDeviceName follows Windows, which looks only at what comes before the
// first dot or colon, less any spaces at its end.
func isDeviceName(name string) bool {
	if end := strings.IndexAny(name, ".:"); end >= 0 {
		name = name[:end]
	}
	switch name = Fold(strings.TrimRight(name, " ")); name {
	case "con", "prn", "aux", "nul", "conin$", "conout$":
		return true
	}
	if !hasAnyPrefix(name, "com", "lpt") {
		return false
	}
	switch name[3:] {
	case "1", "2", "3", "4", "5", "6", "7", "8", "9", "¹", "²", "³":
		return true
	}
	return false
}
