package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/require"
)

func TestAPushedImageHasEachPlatformsBinaryAndRunsAsNonRoot(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	architectures := []string{"amd64", "arm64"}
	var binaries []string
	for _, architecture := range architectures {
		path := filepath.Join(t.TempDir(), "podtailor")
		require.NoError(t, os.WriteFile(path, []byte("for "+architecture), 0o600))
		binaries = append(binaries, architecture+"="+path)
	}
	index, err := buildIndex("v1.2.3", binaries)
	require.NoError(t, err)
	tag, err := name.NewTag(strings.TrimPrefix(server.URL, "http://") + "/podtailor:v1.2.3")
	require.NoError(t, err)
	require.NoError(t, pushIndex(tag.String(), index))

	for _, architecture := range architectures {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
		require.NoError(t, err)
		require.NoError(t, validate.Image(image))
		config, err := image.ConfigFile()
		require.NoError(t, err)
		require.Equal(t, "65532:65532", config.Config.User)
		require.Equal(t, "v1.2.3", config.Config.Labels["org.opencontainers.image.version"])
		files := tar.NewReader(mutate.Extract(image))
		header, err := files.Next()
		require.NoError(t, err)
		require.Equal(t, config.Config.Entrypoint, []string{"/" + header.Name})
		content, err := io.ReadAll(files)
		require.NoError(t, err)
		require.Equal(t, "for "+architecture, string(content))
	}
}
