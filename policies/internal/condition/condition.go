// Package condition compiles and runs the CEL of `when`.
package condition

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// costLimit is a tenth of what Kubernetes allows one of its own admission expressions.
const costLimit = 100_000

// environment is built on first use, so that a policy without `when` pays nothing.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("object", cel.DynType), cel.Variable("namespaceObject", cel.DynType),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings(), ext.Sets(),
	)
})

// Condition is a compiled expression.
type Condition struct {
	source  string
	program cel.Program
}

// Compile checks that an expression is well formed and boolean.
func Compile(expression string) (*Condition, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(expression)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("column %d: %s", first.Location.Column()+1, first.Message)
	}
	if !ast.OutputType().IsExactType(cel.BoolType) {
		return nil, fmt.Errorf("must be a boolean, not %s; compare the value, as in `… == true`", ast.OutputType())
	}
	program, err := env.Program(ast, cel.CostLimit(costLimit), cel.InterruptCheckFrequency(100))
	return &Condition{expression, program}, err
}

// Variables are what an expression can read.
type Variables struct{ activation cel.Activation }

// Bind prepares a workload's JSON and its namespace for evaluation.
func Bind(workload []byte, namespace *corev1.Namespace) (*Variables, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(workload); err != nil {
		return nil, errors.New("the workload has no kind")
	}
	object.SetNamespace(namespace.Name)
	namespaceObject, err := runtime.DefaultUnstructuredConverter.ToUnstructured(namespace)
	if err != nil {
		return nil, err
	}
	activation, err := cel.NewActivation(map[string]any{"object": object.Object, "namespaceObject": namespaceObject})
	return &Variables{activation}, err
}

// Holds evaluates the condition.
func (c *Condition) Holds(ctx context.Context, v *Variables) (bool, error) {
	value, _, err := c.program.ContextEval(ctx, v.activation)
	if err != nil {
		return false, c.withoutValues(err)
	}
	return value == types.True, nil
}

// withoutValues keeps the workload's values, which may be secrets, out of warnings, events and logs.
// CEL quotes them in many errors, so only what is known to be harmless passes.
func (c *Condition) withoutValues(err error) error {
	text := err.Error()
	if key, ok := strings.CutPrefix(text, "no such key: "); ok && strings.Contains(c.source, key) {
		return errors.New(text + "; test it with has()")
	}
	for _, kind := range []string{"no such key", "cost limit exceeded", "no such overload", "index out of bounds", "division by zero", "operation interrupted"} {
		if strings.Contains(text, kind) {
			return errors.New(kind)
		}
	}
	return errors.New("a value has the wrong type or form")
}
