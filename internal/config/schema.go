package config

import (
	"encoding/json"
	"maps"
	"slices"
)

// JSONSchema returns a JSON Schema of the config, for editors. It checks the names and
// shapes of settings. The loader also checks their values, and how they fit together.
func JSONSchema() ([]byte, error) {
	top := mapping(topSettings)
	top.Draft = "http://json-schema.org/draft-07/schema#" // the one that all editors know
	top.Title = "noren.yaml"
	return json.MarshalIndent(top, "", "  ")
}

// A schema is the shape of one value. A keyword holds only for the type that it is
// about, so one schema can allow a mapping and also its shorthand.
type schema struct {
	Draft       string   `json:"$schema,omitempty"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description,omitempty"`
	Type        []string `json:"type,omitempty"`
	AnyOf       []schema `json:"anyOf,omitempty"`

	Enum     []string `json:"enum,omitempty"`
	Pattern  string   `json:"pattern,omitempty"`
	Examples []string `json:"examples,omitempty"`

	Items *schema `json:"items,omitempty"`

	Properties           properties        `json:"properties,omitempty"`
	PatternProperties    map[string]schema `json:"patternProperties,omitempty"`
	AdditionalProperties *bool             `json:"additionalProperties,omitempty"`
	Required             []string          `json:"required,omitempty"`
}

// A property is one setting of a mapping.
type property struct {
	name        string
	shape       schema
	description string
}

// properties are all the settings of a mapping. The loader and the schema both
// take them from here, so they cannot disagree.
type properties []property

func (ps properties) names() []string {
	names := make([]string, len(ps))
	for i, p := range ps {
		names[i] = p.name
	}
	return names
}

func (ps properties) MarshalJSON() ([]byte, error) {
	byName := map[string]schema{}
	for _, p := range ps {
		p.shape.Description = p.description
		byName[p.name] = p.shape
	}
	return json.Marshal(byName)
}

// The shapes of single values. Any of them may be written as a ${VARIABLE}.
var (
	anyText      = schema{Type: []string{"string", "number", "boolean"}}
	anyAmount    = schema{Type: []string{"number", "string"}} // a string has a unit, as in 10k
	withVariable = schema{Type: []string{"string"}, Pattern: `\$\{`}
	anyBool      = schema{AnyOf: []schema{{Type: []string{"boolean"}}, wordOf(booleans)}}
)

// textLike is a string. Editors offer the examples.
func textLike(examples ...string) schema {
	return schema{Type: []string{"string"}, Examples: examples}
}

// wordOf is one of the words that [oneOf] takes for these choices.
func wordOf[T any](choices map[string]T) schema {
	words := schema{Enum: slices.Sorted(maps.Keys(choices))}
	return schema{AnyOf: []schema{words, withVariable}}
}

// mapping has the known settings and no others.
func mapping(known properties, required ...string) schema {
	return schema{Type: []string{"object"}, Properties: known, AdditionalProperties: new(false), Required: required}
}

// namedEntries is a mapping whose names the user chooses.
func namedEntries(entry schema) schema {
	return schema{Type: []string{"object"}, PatternProperties: map[string]schema{".*": entry}}
}

// oneOrList is a list of items, or a single one.
func oneOrList(item schema) schema {
	list := schema{Type: []string{"array"}, Items: &item}
	return schema{AnyOf: []schema{item, list}}
}

// or also allows a shorthand, which is a single value.
func (s schema) or(shorthand schema) schema {
	s.Type = slices.Concat(s.Type, shorthand.Type)
	s.Examples = shorthand.Examples
	return s
}

// suggesting gives editors some values to offer.
func (s schema) suggesting(examples ...string) schema {
	s.Examples = examples
	return s
}
