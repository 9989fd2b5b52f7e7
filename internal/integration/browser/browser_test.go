// Package browser_test uses the console in Chromium, as an operator would.
// With -screenshots DIR it also saves a picture of each page.
package browser_test

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/console"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/memstore"
)

var screenshots = flag.String("screenshots", "", "a directory for a picture of each page")

type css = chromedp.CSS

// desk is a service with a console, and a browser tab.
type desk struct {
	*testing.T
	tab    context.Context
	url    string
	client *idem.Client
	stripe *idemtest.Stripe
	adyen  *idemtest.Adyen
	clock  *idemtest.Clock
}

func newDesk(t *testing.T) *desk {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	d := &desk{T: t, clock: idemtest.NewClock(time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC))}
	d.stripe = idemtest.StartStripe(t, idemtest.StripeConfig{Now: d.clock.Now})
	d.adyen = idemtest.StartAdyen(t, idemtest.AdyenConfig{Now: d.clock.Now})
	quiet := slog.New(slog.DiscardHandler)
	d.client, err = idem.New(idem.Config{
		Store: memstore.New(), Secret: idem.NewSecret(), Providers: []idem.Provider{d.stripe.Provider(), d.adyen.Provider()},
		Retry: idem.RetryPolicy{Attempts: 1}, Now: d.clock.Now, Logger: quiet,
	})
	require.NoError(t, err)
	pages, err := console.New(console.Config{Client: d.client, Logger: quiet, Authorize: func(*http.Request) (console.User, error) {
		return console.User{Name: "on-call", CanWrite: true}, nil
	}})
	require.NoError(t, err)
	server := httptest.NewServer(http.StripPrefix("/admin/idem", pages))
	t.Cleanup(server.Close)
	d.url = server.URL + "/admin/idem"

	ctx, stop := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))...)
	t.Cleanup(stop)
	d.tab, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	require.NoError(t, chromedp.Do(d.tab, chromedp.EmulateViewport(1280, 800)))
	return d
}

// doubt leaves a credit of 250 USD Unknown.
func (d *desk) doubt(id, target string) {
	d.stripe.Inject(idemtest.LoseRequest())
	req, err := http.NewRequest(http.MethodPost, d.stripe.URL()+"/v1/transfers", strings.NewReader("amount=25000&currency=usd&destination=acct_42"))
	require.NoError(d, err)
	_, err = d.client.Do(d.Context(), idem.Intent{
		ID: id, Target: target, Action: "credit", Amount: decimal.NewFromInt(250), Currency: "USD", Actor: "billing", Reason: target,
	}, req)
	require.ErrorIs(d, err, idem.ErrUnknown)
}

// work makes a pass of the worker, and returns what the handler was told.
func (d *desk) work() []string {
	told := make(chan string, 10)
	_, err := d.client.Recover(d.Context(), func(_ context.Context, op *idem.Operation) error {
		told <- strings.TrimSpace(op.ID + " " + string(op.State) + " " + string(op.Review))
		return nil
	})
	require.NoError(d, err)
	var news []string
	for len(told) > 0 {
		news = append(news, <-told)
	}
	return news
}

// load takes steps that lead to another page, and returns its text.
func (d *desk) load(steps ...chromedp.Action[chromedp.Void]) string {
	d.Helper()
	_, err := chromedp.RunResponse(d.tab, steps...)
	require.NoError(d, err)
	return evaluate[string](d, "document.body.innerText")
}

func evaluate[T any](d *desk, expression string) T {
	d.Helper()
	value, err := chromedp.Run(d.tab, chromedp.Evaluate[T](expression))
	require.NoError(d, err)
	return value
}

func TestOperatorResolvesOP18AndTheHandlerIsTold(t *testing.T) {
	d := newDesk(t)
	d.doubt("OP-18", "acct_42")
	require.Contains(t, d.load(chromedp.Navigate(d.url+"?id=OP-18")), "“did not execute” is refused until then")
	require.True(t, evaluate[bool](d, `document.querySelector("[value=failed]").disabled`))
	d.clock.Advance(30 * time.Hour)
	require.Equal(t, []string{"OP-18 unknown window_closed"}, d.work())

	require.Contains(t, d.load(chromedp.Navigate(d.url)), "250 USD")
	d.load(chromedp.SendKeys(css("[type=search]"), "acct_42\n"))
	page := d.load(chromedp.Click(css(".what a")))
	require.Regexp(t, `(?s)Attempt 1 began.*Attempt 1: no answer.*window closed.*Asked the provider: nothing found`, page)

	// By keyboard: Space chooses, and Enter in a field submits.
	page = d.load(chromedp.SendKeys(css("[value=failed]"), " "), chromedp.SendKeys(css("#resolve [name=reason]"), "Not in the dashboard\n"))
	require.Contains(t, page, "on-call decided: did not execute. The decision is recorded.")
	require.Equal(t, []string{"OP-18 failed"}, d.work())
	require.Zero(t, d.stripe.EffectCount())
	require.Contains(t, d.load(chromedp.Click(css(".brand"))), "All clear")
}

