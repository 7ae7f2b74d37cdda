package toolref

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// Aliases are in people's prompts. These may never change.
func TestAliasVectors(t *testing.T) {
	long := strings.Repeat("x", 69)
	for ref, alias := range map[string]string{
		"git/create_issue":  "git__create_issue",
		"git/_ping":         "git___ping",
		"git/listUsers":     "git__listUsers",
		"git/get-item":      "git__get-item",
		"git/get.item":      "git_get_item_gz3ixlb3ynd5",
		"git/repo/list":     "git_repo_list_5jqfuyybuufh",
		"git/Run Job":       "git_Run_Job_4h4swr5jrmzf",
		"git/日本語":           "git_5bkl4qfz6t77",
		"git/" + long + "1": "git_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx_z3zjfsgwjg4u",
		"git/" + long + "2": "git_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx_qzsqgw4mwdox",
	} {
		parsed, ok := Parse(ref)
		require.True(t, ok)
		assert.Equal(t, alias, parsed.Alias(), ref)
	}
}

func TestAliasesAreValidDistinctAndLeadBack(t *testing.T) {
	refs := rapid.Custom(func(t *rapid.T) Ref {
		name := rapid.OneOf(rapid.StringMatching(`[a_.-]{1,4}`), rapid.StringMatching(`[ab_]{55,70}`), rapid.StringN(1, 80, -1))
		return Ref{rapid.SampledFrom([]string{"a", "a-a", strings.Repeat("s", 40)}).Draw(t, "server"), name.Draw(t, "name")}
	})
	rapid.Check(t, func(t *rapid.T) {
		seen := map[string]Ref{}
		for _, ref := range rapid.SliceOfDistinct(refs, rapid.ID).Draw(t, "refs") {
			alias := ref.Alias()
			require.Regexp(t, `^[A-Za-z0-9_-]{1,64}$`, alias)
			require.NotContains(t, seen, alias)
			seen[alias] = ref

			back, ok := ParseAlias(alias)
			require.True(t, ok)
			if alias != ref.Server+"__"+ref.Name {
				ref.Name = ""
			}
			require.Equal(t, ref, back)
		}
	})
}

func TestParseSplitsAtTheFirstSlash(t *testing.T) {
	ref, ok := Parse("git/repo/list")
	assert.True(t, ok)
	assert.Equal(t, Ref{"git", "repo/list"}, ref)
	for _, bad := range []string{"", "git", "git/", "/list"} {
		_, ok := Parse(bad)
		assert.False(t, ok, bad)
	}
}

func TestABareNameIsNoAlias(t *testing.T) {
	for _, name := range []string{"read_text_file", "git_status", "git_xgz3ixlb3ynd5", "git_gz3ixlb3ynd1"} {
		_, ok := ParseAlias(name)
		assert.False(t, ok, name)
	}
}
