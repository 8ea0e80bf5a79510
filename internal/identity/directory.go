package identity

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/noren/noren/internal/calendar"
	"github.com/noren/noren/internal/records"
)

// directoryLifetime is a little over a month, so that a monthly quota's owner is known
// for as long as its count.
const directoryLifetime = 40 * 24 * time.Hour

// A Directory notes in the store what lookups and tokens have last said of each caller.
// So any gateway can tell an operator a caller's plan, even one that has never seen it.
// No request is decided by it.
type Directory struct {
	store records.Notes

	mu      sync.Mutex
	unsaved map[string]Caller
}

// NewDirectory returns a directory that saves nothing until [Directory.Save] is called.
func NewDirectory(store records.Notes) *Directory {
	return &Directory{store: store, unsaved: map[string]Caller{}}
}

// A directoryEntry is a caller as the store has it.
type directoryEntry struct {
	Client   string            `json:"client,omitempty"`
	Group    string            `json:"group,omitempty"`
	User     string            `json:"user,omitempty"`
	Claims   map[string]string `json:"claims,omitempty"`
	Plan     string            `json:"plan,omitempty"`
	Timezone string            `json:"timezone,omitempty"`
	Starts   string            `json:"starts,omitempty"`
	Limits   string            `json:"limits,omitempty"`
}

// Note files a caller under a name, such as "client:acme".
func (d *Directory) Note(name string, caller *Caller) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.unsaved) < CacheSize {
		d.unsaved[name] = *caller
	}
}

// Save writes what has been noted. After a failure, it keeps that for the next call.
func (d *Directory) Save(ctx context.Context, now time.Time) error {
	d.mu.Lock()
	batch := d.unsaved
	d.unsaved = map[string]Caller{}
	d.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}

	texts := make(map[string]string, len(batch))
	for name, caller := range batch {
		texts[name] = encodeCaller(&caller)
	}
	err := d.store.SetNotes(ctx, now, texts, directoryLifetime)
	if err != nil {
		d.putBack(batch)
	}
	return err
}

func (d *Directory) putBack(batch map[string]Caller) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, caller := range batch {
		if _, hasNewer := d.unsaved[name]; !hasNewer && len(d.unsaved) < CacheSize {
			d.unsaved[name] = caller
		}
	}
}

// Find returns the caller that was last filed under a name, or nil.
func (d *Directory) Find(ctx context.Context, now time.Time, name string) (*Caller, error) {
	d.mu.Lock()
	caller, found := d.unsaved[name]
	d.mu.Unlock()
	if found {
		return &caller, nil
	}
	text, err := d.store.Note(ctx, now, name)
	if text == "" {
		return nil, err
	}
	return decodeCaller(text)
}

func encodeCaller(c *Caller) string {
	entry := directoryEntry{Client: c.Client, Group: c.Group, User: c.User, Claims: c.Claims, Plan: c.Plan, Limits: c.Limits}
	entry.Starts = c.Calendar.Starts.String()
	if c.Calendar.Zone != nil {
		entry.Timezone = c.Calendar.Zone.String()
	}
	text, _ := json.Marshal(entry) // it holds only strings
	return string(text)
}

func decodeCaller(text string) (*Caller, error) {
	var entry directoryEntry
	if err := json.Unmarshal([]byte(text), &entry); err != nil {
		return nil, err
	}
	c := &Caller{Client: entry.Client, Group: entry.Group, User: entry.User, Claims: entry.Claims, Plan: entry.Plan, Limits: entry.Limits}
	// Both were valid when they were noted, and an empty one stays unset.
	c.Calendar.Zone, _ = calendar.ParseZone(entry.Timezone)
	c.Calendar.Starts, _ = calendar.ParseStart(entry.Starts)
	c.GroupCalendar = c.Calendar
	return c, nil
}
