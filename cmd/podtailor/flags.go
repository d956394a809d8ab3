package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // As kubectl does.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/policyfile"
	"github.com/podtailor/podtailor/internal/render"
	"github.com/podtailor/podtailor/internal/version"
	"github.com/podtailor/podtailor/internal/yamldoc"
)

// kubeFlags are kubectl's flags for choosing a cluster and an identity.
type kubeFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

func (k *kubeFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&k.kubeconfig, "kubeconfig", "", "path to a kubeconfig file (default: as for kubectl)")
	flags.StringVar(&k.overrides.CurrentContext, "context", "", "the kubeconfig context to use")
	flags.StringVar(&k.overrides.AuthInfo.Impersonate, "as", "", "a user to impersonate")
	flags.StringArrayVar(&k.overrides.AuthInfo.ImpersonateGroups, "as-group", nil, "a group to impersonate; may be repeated")
	flags.StringVar(&k.overrides.Timeout, "request-timeout", "1m", "how long to wait for each request; 0 waits for ever")
	for _, name := range []string{"namespace", "context", "as", "as-group", "request-timeout"} {
		complete(cmd, name) // None of these is a file.
	}
}

// load returns the client configuration, and the namespace of the kubeconfig's context.
func (k *kubeFlags) load() (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = k.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &k.overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured; pass --kubeconfig or set KUBECONFIG")
	} else if err != nil {
		return nil, "", err
	}
	// The API server's own fairness limits us; a client-side limit would only hold up requests.
	config.QPS, config.UserAgent = -1, "podtailor/"+version.String()
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}

var allLoops = []string{names.Sweeper, names.Follower}

// loopsFlag is the value of --controllers.
type loopsFlag []string

func (l *loopsFlag) bind(cmd *cobra.Command, usage string) {
	cmd.Flags().Var(l, "controllers", usage)
	complete(cmd, "controllers", allLoops...)
}

func (l *loopsFlag) String() string { return strings.Join(*l, ",") }
func (l *loopsFlag) Type() string   { return "list" }

func (l *loopsFlag) Set(list string) error {
	*l = strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	if slices.ContainsFunc(*l, func(name string) bool { return !slices.Contains(allLoops, name) }) {
		return fmt.Errorf("allowed: %s", strings.Join(allLoops, ", "))
	}
	return nil
}

func (l *loopsFlag) follower() bool { return slices.Contains(*l, names.Follower) }

const assumedLoops = "the controllers that the server is taken to run"

// outputFlag is the value of --output.
type outputFlag struct{ json bool }

func (o *outputFlag) bind(cmd *cobra.Command) {
	cmd.Flags().VarP(o, "output", "o", "table or json")
	complete(cmd, "output", "table", "json")
}

func (o *outputFlag) Type() string { return "format" }

func (o *outputFlag) String() string {
	if o.json {
		return "json"
	}
	return "table"
}

func (o *outputFlag) Set(format string) error {
	if o.json = format == "json"; !o.json && format != "table" {
		return errors.New("allowed: table, json")
	}
	return nil
}

func complete(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

func readPolicy(cmd *cobra.Command, path string) (*policyfile.File, error) {
	name, input := "stdin", cmd.InOrStdin()
	if path != render.Stdin {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		name, input = path, file
	}
	f, err := policyfile.Read(input)
	if err != nil && !isUnreadable(err) {
		err = yamldoc.InFile(name, err)
	}
	return f, err
}

func isUnreadable(err error) bool { return errors.As(err, new(*fs.PathError)) }
