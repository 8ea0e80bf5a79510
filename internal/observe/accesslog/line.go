package accesslog

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

// An Ending is what the log needs to know of a request besides its evaluation.
type Ending struct {
	RequestID []byte // may be empty
	Status    int
	Bytes     int64
	Took      time.Duration
	Unsent    bool
	Tokens    *llm.Usage // may be nil
}

// AppendLine adds a finished request's [Record] as one line of JSON. It allocates
// only for text that needs escapes, which it leaves to encoding/json.
func AppendLine(dst []byte, ev *engine.Evaluation, end Ending) []byte {
	l := line(dst).raw(`{"time":"`)
	l = ev.Verdict.Time.UTC().Truncate(time.Microsecond).AppendFormat(l, time.RFC3339Nano)
	l = l.raw(`"`).request(&ev.Subject)
	l = l.raw(`,"status":`).number(int64(end.Status))
	l = l.raw(`,"bytes":`).number(end.Bytes)
	l = l.raw(`,"duration_ms":`).milliseconds(end.Took)
	l = l.verdict(ev)
	l = l.ids(&ev.Subject, end.RequestID)
	l = l.call(&ev.Subject, end.Tokens)
	l = l.fieldsForReplay(ev, end)
	return l.raw("}\n")
}

type line []byte

func (l line) request(s *rule.Subject) line {
	l = s.Addr.AppendTo(l.raw(`,"ip":"`))
	l = l.raw(`","client":`).text(s.Caller.Client)
	l = l.raw(`,"user":`).text(s.Caller.User)
	l = l.raw(`,"plan":`).text(s.Caller.Plan)
	l = l.raw(`,"method":`).text(s.Method)
	l = l.raw(`,"host":`).text(s.Host)
	l = l.raw(`,"path":"`)
	start := len(l)
	l = s.AppendShownPath(l)
	return l.endText(start)
}

func (l line) verdict(ev *engine.Evaluation) line {
	l = l.raw(`,"limit":`).text(string(ev.Result()))
	if waited := ev.Slot.Waited; waited > 0 {
		l = l.raw(`,"queued_ms":`).milliseconds(waited)
	}
	if ev.Result() == ev.Slot.Result {
		return l.raw(`,"by":"capacity","key":`).text(ev.Slot.Share.Shown)
	}
	if b := ev.Verdict.Block; b != nil {
		l = l.raw(`,"blocked":`).text(string(b.Kind))
	}
	by := ev.Verdict.By
	if by == nil {
		return l.raw(`,"by":"","key":""`)
	}
	l = l.raw(`,"by":`).text(by.Name)
	l = l.raw(`,"key":"`)
	start := len(l)
	l = ev.Subject.AppendShownKey(l, by)
	return l.endText(start)
}

// ids adds those that join the line to other systems' logs and traces.
func (l line) ids(s *rule.Subject, requestID []byte) line {
	if len(requestID) > 0 {
		l = l.raw(`,"request_id":"`)
		start := len(l)
		l = append(l, requestID...)
		l = l.endText(start)
	}
	if trace := request.TraceID(s.Header); trace != "" {
		l = l.raw(`,"trace_id":`).text(trace)
	}
	return l
}

func (l line) call(s *rule.Subject, tokens *llm.Usage) line {
	if model := s.ShownModel(); model != "" {
		l = l.raw(`,"model":`).text(model)
	}
	if tokens != nil {
		object, _ := json.Marshal(tokens)
		l = l.raw(`,"tokens":`)
		l = append(l, object...)
	}
	return l
}

// fieldsForReplay adds those that are not empty.
func (l line) fieldsForReplay(ev *engine.Evaluation, end Ending) line {
	s := &ev.Subject
	if s.Peer != s.Addr {
		l = s.Peer.AppendTo(l.raw(`,"peer":"`))
		l = l.raw(`"`)
	}
	l = l.requestBytes(&s.View)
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
	if ev.Verdict.Reason != engine.Malformed {
		l = l.keys(s)
	}
	return l.costs(ev)
}

// requestBytes adds the size of the request's body, unless that is not stated. It leaves
// out the zero of a GET.
func (l line) requestBytes(v *request.View) line {
	if !v.HasBody {
		if v.Method == http.MethodGet {
			return l
		}
		return l.raw(`,"request_bytes":0`)
	}
	stated := v.Header.Values("Content-Length")
	if len(stated) == 0 {
		return l
	}
	size, _ := strconv.ParseInt(stated[0], 10, 64) // the server has checked it
	return l.raw(`,"request_bytes":`).number(size)
}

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

func (l line) keys(s *rule.Subject) line {
	object := l.raw(`,"keys":{`)
	for name, value := range s.KeysForReplay() {
		object = object.text(name).raw(`:"`)
		start := len(object)
		object = append(object, value...)
		object = object.endText(start).raw(",")
	}
	return l.unlessEmpty(object)
}

func (l line) costs(ev *engine.Evaluation) line {
	object := l.raw(`,"costs":{`)
	for r, cost := range ev.MeasuredCosts() {
		object = object.text(r.Name).raw(":").number(cost).raw(",")
	}
	withCosts := l.unlessEmpty(object)
	if len(withCosts) == len(l) {
		return l
	}
	return withCosts.toldCosts(ev)
}

func (l line) toldCosts(ev *engine.Evaluation) line {
	l = l.raw(`,"told":{`)
	start := len(l)
	for r, cost := range ev.ToldCosts() {
		before := len(l)
		l = l.text(r.CostSource()).raw(":")
		switch {
		case bytes.Contains(l[start:before], l[before:]): // another rule has the same source
			l = l[:before]
		case cost == engine.Untold:
			l = l.raw("null,")
		default:
			l = l.number(cost).raw(",")
		}
	}
	l = bytes.TrimSuffix(l, []byte(","))
	return l.raw("}")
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

func (l line) milliseconds(d time.Duration) line {
	return strconv.AppendFloat(l, float64(d.Microseconds())/1000, 'f', -1, 64)
}

func (l line) text(text string) line {
	l = l.raw(`"`)
	start := len(l)
	return l.raw(text).endText(start)
}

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
