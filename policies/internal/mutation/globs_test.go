package mutation

import (
	"path"
	"testing"

	"github.com/stretchr/testify/require"
)

func words(alphabet string, length int) []string {
	all := []string{""}
	for i := 0; len(all[i]) < length; i++ {
		for _, letter := range alphabet {
			all = append(all, all[i]+string(letter))
		}
	}
	return all
}

func TestGlobsAgreeWithPathMatchButCrossSlashes(t *testing.T) {
	for _, pattern := range words("a/*?", 5) {
		for _, text := range words("a/", 4) {
			want, err := path.Match(hideSlashes(pattern), hideSlashes(text))
			require.NoError(t, err)
			require.Equal(t, want, Globs{pattern}.Match(text), "%q on %q", pattern, text)
		}
	}
	require.True(t, Globs{"x", "*:[0-9]"}.Match("example.com/app:4"))
}
