// Package kube drives one cluster, named by its kubeconfig, with a Go client and the real command-line clients.
package kube

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/probe"
	"github.com/podtailor/podtailor/policies"
)

// Access is an administrator's way into a cluster. It never reads the user's own kubeconfig.
type Access struct {
	client.WithWatch
	Config     *rest.Config
	Kubeconfig string
	// KubectlPath is the kubectl to run.
	KubectlPath string
	scratch     string
}

var silenceLibraries = sync.OnceFunc(func() {
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
})

// Connect uses scratch for the clients' caches.
func Connect(kubeconfig, kubectl, scratch string) (*Access, error) {
	silenceLibraries()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.WarningHandlerWithContext = -1, collector{}
	c, err := client.NewWithWatch(config, client.Options{})
	return &Access{WithWatch: c, Config: config, Kubeconfig: kubeconfig, KubectlPath: kubectl, scratch: scratch}, err
}

type collector struct{}

func (collector) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if warnings, ok := ctx.Value(collector{}).(*[]string); ok && strings.HasPrefix(text, "podtailor") {
		*warnings = append(*warnings, text)
	}
}

// Warnings returns podtailor's warnings on the requests that do makes.
func Warnings(ctx context.Context, do func(context.Context) error) (warnings []string, err error) {
	err = do(context.WithValue(ctx, collector{}, &warnings))
	return warnings, err
}

// Output is what a command printed.
type Output struct{ Stdout, Stderr string }

// Run runs a program against the cluster. Its error includes what the program printed.
func (a *Access) Run(ctx context.Context, stdin, program string, args ...string) (Output, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+a.Kubeconfig, "KUBECACHEDIR="+a.scratch+"/kube", "KUBERC=off",
		"HELM_CACHE_HOME="+a.scratch+"/helm", "HELM_CONFIG_HOME="+a.scratch+"/helm", "HELM_DATA_HOME="+a.scratch+"/helm",
		"HELM_KUBEAPISERVER=", "HELM_KUBECONTEXT=", "HELM_KUBETOKEN=", "HELM_NAMESPACE=", "KUBECTL_EXTERNAL_DIFF=")
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(program), strings.Join(args, " "), err, &stdout, &stderr)
	}
	return Output{stdout.String(), stderr.String()}, err
}

// Kubectl runs kubectl.
func (a *Access) Kubectl(ctx context.Context, stdin string, args ...string) (Output, error) {
	return a.Run(ctx, stdin, a.KubectlPath, args...)
}

// PolicyConfigMap holds a policy.
func PolicyConfigMap(text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: names.InstallNamespace, Name: names.PolicyConfigMap},
		Data:       map[string]string{names.PolicyKey: text},
	}
}

// WritePolicy stores a policy, and returns the warnings on it.
func (a *Access) WritePolicy(ctx context.Context, text string) ([]string, error) {
	return Warnings(ctx, func(ctx context.Context) error {
		err := a.Patch(ctx, PolicyConfigMap(text), client.Merge)
		if apierrors.IsNotFound(err) {
			err = a.Create(ctx, PolicyConfigMap(text))
		}
		return err
	})
}

// SetPolicy stores a policy and waits until a replica says that it is in force.
func (a *Access) SetPolicy(ctx context.Context, text string) error {
	if _, err := a.WritePolicy(ctx, text); err != nil {
		return err
	}
	policy, err := policies.Parse([]byte(text))
	if err != nil {
		return err
	}
	return a.AwaitReport(ctx, func(r *probe.Report) bool { return r.Digest == policy.Digest() && r.Policy == probe.Valid })
}

// Report asks a replica, through the API server, what state it is in. It is nil if none answers.
func (a *Access) Report(ctx context.Context) *probe.Report {
	configMap := PolicyConfigMap("")
	configMap.Annotations = map[string]string{names.ProbeAnnotation: "true"}
	// Admission comes before the write that fails with AlreadyExists.
	warnings, _ := Warnings(ctx, func(ctx context.Context) error { return a.Create(ctx, configMap, client.DryRunAll) })
	return probe.Find(warnings)
}

// AwaitReport waits for a report that is as wanted.
func (a *Access) AwaitReport(ctx context.Context, wanted func(*probe.Report) bool) error {
	return Await(ctx, "podtailor to answer as expected", func() bool {
		report := a.Report(ctx)
		return report != nil && wanted(report)
	})
}

// Patience is how long anything is waited for. It only ends a test that would hang.
const Patience = 3 * time.Minute

// Await polls until done.
func Await(ctx context.Context, what string, done func() bool) error {
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, Patience, true, func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// Root is the checkout that the working directory is in.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// Fetch returns the path of a tool that test/fetch.sh provides.
func Fetch(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(Root(), "test", "fetch.sh"), args...)
	cmd.Stderr = os.Stderr
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("fetching %s: %w", args[0], err)
	}
	return strings.TrimSpace(string(path)), nil
}
