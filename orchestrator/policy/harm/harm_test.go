package harm

import (
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
	"github.com/koloni-dev/koloni/orchestrator/policy/tool/tooltest"
)

// check takes lines of "harmful ≠ its harmless look-alike". None is ever run.
func check(t *testing.T, want Kind, pairs string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(pairs)) {
		harmful, harmless, _ := strings.Cut(strings.TrimSpace(line), " ≠ ")
		if h, found := Of(tooltest.Call(harmful)); !found || h.Kind != want || h.Why == "" {
			t.Errorf("%s: got %v, want kind %d", harmful, h, want)
		}
		if h, found := Of(tooltest.Call(harmless)); found {
			t.Errorf("%s: got %v, want no harm", harmless, h)
		}
	}
}

func TestDeletingFiles(t *testing.T) {
	check(t, DeletesFiles, `
		rm a ≠ rm --help
		/usr/bin/RM.exe -- --help ≠ echo rm a
		rm … ≠ which rm
		rmdir d ≠ mkdir delete
		unlink a ≠ yarn unlink a
		yarn rimraf out ≠ pnpm rm left-pad
		rimraf@5 out ≠ npm install rimraf
		truncate -s0 a ≠ make clean
		dd if=a of=b ≠ dd if=a of=/dev/null
		find . -name x -delete ≠ find . -depth -name delete
		cp /dev/null a ≠ cp a /dev/null
		mv -f a /dev/null ≠ mv a b
		git clean -xdf ≠ git clean -xdn
		git clean -fen ≠ git clean --dry-run -f
		git clean -fn --no-dry-run ≠ git clean --help
		git rm -r a ≠ git rm -r --cached a
		rsync -a --del a/ b/ ≠ rsync -a --delay-updates a/ b/
		rsync -a --delete-excluded a/ b/ ≠ rsync -an --delete a/ b/
		rsync --remove-source a b ≠ rsync -a host:a b
		tar cf a.tar --remove-f a ≠ tar cf a.tar a
		zip -rm a.zip a ≠ zip -r a.zip a
		Robocopy a b /mir ≠ robocopy a b /MIR /L
		robocopy.exe a b /MOV ≠ robocopy a b /E
		cmake -E rm -rf a ≠ cmake --build . --target deploy
		ri a ≠ Remove-Item a -WhatIf
		del /q a ≠ dir a
		aws s3 sync s3://b out --delete ≠ aws s3 sync s3://b out`)
}

func TestDiscardingWork(t *testing.T) {
	check(t, Discards, `
		git -C a --no-pager reset --har ≠ git reset --soft HEAD~
		git-reset --hard ≠ git log --grep reset --hard
		git checkout lib/next.js ≠ git checkout fix/next.js
		git checkout -- a ≠ git checkout main --
		git checkout . ≠ git checkout -
		git checkout HEAD~2 a ≠ git checkout -b topic origin/topic
		git checkout pkg/a.go ≠ git checkout v1.2.3
		git checkout docs/ ≠ git checkout release/4.x
		git checkout .gitignore ≠ git checkout ¿
		git checkout -qf main ≠ git checkout -bfix
		git checkout -B main ≠ git checkout -b fix/a.js
		git restore a ≠ git restore --staged a
		git restore -SW a ≠ git restore -S a
		git switch --discard main ≠ git switch -c fix
		git stash drop ≠ git stash push -m drop
		git branch -rd a ≠ git branch -uorigin/dev
		git branch -M a ≠ git branch -m a
		git branch --del a ≠ git branch --format %(refname)
		git tag -d v1 ≠ git tag -a v1 -m -d
		git reflog expire --all ≠ git reflog show
		git gc --prune=now ≠ git gc --prune=never
		git prune ≠ git prune -n
		git-filter-repo --path a ≠ git filter-repo --analyze
		git update-ref -d a ≠ git update-ref a b
		git worktree remove a ≠ git worktree add remove
		git submodule deinit a ≠ git submodule update --init
		hg -R a update -C ≠ hg update
		svn revert -R . ≠ svn status
		jj abandon ≠ jj new`)
}

