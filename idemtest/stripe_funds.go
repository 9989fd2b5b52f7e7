package idemtest

import "cmp"

// move changes the balance that [Stripe.SetBalance] set, unless it is too low.
func (a *stripeAPI) move(c *apiCall, currency string, amount int64) bool {
	balance, limited := a.balances[currency]
	if !limited || c.account != a.account {
		return true
	}
	if balance+amount < 0 {
		return false
	}
	a.balances[currency] += amount
	return true
}

// send returns the work of a transfer or payout.
func (a *stripeAPI) send(c *apiCall, o *stripeObject, kind Kind) func(*stripeObject) *reply {
	return func(*stripeObject) *reply {
		if !a.move(c, o.currency, -o.amount) {
			return stripeRefusal("balance_insufficient", "The account has insufficient available funds.")
		}
		o.booking = a.record(c, a.create(c, o), kind, o.amount, o.destination)
		return a.emit(c, o.kind+".created", o)
	}
}

func (a *stripeAPI) createTransfer(c *apiCall, f *stripeForm) func(*stripeObject) *reply {
	transfer := f.object("transfer")
	transfer.destination = f.required("destination")
	return a.send(c, transfer, KindTransfer)
}

func (a *stripeAPI) createPayout(c *apiCall, f *stripeForm) func(*stripeObject) *reply {
	payout := f.object("payout")
	payout.destination, payout.status = cmp.Or(f.Get("destination"), "ba_idemtest"), "pending"
	return a.send(c, payout, KindPayout)
}

func (a *stripeAPI) reverseTransfer(c *apiCall, f *stripeForm) func(*stripeObject) *reply {
	reversal := f.notes("transfer_reversal")
	reversal.amount = f.amount("amount")
	return func(transfer *stripeObject) *reply {
		left := transfer.amount - transfer.returned
		if left == 0 || reversal.amount > left {
			return stripeRefusal("", "The reversal is more than is left of the transfer.")
		}
		reversal.amount, reversal.currency, reversal.parent = cmp.Or(reversal.amount, left), transfer.currency, transfer
		transfer.returned += reversal.amount
		transfer.reversals = append(transfer.reversals, a.create(c, reversal))
		a.move(c, reversal.currency, reversal.amount)
		a.record(c, reversal, KindTransferReversal, reversal.amount, transfer.id)
		a.emit(c, "transfer.reversed", transfer)
		return reversal.reply()
	}
}

func (a *stripeAPI) createTopUp(c *apiCall, f *stripeForm) func(*stripeObject) *reply {
	topUp := f.object("topup")
	topUp.status = "pending"
	return func(*stripeObject) *reply {
		topUp.booking = a.record(c, a.create(c, topUp), KindTopUp, topUp.amount, c.account)
		return a.emit(c, "topup.created", topUp)
	}
}

func (a *stripeAPI) createCustomer(c *apiCall, f *stripeForm) func(*stripeObject) *reply {
	customer := f.notes("customer")
	return func(*stripeObject) *reply { return a.emit(c, "customer.created", a.create(c, customer)) }
}

func (a *stripeAPI) adjustCustomerBalance(c *apiCall, f *stripeForm) func(*stripeObject) *reply {
	f.required("amount")
	entry := f.notes("customer_balance_transaction")
	entry.amount, entry.currency = f.integer("amount", 0), f.currency()
	return func(customer *stripeObject) *reply {
		customer.amount, customer.currency = customer.amount+entry.amount, entry.currency
		entry.customer, entry.captured = customer.id, customer.amount
		a.record(c, a.create(c, entry), KindCustomerBalance, entry.amount, customer.id)
		a.emit(c, "customer.updated", customer)
		return entry.reply()
	}
}

// concludeFunds ends a refund, payout or top-up.
func (a *stripeAPI) concludeFunds(c *apiCall, o *stripeObject, success bool) {
	a.book.conclude(o.booking, success)
	switch {
	case !success:
		o.status = "failed"
	case o.kind == "payout":
		o.status = "paid"
	default:
		o.status = "succeeded"
	}
	if o.kind == "topup" && success || o.kind == "payout" && !success {
		a.move(c, o.currency, o.amount)
	}
	if o.kind == "refund" {
		a.emit(c, "refund.updated", o)
		if success {
			return // Stripe has no refund.succeeded.
		}
		o.parent.returned -= o.amount
	}
	a.emit(c, o.kind+"."+o.status, o)
}
