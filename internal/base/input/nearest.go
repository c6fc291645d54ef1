package input

import "strings"

// Nearest returns the candidate that word is most likely a misspelling of, or the empty string.
// Case and separators are ignored, so node-subnets finds nodeSubnets.
func Nearest(word string, candidates []string) string {
	folded := fold(word)
	best, bestDistance := "", max(2, len(folded)/3)+1
	for _, candidate := range candidates {
		other := fold(candidate)
		if gap := len(other) - len(folded); gap >= bestDistance || -gap >= bestDistance {
			continue
		}
		if d := distance(folded, other); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	return best
}

// Suggest returns the fix for an unknown word.
func Suggest(word string, candidates []string) string {
	const maxListed = 25
	if nearest := Nearest(word, candidates); nearest != "" {
		return "did you mean " + nearest + "?"
	}
	if len(candidates) == 0 || len(candidates) > maxListed {
		return "remove it, or check its spelling"
	}
	return "remove it, or use one of: " + strings.Join(candidates, ", ")
}

var separators = strings.NewReplacer("-", "", "_", "")

func fold(word string) []rune { return []rune(strings.ToLower(separators.Replace(word))) }

// distance is the Levenshtein distance.
func distance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			substitution := diagonal
			if a[i] != b[j] {
				substitution++
			}
			diagonal, row[j+1] = row[j+1], min(substitution, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