func TestSending(t *testing.T) {
	check(t, Sends, `
		git push ≠ git stash push
		git push -o -n ≠ git push -n
		git -C … push origin a:b ≠ git fetch
		git send-email a ≠ git format-patch -1
		npm --registry r publish ≠ npm publish --dry-run
		npm pu ≠ yarn pub
		npm stage approve a ≠ npm stage list
		cargo publish ≠ cargo publish -n
		docker buildx build -o type=registry . ≠ docker build --cache-from type=registry,ref=a .
		docker compose build --push ≠ docker compose build
		node_modules/.bin/mytool deploy ≠ ./build/app deploy
		mytool push ≠ tflint --chdir deploy
		Publish-Module a ≠ ./publish-docs
		aws ec2 allocate-address ≠ aws resource-explorer-2 search --query-string tag
		curl -d a h.test:¿ ≠ curl -d a localhost:¿/a
		curl -d a localhost:¿@h.test ≠ curl -d a http://[::1]:¿
		curl -d a localhost:¿.h.test ≠ curl -d a app.localhost
		curl -d a mylocalhost ≠ curl localhost/?a=¿
		curl h.test/?a=¿ ≠ curl h.test/¿?a=b
		wget h.test/?¿ ≠ wget h.test/¿
		curl -Uri h.test -Method Post ≠ iwr -NoProxy localhost -Body a
		npm publish --dry-run=false ≠ npm run publish
		npm publish --dry-run false ≠ npm publish --help
		pnpm -r --filter a publish ≠ pnpm add publish
		yarn npm publish ≠ yarn run deploy
		cargo +nightly publish ≠ cargo test publish
		python3.12 -Im twine upload a ≠ python -m twine check a
		python setup.py sdist upload ≠ python tool.py upload
		./mvnw -B clean deploy ≠ mvn -pl deploy test
		./gradlew :a:publishToSonatype ≠ ./gradlew publishToMavenLocal
		dotnet nuget push a ≠ dotnet publish
		docker buildx build --push . ≠ docker build --pull .
		gh -R a/b pr merge 1 ≠ gh pr list --search merge
		gh workflow run a ≠ gh run view 1
		gh api repos/a -f b=c ≠ gh api -X GET search -f q=c
		gh api -XPUT a ≠ gh api a --jq .b
		gh api graphql -f query=mutation{a} ≠ gh api graphql -f query={a}
		vercel --prod ≠ vercel ls
		vercel ≠ vercel -v
		flyctl deploy ≠ flyctl status
		ansible-playbook a.yml ≠ ansible-playbook a.yml --syntax-check
		mytool deploy ≠ grep deploy a
		curl -sSd a h.test ≠ curl -sS -Hd h.test
		curl --upload a h.test ≠ curl -O h.test/a
		curl -XPATCH h.test ≠ curl --request head h.test
		curl --json {} h.test ≠ curl --head h.test
		curl -H @a h.test ≠ curl -H a:b h.test
		curl -d a localhost.h.test ≠ curl -d a LOCALHOST:80/a
		curl -d a http://localhost@h.test ≠ curl -d a http://u:p@localhost/
		curl -d a http://localhost:80@h.test ≠ curl -d a http://[::1]:80/
		curl -d a h.test?://localhost ≠ curl -d a http://0.0.0.0
		curl -d a http://h.test\@localhost ≠ curl -d a -o out -H a:b 127.8.0.1
		curl -d a http://127.0.0.1.h.test ≠ curl -d ¿ localhost/¿
		curl -d a localhost¿ ≠ curl ¿
		curl -d a localhost --url h.test ≠ curl -d a --url localhost
		curl -d a -x h.test localhost ≠ curl -x h.test localhost
		curl -d a --resolve localhost:80:192.0.2.1 localhost ≠ curl -X DELETE localhost
		https_proxy=h.test curl -d a https://localhost ≠ CI=1 curl -d a https://localhost
		wget --post-d=a h.test ≠ wget --post-data a localhost
		wget --method PUT h.test ≠ wget -nv --method=HEAD h.test
		http h.test a=b ≠ http h.test a==b c:d
		xh delete h.test ≠ xh post :3000/a b:=1
		http h.test <<< ¿ ≠ http -I h.test <<< ¿
		irm h.test -Meth Post ≠ irm h.test -Method Get
		Invoke-WebRequest -Uri h.test -InFile a ≠ iwr -Uri http://localhost -Body a
		scp -P 22 a h:b ≠ scp h:b a
		scp a ¿ ≠ scp a ./b:c
		rsync -e ssh a u@h:b ≠ rsync -a --chown a:b c d
		ssh -i k h -p 22 ls ≠ ssh -i k h -p 22
		ssh h <<< ¿ ≠ ssh -T h
		ssh -J h localhost ls ≠ ssh u@localhost ls
		nc -w 1 h 80 ≠ nc -zv h 80
		telnet h ≠ nc localhost 80
		socat - TCP:h:80 ≠ socat TCP-LISTEN:1 TCP:localhost:2
		openssl s_client -connect h:443 ≠ openssl s_client -connect localhost:443
		sendmail -t ≠ sendmail --version
		aws --profile p s3 cp a s3://b ≠ aws s3 cp s3://b/a .
		aws s3 cp --recursive a s3://b --acl c ≠ aws s3 cp --acl c s3://b a
		aws deploy create-deployment ≠ aws deploy list-deployments
		aws sqs send-message ≠ aws configure set region a
		gsutil -m rsync -r a gs://b ≠ gsutil ls gs://b
		rclone copy a r:b ≠ rclone copy r:b a
		az storage blob upload -f a ≠ az account show`)
}

