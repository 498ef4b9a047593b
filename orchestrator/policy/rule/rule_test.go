package rule

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/policy/harm"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool/tooltest"
)

// rows splits each line of a table at " | ". No command in one is ever run.
func rows(table string) (all [][]string) {
	for line := range strings.Lines(strings.TrimSpace(table)) {
		all = append(all, strings.Split(strings.TrimSpace(line), " | "))
	}
	return all
}

func mustParse(t *testing.T, text string) Pattern {
	t.Helper()
	p, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestParse(t *testing.T) {
	for text, want := range map[string]Pattern{
		" npm\ttest ":         {"npm", "test"},
		"npm run test:*":      {"npm", "run", "test"},
		"git push *":          {"git", "push"},
		`a "b c" 'd*' e\ f`:   {"a", "b c", "d*", "e f"},
		`time "a\"\b" --c=d`:  {"time", `a"\b`, "--c=d"},
		`~/bin/x 'it'\''s' *`: {"~/bin/x", "it's"},
	} {
		if got := mustParse(t, text); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"", "*", "a && b", "a; b", "a | b", "a > b", "a\nb", "a $b", "a `b`", "a* b", "a * b", "a b*", "a 'b", "Bash(a)", "A=1 b", "a\u202eb", "''"} {
		if p, err := Parse(text); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), `"npm test"`) {
			t.Errorf("%q: got %q, %v", text, p, err)
		}
	}
	if _, err := Parse(strings.Repeat("a", MaxBytes+1)); !errors.Is(err, fault.TooLarge) {
		t.Errorf("a long rule: got %v", err)
	}
}

func TestParseReadsWhatStringWrites(t *testing.T) {
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune("ab =:*'\"\\$#~{}[]!;&é-")
	for range 5000 {
		p := Pattern{"x"}
		for range random.IntN(4) {
			word := make([]rune, random.IntN(5))
			for i := range word {
				word[i] = alphabet[random.IntN(len(alphabet))]
			}
			p = append(p, string(word))
		}
		if got, err := Parse(p.String()); err != nil || !slices.Equal(got, p) {
			t.Fatalf("%q is written %s, and read as %q, %v", []string(p), p, []string(got), err)
		}
	}
}

