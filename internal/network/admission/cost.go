package admission

// A Cost is an amount of the two resources that a table shares out.
type Cost struct {
	Descriptors int64
	Bytes       int64
}

func (c Cost) plus(other Cost) Cost {
	return Cost{Descriptors: c.Descriptors + other.Descriptors, Bytes: c.Bytes + other.Bytes}
}

func (c Cost) negated() Cost { return Cost{Descriptors: -c.Descriptors, Bytes: -c.Bytes} }

func (c Cost) isZero() bool { return c == Cost{} }

// A resource is one of the two things that can run out.
type resource int

const (
	descriptors resource = iota
	memory
)
