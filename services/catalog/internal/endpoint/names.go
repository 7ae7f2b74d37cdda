package endpoint

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// secretWords say "secret" only as whole words.
	secretWords = []string{"auth", "basicauth", "bearer", "keys", "pat", "sig", "signature"}
	// secretEndings also do so at the end of a word, as in APIKEY and PGPASSWORD.
	secretEndings = []string{
		"authorization", "cookie", "cookies", "credential", "credentials", "creds", "jwt", "key", "pass", "passphrase",
		"passwd", "password", "passwords", "pwd", "secret", "secrets", "token", "tokens",
	}
	// ordinaryWords only happen to have such an ending.
	ordinaryWords = []string{
		"bypass", "compass", "donkey", "hockey", "hotkey", "jockey", "maxtokens", "monkey", "oldpwd", "surpass", "turkey", "turnkey", "whiskey",
	}
	// settingWords end the name of a setting that is about a secret, such as TOKEN_URL.
	settingWords = []string{"endpoint", "limit", "mode", "timeout", "ttl", "type", "uri", "url"}
	// amountWords make tokens a model's unit of text, as in MAX_TOKENS.
	amountWords = []string{"budget", "count", "max", "min", "num"}

	passwordEndings = []string{"pass", "passphrase", "passwd", "password", "pwd"}
)

var (
	// wordStart finds the places in apiKey and APIKey where a word begins.
	wordStart = regexp.MustCompile(`([a-z])([A-Z])|([A-Z])([A-Z][a-z])`)
	letters   = regexp.MustCompile(`[a-z]+`)
)

// wordsOf splits a name at punctuation, digits and changes of case.
func wordsOf(name string) []string {
	spaced := wordStart.ReplaceAllString(name, "$1$3 $2$4")
	return letters.FindAllString(strings.ToLower(spaced), -1)
}

// saysSecret reports whether a name says that its value is a secret.
func saysSecret(name string) bool {
	words := wordsOf(name)
	// PWD is the shell's working folder.
	if len(words) == 0 || name == "PWD" {
		return false
	}
	if slices.Contains(settingWords, words[len(words)-1]) {
		return slices.Contains(words, "secret")
	}
	isAmount := slices.ContainsFunc(words, func(word string) bool { return slices.Contains(amountWords, word) })
	return slices.ContainsFunc(words, func(word string) bool {
		if isAmount && strings.HasPrefix(word, "token") {
			return false
		}
		return slices.Contains(secretWords, word) || endsIn(word, secretEndings)
	})
}

// saysPassword reports whether a name says that its value is a password.
func saysPassword(name string) bool {
	words := wordsOf(name)
	return len(words) > 0 && endsIn(words[len(words)-1], passwordEndings)
}

func endsIn(word string, endings []string) bool {
	if slices.Contains(ordinaryWords, word) {
		return false
	}
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(word, ending) })
}
