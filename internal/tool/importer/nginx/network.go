package nginx

import (
	"net/netip"
	"slices"
)

// subtract returns the ranges that cover network except for the holes.
func subtract(network netip.Prefix, holes []netip.Prefix) []netip.Prefix {
	var inside []netip.Prefix
	for _, hole := range holes {
		if !hole.Overlaps(network) {
			continue
		}
		if hole.Bits() <= network.Bits() {
			return nil // the hole covers the whole network
		}
		inside = append(inside, hole)
	}
	if len(inside) == 0 {
		return []netip.Prefix{network}
	}
	lower, upper := halves(network)
	return slices.Concat(subtract(lower, inside), subtract(upper, inside))
}

// halves splits a network of more than one address in two.
func halves(network netip.Prefix) (lower, upper netip.Prefix) {
	bits := network.Bits()
	octets := network.Addr().AsSlice()
	octets[bits/8] |= 0x80 >> (bits % 8) // set the first bit after the prefix
	upperStart, _ := netip.AddrFromSlice(octets)
	return netip.PrefixFrom(network.Addr(), bits+1), netip.PrefixFrom(upperStart, bits+1)
}
