// Package decision describes what the engine did and why. Warnings, events, metrics, logs and
// `render --explain` are all views of a Decision.
package decision

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Outcome is what a decision did to the workload.
type Outcome string

// The outcomes.
const (
	Changed     Outcome = "changed"
	WouldChange Outcome = "would-change"
	Skipped     Outcome = "skipped"
	// Kept means that the record was replayed.
	Kept Outcome = "kept"
	// Advice changes nothing and always warns.
	Advice Outcome = "advice"
)

// Decision is one thing that the engine did or declined to do. Rule and Mutation are empty where
// it concerns the workload as a whole.
type Decision struct {
	Rule     string  `json:"rule,omitempty"`
	Mutation string  `json:"mutation,omitempty"`
	Outcome  Outcome `json:"outcome"`
	// Reason is a stable code from a fixed set.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Warn is set when the author should act, or when storage changed.
	Warn bool `json:"warn,omitempty"`
	// Trial is set in warn mode, where Message tells of a change that was not made.
	Trial bool `json:"-"`
}

// Warning is the decision as the author of subject, such as Job/report, reads it.
func (d *Decision) Warning(subject string) string {
	switch {
	case d.Outcome == WouldChange:
		return Text(subject + " would change (warn mode): " + d.Message)
	case d.Trial:
		return Text(subject + " (warn mode): " + d.Message)
	default:
		return Text(subject + ": " + d.Message)
	}
}

// Sentence is the message with the rule that it comes from.
func (d *Decision) Sentence() string {
	if d.Rule == "" {
		return Text(d.Message)
	}
	return Text(d.Message + " (rule " + d.Rule + ")")
}

// Past these limits the API server cuts warnings short or drops them.
const (
	maxWarningRunes = 256
	maxTotalRunes   = 4096
	// maxSubjectRunes leaves room for the advice at the end of a warning.
	maxSubjectRunes = 50
)

// Warnings returns the admission warnings of decisions, each once and within the API server's limits.
// Each names its subject, since kubectl does not, and prints equal warnings of two workloads once.
func Warnings(subject string, decisions []Decision) []string {
	var warnings []string
	room, leftOut := maxTotalRunes-maxWarningRunes, 0
	for i := range decisions {
		if !decisions[i].Warn {
			continue
		}
		if leftOut > 0 {
			leftOut++
			continue
		}
		text := Clip("podtailor: "+decisions[i].Warning(Clip(subject, maxSubjectRunes)), maxWarningRunes)
		if slices.Contains(warnings, text) {
			continue
		}
		if room -= utf8.RuneCountInString(text); room < 0 {
			leftOut++
			continue
		}
		warnings = append(warnings, text)
	}
	if leftOut > 0 {
		warnings = append(warnings, "podtailor: "+strconv.Itoa(leftOut)+" more warnings; `podtailor render --explain` lists them all")
	}
	return warnings
}

// Text makes users' text safe for a terminal or an HTTP header: one line, with no control codes.
func Text(s string) string {
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf && r >= ' ' && r != '\x7f' || unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s)
}

// Clip shortens s to at most limit characters.
func Clip(s string, limit int) string {
	if len(s) <= limit || utf8.RuneCountInString(s) <= limit {
		return s
	}
	return string([]rune(s)[:limit-1]) + "…"
}

// Quote quotes a name from a manifest, short enough to leave room for the advice that follows it.
func Quote(name string) string { return strconv.Quote(Clip(name, 63)) }

// Count writes a number with its noun.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
