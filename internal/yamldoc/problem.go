package yamldoc

import (
	"errors"
	"fmt"
	"strings"
)

// Problem is something wrong in a text. Line is 0 where no line is to blame.
type Problem struct {
	Line    int
	Message string
}

func (p *Problem) Error() string {
	if p.Line == 0 {
		return p.Message
	}
	return fmt.Sprintf("line %d: %s", p.Line, p.Message)
}

// In is the problem as compilers write one, and editors read it.
func (p *Problem) In(file string) string {
	if p.Line == 0 {
		return file + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", file, p.Line, p.Message)
}

// Problems is everything that is wrong in one text.
type Problems []*Problem

func (ps Problems) Error() string { return ps.join((*Problem).Error) }

func (ps Problems) join(format func(*Problem) string) string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = format(p)
	}
	return strings.Join(lines, "\n")
}

// ProblemsOf returns any error as Problems.
func ProblemsOf(err error) Problems {
	if problems, ok := errors.AsType[Problems](err); ok {
		return problems
	}
	if problem, ok := errors.AsType[*Problem](err); ok {
		return Problems{problem}
	}
	return Problems{{Message: err.Error()}}
}

// InFile names the file that an error comes from.
func InFile(file string, err error) error {
	return errors.New(ProblemsOf(err).join(func(p *Problem) string { return p.In(file) }))
}
