package providers

import (
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/idem/idem"
	"github.com/idem/idem/internal/payload"
)

// AdyenTransfersConfig sets up [AdyenTransfers].
type AdyenTransfersConfig struct {
	// BalancePlatform is the ID of the platform that the transfers are in. Required.
	BalancePlatform string
	// APIKey is the credential, unless APIKeyFunc gives it.
	APIKey     string
	APIKeyFunc CredentialFunc
	// BaseURL is like https://balanceplatform-api-test.adyen.com/btl/v4. Required.
	BaseURL string
	// WebhookSecrets are the transfer webhooks' HMAC keys, in hexadecimal.
	WebhookSecrets []string
	// Name defaults to "adyen-transfers".
	Name string
}

// AdyenTransfers returns the provider for the Transfers API of Adyen's balance platform.
func AdyenTransfers(cfg AdyenTransfersConfig) idem.Provider {
	keys, err := adyenKeys(cfg.WebhookSecrets)
	done := Object{Rules: []Rule{{Status: []int{200}, Body: Fields{"errorCode": ""}, Outcome: idem.OutcomeExecuted}}}
	p := build(Profile{
		API: "adyen-transfers", Name: cfg.Name, BaseURL: cfg.BaseURL, AnyVersion: true, Serves: []string{"/transfers", "/grants", "/cashouts"},
		Account: cfg.BalancePlatform, Auth: adyenAuth(cfg.BaseURL, cfg.APIKey, cfg.APIKeyFunc),
		Key: Key{Header: adyenKey.Header, MaxLength: adyenKey.MaxLength}, Terms: adyenTerms, Units: adyenUnits, OwnReference: true,
		Endpoints: []Endpoint{
			{
				Path: "/transfers", Kind: "transfer", Amount: adyenMoney, Mark: "reference", Object: adyenTransfer, Get: "/transfers/{ref}",
				List:   "/transfers?limit=100&reference={mark}&createdSince={from}&createdUntil={to}&balancePlatform=" + url.QueryEscape(cfg.BalancePlatform),
				Paging: Paging{Items: "data", OmitsEmpty: true, Param: "cursor", Cursor: "_links.next.href"},
			},
			{Path: "/transfers/*/returns", Kind: "return", Amount: adyenMoney, Mark: "reference", Object: Object{
				ID: "id", Mark: "reference", Parent: "transferId", Rules: []Rule{executed(status("Authorised")), declined(status("Declined"))},
			}},
			{Path: "/transfers/approve", Kind: "approval", Object: done},
			{Path: "/transfers/cancel", Kind: "cancel", Object: done},
		},
		Guarded: []string{"/grants", "/cashouts"},
		Errors: Errors{Is: Fields{"errorCode": "*", "title": "*"}, Code: []string{"errorCode"}, Rules: []Rule{
			adyenStillRunning, stillRunning, adyenTransient, unauthorized, rateLimited,
			{Status: []int{400, 422}, Outcome: idem.OutcomeRejected},
		}},
		Verify: func(header http.Header, body []byte, _ time.Time) error {
			return adyenSigned(keys, body, header.Get("HmacSignature"))
		},
	}, required(cfg.BalancePlatform, "BalancePlatform", "the ID of the balance platform"), err)
	p.Profile.Events = p.adyenTransferEvents
	return p
}

var adyenTransfer = Object{
	Is: Fields{"category": "bank|card|internal|topUp"}, ID: "id", Amount: adyenMoney, Mark: "reference", Code: []string{"reason"},
	Rules: []Rule{
		// The receiving side of an internal transfer has the same reference, and is no second transfer.
		{Body: Fields{"category": "internal", "direction": "incoming"}},
		executed(status("booked")),
		pending(status("received|authorised|pending|pendingApproval|approvalPending|pendingExecution|bookingPending")),
		declined(status("refused|rejected|cancelled|failed|returned")),
	},
}

func (p *provider) adyenTransferEvents(body []byte) ([]idem.Evidence, error) {
	event, err := payload.Parse(payload.JSON, body)
	if err != nil {
		return nil, err
	}
	switch event.Get("type").Text() {
	case "balancePlatform.transfer.created", "balancePlatform.transfer.updated":
	case "":
		return nil, errors.New("the body is not an event of the balance platform: it has no type")
	default:
		return nil, nil
	}
	data := event.Get("data")
	ev := p.readFound(p.byKind["transfer"][0], data, money{})
	if ev.Outcome == idem.OutcomeUnknown {
		return nil, nil
	}
	ev.ID = ev.Ref + ":" + data.Get("sequenceNumber").Text() + ":" + data.Get("status").Text()
	ev.Kind, ev.Mark, ev.Scope.Account = "transfer", data.Get("reference").Text(), data.Get("balancePlatform").Text()
	if adyenMode(p.BaseURL) != "" {
		ev.Scope.Mode = event.Get("environment").Text()
	}
	return []idem.Evidence{ev}, nil
}
