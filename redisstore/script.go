package redisstore

import (
	"crypto/sha1"
	_ "embed"
	"encoding/hex"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/quota.lua
	quotaLua string
	//go:embed lua/events.lua
	eventsLua string
	//go:embed lua/counter.lua
	counterLua string
	//go:embed lua/holds.lua
	holdsLua string
	//go:embed lua/operation.lua
	operationLua string
	//go:embed lua/storage.lua
	storageLua string
	//go:embed lua/usage.lua
	usageLua string
	//go:embed lua/grants.lua
	grantsLua string
	//go:embed lua/account.lua
	accountLua string
	//go:embed lua/apply.lua
	applyLua string
	//go:embed lua/common.lua
	commonLua string
	//go:embed lua/heartbeat.lua
	heartbeatLua string
	//go:embed lua/claim.lua
	claimLua string
	//go:embed lua/block.lua
	blockLua string

	accountingLua = "local function define_accounting()\n" + usageLua + grantsLua + accountLua + "end\n"

	// The first line makes a replica, or a server out of memory, refuse the
	// script before it starts.
	applySource = "#!lua\n" + commonLua + quotaLua + eventsLua + counterLua + holdsLua + operationLua + storageLua + accountingLua + applyLua
	applyDigest = sha1.Sum([]byte(applySource))
	applySHA    = hex.EncodeToString(applyDigest[:])

	heartbeatScript = redis.NewScript(heartbeatLua)
	claimScript     = redis.NewScript(claimLua)
	blockScript     = redis.NewScript(blockLua)
)