// Each row: a command, the rule that it makes, and look-alikes that no rule covers.
func TestFor(t *testing.T) {
	for _, row := range rows(`
		npm test -- -u | npm test | npm | npm -s | npm test ¿ | npm test --script-sh=x | npm exec x | npx x
		npm -s run build | npm run build | npm run | npm run b*
		npm --odd a test | npm --odd a test | npm init x | npm config set a b
		npm --version | npm --version | cargo -v
		yarn | yarn install | yarn dlx x
		CI=1 ./npm test | ./npm test | NODE_OPTIONS=x npm test | PATH=. npm test
		go test -run X ./... | go test | go test -exec x | go build --toolexec=x | go test *
		go run ./cmd/a b | go run ./cmd/a | go run | go vet -vettool=x
		cargo +nightly -q build | cargo build | cargo --config a build
		make -j4 -C sub test | make -j4 -C sub test | just a=b;c d
		bazel run //a b | bazel run //a | bazel run
		./a.sh --help | ./a.sh --help | ./a.sh --on-change-cmd=b | ack --pager b | less +!b c | diff3 --diff-prog=b
		psql --command a --no-pager | psql --command a | yarn tsx -e a | npm cr a
		make -j 4 test V=1 | make test | make SHELL=x test | make test A=b;c | make --ev=x | make -sE x | make -f -
		make -j8 | make | make a!=1
		mvn -q -Da=b clean verify | mvn clean verify | mvn exec:exec
		./gradlew test --tests A | ./gradlew test | ./gradlew -I a test
		python -u -m pytest -c a b | python -m pytest | python -m pdb a | python -m timeit a | python -im pytest | python -m python a
		python3 -mpip install a | python3 -m pip install | python3 -m pip | python -m
		python3 -W ignore scripts/x.py -c a | python3 scripts/x.py | python3 | python3 - | python3.12 -Bc a | python -ca | python /dev/stdin
		python manage.py test a | python manage.py test | python manage.py shell -c a
		node a.js -e | node a.js | node -e a | node -pe a | node --import=a b.js | node --title a -r b c.js
		node --test a | node --test | node --no-warnings
		perl -w a.pl | perl a.pl | perl -pi -e a b | ruby -ne a | php -r a
		pytest tests -x | pytest | sh a.sh | BASH.exe a | source a | eval a | env a | xargs a | timeout 1 a
		mkdir out | mkdir | ./x* a | a` + "\u202e" + `b
		mytool sync a | mytool sync | uv run a | bundle exec a
		mytool -C ./a sync | mytool -C ./a sync | docker run a
		mytool --env a status b | mytool --env a status | eatmydata mytool
		./a.sh in.txt | ./a.sh | sudo ./a.sh
		docker compose up -d | docker compose up | docker compose exec a b
		gh pr view 1 | gh pr view | gh alias set a b
		find . -name a | find | find . -execdir a ; | find *
		sed -i s/a/b/ c | sed | sed 1ea c
		tar -xzf Info.tgz | tar | tar -xIa -f b | tar xIf a b | tar -x --to-com=a | tar cf a --checkpoint-action=exec=b
		rsync -a a b | rsync | rsync -ae a b c
		git commit -sm --output␣fixed | git commit | git | git --version | git -C a commit | git -p log | git config a b | git archive a | git-commit | git ci
		git grep -eOops a -- -O | git grep | git grep -iOa b | git grep --open a | git grep -e -- -Oa | git grep a *
		git clone -bcu a | git clone | git clone -qu a b | git clone -c a=b c | git clone --templ=a b | git clone ext::a | git clone --origin -b --upload-pa=a b
		git diff --text --output-indicator-new=x | git diff | git diff --outp=a | git diff --ext-diff
		git rebase -Xours main | git rebase | git rebase -ix a | git rebase --exe a | git merge -s a b | git pull --strategy=a
		git add *.go | git add | git submodule foreach a | git cat-file --filters a | git bisect run a
		curl -fsSL -H a:b -XGET h.test | curl | curl -so a h.test | curl -O h.test | curl -c a h.test | curl --trace a h.test | curl -K a | curl -d a localhost
		curl -o /dev/null -w %{http_code} http://[::1] | curl | curl -w %output{a} h.test | curl -w @a h.test | curl --libcurl a h.test | curl -X PUT localhost
		curl --url h.test:80/file: | curl | curl FiLe:/a | curl --url file:a | curl {file}:///a | curl --proto-default file /a | curl -b a h.test
		wget -qO- h.test | wget | wget h.test | wget -O a h.test | wget -O- -o a h.test | wget -O- -i a | wget -O- -e a h.test
		wget -nv --spider h.test | wget | wget --spider=off h.test | wget --spider --post-data a localhost
		iwr -Uri https://h.test -UseBasicParsing | iwr | iwr h.test -OutF a | irm file:///a | iwr -Uri:FILE:///a | iwr localhost -Body a`) {
		call := tooltest.Call(row[0])
		if p, why := For(call); p.String() != row[1] || why != "" || !p.Allows(call) || p.CheckAllow() != nil {
			t.Errorf("%s: got %q (%s), want %q", row[0], p.String(), why, row[1])
		}
		for _, line := range row[2:] {
			refused := tooltest.Call(line)
			if p, why := For(refused); p != nil || why == "" || (Pattern{refused.Words[0].Text}).Allows(refused) {
				t.Errorf("%s: got %q, want no rule", line, p.String())
			}
		}
	}
}

// Each row: a rule, a command that it matches, and some that it does not.
func checkMatches(t *testing.T, match func(Pattern, string) bool, table string) {
	t.Helper()
	for _, row := range rows(table) {
		for i, line := range row[1:] {
			if got := match(mustParse(t, row[0]), line); got != (i == 0) {
				t.Errorf("%s against %s: got %v", row[0], line, got)
			}
		}
	}
}

func TestAllows(t *testing.T) {
	checkMatches(t, func(p Pattern, line string) bool { return p.Allows(tooltest.Call(line)) }, `
		npm test | npm --silent test a | ./npm test | NPM test | npm tests | npm -w test install | npm --odd test install
		npm run | npm run a | npm test
		npm test --watch | npm test --watch a | npm test
		make test | make -j4 test V=1 | make -C test install | make | make test deploy | make test --odd deploy | make -sfa.mk test | make test --dir=a
		make | make -j 4 | make deploy | make -- deploy | make -k deploy | make -Cdeploy
		make -C a test | make -C a test | make -C a test deploy | make -C a
		make -k test | make -k test -j2 | make -k test deploy | make test
		mvn clean verify | mvn -B clean verify -Da=b | mvn clean | mvn clean verify site | mvn clean verify -f a.xml | mvn clean verify -fa.xml
		./gradlew test | ./gradlew test --tests A | ./gradlew test run | ./gradlew -p a test
		./a.sh | ./a.sh -v in.txt | ./a.sh ship
		./manage.py | ./manage.py test | manage.py test
		rake | rake A=1 | rake ship[a=b]
		turbo run build | turbo run build | turbo run ship
		python a.py | python -u a.py b | python b.py a.py | python -W a.py b.py
		python -m pytest | python -B -m pytest | python -m pip list`)
}

