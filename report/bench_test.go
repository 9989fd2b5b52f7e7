package report_test

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/idem/idem"
	"github.com/idem/idem/memstore"
	"github.com/idem/idem/report"
)

// BenchmarkImportAdyen imports a settlement details report in which every row must
// be looked up, and one in a hundred settles a refund. Each run also reads the
// file with bare encoding/csv.
//
// peak-MB is the most live heap above that at the start, as the collector found
// it. It includes what the in-memory store gains: an entry for each settled refund.
func BenchmarkImportAdyen(b *testing.B) {
	for _, n := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprintf("rows=%d", n), func(b *testing.B) {
			path := writeReport(b, n)
			var bare, took time.Duration
			var peak uint64
			for b.Loop() {
				b.StopTimer()
				client := clientWithRefunds(b, n)
				bare += timeReading(b, path, readBare)
				runtime.GC()
				base := liveHeap()
				b.StartTimer()
				took += timeReading(b, path, func(r io.Reader) error {
					result, err := report.ImportAdyen(b.Context(), client, r, report.Options{OnRow: func(row report.Row) {
						if row.Line%1000 == 0 {
							peak = max(peak, max(liveHeap(), base)-base)
						}
					}})
					require.Equal(b, []int{n / 100, n - n/100}, []int{result.Settled.Count, result.Unmatched.Count})
					return err
				})
			}
			b.ReportMetric(float64(n*b.N)/took.Seconds(), "rows/s")
			b.ReportMetric(float64(n*b.N)/bare.Seconds(), "csv-rows/s")
			b.ReportMetric(took.Seconds()/bare.Seconds(), "x-csv-time")
			b.ReportMetric(float64(peak)/1e6, "peak-MB")
		})
	}
}

func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func timeReading(b *testing.B, path string, read func(io.Reader) error) time.Duration {
	f, err := os.Open(path)
	require.NoError(b, err)
	defer f.Close()
	start := time.Now()
	require.NoError(b, read(f))
	return time.Since(start)
}

func readBare(r io.Reader) error {
	rows := csv.NewReader(bufio.NewReaderSize(r, 64<<10))
	rows.ReuseRecord = true
	for {
		if _, err := rows.Read(); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// scattered returns a reference. Like Adyen's, they come in no order.
func scattered(prefix string, i int) string {
	return fmt.Sprintf("%s%015X", prefix, uint64(i)*0x9E3779B97F4A7C15>>4)
}

func clientWithRefunds(b *testing.B, rows int) *idem.Client {
	store := memstore.New()
	s := newShopOn(b, store)
	for i := 0; i < rows; i += 100 {
		s.modify(fmt.Sprint("ref-", i), scattered("P", i), "refunds", fmt.Sprint("return-", i), "12.50", received(scattered("M", i)))
	}
	return newShopOn(b, store).client // without the first simulator's log of requests
}

func writeReport(b *testing.B, rows int) string {
	f, err := os.Create(filepath.Join(b.TempDir(), "report.csv"))
	require.NoError(b, err)
	w := bufio.NewWriter(f)
	fmt.Fprintln(w, "Company Account,Merchant Account,Psp Reference,Merchant Reference,Payment Method,Creation Date,TimeZone,Type,"+
		"Modification Reference,Gross Currency,Gross Debit (GC),Gross Credit (GC),Exchange Rate,Net Currency,Net Debit (NC),Net Credit (NC),"+
		"Commission (NC),Markup (NC),Scheme Fees (NC),Interchange (NC),Payment Method Variant,Modification Merchant Reference,Batch Number")
	for i := range rows {
		fmt.Fprintf(w, "Acme,Shop,%s,order-%d,visa,2027-01-04 09:00:00,CET,", scattered("P", i), i)
		if i%20 == 0 {
			fmt.Fprintf(w, "Refunded,%s,EUR,12.50,,1,EUR,12.50,,,,,,visadebit,return-%d,7\n", scattered("M", i), i)
		} else {
			fmt.Fprintf(w, "Settled,%s,EUR,,%d.99,1,EUR,,%[2]d.80,,0.10,0.02,0.07,visadebit,,7\n", scattered("M", i), i%300)
		}
	}
	require.NoError(b, w.Flush())
	require.NoError(b, f.Close())
	return f.Name()
}
