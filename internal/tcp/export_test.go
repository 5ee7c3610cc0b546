package tcp

const (
	Magic            = magic
	Version          = version
	MaxHello         = maxHello
	MaxStrangers     = maxStrangers
	MaxTurn          = maxTurn
	HandshakeTimeout = handshakeTimeout
)
