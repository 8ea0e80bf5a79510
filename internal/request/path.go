package request

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// EncodedSlash stands for %2F within a decoded segment. No path can hold it
// otherwise, because %00 is refused.
const EncodedSlash = "\x00"

// A Path is a request's path in every form that an upstream might act on.
type Path struct {
	Sent string

	// Raw is the path split at its slashes, with each segment decoded.
	Raw string

	// Normal is Raw with %2F decoded too, dots resolved and slashes merged.
	Normal string

	// Readings are the paths that lenient upstreams may take this one for,
	// without empty segments or a final slash. The first is the most lenient.
	Readings []string

	// Unusual marks a path with ';' or '\', which upstreams read differently.
	Unusual bool

	// AboveRoot marks a path that, in some reading, climbs out of the root.
	AboveRoot bool
}

var (
	errNotAPath  = errors.New("the request target is not a path")
	errEscape    = errors.New("the path holds a malformed escape, or %00")
	errAmbiguous = errors.New("the path's '..' can be read in more than one way")
)

// A leniency is a set of ways in which an upstream may read a path loosely.
type leniency uint8

const (
	decodesSlash      leniency = 1 << iota // it reads %2F as a slash
	convertsBackslash                      // it reads '\' as a slash
	dropsParameters                        // it ignores a segment from ';' on
	mergesSlashes                          // it does so before it resolves ".."

	mostLenient = decodesSlash | convertsBackslash | dropsParameters | mergesSlashes
)

// Read fills p from a path as it was sent. A plain path costs no allocation.
func (p *Path) Read(sent string) error {
	*p = Path{Sent: sent, Raw: sent, Normal: sent, Readings: p.Readings[:0]}
	if !strings.HasPrefix(sent, "/") {
		return errNotAPath
	}
	if isPlain(sent) {
		p.Readings = append(p.Readings, strings.TrimSuffix(sent, "/"))
		return nil
	}

	raw, err := decodeSegments(sent)
	if err != nil {
		return err
	}
	p.Raw = raw
	p.Normal = normalise(raw)
	p.Unusual = strings.ContainsAny(raw, `;\`)
	return p.findReadings()
}

// isPlain reports whether a path, which starts with a slash, has only one reading.
func isPlain(path string) bool {
	for i := 1; i < len(path); i++ {
		switch path[i] {
		case '%', ';', '\\', 0:
			return false
		case '/', '.':
			if path[i-1] == '/' {
				return false
			}
		}
	}
	return true
}

// decodeSegments returns the value of [Path.Raw].
func decodeSegments(sent string) (string, error) {
	segments := strings.Split(sent[1:], "/")
	for i, segment := range segments {
		decoded, err := url.PathUnescape(segment)
		if err != nil || strings.Contains(decoded, EncodedSlash) {
			return "", errEscape
		}
		segments[i] = strings.ReplaceAll(decoded, "/", EncodedSlash)
	}
	return "/" + strings.Join(segments, "/"), nil
}

// normalise returns the value of [Path.Normal]. A path that names a directory keeps
// a final slash.
func normalise(raw string) string {
	segments := split(raw, decodesSlash|mergesSlashes)
	resolved, _ := resolveDots(segments)
	if len(resolved) == 0 {
		return "/"
	}
	last := segments[len(segments)-1]
	endsInDots := last == "." || last == ".."
	endsInSlash := strings.HasSuffix(raw, "/") || strings.HasSuffix(raw, EncodedSlash)
	if endsInDots || endsInSlash {
		return join(resolved) + "/"
	}
	return join(resolved)
}

// findReadings reads the path with every combination of the leniencies that could
// change it, the most lenient first.
func (p *Path) findReadings() error {
	relevant := relevantLeniency(p.Raw)
	for bits := int(relevant); bits >= 0; bits-- {
		combination := leniency(bits)
		if combination&^relevant != 0 {
			continue
		}
		if err := p.readWith(combination); err != nil {
			return err
		}
	}
	return nil
}

// readWith adds the readings of an upstream that resolves dots, and of one that does not.
func (p *Path) readWith(combination leniency) error {
	segments := split(p.Raw, combination)
	resolved, aboveRoot := resolveDots(segments)
	if aboveRoot {
		p.AboveRoot = true
	}
	reading := join(resolved)

	// If '..' led upstreams to different places, a caller could vary the
	// path that is counted while one upstream serves the same resource.
	if len(p.Readings) > 0 && slices.Contains(segments, "..") {
		if join(split(reading, mostLenient)) != p.Readings[0] {
			return errAmbiguous
		}
	}
	p.addReading(reading)
	p.addReading(join(segments))
	return nil
}

// relevantLeniency returns the leniencies that could change how raw is read.
func relevantLeniency(raw string) leniency {
	var relevant leniency
	if strings.Contains(raw, EncodedSlash) {
		relevant |= decodesSlash
	}
	if strings.Contains(raw, `\`) {
		relevant |= convertsBackslash
	}
	if strings.Contains(raw, ";") {
		relevant |= dropsParameters
	}
	if strings.Contains(raw, "..") {
		relevant |= mergesSlashes
	}
	return relevant
}

func (p *Path) addReading(reading string) {
	if !slices.Contains(p.Readings, reading) {
		p.Readings = append(p.Readings, reading)
	}
}

// split returns the segments of a decoded path.
func split(path string, lenient leniency) []string {
	var segments []string
	for segment := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		if lenient&dropsParameters != 0 {
			segment, _, _ = strings.Cut(segment, ";")
		}
		if lenient&decodesSlash != 0 {
			segment = strings.ReplaceAll(segment, EncodedSlash, "/")
		}
		if lenient&convertsBackslash != 0 {
			segment = strings.ReplaceAll(segment, `\`, "/")
		}
		for part := range strings.SplitSeq(segment, "/") {
			if part != "" || lenient&mergesSlashes == 0 {
				segments = append(segments, part)
			}
		}
	}
	return segments
}

// resolveDots removes "." and "..", and reports whether a ".." climbed out of the root.
func resolveDots(segments []string) (resolved []string, aboveRoot bool) {
	for _, segment := range segments {
		switch segment {
		case ".":
		case "..":
			if len(resolved) == 0 {
				aboveRoot = true
			} else {
				resolved = resolved[:len(resolved)-1]
			}
		default:
			resolved = append(resolved, segment)
		}
	}
	return resolved, aboveRoot
}

// join makes a path of the segments that are not empty.
func join(segments []string) string {
	var path strings.Builder
	for _, segment := range segments {
		if segment != "" {
			path.WriteByte('/')
			path.WriteString(segment)
		}
	}
	return path.String()
}
