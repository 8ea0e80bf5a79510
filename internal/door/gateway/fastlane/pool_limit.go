package fastlane

// LimitIdle lowers the number of idle connections that the pool keeps, if that is above n.
func (p *Pool) LimitIdle(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.options.MaxIdle = min(p.options.MaxIdle, n)
}
