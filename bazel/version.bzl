"""The release number. Packages, man pages and `--version` all take it from here."""

VERSION = "0.1.0"
