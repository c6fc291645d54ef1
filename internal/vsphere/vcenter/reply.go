package vcenter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// unhealthyFix is for a reply that did not come from vCenter's API.
const unhealthyFix = "check that server and port name a vCenter, that its services run (`service-control --status` on the appliance), " +
	"and that no proxy or login page answers in its place (HTTPS_PROXY, NO_PROXY)"

// replyError is a reply that is not the API's. It quotes none of it, since a page may repeat the request and its password.
type replyError struct {
	path    string
	status  int
	content string
}

func (e *replyError) Error() string {
	return fmt.Sprintf("%s answered %d %s with %s", e.path, e.status, http.StatusText(e.status), e.content)
}

// Fix says what to do about it.
func (e *replyError) Fix() string { return unhealthyFix }

// checkReply fails a reply for which govmomi would give only its decoder's error, or a status with no fix.
func checkReply(request *http.Request, status int, body []byte) error {
	body = bytes.TrimSpace(body)
	isPage := strings.HasPrefix(http.DetectContentType(body), "text/html") || bytes.HasSuffix(bytes.ToLower(tail(body)), []byte("</html>"))
	if request.Header.Get("SOAPAction") != "" {
		// A fault comes with the status 500.
		if (status == http.StatusOK || status == http.StatusInternalServerError) && bytes.HasSuffix(body, []byte("Envelope>")) {
			return nil
		}
	} else if isRESTReply(request, status, body, isPage) {
		return nil
	}

	failure := &replyError{path: request.URL.Path, status: status, content: "something other than a result of the API"}
	switch {
	case status/100 == 3:
		failure.content = "a redirect, which is not followed"
	case len(body) == 0:
		failure.content = "an empty reply"
	case isPage:
		failure.content = "an HTML page"
	}
	return failure
}

func tail(body []byte) []byte { return body[max(0, len(body)-len("</html>")):] }

// isRESTReply reports whether the tagging client can decode a reply, or acts on its status.
func isRESTReply(request *http.Request, status int, body []byte, isPage bool) bool {
	switch status {
	case http.StatusUnauthorized:
		return true
	case http.StatusForbidden, http.StatusNotFound:
		return !isPage && !strings.HasSuffix(request.URL.Path, "/session")
	case http.StatusOK, http.StatusBadRequest:
		return json.Valid(body) || request.Method == http.MethodDelete
	}
	return false
}
