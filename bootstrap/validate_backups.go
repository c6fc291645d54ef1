package bootstrap

import (
	"fmt"
	"path"
	"strings"
	"time"
	"unicode"

	"filippo.io/age"
)

// Period is Every as a duration.
func (b *Backups) Period() time.Duration {
	period, _ := time.ParseDuration(b.Every) // loading has refused any other text
	return period
}

func (v *validator) validateBackups() {
	backups := v.Backups
	if backups == nil {
		return
	}
	if v.require("backups.every", backups.Every != "", "every: 6h") && backups.Period() < time.Minute {
		v.reject("backups.every", fmt.Sprintf("%q is no duration in h, m or s of a minute or more", backups.Every), "write it as 30m, 6h or 24h")
	}
	if backups.Keep < 1 {
		v.reject("backups.keep", "must be 1 or more", "say how many archives to keep, for example keep: 28")
	}
	if folder := backups.Directory; folder != "" && (!path.IsAbs(folder) || strings.ContainsFunc(folder, unicode.IsControl)) {
		v.reject("backups.directory", fmt.Sprintf("%q is no absolute path", folder), "name a folder on the control planes, such as /mnt/backups")
	}
	if backups.Recipient == "" {
		return
	}
	// Neither the value nor age's error is shown: it may be the private key.
	if recipients, err := age.ParseRecipients(strings.NewReader(backups.Recipient)); err != nil || len(recipients) != 1 {
		v.reject("backups.recipient", "is no age public key", "give the age1... that `age-keygen -y` prints, and never the private key")
	}
}
