package pace

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// The bounds of what a transport remembers.
const (
	maxPacers    = 4096
	maxTotalSize = 32768 // the sum of [pacer.size] over all pacers
)

// A pacerCache holds a transport's pacers, and evicts the least recently used.
// The zero value is empty.
type pacerCache struct {
	mu        sync.Mutex
	lru       *simplelru.LRU[pacerKey, *pacer]
	sizes     map[*pacer]int
	totalSize int
}

// get returns the pacer for key. If there is none, it makes one that uses random.
func (c *pacerCache) get(key pacerKey, random randomSource) *pacer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lru == nil {
		c.sizes = map[*pacer]int{}
		c.lru, _ = simplelru.NewLRU(maxPacers, c.onEvict)
	}
	p, found := c.lru.Get(key)
	if !found {
		p = newPacer(random)
		c.sizes[p] = 0
		c.lru.Add(key, p)
	}
	return p
}

// updateSize is called when p may have grown. It evicts pacers until all fit again.
func (c *pacerCache) updateSize(p *pacer) {
	size := p.size()
	if size == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if before, cached := c.sizes[p]; cached {
		c.sizes[p] = size
		c.totalSize += size - before
	}
	for c.totalSize > maxTotalSize {
		c.lru.RemoveOldest()
	}
}

func (c *pacerCache) onEvict(_ pacerKey, p *pacer) {
	c.totalSize -= c.sizes[p]
	delete(c.sizes, p)
}
