package gcesim

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"strings"
	"time"
)

const tokenLifetime = time.Hour

// key is what the simulator remembers of a service account key.
type key struct {
	email  string
	public *rsa.PublicKey
	// projects is empty for a key that is permitted everywhere.
	projects []string
}

// session is what an access token stands for.
type session struct {
	keyID   string
	expires time.Time
}

func (c *cloud) issueKey(tokenURL string, projects []string) (Key, error) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return Key{}, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return Key{}, err
	}
	id, home := strings.ToLower(rand.Text()), DemoProject
	if len(projects) > 0 {
		home = projects[0]
	}
	email := "sim-" + id[:8] + "@" + home + ".iam.gserviceaccount.com"
	c.locked(func() { c.keys[id] = &key{email: email, public: &private.PublicKey, projects: projects} })
	return Key{ID: id, Email: email, JSON: appendJSON(nil, map[string]string{
		"type":           "service_account",
		"project_id":     home,
		"private_key_id": id,
		"private_key":    string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
		"client_email":   email,
		"token_uri":      tokenURL,
	})}, nil
}

// authenticate accepts the root token, a token from the token endpoint, or a JWT signed by a live key.
func (c *cloud) authenticate(r *http.Request) (*key, error) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if token == c.rootToken {
		return &key{email: "owner@example.com"}, nil
	}
	current, known := c.sessions[token]
	if !known {
		if verified, err := c.verifyJWT(token); err == nil {
			current, c.sessions[token] = verified, verified
		}
	}
	if caller := c.keys[current.keyID]; caller != nil && time.Now().Before(current.expires) {
		return caller, nil
	}
	return nil, failure(http.StatusUnauthorized, "authError", "Request had invalid authentication credentials.")
}

func (c *cloud) verifyJWT(token string) (session, error) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return session{}, errors.New("the assertion is not a JWT")
	}
	var claims struct {
		KeyID   string `json:"kid"`
		Issuer  string `json:"iss"`
		Expires int64  `json:"exp"`
	}
	for _, part := range parts[:2] {
		decoded, err := base64.RawURLEncoding.DecodeString(part)
		if err != nil || json.Unmarshal(decoded, &claims) != nil {
			return session{}, errors.New("the JWT is malformed")
		}
	}
	signer, signed := c.keys[claims.KeyID], sha256.Sum256([]byte(parts[0]+"."+parts[1]))
	signature, err := base64.RawURLEncoding.DecodeString(parts[2])
	if err != nil || signer == nil || signer.email != claims.Issuer ||
		rsa.VerifyPKCS1v15(signer.public, crypto.SHA256, signed[:], signature) != nil {
		return session{}, errors.New("invalid JWT signature")
	}
	expires := time.Unix(claims.Expires, 0)
	if time.Now().After(expires) {
		return session{}, errors.New("the JWT has expired")
	}
	return session{keyID: claims.KeyID, expires: expires}, nil
}

type tokenReply struct {
	AccessToken string `json:"access_token,omitempty"`
	TokenType   string `json:"token_type,omitempty"`
	ExpiresIn   int    `json:"expires_in,omitempty"`
	Error       string `json:"error,omitempty"`
	Description string `json:"error_description,omitempty"`
}

// serveToken exchanges a signed assertion for an access token.
func (c *cloud) serveToken(w http.ResponseWriter, r *http.Request) {
	assertion, token := r.PostFormValue("assertion"), rand.Text()
	var err error
	c.locked(func() {
		var verified session
		if verified, err = c.verifyJWT(assertion); err == nil {
			c.sessions[token] = session{keyID: verified.keyID, expires: time.Now().Add(tokenLifetime)}
		}
	})
	if err != nil {
		writeJSON(w, http.StatusBadRequest, tokenReply{Error: "invalid_grant", Description: err.Error()})
		return
	}
	writeJSON(w, http.StatusOK, tokenReply{AccessToken: token, TokenType: "Bearer", ExpiresIn: int(tokenLifetime.Seconds())})
}
