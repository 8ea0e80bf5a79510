package config

import (
	"strings"

	"github.com/noren/noren/internal/request"
)

// LoadAdmin reads only the admin settings of the configuration at path, so that it needs
// no other secret. The token stands in if the file gives none. Its error is an [*Invalid].
func LoadAdmin(path, token string) (Admin, error) {
	l := newLoader()
	content, err := l.readFile(path)
	if err != nil {
		l.report(path, 0, "cannot read the config: "+err.Error())
		return Admin{}, &l.Invalid
	}
	var admin Admin
	if top, ok := l.parse(path, content, "the config"); ok {
		for _, v := range top.entries(foldName) {
			if foldName(v.label) == "admin" {
				admin = readAdminSettings(v.settings(adminSettings), token)
			}
		}
	}
	if len(l.Problems) > 0 {
		return Admin{}, &l.Invalid
	}
	return admin, nil
}

// readAdminSettings takes fallbackToken if the settings name a variable that is not set.
func readAdminSettings(s settings, fallbackToken string) Admin {
	admin := Admin{Listen: DefaultAdminListen, Token: fallbackToken}
	parseInto(&admin.Listen, s["listen"], ParseListen)
	token := s["token"].asSecret()
	if fallbackToken != "" && token.present() && token.namesUnsetVariable() {
		return admin
	}
	if parseInto(&admin.Token, token, parseHeaderValue) && admin.Token == "" {
		token.failf("token cannot be empty")
	}
	return admin
}

func (rd *reader) readAdmin(v value) {
	if !v.present() {
		return
	}
	s := v.settings(adminSettings)
	rd.Admin = readAdminSettings(s, "")
	if !request.IsLoopback(rd.Admin.Listen) && !s["token"].present() {
		v.failf(`admin can reset any limit, so off loopback it needs a token; add token: "${NOREN_ADMIN_TOKEN}"`)
	}
	anyFreePort := strings.HasSuffix(rd.Listen, ":0")
	if rd.Admin.Listen == rd.Listen && rd.mentionsUpstream() && !anyFreePort {
		v.failf("admin listens where the gateway does; give it another port")
	}
}
