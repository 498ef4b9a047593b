package orchestrator

import (
	"context"
	"os"
	"time"

	"github.com/koloni-dev/koloni/api/wire"
	"github.com/koloni-dev/koloni/orchestrator/cards"
	"github.com/koloni-dev/koloni/orchestrator/config"
)

const (
	// keptDeliveries is how many of each trigger's are known again.
	keptDeliveries = 100_000
	// resultTime lets a result outlast a weekend.
	resultTime = 7 * 24 * time.Hour
)

// A TriggerHost is what a controller lends to its triggers.
type TriggerHost struct{ o *Orchestrator }

// TriggerHost is only for an Orchestrator that serves.
func (o *Orchestrator) TriggerHost() TriggerHost { return TriggerHost{o} }

// Dirs returns koloni's own folders.
func (h TriggerHost) Dirs() config.Dirs { return h.o.dirs }

// Settings returns the source of the person's.
func (h TriggerHost) Settings() *config.Source { return h.o.host.Settings() }

// Project resolves a folder, if it may be a project.
func (h TriggerHost) Project(dir string) (string, error) { return h.o.resolveProject(dir) }

// Secret gets a value from where the settings say.
func (h TriggerHost) Secret(ctx context.Context, s config.Secret) (string, error) {
	return h.o.valueOf(ctx, s, os.Getenv(s.Variable))
}

// WasDelivered reports whether NoteDelivery was told of this one.
func (h TriggerHost) WasDelivered(trigger, digest string) (bool, error) {
	record, err := h.o.record()
	if err != nil {
		return false, err
	}
	return record.WasDelivered(trigger, digest)
}

// NoteDelivery remembers a delivery, also across restarts.
func (h TriggerHost) NoteDelivery(trigger, digest string) error {
	record, err := h.o.record()
	if err != nil {
		return err
	}
	return record.AddDelivery(trigger, digest, keptDeliveries)
}

// Notify puts a notice in the inbox. It is withdrawn when ctx ends, and gone is closed once it has left.
func (h TriggerHost) Notify(ctx context.Context, card wire.Card) (gone <-chan struct{}, err error) {
	card.ID, card.Kind, card.Action.Action = newID(cardPrefix), wire.CardNotice, wire.ActionNotice
	ticket, err := h.o.desk.Raise(ctx, cards.Question{Card: card, Timeout: resultTime})
	if err != nil {
		return nil, err
	}
	return ticket.Ended(), nil
}
