package main

func Example() {
	main()
	// Output:
	// With nothing to do:
	//   idem.doubt.age{} 0
	//   idem.under_review{} 0
	//   idem.windows_closing{} 0
	//
	// Two of three credits got no answer, and no worker has run for 22 hours:
	//   idem.doubt.age{} 79200
	//   idem.doubt.amount{currency=USD} 500
	//   idem.transitions{from=,provider=stripe,review=,state=unknown} 3
	//   idem.transitions{from=unknown,provider=stripe,review=,state=succeeded} 1
	//   idem.under_review{} 0
	//   idem.unfinished{provider=stripe,review=,state=unknown} 2
	//   idem.windows_closing{} 2
	//
	// Too late for a resend, the worker finds one and leaves the other to a person:
	//   idem.doubt.age{} 90000
	//   idem.doubt.amount{currency=USD} 250
	//   idem.transitions{from=,provider=stripe,review=,state=unknown} 3
	//   idem.transitions{from=unknown,provider=stripe,review=,state=succeeded} 2
	//   idem.transitions{from=unknown,provider=stripe,review=window_closed,state=unknown} 1
	//   idem.under_review{} 1
	//   idem.unfinished{provider=stripe,review=window_closed,state=unknown} 1
	//   idem.windows_closing{} 0
}
