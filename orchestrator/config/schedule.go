package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/netresearch/go-cron"
)

// A Schedule says when a trigger is due.
type Schedule struct {
	Text  string
	Zone  *time.Location
	times cron.Schedule
}

// Next returns the first time after the given one, or zero if none comes within five years.
func (s Schedule) Next(after time.Time) time.Time {
	const minute = "2006-01-02 15:04"
	after = after.In(s.Zone)
	next := s.times.Next(after)
	// When the clocks go back, a time of day comes twice.
	if _, byClock := s.times.(*cron.SpecSchedule); byClock && next.Format(minute) == after.Format(minute) {
		return s.times.Next(next)
	}
	return next
}

func schedule(line string) (Schedule, error) {
	s := Schedule{Text: strings.Join(strings.Fields(line), " "), Zone: time.Local}
	if strings.Contains(line, "TZ=") {
		return s, errors.New(`the zone has a line of its own; write it like zone = "Europe/Paris"`)
	}
	// As in cron, a day that fits either of the two day fields counts.
	parser, err := cron.TryNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom)
	if err == nil {
		s.times, err = parser.Parse(s.Text)
	}
	if err != nil {
		return s, fmt.Errorf(`%.100q is no schedule (%.200s); write minute, hour, day, month and weekday, like "30 2 * * mon-fri", or "@daily" or "@every 90m"`, line, err.Error())
	} else if s.Next(time.Now()).IsZero() {
		return s, fmt.Errorf("%.100q never comes; check its day and month", line)
	}
	return s, nil
}

func zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, fmt.Errorf(`this machine knows no time zone %.100q; write one like "Europe/Paris" or "UTC", or install tzdata`, name)
	}
	return zone, nil
}
