package consoleapi

import "github.com/idem/idem/report"

// Report is the result of importing a provider's report.
type Report struct{ report.Result }

// Tally is one of a report's counts, with its meaning.
type Tally struct {
	report.Tally
	Status  report.Status
	Meaning string
	// Notable says that a person wants to see these rows one by one.
	Notable bool
}

// Tallies lists the counts, those that need a person first.
func (r Report) Tallies() []Tally {
	return []Tally{
		{r.Conflicted, report.Conflicted, "does not fit, and puts an operation under review", true},
		{r.Unreadable, report.Unreadable, "is damaged or ambiguous, and is not used", true},
		{r.Settled, report.Settled, "settles an open operation", true},
		{r.Agreed, report.Agreed, "fits an operation, and settles nothing new", false},
		{r.Repeated, report.Repeated, "was imported before", false},
		{r.Unmatched, report.Unmatched, "names no operation", false},
		{r.Ignored, report.Ignored, "is not about an operation, like a fee", false},
	}
}
