package vcenter

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// callOf names what a request asks for: a SOAP method, or a REST call such as "POST /rest/path/id:7 find".
func callOf(request *http.Request, body []byte) string {
	if request.Header.Get("SOAPAction") != "" && request.Method == http.MethodPost {
		return soapMethod(body)
	}
	query := request.URL.Query()
	actions := slices.Concat(query["~action"], query["action"])
	return strings.Join(slices.Concat([]string{request.Method, request.URL.EscapedPath()}, actions), " ")
}

// soapMethod returns the name of the element in an envelope's body.
func soapMethod(envelope []byte) string {
	decoder := xml.NewDecoder(bytes.NewReader(envelope))
	for inBody := false; ; {
		token, err := decoder.Token()
		if err != nil {
			return ""
		}
		if element, ok := token.(xml.StartElement); ok {
			if inBody {
				return element.Name.Local
			}
			inBody = element.Name.Local == "Body"
		}
	}
}

// oneOf matches the calls that one of some patterns matches as a whole.
func oneOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile("^(" + strings.Join(patterns, "|") + ")$")
}

// readCalls leave nothing behind in vCenter that outlasts the login.
var readCalls = oneOf(
	"RetrieveServiceContent", "Login", "Logout",
	"CreateContainerView", "DestroyView", "RetrieveProperties", "RetrievePropertiesEx", "ContinueRetrievePropertiesEx",
	"FindAllByUuid", "FindByInventoryPath", "FindChild",
	"HasUserPrivilegeOnEntities", "HasPrivilegeOnEntities", "FetchUserPrivilegeOnEntities",
	"PbmRetrieveServiceContent", "PbmQueryProfile", "PbmRetrieveContent", "CnsQueryVolume",

	`GET /rest/\S+`,
	`(POST|DELETE) /rest/com/vmware/cis/session`,
	`POST /rest/com/vmware/cis/tagging/\S+ list-[a-z-]+`,
	`POST /rest/com/vmware/content/library(/item)? find`,
	`POST /rest/com/vmware/vcenter/ovf/library-item/\S+ filter`,
)

func isRead(call string) bool { return readCalls.MatchString(call) }

// forbiddenError is a call that a transport did not let through.
type forbiddenError string

func (e forbiddenError) Error() string {
	return "this client may not send " + cmp.Or(string(e), "a request that names no method") + ", so nothing was sent"
}