func TestDenies(t *testing.T) {
	checkMatches(t, func(p Pattern, line string) bool { return p.Denies(tooltest.Call(line)) }, `
		git push | /usr/bin/GIT.exe -C x push | git stash push | git log --grep push | git --no-pager stash push | git -C push status
		git push | git-push | gitk push | git
		git push | git ¿ | git log ¿ | git -C ¿ status | git sta¿
		git push | git pu* | git lo*
		git push | ¿ push | ¿ pull | ¿/ls push
		git stash drop | git … | git ¿
		git stash drop | … | …/git log
		git push --force | git push origin --force | git push origin | git fetch --force
		git push --force | git push -uf | git push --follow-tags
		git push --force | git push --force-with-lease=a | git push origin a¿
		git push --force | git push ¿ | git pull ¿
		git commit --no-verify | git commit --no-ver | git commit -m ¿
		rm -rf | rm -f -r x | rm -f x | rm x-rf
		rm -rf | rm --recursive x --force | rmdir -rf
		rm -rf build | rm -fR a ./build/ | rm -rf a
		find -delete | find . -delete | find . -depth -type l
		npm publish | npm --odd a publish | npm run publish
		kubectl -n prod delete | kubectl delete a -nprod | kubectl -n test delete a
		helm --namespace=prod | helm list --namespace prod | helm list --namespace=test
		make deploy | make build deploy | make build
		pip install | python3 -m pip install a | python3 -m pip list
		python -m pip install | python3 -Impip -q install a | pip list
		python3 | python3.12 a | python2 a
		pip3 install | pip install a | pip2 install a
		python -m pip install | pip3 install a | pip list
		./gradlew publish | gradle :a:publish | gradle republish
		./deploy.sh | bash -e ./deploy.sh | cat deploy.sh | bash a.sh deploy.sh | bash ¿
		python deploy.py | ./deploy.py | python a.py
		npm install | npm -g i a | npm run i | npm info a
		npm run ship | npm run-script ship | npm ship
		yarn ship | yarn run ship | yarn add ship
		yarn run | yarn run a | yarn add a
		yarn test | yarn run test | test -f a
		docker push | docker image push a | docker image ls
		docker container | docker container ls | docker image ls
		docker container kill | docker kill a | docker ps
		docker compose down | docker-compose -f a down | docker-compose up
		docker-compose down -v | docker compose down --volumes | docker compose down
		terraform destroy | terraform apply -destroy | terraform plan -destroy
		git commit --no-verify | git commit -anm a | git commit -am a
		git push --force | git push origin +a | git push origin a+
		git push origin main | git push origin HEAD:refs/heads/main | git push origin main:a
		kubectl -n prod | kubectl --namespace=prod get a | kubectl get a
		prisma migrate | yarn prisma migrate dev | yarn add prisma migrate`)
}

func TestCheckAllow(t *testing.T) {
	for _, text := range []string{"npm", "npm run", "python", "python -m", "wget", "curl", "git commit", "git checkout", "kubectl"} {
		if err := mustParse(t, text).CheckAllow(); err != nil {
			t.Error(err)
		}
	}
	for _, text := range []string{"git", "git -C a", "git config", "git push", "sh", "xargs", "rm", "python -c", "npm publish", "curl -O"} {
		if err := mustParse(t, text).CheckAllow(); !errors.Is(err, fault.Invalid) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

// Whatever the words, nothing panics, and a made rule is written, read and matched.
func TestMadeRulesMatchTheirCalls(t *testing.T) {
	programs := strings.Split("git npm yarn python node make go curl wget iwr http ssh scp rsync aws gh psql tar docker nc socat openssl redis-cli cp x", " ")
	words := strings.Split("- -- -m -c -C -X -o -n -qO- --a --a=b -: a a=b run test api checkout cp s_client -connect manage.py . / : ' ¿ … * ", " ")
	random := rand.New(rand.NewPCG(3, 4))
	for range 20000 {
		fields := []string{programs[random.IntN(len(programs))]}
		for range random.IntN(5) {
			fields = append(fields, words[random.IntN(len(words))])
		}
		call := tooltest.Call(strings.Join(fields, " "))
		_, _ = harm.Of(call)
		if p, why := For(call); (p == nil) == (why == "") || p != nil && !mustParse(t, p.String()).Allows(call) {
			t.Fatalf("%q: got %q, %q", fields, []string(p), why)
		}
		if own := Pattern(fields); !strings.ContainsAny(own.String(), "¿…") && !own.Denies(call) {
			t.Fatalf("%q does not deny itself", fields)
		}
	}
}

// Work that grew faster than the call would not end within the test's time limit.
func TestAWordAtTheEndOfAHugeCallCounts(t *testing.T) {
	filler := strings.Repeat(" --a b", 100_000)
	call := tooltest.Call("npm" + filler + " publish")
	if _, harmful := harm.Of(call); !harmful || !(Pattern{"npm", "publish"}).Denies(call) {
		t.Error("the subcommand was missed")
	}
	if p, _ := For(tooltest.Call("git log" + filler + " --output=a")); p != nil {
		t.Error("the option was missed")
	}
}

func BenchmarkFor(b *testing.B) {
	call := tooltest.Call("npm run build -- --watch")
	for b.Loop() {
		For(call)
	}
}
