package accesslog

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/noren/noren/internal/engine"
)

// An Ending is what the log needs to know of a request besides its verdict.
type Ending struct {
	Status int
	Bytes  int64
	Took   time.Duration
	Unsent bool
}

// AppendLine adds a finished request's [Record] as one line of JSON. It allocates
// only for text that needs escapes, which it leaves to encoding/json.
func AppendLine(dst []byte, v *engine.Verdict, end Ending) []byte {
	l, s := line(dst), &v.Subject
	l = v.Time.UTC().Truncate(time.Microsecond).AppendFormat(l.raw(`{"time":"`), time.RFC3339Nano)
	l = s.Addr.AppendTo(l.raw(`","ip":"`))
	l = l.raw(`","client":`).text(s.Caller.Client).raw(`,"user":`).text(s.Caller.User).raw(`,"plan":`).text(s.Caller.Plan)
	l = l.raw(`,"method":`).text(s.Method).raw(`,"host":`).text(s.Host)
	l = l.raw(`,"path":"`)
	l = line(v.AppendPath(l)).endText(len(l))
	l = l.raw(`,"status":`).number(int64(end.Status)).raw(`,"bytes":`).number(end.Bytes)
	l = strconv.AppendFloat(l.raw(`,"duration_ms":`), float64(end.Took.Microseconds())/1000, 'f', -1, 64)
	l = l.raw(`,"limit":`).text(string(v.Result))
	if v.By == nil {
		l = l.raw(`,"by":"","key":""`)
	} else {
		l = l.raw(`,"by":`).text(v.By.Name).raw(`,"key":"`)
		l = line(v.AppendKey(l, v.By)).endText(len(l))
	}
	if s.Caller.Group != "" {
		l = l.raw(`,"group":`).text(s.Caller.Group)
	}
	l = l.overrides(s.Methods[1:])
	if s.IsPreflight() {
		l = l.raw(`,"preflight":true`)
	}
	if end.Unsent {
		l = l.raw(`,"unsent":true`)
	}
	return l.keys(v).costs(v).raw("}\n")
}

type line []byte

func (l line) overrides(methods []string) line {
	if len(methods) == 0 {
		return l
	}
	l = l.raw(`,"method_overrides":[`).text(methods[0])
	for _, method := range methods[1:] {
		l = l.raw(",").text(method)
	}
	return l.raw("]")
}

func (l line) keys(v *engine.Verdict) line {
	object := l.raw(`,"keys":{`)
	for name, value := range v.UnloggedKeys() {
		object = object.text(name).raw(`:"`)
		object = append(object, value...).endText(len(object)).raw(",")
	}
	return l.unlessEmpty(object)
}

func (l line) costs(v *engine.Verdict) line {
	object := l.raw(`,"costs":{`)
	for name, cost := range v.SettledCosts() {
		object = object.text(name).raw(":").number(cost).raw(",")
	}
	return l.unlessEmpty(object)
}

// unlessEmpty closes the object that has been opened behind l, or takes it back.
func (l line) unlessEmpty(withObject line) line {
	if members, some := bytes.CutSuffix(withObject, []byte(",")); some {
		return append(members, '}')
	}
	return withObject[:len(l)]
}

func (l line) raw(json string) line { return append(l, json...) }

func (l line) number(n int64) line { return strconv.AppendInt(l, n, 10) }

func (l line) text(text string) line { return l.raw(`"`).raw(text).endText(len(l) + 1) }

// endText closes the string whose bytes, not yet escaped, begin at start.
func (l line) endText(start int) line {
	if !slices.ContainsFunc(l[start:], needsEscape) {
		return append(l, '"')
	}
	quoted, _ := json.Marshal(string(l[start:]))
	return append(l[:start-1], quoted...)
}

func needsEscape(c byte) bool {
	return c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&'
}
