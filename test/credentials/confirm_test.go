package credentials

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func (f *fixture) mustLink(user string) string {
	f.t.Helper()
	link, err := f.link(user)
	require.NoError(f.t, err)
	return link
}

func (f *fixture) follow(browser *rig.Browser, address string) rig.Page {
	f.t.Helper()
	page, err := browser.Follow(f.t.Context(), address)
	require.NoError(f.t, err)
	return page
}

func (f *fixture) assertNotConnected(user string) {
	f.t.Helper()
	_, err := f.call(user)
	rig.Refused(f.t, err, apierr.NeedsAuthorization)
}

func TestALinkAsksAndIsBoundToItsBrowser(t *testing.T) {
	t.Parallel()
	stack := start(t)

	t.Run("opening it shows whom it is for, and uses nothing up", func(t *testing.T) {
		f := connected(t, stack, perUser)
		const bob = "<b>bob</b>"
		link := f.mustLink(bob)
		assert.True(t, strings.HasPrefix(link, publicURL+"/oauth/start?state="), link)

		alice := f.newBrowser()
		head, err := alice.Do(t.Context(), http.MethodHead, link, nil)
		require.NoError(t, err)
		assert.Equal(t, http.StatusOK, head.Status)
		page := f.follow(alice, link+"&login=alice")
		assert.Contains(t, page.Body, "&lt;b&gt;bob&lt;/b&gt;")
		assert.NotContains(t, page.Body, bob)
		assert.Contains(t, page.Body, f.id)
		assert.Contains(t, page.Body, strings.TrimPrefix(f.issuer.url, "http://"))
		assert.Contains(t, page.Header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
		assert.Regexp(t, `^__Host-[^;]+; Path=/; HttpOnly; Secure; SameSite=Lax$`, page.Header.Get("Set-Cookie"))
		assert.Len(t, f.issuer.received("/authorize"), 1, "only the owner has been to the issuer")
		f.assertNotConnected(bob)

		status, _ := f.finish(f.signIn(link, "bob"))
		assert.Equal(t, http.StatusOK, status)
		assert.Equal(t, "bob", f.whoami(bob))
		assert.Equal(t, http.StatusBadRequest, f.follow(alice, link).Status)
		assert.Contains(t, f.follow(alice, f.mustLink("")).Body, "will become the shared credential")
	})

	t.Run("the issuer's URL connects nobody in another browser", func(t *testing.T) {
		f := connected(t, stack, perUser)
		for _, hasCookie := range []bool{false, true} {
			link := f.mustLink("bob")
			issuerURL, err := f.browser.Confirm(t.Context(), link)
			require.NoError(t, err)
			alice := f.newBrowser()
			if hasCookie {
				_, err := alice.Confirm(t.Context(), link)
				require.ErrorContains(t, err, "has been used")
			}

			page := f.follow(alice, issuerURL+"&login=alice")
			assert.Equal(t, http.StatusBadRequest, page.Status)
			assert.Contains(t, page.Body, "not started in this browser")
			assert.Equal(t, http.StatusBadRequest, f.follow(f.browser, page.URL.String()).Status, "her code is of no use to him")
			f.assertNotConnected("bob")
		}
		assert.Len(t, f.issuer.received("/token"), 1)
	})

	t.Run("a form works only in the browser that was shown it", func(t *testing.T) {
		f := connected(t, stack, perUser)
		link := f.mustLink("bob")
		bobsPage := f.follow(f.browser, link)
		alice := f.newBrowser()
		f.follow(alice, link)
		for _, browser := range []*rig.Browser{alice, f.newBrowser()} {
			answer, err := browser.Submit(t.Context(), bobsPage)
			require.NoError(t, err)
			assert.Equal(t, http.StatusBadRequest, answer.Status)
		}

		_, form, err := bobsPage.Form()
		require.NoError(t, err)
		unconfirmed := url.Values{"state": form["state"], "code": {"any"}, "iss": {f.issuer.url}}
		_, page := f.finish(unconfirmed)
		assert.Contains(t, page, "not started in this browser")
	})

	t.Run("one browser has two under way, on any replicas", func(t *testing.T) {
		f := connected(t, stack, perUser)
		anns := f.follow(f.browser, f.mustLink("ann"))
		bobs := f.begin("bob", "bob")
		f.browser.Hosts[publicHost] = f.Catalogs[0].URL
		answer, err := f.browser.Submit(t.Context(), anns)
		require.NoError(t, err)
		f.finish(bobs)
		f.browser.Hosts[publicHost] = f.Catalogs[1].URL
		f.follow(f.browser, answer.Header.Get("Location")+"&login=ann")
		assert.Equal(t, "ann", f.whoami("ann"))
		assert.Equal(t, "bob", f.whoami("bob"))
	})
}
