package console

import (
	"crypto/sha256"
	"errors"
	"net/http"
	"strings"

	api "github.com/idem/idem/internal/consoleapi"
)

// User is who makes a request.
type User struct {
	// Name is recorded as the actor of each decision. A user without one is refused.
	Name string
	// CanWrite lets the user reconcile, cancel, resolve and upload, besides reading.
	CanWrite bool
}

// Challenge returns the error with which [Config.Authorize] asks for a login. The
// console answers 401, with wwwAuthenticate, such as `Basic realm="payments"`, as
// its WWW-Authenticate header.
func Challenge(wwwAuthenticate string) error { return challenge(wwwAuthenticate) }

type challenge string

func (challenge) Error() string { return "console: a login is required" }

// Tokens returns a [Config.Authorize] that knows each user by a long, random token.
// The command line sends it as a bearer token, and a browser asks for it as the
// password, with any user name. An empty token admits nobody.
func Tokens(users map[string]User) func(*http.Request) (User, error) {
	// Only hashes are compared, so the time that it takes says nothing of a token.
	byHash := make(map[[sha256.Size]byte]User, len(users))
	for token, user := range users {
		byHash[sha256.Sum256([]byte(strings.TrimSpace(token)))] = user
	}
	return func(r *http.Request) (User, error) {
		_, token, _ := r.BasicAuth()
		if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			token = bearer
		}
		token = strings.TrimSpace(token)
		if user, known := byHash[sha256.Sum256([]byte(token))]; known && token != "" {
			return user, nil
		}
		return User{}, Challenge(`Basic realm="idem", charset="UTF-8"`)
	}
}

func (v *visit) authorize() error {
	user, err := v.Authorize(v.r)
	var login challenge
	switch {
	case errors.As(err, &login):
		v.w.Header().Set("WWW-Authenticate", string(login))
		return &problem{http.StatusUnauthorized, "unauthorized", "The console needs a login, or a valid token."}
	case err != nil:
		v.Logger.DebugContext(v.r.Context(), "idem console: Authorize refused a request", "error", err)
	case strings.TrimSpace(user.Name) == "": // such as the zero value from a map that lacks the user
		v.Logger.WarnContext(v.r.Context(), "idem console: Authorize returned a user without a Name, who was refused")
	default:
		v.user = user
		return nil
	}
	return &problem{http.StatusForbidden, "forbidden", "You may not use this console."}
}

func (v *visit) whoami() (api.User, error) { return api.User(v.user), nil }
