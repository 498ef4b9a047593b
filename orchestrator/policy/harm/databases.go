package harm

import (
	"slices"
	"strings"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool"
)

// sqlClients take SQL, or a language like it, in their arguments or input.
const sqlClients = `psql pgcli mysql mariadb mycli mysqlsh sqlite sqlite3 litecli sqlite-utils duckdb sqlcmd osql isql tsql mssql-cli invoke-sqlcmd sqlplus usql
	clickhouse clickhouse-client clickhouse-local cockroach cqlsh ysqlsh cypher-shell snowsql snow bq trino presto hive beeline spark-sql impala-shell db2 vsql
	influx turso wrangler dolt surreal prisma supabase aws gcloud wp drush manage.py`

// sqlDestroys reads the text both as standard SQL and as MySQL, since they end
// strings and comments differently.
func sqlDestroys(text string) bool { return scanSQL(text, false) || scanSQL(text, true) }

func scanSQL(text string, mysql bool) bool {
	var before, last string
	for text != "" {
		var token string
		if token, text = sqlToken(text, mysql); token == "" {
			continue
		}
		if sqlPhraseDestroys(before, last, token) {
			return true
		}
		before, last = last, token
	}
	return false
}

// sqlPhraseDestroys judges a word by its neighbours: ON DELETE CASCADE, FOR
// UPDATE, truncate(x) and the file drop.sql destroy nothing.
func sqlPhraseDestroys(before, word, after string) bool {
	if !isWordByte(after[0]) && !strings.ContainsAny(after, "'[:"+argv.Hole) {
		return false
	}
	switch word {
	case "drop", "truncate", ".restore":
		return before != "grant"
	case "delete", "update":
		return !tool.In("on for before after of or grant revoke , select as", before)
	case "replace":
		return after == "into" || after == "table"
	case "overwrite":
		return before == "insert"
	}
	return false
}

// sqlToken cuts off one token: a word in lower case, "'" for anything quoted,
// one other character, or "" for space and comments.
func sqlToken(text string, mysql bool) (token, rest string) {
	switch first := text[0]; {
	case first == '\'', first == '"', first == '`':
		for i := 1; i < len(text); i++ {
			if text[i] == first {
				return "'", text[i+1:]
			} else if text[i] == '\\' && mysql {
				i++
			}
		}
		return "'", ""
	case strings.HasPrefix(text, "--"), first == '#' && mysql:
		_, rest, _ = strings.Cut(text, "\n")
		return "", rest
	case strings.HasPrefix(text, "/*") && !strings.HasPrefix(text, "/*!"): // MySQL runs the latter
		_, rest, _ = strings.Cut(text[2:], "*/")
		return "", rest
	case first == '\\' && len(text) > 1 && text[1] == 'n': // as echo -e and printf are given it
		return "", text[2:]
	case isWordByte(first), first == '.':
		end := 1
		for end < len(text) && isWordByte(text[end]) {
			end++
		}
		return strings.ToLower(text[:end]), text[end:]
	case first <= ' ' && first != argv.Hole[0]:
		return "", text[1:]
	}
	return text[:1], text[1:]
}

func isWordByte(b byte) bool {
	return b == '_' || b >= 0x80 || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z'
}

// mongoDestroys looks for a method that is called, or a command that is named as a key.
func mongoDestroys(script string) bool {
	for start := 0; start < len(script); start++ {
		end := start
		for end < len(script) && isWordByte(script[end]) {
			end++
		}
		if name := script[start:end]; tool.In(`drop dropDatabase dropIndex dropIndexes dropUser dropAllUsers dropRole delete deleteOne deleteMany remove
			update updateOne updateMany replaceOne findOneAndDelete findOneAndUpdate findOneAndReplace findAndModify bulkWrite shutdownServer`, name) {
			if rest := strings.TrimLeft(script[end:], ` "']`); strings.HasPrefix(rest, "(") || strings.HasPrefix(rest, ":") {
				return true
			}
		}
		start = end
	}
	return false
}

func redis(c tool.Command) Harm {
	destroying := func(word string) bool {
		return tool.In("flushall flushdb del unlink getdel hdel srem spop zrem zremrangebyscore zremrangebyrank zremrangebylex lrem ltrim xdel xtrim json.del ft.dropindex swapdb shutdown lpop rpop zpopmin zpopmax",
			strings.ToLower(word))
	}
	found := c.Starts(1, false, func(_ int, word argv.Word) bool { return destroying(word.Text) })
	found = found || c.Starts(2, false, func(i int, word argv.Word) bool {
		return tool.In([]string{"script function acl cluster xgroup", "flush delete deluser reset destroy"}[i], strings.ToLower(word.Text))
	})
	// The lines of its input are commands, and a script calls them by name in quotes.
	found = found || anyText(c, func(text string) bool {
		return strings.Contains(text, "redis.") && slices.ContainsFunc(strings.FieldsFunc(text, func(r rune) bool { return r == '\'' || r == '"' }), destroying)
	})
	if c.Stdin != nil {
		for line := range strings.Lines(c.Stdin.Text) {
			command, _, _ := strings.Cut(strings.TrimSpace(line), " ")
			found = found || destroying(command)
		}
	}
	return when(found, dropsData)
}
