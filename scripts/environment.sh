# Sourced by the other scripts. PYTHON names the interpreter that a new .venv is made from.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Make and activate .venv, with this checkout and the given extra installed.
install() {
    local extra=${1:-}
    local stamp=".venv/installed${extra:+-$extra}.toml"
    if [ ! -x .venv/bin/pip ]; then
        "${PYTHON:-python3}" -c 'import sys
if sys.version_info < (3, 11):
    sys.exit(f"opgen needs Python 3.11 or later, but {sys.executable} is older. Set PYTHON.")'
        "${PYTHON:-python3}" -m venv .venv
    fi
    export PATH="$PWD/.venv/bin:$PATH"
    if ! cmp -s pyproject.toml "$stamp"; then
        echo "Installing into .venv, which takes a few minutes the first time" >&2
        python -m pip install --quiet --disable-pip-version-check --editable ".${extra:+[$extra]}"
        cp pyproject.toml "$stamp"
    fi
}
