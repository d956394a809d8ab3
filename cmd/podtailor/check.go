package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/podtailor/podtailor/internal/decision"
	"github.com/podtailor/podtailor/internal/yamldoc"
)

func newCheck() *cobra.Command {
	loops := loopsFlag(allLoops)
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Validate policy files",
		Long: `Check validates policies, bare or inside their ConfigMap, as the webhook would. It also
warns of a rule that an earlier one leaves nothing to do.

Exit status: 0 if all are valid, with or without warnings; otherwise 1.`,
		Example: `  podtailor check policy.yaml
  kubectl -n podtailor-system get configmap podtailor-policy -o yaml | podtailor check -`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) (result error) {
			for _, path := range paths {
				file, err := readPolicy(cmd, path)
				if err != nil {
					cmd.PrintErrln(err)
					result = errNo
					continue
				}
				for _, warning := range file.Warnings(loops) {
					cmd.PrintErrln((&yamldoc.Problem{Line: warning.Line, Message: "warning: " + warning.Message}).In(path))
				}
				if _, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: valid, %s\n", path, decision.Count(len(file.Policy.RuleNames()), "rule")); err != nil {
					return err
				}
			}
			return result
		},
	}
	loops.bind(cmd, assumedLoops)
	return cmd
}
