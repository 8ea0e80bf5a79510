package match

import (
	"slices"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/llm"
)

// ModelPath is where a body names its language model.
const ModelPath body.Path = "model"

// Model returns the language model that the request calls. If the path and the body
// both name one, it is the path's.
func (s *Subject) Model() *body.Field {
	if s.ModelOutsideBody != nil {
		return s.ModelOutsideBody
	}
	return s.Fields.Get(ModelPath)
}

// The fields of a condition that may need the body.
const (
	failedModel = "model"
	failedBody  = "body"
)

// NeedBody reports, of a request whose body is unread, whether that would decide one
// of the conditions.
func (cs Conditions) NeedBody(s *Subject) bool {
	for i := range cs {
		c := &cs[i]
		if len(c.Models) == 0 && len(c.Body) == 0 {
			continue
		}
		failed := c.failedField(s, generous, s.Methods, s.Path.Readings...)
		if failed == failedBody || (failed == failedModel && s.ModelOutsideBody == nil) {
			return true
		}
	}
	return false
}

// BodyPaths returns the fields that the conditions may read.
func (cs Conditions) BodyPaths() (paths []body.Path) {
	for i := range cs {
		if len(cs[i].Models) > 0 {
			paths = append(paths, ModelPath)
		}
		for _, field := range cs[i].Body {
			paths = append(paths, field.Path)
		}
	}
	return paths
}

// A Field condition holds if a field of the body has one of the values.
type Field struct {
	Path   body.Path
	Values []string // may hold [AnyValue]

	folded []string
}

// NewField returns a condition on the field at path.
func NewField(path body.Path, values []string) Field {
	f := Field{Path: path, Values: values}
	for _, value := range values {
		f.folded = append(f.folded, body.Fold(value), body.FoldNumber(value))
	}
	return f
}

func (f Field) matches(given *body.Field, how strictness) bool {
	takesAny := slices.Contains(f.Values, AnyValue)
	if how == generous {
		return given.MayBe(func(folded string) bool { return takesAny || slices.Contains(f.folded, folded) })
	}
	text, isCertain := given.Certain()
	return isCertain && (takesAny || slices.Contains(f.Values, text))
}

func modelMatches(patterns []string, given *body.Field, how strictness) bool {
	fits := func(folded string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool { return llm.Matches(pattern, folded) })
	}
	if how == generous {
		return given.MayBe(fits)
	}
	text, isCertain := given.Certain()
	return isCertain && fits(body.Fold(text))
}
