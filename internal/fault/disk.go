package fault

import "strings"

// IsDiskFull reports whether err is that of a full disk or quota. It goes by the text, which is all that git gives.
func IsDiskFull(err error) bool {
	if err == nil {
		return false
	}
	text := strings.ToLower(err.Error())
	for _, sign := range []string{"no space left on device", "quota exceeded", "out of diskspace"} {
		if strings.Contains(text, sign) {
			return true
		}
	}
	return false
}

// ExplainFullDisk gives a class and a next step to an error of a full disk that has none. Any other it returns as it is.
func ExplainFullDisk(err error) error {
	switch {
	case ClassOf(err) != "" || !IsDiskFull(err):
		return err
	case strings.Contains(err.Error(), "free some space"):
		return Unavailable.Errorf("%w", err)
	}
	return Unavailable.Errorf("a disk is full (%w); free some space, as koloni gc does, and try again", err)
}
