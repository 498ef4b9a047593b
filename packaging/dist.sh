#!/usr/bin/env bash
# Builds the archives and packages into dist/. Run it with: make dist
# The same commit and the same Go give the same bytes.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022
export LC_ALL=C GOOS=linux GOFLAGS='' GOAMD64=v1 GOARM64=v8.0

fail() { echo "make dist: $1" >&2 && exit 1; }
[[ $(uname) == Linux ]] || fail "it runs the binary that it builds, so it needs Linux."
[[ $FORMATS != *deb* ]] || command -v dpkg-deb >/dev/null || fail "a .deb needs dpkg-deb. Install dpkg, or add FORMATS=tar."
[[ -e .git ]] || fail "the version comes from git. Run it in a clone."
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

build() { [[ -e $work/$1 ]] || GOARCH=$1 eval "$BUILD -buildvcs=true -ldflags=-s -o \"\$work/\$1\" ./cmd/koloni"; }
koloni() { "$work/$host" "$@"; }

# Writes standard input to $1, compressed if its name says so.
put() {
	mkdir -p "$(dirname "$1")"
	if [[ $1 == *.gz ]]; then gzip -9n; else cat; fi >"$1"
}

# Prints the help of a command, and of all beneath it.
helps() {
	local help name
	help=$(koloni help "$@")
	printf '\f%s\n%s\n' "$*" "$help"
	sed -n '/^  help /d; /^Available Commands:$/,/^$/s/^  //p' <<<"$help" | while read -r name _; do helps "$@" "$name"; done
}

# The binary is static, so it carries the code of each module that it uses.
notices() {
	local name dir
	{
		echo "Go $("$GO" env GOROOT)"
		CGO_ENABLED=0 "$GO" list -tags grpcnotrace -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/koloni | sort -u
	} | while read -r name dir; do
		printf '\n==== %s\n\n' "$name"
		find -H "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) -print0 | sort -z | xargs -0r cat
	done
}

# Lays out in $1 all that lies beside the binary, as under /usr or ~/.local.
share() {
	koloni completion bash | put "$1/share/bash-completion/completions/koloni"
	koloni completion zsh | put "$1/share/zsh/site-functions/_koloni"
	koloni completion fish | put "$1/share/fish/vendor_completions.d/koloni.fish"
	helps | awk -v version="$version" -v date="$(date -ud "@$SOURCE_DATE_EPOCH" +%F)" -f packaging/manual.awk | put "$1/share/man/man1/koloni.1.gz"
	put "$1/share/systemd/user/koloni.service" <packaging/koloni.service
	put "$1/share/doc/koloni/README.md" <README.md
	notices | put "$1/share/doc/koloni/third-party-notices.gz"
	git ls-files -z docs | xargs -0 cp --parents --no-preserve=mode -t "$1/share/doc/koloni"
}

# Makes the folder $2 a prefix with the binary for $1.
lay_out() {
	install -D "$work/$1" "$2/bin/koloni"
	cp -r "$work/common/share" "$2"
}

make_tar() {
	local name=koloni_${version#v}_linux_$1
	lay_out "$1" "$work/$name"
	tar -C "$work" --sort=name --format=gnu --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$name" | put "dist/$name.tar.gz"
}

make_deb() {
	local root=$work/deb-$1 usr=$work/deb-$1/usr number=${version#v}
	# For dpkg, ~ sorts before a release, and - starts a packager's revision.
	number=${number/-/'~'} && number=${number//-/.}
	lay_out "$1" "$usr"
	mkdir "$usr/lib"
	mv "$usr/share/systemd" "$usr/lib"
	mv "$usr/share/zsh/site-functions" "$usr/share/zsh/vendor-completions"
	put "$usr/share/koloni/apparmor-profile" <orchestrator/engine/native/koloni.apparmor
	put "$usr/share/lintian/overrides/koloni" <packaging/debian/lintian-overrides
	put "$usr/share/doc/koloni/copyright" <packaging/debian/copyright
	put "$usr/share/doc/koloni/NEWS.gz" <CHANGELOG.md
	printf 'koloni (%s) unstable; urgency=medium\n\n  * See NEWS.gz.\n\n -- %s  %s\n' "$number" "$MAINTAINER" "$(date -uRd "@$SOURCE_DATE_EPOCH")" | put "$usr/share/doc/koloni/changelog.gz"
	{
		printf 'Package: koloni\nVersion: %s\nArchitecture: %s\nMaintainer: %s\n' "$number" "$1" "$MAINTAINER"
		find "$usr" -type f -printf '%s\n' | awk '{ sum += int(($1 + 1023) / 1024) } END { print "Installed-Size: " sum }'
		cat packaging/debian/control
	} | put "$root/DEBIAN/control"
	(cd "$root" && find usr -type f | sort | xargs -d '\n' md5sum) | put "$root/DEBIAN/md5sums"
	put "$root/DEBIAN/triggers" <packaging/debian/triggers
	install packaging/debian/{postinst,prerm} "$root/DEBIAN"
	find "$root" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	dpkg-deb --root-owner-group -Z"$DEB_COMPRESSION" --build "$root" "dist/koloni_${number}_$1.deb" >/dev/null
}

host=$("$GO" env GOHOSTARCH)
build "$host"
version=$(koloni version | cut -d' ' -f2)
[[ $version == v* ]] || fail "Go found no version in git. Run it in an ordinary clone that has a commit."
share "$work/common"
rm -rf dist && mkdir dist
for arch in $ARCHES; do
	build "$arch"
	for format in $FORMATS; do "make_$format" "$arch"; done
done
(cd dist && sha256sum koloni_* | tee SHA256SUMS)
