//go:build realcluster

package realcluster_test

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podtailor/podtailor/internal/names"
)

func zonalJobCompletes(s *session) {
	namespace := s.newNamespace(names.Enforce)
	s.run(s.example("zonal-job.yaml"), "kubectl", "apply", "-n", namespace, "-f", "-")
	s.kubectl(namespace, "wait", "job/disk-test", "--for=condition=Complete", "--timeout=3m")
	nodes := map[string]bool{}
	for _, pod := range s.pods(namespace) {
		nodes[pod.Spec.NodeName] = true
	}
	require.Len(s.t, nodes, 3)
}

// startZooKeeper adds a common mistake to the example: an id from an annotation that nothing sets.
func (s *session) startZooKeeper(mode string) (namespace string) {
	namespace = s.newNamespace(mode)
	manifest := strings.Replace(s.example("zookeeper.yaml"), "          env:\n", `          env:
            - {name: ZOO_STANDALONE_ENABLED, value: "false"}
            - {name: ZOO_MY_ID, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['index']"}}}
`, 1)
	s.run(manifest, "kubectl", "apply", "-n", namespace, "-f", "-")
	return namespace
}

// onServers runs a shell command in each server, and returns the first group that matches in its output.
func (s *session) onServers(namespace, command, pattern string) (found []string) {
	time.Sleep(time.Second) // Polling with exec any faster starves the servers.
	for i := range 3 {
		out, _ := s.Kubectl(s.ctx, "", "exec", "-n", namespace, "keeper-"+strconv.Itoa(i), "-c", "zookeeper", "--", "bash", "-c", command)
		if match := regexp.MustCompile(pattern).FindStringSubmatch(out.Stdout); match != nil {
			found = append(found, match[1])
		}
	}
	return found
}

// requireQuorum asks srvr, since the pods are Ready with or without a quorum.
func (s *session) requireQuorum(namespace string) {
	s.await("one leader and two followers", func() bool {
		modes := s.onServers(namespace, "exec 3<>/dev/tcp/127.0.0.1/2181 && echo srvr >&3 && cat <&3", `Mode: (\w+)`)
		return slices.Equal(slices.Sorted(slices.Values(modes)), []string{"follower", "follower", "leader"})
	})
	require.Equal(s.t, []string{"1", "2", "3"}, s.onServers(namespace, "cat /data/myid", `(\d+)`))
	s.kubectl(namespace, "exec", "keeper-0", "-c", "zookeeper", "--", "zkCli.sh", "create", "/greeting", "written-on-0")
	require.Contains(s.t, s.kubectl(namespace, "exec", "keeper-2", "-c", "zookeeper", "--", "zkCli.sh", "get", "/greeting"), "written-on-0")
}

func zookeeperFormsAQuorum(s *session) { s.requireQuorum(s.startZooKeeper(names.Enforce)) }

// brokenZooKeeperIsMended takes the steps in docs/mutations.md.
func brokenZooKeeperIsMended(s *session) {
	namespace := s.startZooKeeper("")
	s.await("a second server to start as number 1", func() bool {
		ids := s.onServers(namespace, "cat /data/myid", `(\d+)`)
		return len(ids) > 1 && ids[1] == "1"
	})
	s.kubectl(namespace, "label", "namespace", namespace, names.ModeLabel+"="+names.Enforce)
	s.kubectl(namespace, "rollout", "restart", "statefulset/keeper")
	s.kubectl(namespace, "delete", "pods", "-l", "app=keeper")
	s.requireQuorum(namespace)
}
