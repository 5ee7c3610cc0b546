package wire

// Owner says which service a timer belongs to. It has a byte for the service's
// position in each group around it, the innermost last, behind those of Outermost.
// In format 1 it is only the last of these bytes, so services of different groups
// could take each other's timers.
type Owner int64

const (
	// Outermost is the service that a node was given.
	Outermost Owner = 1 << 8
	// MaxNesting is how many groups an Owner has room for.
	MaxNesting = 6
	// TooDeep and above stand for a service within more groups than that.
	TooDeep Owner = 1 << 62
)

// Member returns the service at a position of the group that o runs.
func (o Owner) Member(position int) Owner {
	if o >= Outermost<<(8*MaxNesting) {
		return TooDeep | Owner(position)
	}
	return o<<8 | Owner(position)
}

// Service is the position in the innermost group.
func (o Owner) Service() int { return int(o & 0xff) }
