package match

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A StatusRange is a run of HTTP statuses, both ends included.
type StatusRange struct{ first, last int }

var statusSyntax = regexp.MustCompile(`^(?:([1-5])xx|([1-5]\d\d)(?: *- *([1-5]\d\d))?)$`)

// ParseStatusRange reads 401, 5xx or 200-399.
func ParseStatusRange(text string) (r StatusRange, err error) {
	if parts := statusSyntax.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		r.first, _ = strconv.Atoi(cmp.Or(parts[2], parts[1]+"00"))
		r.last, _ = strconv.Atoi(cmp.Or(parts[3], parts[2], parts[1]+"99"))
	}
	if r.first == 0 || r.first > r.last {
		return r, errors.New("write a status such as 401, 5xx or 200-399, and several as a [list]")
	}
	return r, nil
}

// String returns the shortest of the forms 404, 4xx and 400-403.
func (r StatusRange) String() string {
	switch {
	case r.first == r.last:
		return strconv.Itoa(r.first)
	case r.first%100 == 0 && r.last == r.first+99:
		return strconv.Itoa(r.first/100) + "xx"
	default:
		return strconv.Itoa(r.first) + "-" + strconv.Itoa(r.last)
	}
}

// Statuses are some responses.
type Statuses []StatusRange

// Contain reports whether status is in one of the ranges.
func (s Statuses) Contain(status int) bool {
	return slices.ContainsFunc(s, func(r StatusRange) bool { return r.first <= status && status <= r.last })
}
