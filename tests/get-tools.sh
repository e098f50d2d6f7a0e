#!/bin/sh
# Unpacks the programs that tests need, and that are not on PATH, into .tools/. It uses the system's apt sources, needs
# no root and installs nothing. It never fails: a test whose program is missing skips, and says so.

tools=${1:-$(cd "$(dirname "$0")/.." && pwd)/.tools}
packages=
PATH=$PATH:/usr/sbin  # Where Debian puts mosquitto.

want() {  # PROGRAM PACKAGE
    command -v "$1" >/dev/null || [ -x "$tools/bin/$1" ] || packages="${packages% "$2"} $2"
}

apt() {
    apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o Debug::NoLocking=1 \
        -o Acquire::Languages=none -o Acquire::Retries=1 -o Acquire::http::Timeout=15 \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

# Each program gets a launcher that shows it the libraries unpacked beside it.
offer() {  # PROGRAM PATH
    [ -x "$tools/root/$2" ] || return 0
    cat >"$tools/bin/$1" <<LAUNCHER
#!/bin/sh
root=\$(dirname "\$0")/../root
for folder in "\$root"/usr/lib/*-linux-* "\$root"/usr/lib/*-linux-*/pulseaudio "\$root"/lib/*-linux-*; do
    export LD_LIBRARY_PATH="\$folder\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
done
exec "\$root/$2" "\$@"
LAUNCHER
    chmod +x "$tools/bin/$1"
}

fetch() {
    mkdir -p "$work/lists/partial" "$work/archives/partial" "$tools/bin" && apt update || return
    for package in $packages; do  # With whatever it needs that the system lacks.
        apt install --yes --download-only --no-install-recommends "$package" >/dev/null
    done
    find "$work/archives" -name '*.deb' -print0 | xargs -0 -r -P 4 -I {} dpkg-deb --extract {} "$tools/root" || return
    offer mosquitto usr/sbin/mosquitto
    offer prometheus usr/bin/prometheus
    offer promtool usr/bin/promtool
    offer chromium usr/lib/chromium/chromium-headless-shell
}

want mosquitto mosquitto
want prometheus prometheus
want promtool prometheus
want chromium chromium-headless-shell
[ -n "$packages" ] || exit 0

work=$tools/apt
echo "Unpacking into $tools:$packages"
{ command -v apt-get >/dev/null && fetch; } || echo "That did not work. Put these on PATH, or their tests skip:$packages"
rm -rf "$work"
exit 0
