package yamldoc

import (
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Set returns a copy of n in which path leads to value: a mapping's entry is added or replaced, and a
// list's item is inserted. A nil value removes. The copy shares every node off the path with n.
func Set(n *yaml.Node, path []string, value *yaml.Node) *yaml.Node {
	if len(path) == 0 {
		return value
	}
	c := *n
	c.Style, c.Content = 0, slices.Clone(n.Content)
	child := Set(Get(n, path[0]), path[1:], value)
	if n.Kind == yaml.SequenceNode {
		at, _ := strconv.Atoi(path[0])
		switch {
		case child == nil:
			c.Content = slices.Delete(c.Content, at, at+1)
		case len(path) == 1:
			c.Content = slices.Insert(c.Content, at, child)
		default:
			c.Content[at] = child
		}
		return &c
	}
	found := false
	for i := len(c.Content) - 2; i >= 0; i -= 2 {
		switch {
		case c.Content[i].Value != path[0]:
		case child == nil || found:
			c.Content = slices.Delete(c.Content, i, i+2)
		default:
			c.Content[i+1], found = child, true
		}
	}
	if !found && child != nil {
		key := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: path[0]}
		blockStyle(key)
		c.Content = append(c.Content, key, child)
	}
	return &c
}

// Substitute returns n with each node that is a key of replacements changed for its value.
// The result shares all else with n.
func Substitute(n *yaml.Node, replacements map[*yaml.Node]*yaml.Node) *yaml.Node {
	if replacement := replacements[n]; replacement != nil {
		return replacement
	}
	result := n
	for i, child := range n.Content {
		if changed := Substitute(child, replacements); changed != child {
			if result == n {
				c := *n
				c.Style, c.Content = 0, slices.Clone(n.Content)
				result = &c
			}
			result.Content[i] = changed
		}
	}
	return result
}

// FromJSON returns a node for new content, in block style and with no position.
func FromJSON(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	blockStyle(&document)
	return document.Content[0], nil
}

func blockStyle(n *yaml.Node) {
	n.Style, n.Line, n.Column = 0, 0, 0
	if n.Tag == "!!str" && LooksBoolean(n.Value) {
		n.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range n.Content {
		blockStyle(child)
	}
}
