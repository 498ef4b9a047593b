package store

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// A row is a *sql.Row or a *sql.Rows.
type row interface{ Scan(into ...any) error }

// nanos stores the zero time as 0.
func nanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

// A timeColumn reads what nanos wrote.
type timeColumn struct{ into *time.Time }

func (c timeColumn) Scan(value any) error {
	n, ok := value.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", value)
	}
	if n != 0 {
		*c.into = time.Unix(0, n).UTC()
	}
	return nil
}

// joined stores a list of paths or names, none of which can hold a NUL.
func joined(list []string) string { return strings.Join(list, "\x00") }

// A listColumn reads what joined wrote.
type listColumn struct{ into *[]string }

func (c listColumn) Scan(value any) error {
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("a list is stored as %T", value)
	}
	if text != "" {
		*c.into = strings.Split(text, "\x00")
	}
	return nil
}

// asJSON stores one of package wire's types, which always encode.
func asJSON[T any](value *T) string {
	if value == nil {
		return ""
	}
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// A jsonColumn reads what asJSON wrote.
type jsonColumn struct{ into any }

func (c jsonColumn) Scan(value any) error {
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("JSON is stored as %T", value)
	}
	if text == "" {
		return nil
	}
	return json.Unmarshal([]byte(text), c.into)
}

func scanText(r row) (text string, err error) {
	err = r.Scan(&text)
	return text, err
}
