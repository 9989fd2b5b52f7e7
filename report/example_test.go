package report_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/idem/idem"
	"github.com/idem/idem/idemtest"
	"github.com/idem/idem/memstore"
	"github.com/idem/idem/providers"
	"github.com/idem/idem/report"
)

// A payment's answer is lost. The next day's report ends the doubt, though it has
// been through a spreadsheet, which has also ruined one row.
func ExampleImportAdyen() {
	ctx := context.Background()
	adyen := idemtest.NewAdyen(idemtest.AdyenConfig{Company: "Acme"})
	client, err := idem.New(idem.Config{
		Store: memstore.New(), Secret: idem.NewSecret(), HTTP: adyen.Client(), Retry: idem.RetryPolicy{Attempts: 1},
		Providers: []idem.Provider{providers.Adyen(providers.AdyenConfig{Company: "Acme", APIKey: adyen.APIKey(), BaseURL: adyen.URL()})},
	})
	if err != nil {
		log.Fatal(err)
	}
	req, _ := http.NewRequest(http.MethodPost, adyen.URL()+"/payments", strings.NewReader(`{"merchantAccount": "Shop", "reference": "order-1",
		"amount": {"currency": "EUR", "value": 1250}, "paymentMethod": {"type": "scheme"}, "returnUrl": "https://shop.example"}`))
	req.Header.Set("Content-Type", "application/json")
	adyen.Inject(idemtest.LoseAnswer())
	paid, _ := client.Do(ctx, idem.Intent{ID: "pay-1", Amount: decimal.RequireFromString("12.50"), Currency: "EUR"}, req)
	fmt.Println(paid.Operation.State)

	file := strings.NewReader(`Merchant Account;Psp Reference;Merchant Reference;Type;Gross Currency;Gross Debit (GC);Gross Credit (GC)
Shop;KHQC5N7G84BLNK43;order-1;Settled;EUR;;12,5
Shop;8,51513E+15;order-2;Settled;EUR;;30
Shop;;;MerchantPayout;;;
`)
	result, err := report.ImportAdyen(ctx, client, file, report.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result)
	for _, row := range result.Unreadable.First {
		fmt.Printf("line %d: %s\n", row.Line, row.Problem)
	}
	op, _ := client.Get(ctx, "pay-1")
	fmt.Println(op.State, op.ProviderRef)
	// Output:
	// unknown
	// 3 rows: 1 settled, 1 ignored, 1 unreadable
	// line 3: Psp Reference "8,51513E+15" has been turned into a number by a spreadsheet; import the file as Adyen wrote it
	// succeeded KHQC5N7G84BLNK43
}