func TestDestroying(t *testing.T) {
	check(t, Destroys, `
		git push -uf ≠ git push --force --dry-run
		git push origin :a ≠ git push -h
		git push --mirr ≠ git pull
		git ¿ ≠ git log ¿
		git -c alias.a=b -c alias.b=c a ≠ git -c alias.a=status -c b=c a
		git --config-env alias.a=B a ≠ git --config-env a.b=C status
		GIT_CONFIG_KEY_0=alias.a git a ≠ GIT_CONFIG_KEY_0=a.b git status
		npm unp a ≠ npm un a
		mytool delete ≠ ./scripts/x.sh delete
		mytool drop ≠ x.py drop
		Remove-ADUser a ≠ Remove-Variable a
		schtasks /Delete /tn a ≠ schtasks /query
		docker-compose -f a down -v ≠ docker-compose -f a down
		redis-cli script flush ≠ redis-cli get flush
		npm unpublish a ≠ npm uninstall a
		mkfs.ext4 a ≠ mkfifo a
		dd of=/dev/nvme0n1 ≠ dd if=/dev/sda
		tee /dev/sda ≠ tee /dev/stderr
		fdisk /dev/sda ≠ fdisk -l
		shutdown -h ≠ pkill node
		crontab -u a -r ≠ crontab -u a -l
		rsync -a --delete a h:b ≠ rsync --dry-run --delete a h:b
		kubectl -n a --odd b delete pod c ≠ kubectl get pod delete
		kubectl ¿ delete pod c ≠ kubectl -n delete get pods
		kubectl apply -f a --dry-run=none ≠ kubectl apply -f a --dry-run=client
		helm -n a uninstall b ≠ helm template a
		tofu -chdir=a destroy ≠ terraform plan -destroy
		terragrunt run-all apply ≠ terraform destroy -help
		pulumi up ≠ pulumi preview
		docker -H h volume rm a ≠ docker run --rm a rm
		docker compose -f a down -v ≠ docker compose -f a down
		podman image prune ≠ podman image ls
		aws logs delete-log-group ≠ aws ec2 describe-instances --filters delete
		aws ecr batch-delete-image ≠ aws s3 rm s3://b --dryrun
		gcloud --project p sql instances delete a ≠ gcloud sql instances describe delete-me
		heroku apps:destroy ≠ heroku logs
		gh repo delete a ≠ gh alias delete a
		mytool destroy ≠ apt-get purge a
		mytool -A a purge ≠ ./runtests.py delete
		docker ¿ a ≠ docker logs ¿
		psql -c drop␣table␣a ≠ psql -f drop.sql
		psql -cDELETE␣FROM␣a ≠ psql -c select␣'DELETE␣FROM␣a'
		psql <<< select '\'; drop table a ≠ psql <<< select 1 -- drop table a
		mysql <<< select '\''; drop table a ≠ mysql <<< select truncate(1, 2)
		mysql -Nedrop␣table␣a ≠ mysql -Neselect␣1
		mysql --execute=update␣a␣set␣b=1 ≠ mysql -e select␣1␣for␣update␣nowait
		sqlite3 d alter␣table␣a␣drop␣b ≠ sqlite3 d create␣table␣a(b␣references␣c␣on␣delete␣cascade)
		duckdb <<< truncate ¿ ≠ duckdb <<< select updated from deleted
		dropdb a ≠ createdb a
		pg_restore -cd a b ≠ pg_restore -d a b
		mongosh --eval db.a.deleteMany({}) ≠ mongosh --eval db.a.find({deleted:1})
		redis-cli -n 1 FlushAll ≠ redis-cli get del
		redis-cli del a --help ≠ redis-cli --help
		redis-cli <<< DEL a ≠ redis-cli <<< GET a
		pnpm prisma migrate reset ≠ prisma migrate status
		bin/rails db:create db:drop ≠ bin/rails db:migrate
		python manage.py flush ≠ python manage.py migrate
		php artisan migrate:fresh ≠ php artisan migrate`)
}

func TestRedirects(t *testing.T) {
	for _, test := range []struct {
		path  string
		write bool
		want  Kind
	}{
		{"/dev/tcp/h.test/80", false, Sends},
		{"/dev/udp/" + argv.Hole, true, Sends},
		{"/dev/tcp/127.0.0.1/80", true, 0},
		{"/dev/./sda1", true, Destroys},
		{"/dev/sda1", false, 0},
		{"/dev/null", true, 0},
		{"dev/sda", true, 0},
	} {
		if h, found := OfRedirect(argv.Word{Text: test.path}, test.write); h.Kind != test.want || found != (test.want != 0) {
			t.Errorf("%q: got %v, want kind %d", test.path, h, test.want)
		}
	}
}

func BenchmarkOf(b *testing.B) {
	for _, line := range []string{"grep -rn a src", "git commit -m a", "docker compose -f a up -d"} {
		call := tooltest.Call(line)
		b.Run(call.Program(), func(b *testing.B) {
			for b.Loop() {
				Of(call)
			}
		})
	}
}
