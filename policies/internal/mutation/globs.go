package mutation

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Globs are shell patterns in which `*` also matches `/`, as it must for image names.
type Globs []string

// Match reports whether any pattern matches. A list that was not given matches everything.
func (g Globs) Match(text string) bool {
	for _, pattern := range g {
		if match(pattern, text) {
			return true
		}
	}
	return g == nil
}

// match handles the usual patterns itself, since every rule is tried on every request and
// path.Match is slow on one that starts with a star.
func match(pattern, text string) bool {
	if strings.IndexByte(pattern, '?') >= 0 || strings.IndexByte(pattern, '[') >= 0 || strings.IndexByte(pattern, '\\') >= 0 {
		ok, _ := path.Match(hideSlashes(pattern), hideSlashes(text))
		return ok
	}
	part, pattern, more := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, part)
	if !more {
		return ok && text == ""
	}
	for ok {
		if part, pattern, more = strings.Cut(pattern, "*"); !more {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return false
}

func hideSlashes(text string) string { return strings.ReplaceAll(text, "/", "\x00") }

// Validate refuses malformed patterns and an empty list.
func (g Globs) Validate(at *field.Path) field.ErrorList {
	errs := NotEmpty(at, g)
	for i, pattern := range g {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			errs = append(errs, field.Invalid(at.Index(i), pattern, "must be a glob such as worker-*, using *, ? and [a-z]"))
		}
	}
	return errs
}

// NotEmpty refuses a list that is given but empty, which could mean either nothing or everything.
func NotEmpty[T any](at *field.Path, list []T) field.ErrorList {
	if list != nil && len(list) == 0 {
		return field.ErrorList{field.Required(at, "list at least one item, or remove the field")}
	}
	return nil
}

// Invalid turns the messages of a validation function into errors.
func Invalid(at *field.Path, value string, messages []string) field.ErrorList {
	if len(messages) == 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(at, value, strings.Join(messages, "; "))}
}
