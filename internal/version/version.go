// Package version says which build this is.
package version

import (
	"cmp"
	"runtime/debug"
)

// stamped is set by the Makefile.
var stamped string

// String is the stamped version or, after `go install`, the module's.
func String() string {
	if info, ok := debug.ReadBuildInfo(); stamped == "" && ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return cmp.Or(stamped, "(devel)")
}
