//go:build !unix

package admission

func descriptorLimit() int64 { return maxDescriptors }
