// Package lists holds the operations that package slices lacks. An empty result is nil.
package lists

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Map converts each item.
func Map[T, U any](items []T, convert func(T) U) []U {
	converted := slices.Grow([]U(nil), len(items))
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// FlatMap joins the lists that the items expand to.
func FlatMap[T any, S ~[]U, U any](items []T, expand func(T) S) S {
	return slices.Concat(Map(items, expand)...)
}

// Filter returns a new list of the wanted items.
func Filter[T any](items []T, wanted func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Union appends the items that the list lacks. Its time grows with the square of the length.
func Union[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// SortedSet returns a new, sorted list that has each item once.
func SortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// Join is [strings.Join] for items with a String method.
func Join[T fmt.Stringer](items []T, separator string) string {
	return strings.Join(Map(items, T.String), separator)
}
