package github

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const (
	// commentsPerPage of the longest comments fit in maxReplyBytes.
	commentsPerPage = 30
	maxComments     = 300
	// MaxIssueBytes is as much as is worth a model's attention. GitHub's longest body has this many.
	MaxIssueBytes = 256 << 10
)

// ParseIssue reads "12", "#12", or the address of an issue or a pull request. For a number, repository is "".
func ParseIssue(ref string) (repository string, number int, isIssue bool) {
	digits := strings.TrimPrefix(ref, "#")
	if u, err := url.Parse(ref); err == nil && u.Host != "" {
		parts := strings.Split(strings.TrimPrefix(u.Path, "/"), "/")
		if len(parts) < 4 || parts[2] != "issues" && parts[2] != "pull" {
			return "", 0, false
		}
		repository, digits = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: parts[0] + "/" + parts[1]}).String(), parts[3]
	}
	n, err := strconv.ParseUint(digits, 10, 31)
	return repository, int(n), err == nil && n > 0
}

// A post is an issue or a comment. One whose author's account is gone has no User.
type post struct {
	Title, Body, State string
	User               struct{ Login string }
	Association        string `json:"author_association"`
	Comments           int
}

// String quotes the body, so that no line of it can pass for another author's post.
func (p post) String() string {
	body := strings.NewReplacer("\r\n", "\n> ", "\n", "\n> ", "\r", "\n> ").Replace(strings.TrimSpace(p.Body))
	return fmt.Sprintf("%s (%s) wrote:\n> %s\n", cmp.Or(p.User.Login, "ghost"), strings.ToLower(cmp.Or(p.Association, "none")), body)
}

// Issue returns an issue's address, and its text with the first comments.
func (c Client) Issue(ctx context.Context, number int) (address, text string, err error) {
	var issue post
	path := "/issues/" + strconv.Itoa(number)
	if err := c.call(ctx, http.MethodGet, path, nil, &issue); err != nil {
		return "", "", err
	} else if issue.Title == "" {
		return "", "", notGitHub(c.Host())
	}
	var out strings.Builder
	fmt.Fprintf(&out, "Issue %d (%s): %s\n\n%s", number, issue.State, issue.Title, issue)
	shown := 0
	for page := 1; shown < min(issue.Comments, maxComments) && shown == (page-1)*commentsPerPage; page++ {
		var comments []post
		if err := c.call(ctx, http.MethodGet, fmt.Sprintf("%s/comments?per_page=%d&page=%d", path, commentsPerPage, page), nil, &comments); err != nil {
			return "", "", err
		}
		for _, comment := range comments {
			said := comment.String()
			if out.Len()+len(said) > MaxIssueBytes {
				break
			}
			out.WriteString("\n" + said)
			shown++
		}
	}
	if shown < issue.Comments {
		fmt.Fprintf(&out, "\nThe last %d of its %d comments are left out.\n", issue.Comments-shown, issue.Comments)
	}
	return c.site.JoinPath(c.Owner, c.Name, path).String(), out.String(), nil
}