func TestDecisionsAreTriedFirstAndThenApplied(t *testing.T) {
	d := newDesk(t)
	d.doubt("OP-18", "acct_42")
	file := filepath.Join(t.TempDir(), "decisions.csv")
	require.NoError(t, os.WriteFile(file, []byte("ID;Revision;Decision;Reason\r\nOP-18;2;Executed;Seen\r\nOP-19;2;executed;Seen\r\n"), 0o600))
	d.load(chromedp.Navigate(d.url + "?page=decisions"))
	page := d.load(chromedp.SetUploadFiles(css("[type=file]"), []string{file}), chromedp.Click(css(".chooser button")))
	require.Contains(t, page, "1 to apply · 1 refused")
	d.inspect("decisions-checked")
	require.Empty(t, d.work())
	require.Contains(t, d.load(chromedp.Click(css("#apply"))), "1 applied · 1 refused")
	require.Equal(t, []string{"OP-18 succeeded"}, d.work())
}

func TestReportIsTriedFirstAndThenImported(t *testing.T) {
	d := newDesk(t)
	d.adyen.Inject(idemtest.LoseAnswer())
	req, err := http.NewRequest(http.MethodPost, d.adyen.URL()+"/payments", strings.NewReader(
		`{"merchantAccount":"M","amount":{"value":1200,"currency":"EUR"},"returnUrl":"https://shop.example","paymentMethod":{"type":"scheme"}}`))
	require.NoError(t, err)
	_, err = d.client.Do(t.Context(), idem.Intent{ID: "payment-20417", Amount: decimal.NewFromInt(12), Currency: "EUR"}, req)
	require.ErrorIs(t, err, idem.ErrUnknown)
	file, err := os.Create(filepath.Join(t.TempDir(), "report.csv"))
	require.NoError(t, err)
	require.NoError(t, errors.Join(d.adyen.WritePaymentAccountingReport(file), file.Close()))

	d.load(chromedp.Navigate(d.url + "?page=report"))
	require.Contains(t, d.load(chromedp.SetUploadFiles(css("[type=file]"), []string{file.Name()}), chromedp.Click(css(".chooser button"))), "1 settled")
	d.inspect("report-checked")
	require.Empty(t, d.work())
	require.Contains(t, d.load(chromedp.Click(css("#apply"))), "Imported")
	require.Equal(t, []string{"payment-20417 succeeded"}, d.work())
}

// inspect requires the page to be styled, free of scripts and no wider than its
// window, both on a light desktop and on a dark phone.
func (d *desk) inspect(name string) {
	for _, look := range []struct {
		scheme, background string
		width              int64
	}{{"dark", "rgb(17, 20, 26)", 375}, {"light", "rgb(245, 246, 248)", 1280}} {
		_, err := chromedp.Call(d.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		require.NoError(d, err)
		require.NoError(d, chromedp.Do(d.tab, chromedp.EmulateViewport(look.width, 800)))
		if *screenshots != "" {
			picture, err := chromedp.Run(d.tab, chromedp.FullScreenshot(100))
			require.NoError(d, err)
			require.NoError(d, os.WriteFile(filepath.Join(*screenshots, name+"-"+look.scheme+".png"), picture, 0o600))
		}
		require.Equal(d, look.background, evaluate[string](d, "getComputedStyle(document.body).backgroundColor"), name)
		require.LessOrEqual(d, evaluate[int64](d, "document.documentElement.scrollWidth"), look.width, name)
		require.Zero(d, evaluate[int](d, "document.scripts.length"), name)
		require.False(d, evaluate[bool](d, `[...document.querySelectorAll(".rows a")].some(a => a.scrollWidth > a.clientWidth)`),
			"%s cuts an ID short", name)
	}
}

func TestEachPageFitsItsWindow(t *testing.T) {
	d := newDesk(t)
	d.load(chromedp.Navigate(d.url))
	d.inspect("empty")
	id := "../a b?c#d/ü<script>x</script>" + strings.Repeat("W", 200)
	d.doubt(id, strings.Repeat("M", 255))
	for name, query := range map[string]string{
		"long-queue": "", "long-operation": "id=" + url.QueryEscape(id), "filter": "state=unknown",
		"report": "page=report", "missing": "id=" + strings.Repeat("W", 255),
	} {
		d.load(chromedp.Navigate(d.url + "?" + query))
		d.inspect(name)
	}
	d.load(chromedp.Navigate(d.url))
	d.load(chromedp.Click(css(".what a")))
	require.Equal(t, id, evaluate[string](d, `document.querySelector("h1 bdi").textContent`))
}
