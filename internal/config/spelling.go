package config

import (
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// LikelyFix suggests the known name that word is probably a typo of, or else
// lists the known names.
func LikelyFix(word string, known []string) string {
	const maxListed = 30
	closest := closestName(word, known)
	switch {
	case closest != "":
		return fmt.Sprintf("did you mean %q?", closest)
	case len(known) == 0:
		return "none is defined"
	case len(known) > maxListed:
		return "check the spelling"
	default:
		return "use one of " + strings.Join(known, ", ")
	}
}

// closestName returns the known name that is fewest edits from word, or "" if none
// is close. A longer word may be more edits away.
func closestName(word string, known []string) (closest string) {
	const maxCompared = 1000
	word = strings.ToLower(word)
	distanceToBeat := 2 + len(word)/5
	for _, name := range known[:min(len(known), maxCompared)] {
		if len(word) > len(name)+distanceToBeat {
			continue
		}
		distance := editDistance(word, strings.ToLower(name))
		if distance < distanceToBeat {
			closest = name
			distanceToBeat = distance
		}
	}
	return closest
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(from, to string) int {
	a, b := []rune(from), []rune(to)
	var twoAbove, above []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = above[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = 1 + min(twoAbove[j-2], above[j], row[j-1])
			default:
				row[j] = 1 + min(above[j-1], above[j], row[j-1])
			}
		}
		twoAbove, above = above, row
	}
	return above[len(b)]
}

// commonPlans are names that plans often have. Of two similar names, a common one
// is taken to be right. If both are common, as lite and elite are, both are right.
var commonPlans = strings.Fields(`admin advanced anonymous basic bronze business developer elite enterprise
	essential external free gold growth hobby internal lite paid partner personal platinum plus premium pro
	professional scale silver standard starter startup team trial ultimate unlimited`)

// A planSpelling is a plan's name, prepared for comparison with many others.
type planSpelling struct {
	name   string
	common bool

	// letters is the name without separators. letterSet has a bit for each of
	// them, to rule out most pairs cheaply.
	letters   string
	letterSet uint64

	// family is the name without the marks that tell sibling plans apart: digits,
	// a plus, words of one or two letters, Roman numerals and a few prefixes, as in
	// tier2, pro+, pro-eu, tier-iii and xlarge.
	family string

	// maxTypos is how many edits may turn the name into a misspelling of it.
	maxTypos int
}

func newPlanSpelling(name string) planSpelling {
	const (
		longestMark = 2
		longWord    = 10 // letters, from which a word may have a second typo
	)
	s := planSpelling{name: name, common: slices.Contains(commonPlans, name), maxTypos: 1}
	words := strings.FieldsFunc(name, isSeparator)
	s.letters = strings.Join(words, "")
	for _, letter := range s.letters {
		s.letterSet |= 1 << (letter % 64)
	}
	for _, word := range words {
		word = strings.TrimFunc(word, isNumbering)
		length := utf8.RuneCountInString(word)
		isMark := length <= longestMark || strings.Trim(word, "ivx") == ""
		if !isMark || len(words) == 1 {
			s.family += siblingPrefix.ReplaceAllString(word, "")
		}
		if length >= longWord {
			s.maxTypos = 2
		}
	}
	if strings.ContainsFunc(name, isIdeograph) {
		s.maxTypos = 0 // another character is another word
	}
	return s
}

var siblingPrefix = regexp.MustCompile(`^(un|non|x+)`)

func isIdeograph(r rune) bool { return unicode.In(r, unicode.Han, unicode.Hangul) }

func isSeparator(r rune) bool { return unicode.IsPunct(r) || unicode.IsSpace(r) }

func isNumbering(r rune) bool { return unicode.IsDigit(r) || r == '+' }

// resembles reports whether one of two different names is probably a typo of the other.
func (s planSpelling) resembles(other planSpelling) bool {
	const shortestWithTypos = 3
	maxTypos := min(s.maxTypos, other.maxTypos)
	switch {
	case bits.OnesCount64(s.letterSet^other.letterSet) > 2*maxTypos:
		return false // an edit takes away one letter and adds one, at most
	case s.letters == other.letters:
		return true
	case s.family == other.family || (s.common && other.common):
		return false
	case max(utf8.RuneCountInString(s.letters), utf8.RuneCountInString(other.letters)) < shortestWithTypos:
		return false
	default:
		return editDistance(s.letters, other.letters) <= maxTypos
	}
}
