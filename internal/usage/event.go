package usage

import "time"

// UsedUp is the threshold that a refusal counts as.
const UsedUp = 100

// EventLifetime is for how long the delivery of an event is tried.
const EventLifetime = 24 * time.Hour

// An Event tells that a key's use has reached a threshold. A store saves it in the same
// step as the charge, and keeps it until it has been delivered.
type Event struct {
	Threshold int64
	At        int64
	Row       Row // as it then stood, without its notices
}
