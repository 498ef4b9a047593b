package images

import (
	"crypto/sha1"
	"encoding/binary"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// jdkPlaces are where JDKs lie in a folder that is shown: in a system's /usr,
// and in the roots of conda, SDKMAN, mise, asdf and Homebrew.
var jdkPlaces = []string{".", "lib/jvm", "lib/jvm/*", "lib64/jvm/*", "java/*", "installs/java/*", "Cellar/openjdk*/*/libexec"}

// javaKeystores returns the paths at which the image's JDKs may keep their roots.
func (i *Image) javaKeystores() []string {
	env, paths := parseEnv(i.Env), []string{"/etc/ssl/certs/java/cacerts"}
	homes := []string{env["JAVA_HOME"]}
	for _, dir := range env.path() {
		if java := dir + "/java"; i.Has(java) {
			homes = append(homes, filepath.Dir(filepath.Dir(i.follow(java))))
		}
	}
	for _, lent := range i.Lent {
		for _, place := range jdkPlaces {
			homes = append(homes, glob(lent.Path, place)...)
		}
	}
	slices.Sort(homes)
	for _, home := range slices.Compact(homes) {
		for _, security := range []string{home + "/lib/security", home + "/jre/lib/security"} {
			if strings.HasPrefix(home, "/") && i.Has(security) {
				// The second, if there is one, is read instead of the first.
				paths = append(paths, security+"/cacerts", security+"/jssecacerts")
			}
		}
	}
	return paths
}

// encodeKeystore writes a JKS file, which every JDK reads without a password.
// Its checksum is for those who give the usual one, as keytool's users do.
func encodeKeystore(certificates [][]byte) []byte {
	const magic, version, trustedEntry = 0xfeedfeed, 2, 2
	var out []byte
	number := func(n uint32) { out = binary.BigEndian.AppendUint32(out, n) }
	text := func(s string) { out = append(binary.BigEndian.AppendUint16(out, uint16(len(s))), s...) }
	number(magic)
	number(version)
	number(uint32(len(certificates)))
	for n, der := range certificates {
		number(trustedEntry)
		text("koloni-" + strconv.Itoa(n))
		out = binary.BigEndian.AppendUint64(out, 0) // when it was added
		text("X.509")
		number(uint32(len(der)))
		out = append(out, der...)
	}
	const passwordInUTF16, salt = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t", "Mighty Aphrodite"
	sum := sha1.Sum(append([]byte(passwordInUTF16+salt), out...))
	return append(out, sum[:]...)
}
