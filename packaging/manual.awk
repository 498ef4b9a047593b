# Turns each command's help into the manual page. A line with a form feed and the command's name comes before each.

function roff(text) {
	gsub(/\\/, "&e", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	gsub(/`/, "\\(ga", text)
	gsub(/~/, "\\(ti", text)
	gsub(/…/, "...", text)
	return "\\&" text
}

function endPart() {
	if (part == "Usage" || part == "Examples") print ".EE\n.RE"
	part = ""
}

BEGIN {
	printf ".TH KOLONI 1 %s \"koloni %s\"\n.nh\n.ad l\n", date, version
	print ".SH NAME\nkoloni \\- run each command of a coding agent in a new container\n.SH DESCRIPTION"
}

/^\f/ {
	endPart()
	gap = 0
	if (NR > 1 && !commands++) print ".SH COMMANDS"
	if (NR > 1) print ".SS koloni " roff(substr($0, 2))
	next
}

/^(Usage|Examples):$/ {
	part = substr($0, 1, length($0) - 1)
	print ".PP\n.B " part "\n.RS\n.EX"
	next
}

/^(Available Commands|Flags|Global Flags):$/ { part = "list"; next }
/^Use "koloni.*--help"/ || /^ +-h, --help/ { next }
/^$/ { endPart(); gap = 1; next }

part == "list" {
	sub(/^ +/, "")
	match($0, /  +/)
	print ".TP\n\\fB" roff(substr($0, 1, RSTART - 1)) "\\fR\n" roff(substr($0, RSTART + RLENGTH))
	next
}

{
	if (part != "") sub(/^  /, "")
	else if (gap) print ".PP"
	gap = 0
	print roff($0)
}

END {
	endPart()
	print ".SH ENVIRONMENT\n.TP\n.B KOLONI_HOME\nOne folder for settings, state and caches, in place of the XDG folders."
	print ".SH SEE ALSO\nThe pages in\n.IR share/doc/koloni/docs ,\nunder the prefix that koloni is installed in."
}
