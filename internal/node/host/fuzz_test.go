package host

import (
	"regexp"
	"strings"
	"testing"
)

func FuzzSerial(f *testing.F) {
	f.Add("VMware-42 01 02 03 04 05 06 07-08 09 0a 0b 0c 0d 0e 0f\n")
	f.Add("VMware-42 01")
	f.Add("Not Specified")
	uuidOrNothing := regexp.MustCompile(`^([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})?$`)
	f.Fuzz(func(t *testing.T, serial string) {
		if got := parseSerial(serial); !uuidOrNothing.MatchString(got) {
			t.Errorf("%q gives %q", serial, got)
		}
	})
}

func FuzzATokenIsHiddenWhereverTheOutputIsCut(f *testing.F) {
	f.Add("Using token:", "\n", uint8(20))
	f.Add("error: bad token", "", uint8(0))
	f.Fuzz(func(t *testing.T, before, after string, cut uint8) {
		const secret = "0123456789abcdef"
		if strings.Contains(before+after, secret) {
			return
		}
		var out strings.Builder
		text, r := []byte(before+" abcdef."+secret+" "+after), redactor{out: &out}
		at := int(cut) % len(text)
		_, _ = r.Write(text[:at])
		_, _ = r.Write(text[at:])
		r.flush()
		if strings.Contains(out.String()+r.cause(), secret) {
			t.Errorf("the output is %q", out.String())
		}
	})
}
