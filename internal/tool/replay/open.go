package replay

import (
	"time"

	"github.com/noren/noren/internal/engine"
)

// An openRequest has been decided, and ends later.
type openRequest struct {
	engine.Evaluation
	outcome engine.Outcome
	endsAt  time.Time

	keys []*keyStatistics // by rule; nil for one that does not count the request
}

// openRequests is a heap by time of ending.
type openRequests []*openRequest

func (o openRequests) Len() int { return len(o) }

func (o openRequests) Less(i, j int) bool { return o[i].endsAt.Before(o[j].endsAt) }

func (o openRequests) Swap(i, j int) { o[i], o[j] = o[j], o[i] }

func (o *openRequests) Push(item any) {
	opened, _ := item.(*openRequest)
	*o = append(*o, opened)
}

func (o *openRequests) Pop() any {
	last := (*o)[len(*o)-1]
	*o = (*o)[:len(*o)-1]
	return last
}
