package idem_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/memstore"
	"github.com/idem/idem/providers"
)

var stored = flag.Int("stored", 0, "operations to store before BenchmarkOverhead starts")

// BenchmarkOverhead posts a transfer over loopback through a bare http.Client, Do
// and Transport. They take turns in short bursts, so that the ratios hold on a
// machine whose speed drifts.
func BenchmarkOverhead(b *testing.B) {
	var objects atomic.Int64
	provider := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, transferObject, objects.Add(1))
	})
	server := httptest.NewServer(provider)
	defer server.Close()
	bare := server.Client()
	cfg := idem.Config{
		Store: memstore.New(), Secret: idem.NewSecret(), HTTP: bare,
		Providers: []idem.Provider{providers.Stripe(providers.StripeConfig{Account: "acct_1", APIKey: "sk_test_1", BaseURL: server.URL})},
	}
	client, err := idem.New(cfg)
	require.NoError(b, err)
	sdk := &http.Client{Transport: client.Transport()}

	ids, amount := 0, money(250)
	intent := func() idem.Intent {
		ids++
		return idem.Intent{ID: "OP-" + strconv.Itoa(ids), Target: "acct_42", Action: "credit", Amount: amount, Currency: "USD"}
	}
	request := func(ctx context.Context, body string) *http.Request {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/v1/transfers", strings.NewReader(body))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Header.Set("Authorization", "Bearer sk_test_1")
		return req
	}
	post := func(client *http.Client, req *http.Request) error {
		resp, err := client.Do(req)
		if err == nil {
			_, err = io.ReadAll(resp.Body)
			resp.Body.Close()
		}
		return err
	}
	const transfer = "amount=25000&currency=usd&destination=acct_42&description="

	cfg.HTTP = &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
		recorder := httptest.NewRecorder()
		provider(recorder, req)
		return recorder.Result(), nil
	})}
	filler, err := idem.New(cfg)
	require.NoError(b, err)
	for range *stored {
		_, err := filler.Do(b.Context(), intent(), request(b.Context(), transfer))
		require.NoError(b, err)
	}

	for _, size := range []int{200, 100_000} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			ctx, body := context.Background(), transfer+strings.Repeat("x", size-len(transfer))
			calls := []func() error{
				func() error { return post(bare, request(ctx, body)) },
				func() error {
					_, err := client.Do(ctx, intent(), request(ctx, body))
					return err
				},
				func() error { return post(sdk, request(idem.WithIntent(ctx, intent()), body)) },
			}
			const burst = 100
			var spent [3]time.Duration
			for b.Loop() {
				for i, call := range calls {
					start := time.Now()
					for range burst {
						if err := call(); err != nil {
							b.Fatal(err)
						}
					}
					spent[i] += time.Since(start)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(spent[0].Microseconds())/float64(b.N*burst), "bare-µs")
			b.ReportMetric(float64(spent[0])/float64(spent[1]), "Do/bare")
			b.ReportMetric(float64(spent[0])/float64(spent[2]), "Transport/bare")
		})
	}
}

const transferObject = `{"id":"tr_%024d","object":"transfer","amount":25000,"amount_reversed":0,` +
	`"balance_transaction":"txn_000000000000000000000001","created":1799053200,"currency":"usd","description":null,` +
	`"destination":"acct_42","destination_payment":"py_000000000000000000000001","livemode":false,"metadata":{},` +
	`"reversals":{"object":"list","data":[],"has_more":false,"total_count":0,"url":"/v1/transfers/tr_1/reversals"},` +
	`"reversed":false,"source_transaction":null,"source_type":"card","transfer_group":null}`
