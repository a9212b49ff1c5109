# Sourced by the scripts beside it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# ensure_environment FOLDER EXTRAS
# Installs the checkout, editable, in the virtual environment FOLDER. Once that is done it needs
# no network until pyproject.toml changes or the checkout moves.
ensure_environment() {
    local folder=$1 extras=$2 python wanted
    wanted="$root $extras $(cksum < "$root/pyproject.toml")"
    [ "$(cat "$folder/.installed" 2>/dev/null)" = "$wanted" ] && return

    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11} ""; do
        [ -n "$python" ] || { echo "error: camn needs Python 3.11 or later. Set PYTHON to one." >&2; exit 2; }
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    echo "Installing camn[$extras] in $folder" >&2
    "$python" -m venv "$folder"
    # The pip that comes with Python 3.11 takes about twice as long to install camn.
    "$folder/bin/python" -m pip install --quiet 'pip>=26' >&2
    "$folder/bin/python" -m pip install --quiet --no-compile --editable "$root[$extras]" >&2
    echo "$wanted" > "$folder/.installed"
}
