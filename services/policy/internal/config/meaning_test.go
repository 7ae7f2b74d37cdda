package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
)

const grantUpToCondition = "version: 1\nbots:\n  b:\n    description: \"é ! \u2028 !x\"\n    grants:\n      - ref: a/*\n        condition: "

func TestATagIsNeverTakenForPartOfACondition(t *testing.T) {
	for _, condition := range []string{
		"!has(args.force)", "! has(args.force)", "!\thas(args.force)", "!!has(args.force)", "!(args.n == 1)", "!args.force",
		"!has(args.force) && true", "! (true)", "!", `! "true"`, "! |\n          true", "!\n          true", "\n          ! true",
		"&c ! true", "! &c true", "&c # why\n          ! true", "!<!> true", "!!binary dHJ1ZQ==", `!"a".matches(user)`,
	} {
		_, err := Read(grantUpToCondition+condition+"\n", variables)
		assert.ErrorContains(t, err, "quote", condition)
	}
	_, err := Read("version: 1\nbots: {b: {description: éé, grants: [{ref: a/*, condition: ! true}]}}\n", variables)
	assert.ErrorContains(t, err, "line 2: YAML takes")

	for written, want := range map[string]string{
		`'!has(args.force)'`:              "!has(args.force)",
		"|-\n          ! has(args.f)":     "! has(args.f)",
		"true && !has(args.f) # !x":       "true && !has(args.f)",
		"!!str true":                      "true",
		"&c # not ! this\n          true": "true",
	} {
		assert.Equal(t, want, read(t, grantUpToCondition+written+"\n").Holders[0].Grants[0].GetCondition())
	}
}

func TestAnEmptyConditionIsRefused(t *testing.T) {
	for _, text := range []string{
		grantUpToCondition, grantUpToCondition + `""`, grantUpToCondition + `" "`, grantUpToCondition + "|\n", grantUpToCondition + "!!str",
		`{"version": 1, "bots": {"b": {"grants": [{"ref": "a/*", "condition": ""}]}}}`,
		"version = 1\n[[bots.b.grants]]\nref = 'a/*'\ncondition = ''\n",
	} {
		_, err := Read(text, variables)
		assert.ErrorContains(t, err, "condition: has no value; quote", text)
	}
}

func TestEachServerHasItsOwnVariables(t *testing.T) {
	given := map[string]string{"TOOLCRIB_SECRET_A_ARGS_0": "one", "A_ARGS_0": "two", "KEY": "three\n", "BLANK": " "}
	doc, err := Read(`{"inputs": [{"id": "host", "default": "b.invalid"}], "servers": {
		"a": {"command": "a", "args": ["${TOOLCRIB_SECRET_A_ARGS_0}", "${A_ARGS_0}", "${BLANK:-default}", "${BLANK:-}"]},
		"b": {"url": "https://${input:host}/${KEY}"}}}`, func(name string) (string, bool) {
		value, ok := given[name]
		return value, ok
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"one", "two", "default", ""}, doc.Servers[0].GetStdio().GetArgs())
	assert.Equal(t, map[string]string{"A_ARGS_0": "one", "A_ARGS_0_": "two"}, doc.Servers[0].Variables)
	assert.Equal(t, map[string]string{"KEY": "three"}, doc.Servers[1].Variables)
}

func TestEachPlaceholderIsExportedAsAVariable(t *testing.T) {
	doc := &Document{Servers: []Server{
		{Server: &catalogv1.Server{Id: "a", Endpoint: &catalogv1.Server_Stdio{Stdio: &catalogv1.StdioEndpoint{
			Command: "a",
			Args:    []string{"REDACTED", "postgres://me:REDACTED@db/x", "$REDACTED"},
			Env:     map[string]string{"url": "REDACTED"},
		}}}},
		{Server: &catalogv1.Server{Id: "b", Endpoint: &catalogv1.Server_Http{Http: &catalogv1.HttpEndpoint{
			Url: "https://b.invalid/REDACTED?k=REDACTED&REDACTED",
		}}}},
	}}
	text, err := doc.Write()
	require.NoError(t, err)
	for _, want := range []string{"- ${A_ARGS_0}", "me:${A_ARGS_1}@db", "url: ${A_URL}", "b.invalid/${B_PATH}?k=${B_QUERY_1}&${B_QUERY_2}"} {
		assert.Contains(t, text, strings.NewReplacer("${", "${"+exportPrefix, "}", ":-REDACTED}").Replace(want))
	}
	assert.Equal(t, doc.Fingerprint(), read(t, text).Fingerprint())
}
